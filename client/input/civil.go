package input

import (
	"errors"
	"fmt"
	"time"
	_ "time/tzdata" // gateways and containers often have no zone files
)

const daySeconds = 86400

// A civil time is a date and a time of day, as they were written.
type civil struct {
	year, month, day     int
	hour, minute, second int
	micros               int64

	hasOffset    bool
	offset       int64 // seconds east of UTC
	abbreviation []byte
}

var errNoSuchTime = errors.New("is not a date and time that exists")

// instant returns microseconds since the Unix epoch.
func (c *civil) instant(z *zone) (int64, error) {
	endOfDay := c.hour == 24 && c.minute == 0 && c.second == 0 && c.micros == 0
	leapSecond := c.minute == 59 && c.second == 60
	if c.month < 1 || c.month > 12 || c.day < 1 || c.day > daysIn(c.year, c.month) ||
		c.hour > 23 && !endOfDay || c.minute > 59 || c.second > 59 && !leapSecond {
		return 0, errNoSuchTime
	}
	seconds := epochDay(c.year, c.month, c.day)*daySeconds + int64(c.hour*3600+c.minute*60+c.second)
	offset := c.offset
	if !c.hasOffset {
		var err error
		if offset, err = z.offset(seconds, c.abbreviation); err != nil {
			return 0, err
		}
	}
	return (seconds-offset)*1e6 + c.micros, nil
}

func daysIn(year, month int) int {
	if month == 2 && year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		return 29
	}
	return int([...]uint8{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[month-1])
}

// epochDay counts the days since 1970-01-01, in a fraction of the time that time.Date takes.
func epochDay(year, month, day int) int64 {
	// Years start in March, to put the leap day last, and are moved on by one cycle to stay positive.
	y, m := uint32(year+400), uint32(month-3)
	if month < 3 {
		y, m = y-1, m+12
	}
	const unixEpoch = 865566
	return int64(y*365+y/4-y/100+y/400+(153*m+2)/5) + int64(day) - unixEpoch
}

// A zone gives local times their offset. It remembers the last day on which the clocks did not change.
type zone struct {
	location    *time.Location
	from, until int64 // local seconds
	steady      int64
}

func loadZone(name string) (zone, error) {
	location, err := time.LoadLocation(name)
	if err != nil || location == time.Local {
		return zone{}, fmt.Errorf("time.zone %q is not an IANA zone, such as Europe/Berlin", name)
	}
	return zone{location: location}, nil
}

func (z *zone) at(instant int64) (string, int64) {
	name, offset := time.Unix(instant, 0).In(z.location).Zone()
	return name, int64(offset)
}

// offset resolves a local time. In a repeated hour it takes the earlier instant, unless an abbreviation
// picks the other. time.Date promises neither that nor an error in a skipped hour.
func (z *zone) offset(local int64, abbreviation []byte) (int64, error) {
	if abbreviation == nil && (z.location == time.UTC || z.from <= local && local < z.until) {
		return z.steady, nil
	}
	_, before := z.at(local - daySeconds*3/2)
	_, after := z.at(local + daySeconds*3/2)
	if before == after {
		z.from, z.until, z.steady = local-daySeconds/2, local+daySeconds/2, before
	}
	for _, offset := range [2]int64{max(before, after), min(before, after)} {
		if name, actual := z.at(local - offset); actual == offset && (abbreviation == nil || isOneOf(abbreviation, name)) {
			return offset, nil
		}
	}
	if abbreviation != nil {
		return 0, fmt.Errorf("has an abbreviation that %s does not use at that time; set time.zone to the zone that does", z.location)
	}
	return 0, fmt.Errorf("does not exist in %s, where the clocks skip it; check time.zone", z.location)
}
