package wire

// Limits of Lua steps. ta/lua holds the TA's copy, and those of a call.
const (
	MaxScripts = 64
	// MaxCodeBytes bounds all the code of a program together.
	MaxCodeBytes = 64 << 10
	// MaxMadeBytes bounds the strings that the scripts of one stage can give for one row.
	MaxMadeBytes = 64 << 10
)

// A Script is the body of a Lua function, which an OpCall runs for each row that is not yet dropped.
type Script struct {
	Kind ScriptKind
	// Step indexes Manifest.Steps. It takes the blame for a failure.
	Step uint16
	Code string
	// Inputs are the entries of the table `row`, and Outputs those of the table that the code returns.
	Inputs, Outputs []ScriptColumn
	// Keys counts the first Inputs of a ScriptReduce, which tell its groups apart. Its first Outputs repeat them.
	Keys int
}

// A ScriptColumn is a column as a script knows it.
type ScriptColumn struct {
	Name string
	FieldLayout
}

// ScriptKind says what a script takes and returns.
type ScriptKind uint8

// The kinds. The values are part of the format.
const (
	// ScriptFilter drops the rows for which it returns nil or false.
	ScriptFilter ScriptKind = iota + 1
	// ScriptMap does too, and gives Outputs for the others.
	ScriptMap
	// ScriptReduce folds each run of rows with equal keys, and gives one row for it. Only its Outputs
	// mean anything in that row. It is the only script of its stage, which reads an ordered sink.
	ScriptReduce
)

// Flavour returns the smallest TA that can run the program.
func (p *Program) Flavour() Flavour {
	if len(p.Scripts) > 0 {
		return Lua
	}
	return Core
}

func (e *encoder) scripts(scripts []Script) {
	e.count(len(scripts))
	for _, script := range scripts {
		e.u8(uint8(script.Kind))
		e.u16(script.Step)
		e.text(script.Code)
		e.count(script.Keys)
		for _, columns := range [][]ScriptColumn{script.Inputs, script.Outputs} {
			e.count(len(columns))
			for _, column := range columns {
				e.text(column.Name)
				e.u8(uint8(column.Type))
				e.u16(column.MaxBytes)
			}
		}
	}
}

func (d *decoder) scripts() []Script {
	column := func() ScriptColumn { return ScriptColumn{d.text(), FieldLayout{Type(d.u8()), d.u16()}} }
	return list(d, MaxScripts, func() Script {
		return Script{
			Kind: ScriptKind(d.u8()), Step: d.u16(), Code: string(d.blob()), Keys: int(d.u16()),
			Inputs: list(d, MaxColumns, column), Outputs: list(d, MaxColumns, column),
		}
	})
}
