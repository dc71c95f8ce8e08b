package input

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// A pattern is a compiled strftime format.
type pattern []directive

type directive struct {
	verb    byte // 0 for a literal
	literal byte
	width   int // in digits, if it is a number
	run     int // the width of it and the numbers that follow with nothing between
}

var (
	shorthands = map[byte]string{'F': "%Y-%m-%d", 'T': "%H:%M:%S", 'D': "%m/%d/%y", 'R': "%H:%M", 'e': "%d", 'h': "%b", 'B': "%b", 'A': "%a"}
	widths     = map[byte]int{'Y': 4, 'y': 2, 'm': 2, 'd': 2, 'j': 3, 'H': 2, 'I': 2, 'M': 2, 'S': 2}
)

// compilePattern's error completes a sentence that starts with the format.
func compilePattern(format string) (pattern, error) {
	var p pattern
	var verbs string
	for format != "" {
		if format[0] != '%' || strings.HasPrefix(format, "%%") {
			p = append(p, directive{literal: format[0]})
			format = strings.TrimPrefix(format, "%")[1:]
			continue
		}
		// Flags for padding, as in %-d, make no difference to reading.
		if format = strings.TrimLeft(format[1:], "-_:"); format == "" {
			return nil, errors.New("ends in a lone %")
		}
		verb := format[0]
		switch {
		case shorthands[verb] != "":
			format = shorthands[verb] + format[1:]
		case strings.IndexByte("YymdjHIMSfpbazZs", verb) >= 0:
			p = append(p, directive{verb: verb, width: widths[verb]})
			verbs, format = verbs+format[:1], format[1:]
		default:
			return nil, fmt.Errorf("has the unknown directive %q", "%"+format[:1])
		}
	}
	for i, run := len(p)-1, 0; i >= 0; i-- {
		if run += p[i].width; p[i].width == 0 {
			run = 0
		}
		p[i].run = run
	}
	has := func(some string) bool { return strings.ContainsAny(verbs, some) }
	switch {
	case verbs == "":
		return nil, errors.New(`is not unix, unixMilli, unixMicro, unixNano or a strftime pattern such as "%d/%m/%Y %H:%M"`)
	case has("mbdj") && !has("Yy"):
		return nil, errors.New("has no year; add %Y or %y")
	case has("d") && !has("mb"):
		return nil, errors.New("has a day but no month; the month is %m, and %M is the minute")
	case strings.Count(verbs, "m") > 1:
		return nil, errors.New("has the month twice; the minute is %M")
	case has("I") && !has("p"):
		return nil, errors.New("has the 12-hour %I but no %p; the 24-hour clock is %H")
	}
	return p, nil
}

// A match is a pattern's progress through one text.
type match struct {
	cursor
	civil
	inRun   bool
	padding int // leading zeros that the run of numbers lacks
	yearDay int
	half    byte // of the day: 'a', 'p' or 0
}

func (p pattern) scan(c *civil, text []byte) bool {
	m := match{cursor: cursor{text: text}, civil: civil{year: 1970, month: 1, day: 1}}
	for i := 0; i < len(p) && !m.bad; i++ {
		d := p[i]
		var following directive
		if i+1 < len(p) {
			following = p[i+1]
		}
		switch {
		case d.width > 0:
			m.setNumber(d.verb, m.digits(d))
			if d.verb == 'S' && following.literal != '.' && m.take('.') {
				m.micros = m.fraction()
			}
		case d.verb != 0:
			m.word(d.verb)
		case d.literal == ' ':
			m.skipSpaces()
		case following.verb == 'f' && m.peek() != d.literal:
			i++ // many programs leave out a fraction that is zero
		default:
			m.expect(d.literal)
		}
	}
	ok := !m.bad && m.done() && m.finish()
	*c = m.civil
	return ok
}

// digits reads one number. Numbers with nothing between them lose their zeros together: 515 is 05:15.
func (m *match) digits(d directive) int {
	starts := !m.inRun
	m.inRun = d.run > d.width
	if starts {
		m.skipSpaces()
		m.padding = 0
		if ahead := m.digitsAhead(); ahead > 0 && d.verb != 'Y' {
			m.padding = max(0, d.run-ahead)
		}
	}
	width := max(0, d.width-m.padding)
	m.padding -= d.width - width
	m.bad = m.bad || d.verb == 'Y' && width < 4
	return m.number(width, width)
}

func (m *match) setNumber(verb byte, v int) {
	switch verb {
	case 'Y':
		m.year = v
	case 'y':
		m.year = 1969 + (v+31)%100 // as POSIX has it
	case 'm':
		m.month = v
	case 'd':
		m.day = v
	case 'j':
		m.yearDay, m.bad = v, m.bad || v == 0
	case 'H':
		m.hour = v
	case 'I':
		m.hour, m.bad = v, m.bad || v < 1 || v > 12
	case 'M':
		m.minute = v
	case 'S':
		m.second = v
	}
}

func (m *match) word(verb byte) {
	switch verb {
	case 'f':
		m.micros = m.fraction()
	case 'z', 'Z':
		m.skipSpaces()
		m.zone(&m.civil)
	case 'p':
		half := m.letters()
		if m.bad = !isOneOf(half, "am", "pm"); !m.bad {
			m.half = half[0] | 0x20
		}
	case 'b':
		m.month = 1 + m.name(12, func(i int) string { return time.Month(i + 1).String() })
	case 'a':
		m.name(7, func(i int) string { return time.Weekday(i).String() })
	case 's':
		var seconds int64
		digits := m.digitsAhead()
		for range min(digits, 12) {
			seconds = seconds*10 + int64(m.number(1, 1))
		}
		t := time.Unix(seconds, 0).UTC()
		m.year, m.month, m.day, m.hasOffset = t.Year(), int(t.Month()), t.Day(), true
		m.hour, m.minute, m.second = t.Clock()
		m.bad = digits == 0
	}
}

// name reads one of count English names, whole or cut to three letters or more.
func (m *match) name(count int, spell func(int) string) int {
	text := m.letters()
	for i := range count {
		if name := spell(i); len(text) >= 3 && len(text) <= len(name) && isOneOf(text, name[:len(text)]) {
			return i
		}
	}
	m.bad = true
	return 0
}

// finish applies the directives that depend on others.
func (m *match) finish() bool {
	switch {
	case m.half == 'a' && m.hour > 12:
		return false
	case m.half == 'a':
		m.hour %= 12
	case m.half == 'p' && m.hour < 12:
		m.hour += 12
	}
	if m.yearDay > 0 {
		t := time.Date(m.year, time.January, m.yearDay, 0, 0, 0, 0, time.UTC)
		m.month, m.day = int(t.Month()), t.Day()
		return t.Year() == m.year
	}
	return true
}
