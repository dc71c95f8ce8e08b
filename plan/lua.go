package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan/lua"
	"tidelock.dev/tidelock/wire"
)

func luaTraits(spec *v1alpha1.LuaStep) trait {
	if spec != nil && spec.Reduce != "" {
		return sizesByValue | summarises
	}
	return sizesByValue
}

// lua adds a call to each arm. A reduce first orders the rows, and calls its script in the stage that reads them.
func (c *compiler) lua(at path, step *v1alpha1.Step, in *stream) (*stream, error) {
	spec := step.Lua
	script, body, err := c.script(at, spec)
	if err != nil {
		return nil, err
	}
	var keys []column
	if script.Kind == wire.ScriptReduce {
		if keys, err = in.pick(at.key("by"), spec.By); err != nil {
			return nil, err
		}
		var order ordering
		order.then(wire.Ascending, keys...)
		in = c.arrange(in, order, 0, 0)
		c.label(in)
		keys, _ = in.pick(at, spec.By)
	} else if slices.ContainsFunc(in.arms, c.reduces) {
		// The interpreter holds acc from one batch of a reduce to the next, so nothing else can use it in that stage.
		stored := c.read(c.store(in, &table{columns: in.columns}))
		in = passage{in.columns, stored.columns}.resume(in, stored.arms[0])
		c.label(in)
	}

	// A column that the code cannot read need be neither passed nor stored.
	unread := func(c column) bool { return !body.MayRead(c.name) || columnIndex(keys, c.name) >= 0 }
	inputs := slices.Concat(keys, slices.DeleteFunc(byName(in.columns), unread))
	for _, input := range inputs {
		cell := input.cell()
		script.Inputs = append(script.Inputs, wire.ScriptColumn{Name: input.name, FieldLayout: wire.FieldLayout{Type: cell.Type, MaxBytes: cell.MaxBytes}})
	}
	if err := at.atMost(len(inputs), wire.MaxColumns, "columns in its row"); err != nil {
		return nil, err
	}
	script.Keys, script.Outputs = len(keys), slices.Clone(script.Inputs[:len(keys)])
	if err := c.scriptFields(at.key("fields"), spec.Fields, script); err != nil {
		return nil, err
	}
	outputs, err := c.call(at.key("fields"), script, in, inputs)
	if err != nil {
		return nil, err
	}
	if script.Kind == wire.ScriptReduce {
		in = &stream{arms: in.arms, columns: outputs[:len(keys)]}
		in.addUnique(in.columns)
	}
	for _, field := range byName(outputs[len(keys):]) {
		in.columns = withColumn(in.columns, field)
	}
	return in, nil
}

// script checks all of a step that does not depend on its input.
func (c *compiler) script(at path, spec *v1alpha1.LuaStep) (*wire.Script, *lua.Body, error) {
	script, key := &wire.Script{Step: uint16(c.step)}, ""
	for i, code := range []string{spec.Filter, spec.Map, spec.Reduce} {
		name := []string{"filter", "map", "reduce"}[i]
		if code != "" && key != "" {
			return nil, nil, at.errorf("a lua step has one of filter, map and reduce, and this has both %s and %s; give each a step of its own", key, name)
		} else if code != "" {
			script.Kind, script.Code, key = wire.ScriptKind(i+1), code, name
		}
	}
	parameters := []string{"row"}
	switch reduces := script.Kind == wire.ScriptReduce; {
	case key == "":
		return nil, nil, at.errorf("a lua step needs code in one of filter, map and reduce, such as filter: return row.delay > 0")
	case reduces && !c.Program.Windowed():
		return nil, nil, at.key(key).errorf("a reduce needs a window; add one to the spec, such as window: {size: 1m}")
	case !reduces && len(spec.By) > 0:
		return nil, nil, at.key("by").errorf("only a reduce has by")
	case script.Kind == wire.ScriptFilter && len(spec.Fields) > 0:
		return nil, nil, at.key("fields").errorf("a filter has no fields; a map can both add columns and drop rows")
	case script.Kind != wire.ScriptFilter && len(spec.Fields) == 0:
		return nil, nil, at.errorf("a %s needs fields, the columns that it returns, such as fields: [{name: total, type: int64}]", key)
	case reduces:
		parameters = []string{"acc", "row"}
	}
	if c.codeBytes += len(script.Code); c.codeBytes > wire.MaxCodeBytes {
		return nil, nil, at.key(key).errorf("this step passes the limit of %d bytes for all of a pipeline's Lua", wire.MaxCodeBytes)
	}
	body, fault := lua.Check(script.Code, parameters...)
	if fault == nil {
		return script, body, nil
	}
	cause := fmt.Sprintf("Lua syntax error at %v", fault)
	if _, still := lua.Check("return "+script.Code, parameters...); still == nil {
		cause += "; the code is the body of a function, so begin it with return"
	} else if strings.Contains(script.Code, "!=") && strings.HasSuffix(fault.Message, "'!'") {
		cause += "; Lua writes != as ~="
	}
	return nil, nil, &fieldError{at: at.key(key), cause: cause, line: fault.Line}
}

