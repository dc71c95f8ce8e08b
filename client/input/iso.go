package input

import "encoding/binary"

// scanISO reads ISO 8601, and the spellings near it that start with the year and leave no doubt.
func (c *civil) scanISO(text []byte) bool {
	r := cursor{text: text}
	if !c.scanCommon(&r) {
		c.year = r.number(4, 4)
		if separator := r.peek(); separator == '-' || separator == '/' || separator == '.' {
			r.pos++
			c.month = r.number(1, 2)
			r.expect(separator)
			if c.day = r.number(1, 2); r.done() {
				return !r.bad
			}
			if !r.take('T') && !r.take('t') && !r.take('_') {
				r.expect(' ')
				r.skipSpaces()
			}
		} else {
			// Without its T, the basic format is just a number.
			c.month, c.day = r.number(2, 2), r.number(2, 2)
			r.expect('T')
		}
		if !c.scanClock(&r) {
			return c.scanZone(&r)
		}
	}
	if r.take('.') || r.take(',') {
		c.micros = r.fraction()
	}
	return c.scanZone(&r)
}

// scanCommon is the fast path, for text that starts like 2006-01-02T15:04:05.
func (c *civil) scanCommon(r *cursor) bool {
	t := r.text
	if len(t) < 19 || !isDigit(t[0]) || !isDigit(t[1]) || t[10] != 'T' && t[10] != ' ' {
		return false
	}
	year, month, day, dated := threePairs(t[2:10], '-')
	hour, minute, second, timed := threePairs(t[11:19], ':')
	if !dated || !timed {
		return false
	}
	year += int(t[0]-'0')*1000 + int(t[1]-'0')*100
	c.year, c.month, c.day, c.hour, c.minute, c.second, r.pos = year, month, day, hour, minute, second, 19
	return true
}

// threePairs reads eight bytes such as 15:04:05 as one word.
func threePairs(text []byte, separator uint64) (a, b, c int, ok bool) {
	// Each byte becomes its digit, or zero for a separator. Adding slack to anything more sets its top bit.
	const zeros, separators, slack, tops = 0x3030003030003030, 0x0000010000010000, 0x76767f76767f7676, 0x8080808080808080
	word := binary.LittleEndian.Uint64(text) ^ (zeros | separators*separator)
	pairs := word*10 + word>>8
	return int(byte(pairs)), int(byte(pairs >> 24)), int(byte(pairs >> 48)), (word|(word+slack))&tops == 0
}

// scanClock reads a time of day, and reports whether it has seconds.
func (c *civil) scanClock(r *cursor) bool {
	digits := r.digitsAhead()
	c.hour = r.number(1, 2)
	if r.take(':') {
		c.minute = r.number(2, 2)
		if !r.take(':') {
			return false
		}
	} else {
		r.bad = r.bad || digits%2 != 0
		if digits > 2 {
			c.minute = r.number(2, 2)
		}
		if digits <= 4 {
			return false
		}
	}
	c.second = r.number(2, 2)
	return true
}

// scanZone reads what may follow the time of day.
func (c *civil) scanZone(r *cursor) bool {
	if r.done() {
		return !r.bad
	}
	r.skipSpaces()
	r.zone(c)
	if c.hasOffset && r.take(' ') { // as Go prints it: +0100 CET
		r.bad = r.bad || len(r.letters()) < 3
	} else if c.hasOffset && r.take('[') && r.text[len(r.text)-1] == ']' { // as Java does: +01:00[Europe/Berlin]
		r.pos = len(r.text)
	}
	return !r.bad && r.done() && (c.abbreviation == nil || len(c.abbreviation) > 2)
}
