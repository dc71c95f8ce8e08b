package input

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// A decimal is a number as it was written, so that integers and times never pass through a float.
type decimal struct {
	negative        bool
	whole, fraction []byte // digits
	mark            byte   // between them; 0 if there is none
	exponent        int
	digits          uint64 // whole and fraction as one integer, if they have at most 19 digits
}

// exactDigits always fit a float64.
const exactDigits = 15

var powersOfTen = [exactDigits + 1]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

func isDigit(b byte) bool { return b-'0' <= 9 }

// scan reads [sign] digits [mark digits] [exponent], where the mark is a point or a comma.
func (d *decimal) scan(text []byte) bool {
	*d = decimal{}
	i := 0
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		d.negative = text[0] == '-'
		i++
	}
	start, digits := i, uint64(0)
	for ; i < len(text) && isDigit(text[i]); i++ {
		digits = digits*10 + uint64(text[i]-'0')
	}
	d.whole = text[start:i]
	if i < len(text) && (text[i] == '.' || text[i] == ',') {
		d.mark = text[i]
		i++
		for start = i; i < len(text) && isDigit(text[i]); i++ {
			digits = digits*10 + uint64(text[i]-'0')
		}
		d.fraction = text[start:i]
	}
	d.digits = digits
	if len(d.whole)+len(d.fraction) == 0 {
		return false
	}
	if i == len(text) {
		return true
	}
	if text[i] != 'e' && text[i] != 'E' {
		return false
	}
	exponent, err := strconv.ParseInt(string(text[i+1:]), 10, 24)
	d.exponent = int(exponent)
	return err == nil
}

// floor returns the greatest integer that is not above d × 10^shift.
func (d *decimal) floor(shift int) (v int64, exact, fits bool) {
	const limit = 1 << 63
	magnitude, exact := uint64(0), true
	places := len(d.whole) + d.exponent + shift // before the point
	if count := len(d.whole) + len(d.fraction); count == places && count <= 19 {
		magnitude, places = d.digits, 0
	} else {
		for _, part := range [2][]byte{d.whole, d.fraction} {
			for _, digit := range part {
				switch {
				case places <= 0:
					exact = exact && digit == '0'
				case magnitude > limit/10:
					return 0, false, false
				default:
					magnitude = magnitude*10 + uint64(digit-'0')
					places--
				}
			}
		}
	}
	for ; places > 0 && magnitude != 0; places-- {
		if magnitude > limit/10 {
			return 0, false, false
		}
		magnitude *= 10
	}
	if !d.negative {
		return int64(magnitude), exact, magnitude < limit
	}
	if !exact {
		magnitude++
	}
	return -int64(magnitude), exact, magnitude <= limit
}

// float rounds d to the nearest float64, or float32. It is infinite if d is too large.
func (d *decimal) float(single bool) float64 {
	var v float64
	if !single && d.exponent == 0 && len(d.whole)+len(d.fraction) <= exactDigits {
		// Both operands are exact, so the quotient is correctly rounded.
		v = float64(int64(d.digits)) / powersOfTen[len(d.fraction)]
	} else {
		var room [32]byte
		text := append(append(append(room[:0], d.whole...), '.'), d.fraction...)
		text = strconv.AppendInt(append(text, 'e'), int64(d.exponent), 10)
		size := 64
		if single {
			size = 32
		}
		v, _ = strconv.ParseFloat(string(text), size) // it can only be out of range
	}
	if d.negative {
		return -v
	}
	return v
}

// mayBeGrouped is true of 1,234 and 1.234, whose mark could as well set off thousands.
func (d *decimal) mayBeGrouped() bool {
	return len(d.fraction) == 3 && len(d.whole) >= 1 && len(d.whole) <= 3 && d.whole[0] != '0' && d.exponent == 0
}

// numbers holds an input to one decimal mark. Without text.decimal, the first number
// that can be read in only one way settles it.
type numbers struct {
	delimiter delimiter // empty for JSON
	mark      byte      // 0 while it is not settled
	assumed   bool      // a number such as 1.234 was read with a decimal point
}

var (
	errNotNumber = errors.New("is not a number")
	errGrouped   = errors.New("is not a number; write it without thousands separators")
	errWhichMark = ambiguity{errors.New(`could have a decimal mark or a thousands separator; set text.decimal to "," or "."`)}
	errBothMarks = ambiguity{errors.New(`has a decimal comma, but an earlier number has a point; set text.decimal to "," or "."`)}
)

var grouped = regexp.MustCompile(`^-?\d{1,3}([.,' \x{a0}\x{202f}]\d{3})+([.,]\d+)?$`)

func (n *numbers) scan(d *decimal, text []byte, integer bool) error {
	if !d.scan(text) {
		// Some locales write a true minus sign.
		unsigned, minus := bytes.CutPrefix(bytes.TrimSpace(text), []byte("\u2212"))
		switch {
		case d.scan(unsigned) && (!minus || isDigit(unsigned[0])):
			d.negative = d.negative || minus
		case len(text) > len("null") && grouped.Match(text):
			return errGrouped
		default:
			return errNotNumber
		}
	}
	if d.mark == 0 || d.mark == n.mark {
		return nil
	}
	return n.settle(d, integer)
}

func (n *numbers) settle(d *decimal, integer bool) error {
	wrong := n.mark != 0 || d.mark == ',' && n.delimiter == ","
	switch {
	case wrong && n.delimiter == "":
		return errNotNumber
	case wrong && d.mayBeGrouped():
		return fmt.Errorf(`is not a number; remove the thousands separator or, if that is the decimal mark, set text.decimal to "%c"`, d.mark)
	case wrong:
		return fmt.Errorf(`is not a number; if its decimal mark is right, set text.decimal to "%c"`, d.mark)
	case d.mark == ',' && n.assumed:
		return errBothMarks
	case !d.mayBeGrouped():
		n.mark = d.mark
	case d.mark == ',', integer && n.delimiter == ";":
		return errWhichMark
	default:
		n.assumed = true
	}
	return nil
}
