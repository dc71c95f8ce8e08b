package plan

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

var (
	durationPart  = regexp.MustCompile(`([0-9]+(?:\.[0-9]+)?)(ms|s|m|h|d)`)
	durationWhole = regexp.MustCompile(`^(?:` + durationPart.String() + `)+$`)
	durationUnits = map[string]time.Duration{
		"d": 24 * time.Hour, "h": time.Hour, "m": time.Minute, "s": time.Second, "ms": time.Millisecond,
	}
)

const durationHint = "write a number and a unit (ms, s, m, h or d), such as 30s or 1h30m"

// ParseDuration reads a duration as a pipeline writes it.
func ParseDuration(text string) (time.Duration, error) { return duration("", v1alpha1.Duration(text)) }

// duration reads a duration exactly. time.ParseDuration has no days, and rounds what is too fine.
func duration(at path, text v1alpha1.Duration) (time.Duration, error) {
	if len(text) > maxDurationBytes || !durationWhole.MatchString(string(text)) {
		return 0, at.errorf("%s is not a duration; %s", quote(string(text)), durationHint)
	}
	micros := new(big.Rat)
	for _, part := range durationPart.FindAllStringSubmatch(string(text), -1) {
		number, _ := new(big.Rat).SetString(part[1]) // the pattern admits only decimals
		micros.Add(micros, number.Mul(number, big.NewRat(durationUnits[part[2]].Microseconds(), 1)))
	}
	if micros.Cmp(big.NewRat(wire.MaxDuration, 1)) > 0 {
		return 0, at.errorf("%s is longer than the limit, %s", text, formatMicros(wire.MaxDuration))
	}
	if !micros.IsInt() {
		return 0, at.errorf("%s is not a whole number of microseconds", text)
	}
	return time.Duration(micros.Num().Int64()) * time.Microsecond, nil
}

func positiveDuration(at path, text v1alpha1.Duration) (time.Duration, error) {
	d, err := duration(at, text)
	if err == nil && d == 0 {
		return 0, at.errorf("must be longer than %s", text)
	}
	return d, err
}

// DelayFor returns a round maxDelay that keeps a row which is this many microseconds behind an earlier one.
// It is empty if that would pass the limit on durations.
func DelayFor(behind int64) string {
	if behind > wire.MaxDuration {
		return ""
	}
	step := time.Millisecond.Microseconds()
	for _, unit := range []time.Duration{time.Second, time.Minute, time.Hour, day} {
		if behind >= 2*unit.Microseconds() {
			step = unit.Microseconds()
		}
	}
	return formatMicros((behind + step - 1) / step * step)
}

// FormatDuration writes a duration as a user would, and as ParseDuration reads it.
func FormatDuration(d time.Duration) string { return formatMicros(d.Microseconds()) }

func formatMicros(micros int64) string {
	if micros == 0 {
		return "0s"
	}
	var text strings.Builder
	for _, unit := range []string{"d", "h", "m", "s"} {
		if size := durationUnits[unit].Microseconds(); micros >= size {
			fmt.Fprintf(&text, "%d%s", micros/size, unit)
			micros %= size
		}
	}
	if micros > 0 {
		fmt.Fprintf(&text, "%gms", float64(micros)/1000)
	}
	return text.String()
}
