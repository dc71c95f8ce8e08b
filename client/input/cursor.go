package input

// A cursor reads a time from left to right. Once bad is set, what it returns means nothing.
type cursor struct {
	text []byte
	pos  int
	bad  bool
}

func (r *cursor) done() bool { return r.pos == len(r.text) }

// peek returns the next byte, or 0 at the end.
func (r *cursor) peek() byte {
	if r.pos < len(r.text) {
		return r.text[r.pos]
	}
	return 0
}

func (r *cursor) take(b byte) bool {
	if r.pos < len(r.text) && r.text[r.pos] == b {
		r.pos++
		return true
	}
	return false
}

func (r *cursor) expect(b byte) { r.bad = !r.take(b) || r.bad }

func (r *cursor) skipSpaces() {
	for {
		switch rest := r.text[r.pos:]; {
		case r.take(' ') || r.take('\t'):
		case len(rest) >= 3 && string(rest[:3]) == "\u202f": // what many locales put before AM and PM
			r.pos += 3
		default:
			return
		}
	}
}

// number reads between least and most digits.
func (r *cursor) number(least, most int) int {
	v, start, i := 0, r.pos, r.pos
	for ; i < len(r.text) && i < start+most && isDigit(r.text[i]); i++ {
		v = v*10 + int(r.text[i]-'0')
	}
	r.pos, r.bad = i, r.bad || i < start+least
	return v
}

// digitsAhead counts the digits at the cursor.
func (r *cursor) digitsAhead() int {
	i := r.pos
	for i < len(r.text) && isDigit(r.text[i]) {
		i++
	}
	return i - r.pos
}

var microsOfDecimal = [...]int64{1e5, 1e4, 1e3, 100, 10, 1}

// fraction reads the decimals of a second as microseconds, and drops those after the sixth.
func (r *cursor) fraction() int64 {
	micros, digits := int64(0), 0
	for _, b := range r.text[r.pos:] {
		if !isDigit(b) {
			break
		}
		if digits < len(microsOfDecimal) {
			micros += int64(b-'0') * microsOfDecimal[digits]
		}
		digits++
	}
	r.pos, r.bad = r.pos+digits, r.bad || digits == 0
	return micros
}

func (r *cursor) letters() []byte {
	start := r.pos
	for (r.peek()|0x20)-'a' < 26 {
		r.pos++
	}
	return r.text[start:r.pos]
}

// zone reads Z, UTC, an offset, an abbreviation, or UTC followed by an offset.
func (r *cursor) zone(c *civil) {
	name := r.letters()
	sign := r.peek()
	switch {
	case len(name) > 0 && !isOneOf(name, "z", "utc", "gmt"):
		c.abbreviation = name
	case sign == '+' || sign == '-':
		r.pos++
		hours, minutes := r.number(1, 2), 0
		if r.take(':') || isDigit(r.peek()) {
			minutes = r.number(2, 2)
		}
		r.bad = r.bad || hours > 23 || minutes > 59
		if c.hasOffset, c.offset = true, int64(hours*3600+minutes*60); sign == '-' {
			c.offset = -c.offset
		}
	default:
		c.hasOffset, r.bad = true, r.bad || len(name) == 0
	}
}
