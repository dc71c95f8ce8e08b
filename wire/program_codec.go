package wire

// Encode returns the bytes that a plan carries. Equal bytes mean the same computation.
func (p *Program) Encode() []byte {
	var e encoder
	version := p.Version()
	v2 := version >= 2
	if v2 {
		e.i64(int64(-version)) // where version 1 has its window's size, which is never negative
	}
	e.i64(p.Size)
	e.i64(p.Every)
	if v2 {
		e.count(len(p.Shifts))
		for _, shift := range p.Shifts {
			e.i64(shift.From)
			e.i64(shift.Offset)
		}
	}
	e.count(len(p.Sources))
	for _, source := range p.Sources {
		e.raw(source.Schema[:])
		e.i64(source.MaxDelay)
		e.count(len(source.Fields))
		for _, field := range source.Fields {
			e.u8(uint8(field.Type))
			e.u16(field.MaxBytes)
		}
	}
	e.blob(p.Text)
	e.count(len(p.Stages))
	for _, stage := range p.Stages {
		if e.stage(stage); v2 {
			e.stageV2(stage)
		}
	}
	if version >= 3 {
		e.scripts(p.Scripts)
	}
	return e
}

func (e *encoder) stage(stage Stage) {
	cell := func(c Cell) {
		e.u16(c.Register)
		e.u8(uint8(c.Type))
		e.u16(c.MaxBytes)
	}
	e.flag(stage.FromSource)
	e.u16(stage.From)
	e.count(len(stage.Ops))
	for _, op := range stage.Ops {
		e.u8(uint8(op.Code))
		e.u16(op.A)
		e.u16(op.B)
		e.u16(op.C)
		e.u64(op.Value)
	}
	e.flag(stage.Sink.Grouped)
	e.count(len(stage.Sink.Columns))
	for _, column := range stage.Sink.Columns {
		cell(column)
	}
	e.count(len(stage.Sink.Folds))
	for _, fold := range stage.Sink.Folds {
		e.u8(uint8(fold.Function))
		cell(fold.Cell)
		if fold.Function == First || fold.Function == Last {
			e.u16(fold.By)
		}
	}
}

func (e *encoder) stageV2(stage Stage) {
	e.count(len(stage.Sink.Order))
	for _, direction := range stage.Sink.Order {
		e.flag(bool(direction))
	}
	e.u32(stage.Sink.Limit)
	e.count(stage.Sink.Per)
	e.flag(stage.Previous)
	e.u64(uint64(stage.Also))
	e.u64(uint64(stage.Join))
	e.count(stage.Keys)
}

func decodeProgram(encoded []byte) (Program, error) {
	d := &decoder{rest: encoded}
	p := Program{Size: d.i64()}
	version := 1
	if p.Size == -2 || p.Size == -3 {
		version, p.Size = int(-p.Size), d.i64()
	}
	v2 := version >= 2
	if p.Every = d.i64(); v2 {
		p.Shifts = list(d, MaxShifts, func() Shift { return Shift{From: d.i64(), Offset: d.i64()} })
	}
	p.Sources = list(d, MaxSources, func() (source Layout) {
		d.fill(source.Schema[:])
		source.MaxDelay = d.i64()
		source.Fields = list(d, MaxColumns, func() FieldLayout { return FieldLayout{Type(d.u8()), d.u16()} })
		return source
	})
	if text := d.blob(); len(text) > 0 {
		p.Text = text
	}
	p.Stages = list(d, MaxStages, func() Stage {
		stage := d.stage()
		if v2 {
			d.stageV2(&stage)
		}
		return stage
	})
	if version >= 3 {
		p.Scripts = d.scripts()
	}
	if len(p.Stages) == 0 || (p.Size != 0 && (p.Every <= 0 || p.Size < p.Every || p.Size%p.Every != 0)) {
		d.fail("no stages, or a window that its panes do not divide")
	}
	if version != p.Version() {
		d.fail("the program is not in the earliest version that can hold it")
	}
	return p, d.end(KindPlan)
}

func (d *decoder) stage() Stage {
	cell := func() Cell { return Cell{Register: d.u16(), Type: Type(d.u8()), MaxBytes: d.u16()} }
	return Stage{
		FromSource: d.flag(),
		From:       d.u16(),
		Ops: list(d, MaxStageOps, func() Op {
			return Op{Code: OpCode(d.u8()), A: d.u16(), B: d.u16(), C: d.u16(), Value: d.u64()}
		}),
		Sink: Sink{
			Grouped: d.flag(),
			Columns: list(d, MaxColumns, cell),
			Folds: list(d, MaxColumns, func() Fold {
				fold := Fold{Function: Function(d.u8()), Cell: cell()}
				if fold.Function == First || fold.Function == Last {
					fold.By = d.u16()
				}
				return fold
			}),
		},
	}
}

func (d *decoder) stageV2(stage *Stage) {
	stage.Sink.Order = list(d, MaxColumns, func() Direction { return Direction(d.flag()) })
	stage.Sink.Limit, stage.Sink.Per = d.u32(), int(d.u16())
	stage.Previous, stage.Also, stage.Join, stage.Keys = d.flag(), StageSet(d.u64()), StageSet(d.u64()), int(d.u16())
}
