package bench

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"tidelock.dev/tidelock/wire"
)

const (
	minKeys, maxKeys = 10, 10_000_000
	maxSkew          = 4
	// A string key is this with its number in place of the zeros.
	keyText      = "sensor-0000000"
	keyDigitsAt  = len("sensor-")
	maxJoinPairs = 100_000_000
)

// A shape changes the keys of a workload's rows. The zero shape leaves them as they are.
type shape struct {
	Keys int `json:"keys"`
	// Skew is the exponent of Zipf's law. With 0, all keys are as likely.
	Skew       float64 `json:"skew,omitempty"`
	StringKeys bool    `json:"string_keys,omitempty"`
}

func (s shape) check() error {
	switch {
	case s.Keys != 0 && (s.Keys < minKeys || s.Keys > maxKeys):
		return fmt.Errorf("--keys %d: it must be from %d to %d", s.Keys, minKeys, maxKeys)
	case s.Skew >= 0 && s.Skew <= maxSkew:
		return nil
	default:
		return fmt.Errorf("--skew %v: it must be from 0 to %d", s.Skew, maxSkew)
	}
}

// reshape returns the workload with its keys in this shape.
func (s shape) reshape(w workload) (workload, error) {
	s.Keys = cmp.Or(s.Keys, w.Keys)
	// Two rows share a key with the sum of its squared chances, and each side has half of the rows.
	if pairs := s.weight(2) / math.Pow(s.weight(1), 2) * windowRows * windowRows / 4; len(w.sources) > 1 && pairs > maxJoinPairs {
		return w, fmt.Errorf("%s would make about %.0f million pairs in each window, and the limit is %d million; give more --keys or less --skew, or name other workloads",
			w.name, pairs/1e6, maxJoinPairs/1_000_000)
	}
	w.shape = s
	return w, nil
}

// weight adds up the keys' weights, each raised to a power. Key k, from 0, weighs 1/(k+1)^Skew.
func (s shape) weight(power float64) (total float64) {
	for rank := 1; rank <= s.Keys; rank++ {
		total += math.Pow(float64(rank), -s.Skew*power)
	}
	return total
}

// picker returns the function that turns 32 random bits into a key.
func (s shape) picker() func(draw uint32) uint32 {
	if s.Skew == 0 {
		return func(draw uint32) uint32 { return draw % uint32(s.Keys) }
	}
	// Each key takes its share of the draws, up to and including its bound. The last takes the rest.
	bounds, total, sum := make([]uint32, s.Keys-1), s.weight(1), 0.0
	for key := range bounds {
		sum += math.Pow(float64(key+1), -s.Skew)
		bounds[key] = uint32(sum / total * math.MaxUint32)
	}
	return func(draw uint32) uint32 {
		key, _ := slices.BinarySearch(bounds, draw)
		return uint32(key)
	}
}

// spell writes a key's number into text, which began as keyText.
func spell(text []byte, key int64) wire.Value {
	for i := len(text) - 1; i >= keyDigitsAt; i, key = i-1, key/10 {
		text[i] = '0' + byte(key%10)
	}
	return wire.TextValue(text)
}

// keyNumber reads a key of either type, so that a checksum is the same with both.
func keyNumber(key wire.Value) (number int64) {
	if len(key.Text()) == 0 {
		return key.Int()
	}
	for _, digit := range key.Text()[keyDigitsAt:] {
		number = 10*number + int64(digit-'0')
	}
	return number
}
