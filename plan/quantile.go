package plan

import "tidelock.dev/tidelock/wire"

// quantiles orders one argument within each group, and keeps the two values on either side of each
// quantile. Counting equal values would take less room, and its size would tell the host which are equal.
// count is the place of the value that counts the argument.
func (s *summary) quantiles(calls []call, count int) error {
	rows, x, err := s.pass(calls[0].argument, &table{order: ascending(len(s.keys) + 1)})
	if err != nil {
		return err
	}
	arm := rows.arms[0]
	var folds []fold
	var wanted value
	for i, call := range calls {
		position := arm.position(call.q, rows.columns[count].values[0])
		// A float holds any rank exactly. Nulls come last, so they take no value's rank.
		past := arm.apply(wire.OpSubFloat, wire.Float64, arm.toFloat(arm.rank()), arm.apply(wire.OpFloor, wire.Float64, position))
		below, above := arm.apply(wire.OpEqFloat, wire.Bool, past, arm.float(0)), arm.apply(wire.OpEqFloat, wire.Bool, past, arm.float(1))
		folds = append(folds, carry(single("", arm.choose(below, x, arm.null()))), carry(single("", arm.choose(above, x, arm.null()))))
		either := arm.apply(wire.OpOr, wire.Bool, below, above)
		if i > 0 {
			either = arm.apply(wire.OpOr, wire.Bool, wanted, either)
		}
		wanted = either
	}
	arm.filter(wanted)
	first := s.extend(rows, folds...)
	for i, call := range calls {
		s.results[call.name] = func(reader *stage, outputs []column) value {
			at := func(place int) value { return outputs[place].values[0] }
			return reader.interpolate(reader.position(call.q, at(count)), at(first+2*i), at(first+2*i+1))
		}
	}
	return nil
}

// position returns q*(n-1), the rank of a quantile among n values. With none it is from -1 to 0,
// so the group's first row is on one side of it, and the group is kept.
func (s *stage) position(q float64, n value) value {
	last := s.apply(wire.OpSubFloat, wire.Float64, s.toFloat(n), s.float(1))
	return s.apply(wire.OpMulFloat, wire.Float64, s.float(q), last)
}

// interpolate returns the value at a position, from those at the whole ranks on either side.
func (s *stage) interpolate(position, below, above value) value {
	float := func(code wire.OpCode, operands ...value) value { return s.apply(code, wire.Float64, operands...) }
	below, above, zero := s.toFloat(below), s.toFloat(above), s.float(0)
	part := float(wire.OpSubFloat, position, float(wire.OpFloor, position))
	// Stepping from one value is exact when they are equal, but the step from a negative one to a positive one can overflow.
	stepped := float(wire.OpAddFloat, below, float(wire.OpMulFloat, float(wire.OpSubFloat, above, below), part))
	weighed := s.weigh(below, float(wire.OpSubFloat, s.float(1), part), above, part)
	straddles := s.apply(wire.OpAnd, wire.Bool, s.apply(wire.OpLtFloat, wire.Bool, below, zero), s.apply(wire.OpLtFloat, wire.Bool, zero, above))
	v := s.choose(s.apply(wire.OpEqFloat, wire.Bool, part, zero), below, s.choose(straddles, weighed, stepped))
	s.check(v)
	return v
}

// weigh returns a*ofA + b*ofB.
func (s *stage) weigh(a, ofA, b, ofB value) value {
	return s.apply(wire.OpAddFloat, wire.Float64, s.apply(wire.OpMulFloat, wire.Float64, a, ofA), s.apply(wire.OpMulFloat, wire.Float64, b, ofB))
}
