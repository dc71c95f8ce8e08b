package input

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"tidelock.dev/tidelock/wire"
)

func TestValuesFitTheirTypeOrAreRejected(t *testing.T) {
	const no = "rejected line 2: field v: …"
	for kind, values := range map[wire.Type]map[string]string{
		wire.Bool: {"TRUE": "true", "0": "false", "On": "true", "2": no + "is not true or false"},
		wire.Int32: {
			"+007": "7", "1e3": "1000", "21.000": "21", "-2147483648": "-2147483648", "n/A": "null", "0e999999": "0",
			"2147483648": no + "does not fit int32", "21.5": no + "is not a whole number…", "0x10": no, "1_000": no, "-": no,
		},
		wire.Int64: {
			"9223372036854775807": "9223372036854775807", "-9223372036854775808.0": "-9223372036854775808",
			"9223372036854775808": no, "18446744073709551617": no, "1e19": no, "9007199254740993.0000001": no,
		},
		wire.Float32: {"0.1": "0.10000000149011612", "3.4028235e38": "3.4028234663852886e+38", "3.5e38": no + "does not fit float32"},
		wire.Float64: {
			"39.": "39", ".5": "0.5", "-1E-2": "-0.01", "\u00a01\u00a0": "1", "NaN": "null", "NULL": "null", "na": "null",
			"inf": no, "-Infinity": no, "1e999": no + "does not fit float64", "1e": no, ".": no, "0x1p2": no, "\u2212-1": no, "21 °C": no,
		},
		wire.String: {
			strings.Repeat("é", 32):       `"` + strings.Repeat("é", 32) + `"`,
			strings.Repeat("é", 32) + "a": no + "takes 65 bytes, and the field's maxBytes is 64",
		},
	} {
		for text, want := range values {
			check(t, "v\n"+text, wire.Source{Fields: []wire.Field{field("v", kind)}}, want)
		}
	}
}

func TestDecimalsAgreeWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	digits := func() string {
		text := make([]byte, 1+random.IntN(1+random.IntN(22)))
		for i := range text {
			text[i] = "00123456789"[random.IntN(11)]
		}
		return string(text)
	}
	for range 30000 {
		text := []string{"", "-"}[random.IntN(2)] + digits() +
			[]string{"", "." + digits()}[random.IntN(2)] +
			[]string{"", "", "e" + strconv.Itoa(random.IntN(50)-25)}[random.IntN(3)]
		var d decimal
		if !d.scan([]byte(text)) {
			t.Fatalf("%s is not read as a number", text)
		}
		for _, size := range []int{32, 64} {
			want, _ := strconv.ParseFloat(text, size)
			if got := d.float(size == 32); math.Float64bits(got) != math.Float64bits(want) {
				t.Fatalf("%s as float%d: got %v, want %v", text, size, got, want)
			}
		}
		shift := 3 * (random.IntN(4) - 1)
		scaled, _ := new(big.Rat).SetString(text)
		scale, _ := new(big.Rat).SetString("1e" + strconv.Itoa(shift))
		scaled.Mul(scaled, scale)
		want := new(big.Int).Div(scaled.Num(), scaled.Denom())
		if got, exact, fits := d.floor(shift); fits != want.IsInt64() || fits && (got != want.Int64() || exact != scaled.IsInt()) {
			t.Fatalf("%s × 10^%d: got %d (exact %v, fits %v), want %v", text, shift, got, exact, fits, want)
		}
	}
}

func TestShortNumbersAreReadAsLongOnesAre(t *testing.T) {
	const alphabet = "01234567890123456789012345678909....,,-e/:\x00\x89\xb9\xff"
	random, taken := rand.New(rand.NewPCG(1, 2)), 0
	for range 100_000 {
		room := make([]byte, 12)
		for i := range room {
			room[i] = alphabet[random.IntN(len(alphabet))]
		}
		text := room[:1+random.IntN(10)]
		c := converter{numbers: numbers{mark: ".,\x00"[random.IntN(3)]}}
		v := field("v", wire.Int32+wire.Type(random.IntN(4)))
		got := c.numbers.short(text, v.Type)
		if got.Null() {
			continue
		}
		taken++
		before := c.numbers
		want, err := c.value(&v, append([]byte(" "), text...)) // padding takes the other path
		if err != nil || got.Int() != want.Int() || c.numbers != before {
			t.Fatalf("%q as %v with the mark %q: got %v, want %v and %v", text, v.Type, before.mark, got, want, err)
		}
	}
	if taken < 20_000 {
		t.Errorf("only %d took the fast path", taken)
	}
}