func (c *compiler) scriptFields(at path, specs []v1alpha1.LuaField, script *wire.Script) error {
	if err := at.atMost(script.Keys+len(specs), wire.MaxColumns, "columns in its output"); err != nil {
		return err
	}
	for i, spec := range specs {
		at, name := at.index(i), string(spec.Name)
		switch earlier := slices.IndexFunc(script.Outputs, func(c wire.ScriptColumn) bool { return c.Name == name }); {
		case name == "":
			return at.errorf("a field needs a name")
		case earlier >= script.Keys:
			return at.key("name").errorf("there is already a field called %s", quote(name))
		case earlier >= 0:
			return at.key("name").errorf("%s is in by too; give this field another name", name)
		}
		layout, err := fieldLayout(at, spec.Type, spec.MaxBytes)
		if err := cmp.Or(err, c.checkColumnName(at.key("name"), name)); err != nil {
			return err
		}
		script.Outputs = append(script.Outputs, wire.ScriptColumn{Name: name, FieldLayout: layout})
	}
	return nil
}

// call has each arm call the script, and returns its outputs. Until the program is assembled, an op names it by its step.
func (c *compiler) call(at path, script *wire.Script, in *stream, inputs []column) ([]column, error) {
	if c.scripts == nil {
		c.scripts = map[uint64]*wire.Script{}
	}
	step := uint64(c.step)
	c.scripts[step] = script
	outputs := make([]column, len(script.Outputs))
	for index, arm := range in.arms {
		for i, input := range inputs {
			arm.emit(instruction{code: wire.OpArgument, operands: [3]int{input.values[index].register}, arity: 1, immediate: step<<16 | uint64(i)}, untyped)
		}
		arm.emit(instruction{code: wire.OpCall, immediate: step}, untyped)
		for i, output := range script.Outputs {
			v := arm.emit(instruction{code: wire.OpResult, immediate: step<<16 | uint64(i)}, widen(output.Type))
			v.maxBytes = int(output.MaxBytes)
			outputs[i] = column{output.Name, append(outputs[i].values, v)}
			arm.madeBytes += v.maxBytes
		}
		if arm.madeBytes > wire.MaxMadeBytes {
			return nil, at.errorf("the strings that this step and the Lua steps just before it return could take %d bytes for one row, and the limit is %d; lower their maxBytes",
				arm.madeBytes, wire.MaxMadeBytes)
		}
	}
	return outputs, nil
}

func (c *compiler) reduces(arm *stage) bool {
	return slices.ContainsFunc(arm.ops, func(o op) bool { return o.code == wire.OpCall && c.scripts[o.immediate].Kind == wire.ScriptReduce })
}

// internScript returns the Value of an OpCall. A step that the output does not depend on so leaves no script.
func (c *compiler) internScript(step uint64) uint64 {
	index := slices.IndexFunc(c.Program.Scripts, func(s wire.Script) bool { return uint64(s.Step) == step })
	if index < 0 {
		index, c.Program.Scripts = len(c.Program.Scripts), append(c.Program.Scripts, *c.scripts[step])
	}
	return uint64(index)
}
