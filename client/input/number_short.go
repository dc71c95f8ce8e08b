package input

import (
	"encoding/binary"
	"math/bits"

	"tidelock.dev/tidelock/wire"
)

// short is the fast path, for a minus and up to eight bytes of digits and the settled mark. For any other text it returns null.
// It reads them as one word, since a loop would be mispredicted wherever the mark or the end is.
func (n *numbers) short(text []byte, kind wire.Type) wire.Value {
	const zeros, slack, tops = 0x3030303030303030, 0x7676767676767676, 0x8080808080808080
	sign := 1.0
	if len(text) > 0 && text[0] == '-' {
		sign, text = -1, text[1:]
	}
	if len(text) == 0 || len(text) > 8 || cap(text) < 8 || !isDigit(text[0]) {
		return wire.Value{}
	}
	// Each byte becomes its digit. The shift drops what follows the text, and gives it leading zeros.
	word, places := (binary.LittleEndian.Uint64(text[:8])^zeros)<<(64-8*uint(len(text))), 0
	if others := (word | (word + slack)) & tops; others != 0 {
		places = bits.LeadingZeros64(others) / 8
		if others&(others-1) != 0 || n.mark == 0 || text[len(text)-1-places] != n.mark {
			return wire.Value{}
		}
		whole := others>>7 - 1
		word = word&whole<<8 | word&(^whole<<8) // the digits before the mark move up into its place
	}
	word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
	word = (word*100 + word>>16) & 0x0000ffff0000ffff
	digits := float64(uint32(word*10000 + word>>32))

	// Both operands of a division are exact, so the quotient is correctly rounded.
	switch scale := sign * powersOfTen[places]; {
	case kind == wire.Float64:
		return wire.FloatValue(digits / scale)
	case kind == wire.Float32:
		return wire.FloatValue(float64(float32(digits) / float32(scale)))
	case places == 0:
		return wire.IntValue(int64(sign * digits))
	}
	return wire.Value{}
}
