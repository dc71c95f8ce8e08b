package wire

import "fmt"

// A Flavour is one of the TA's builds. Each has a UUID of its own, and so other device and instance keys.
type Flavour uint8

// The flavours.
const (
	// Core is the small TA, which runs every plan without Lua.
	Core Flavour = iota
	// Lua is the large TA, which adds the interpreter.
	Lua
)

// Flavours lists them all, in order.
var Flavours = [...]Flavour{Core, Lua}

var flavours = [len(Flavours)]struct{ name, uuid string }{
	Core: {"core", "db32af6c-90ec-4825-8db1-f36d61f795f0"},
	Lua:  {"lua", "7b1c5e0a-3f64-4d2b-9a87-5c0e6d41b9f3"},
}

func (f Flavour) String() string { return flavours[f].name }

// UUID is what OP-TEE knows this flavour by.
func (f Flavour) UUID() string { return flavours[f].uuid }

// MarshalText implements encoding.TextMarshaler.
func (f Flavour) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Flavour) UnmarshalText(text []byte) error {
	for _, flavour := range Flavours {
		if flavour.String() == string(text) {
			*f = flavour
			return nil
		}
	}
	return fmt.Errorf("%q is not a flavour of the TA: it must be core or lua", text)
}
