package dataplane

import (
	"tidelock.dev/tidelock/wire"
)

// A lineage says how an array came about, within one stage.
type lineage struct {
	// stage is set where the rows entered the stage's sink. Any other lineage has parents.
	stage   int
	parents []*lineage
	// reread says that a scan read the parents, and that some were sealed.
	reread bool
}

// passes returns the array's stage, and how often in a row its rows have been scanned from the disk.
func (l *lineage) passes() (stage, count int) {
	stage = l.stage
	for _, parent := range l.parents {
		var before int
		stage, before = parent.passes()
		count = max(count, before)
	}
	if l.reread {
		count++
	}
	return stage, count
}

// A passCounter reads the audit streams, so that a test can tell that it made the node spill.
type passCounter struct {
	*world
	lanes   map[wire.ID]*auditedLane
	exports map[wire.ExportID]*lineage
	// consumed are the inputs of all runs and emits.
	consumed []*lineage
}

type auditedLane struct {
	id     wire.ID
	arrays map[int]*lineage
	// scanned are the inputs of the latest scan, and spill the record that names a run's sealed output.
	scanned []*lineage
	spill   wire.Record
}

func (w *world) countPasses() *passCounter {
	c := &passCounter{world: w, lanes: map[wire.ID]*auditedLane{}, exports: map[wire.ExportID]*lineage{}}
	w.overhear = w.auditor(c.read)
	return c
}

func (c *passCounter) read(lane wire.ID, records []wire.Record) {
	if c.lanes[lane] == nil {
		c.lanes[lane] = &auditedLane{id: lane, arrays: map[int]*lineage{}}
	}
	for _, r := range records {
		c.follow(c.lanes[lane], r)
	}
}

// export may be asked for before the segment that made it has come.
func (c *passCounter) export(lane wire.ID, number uint64) *lineage {
	id := wire.ExportID{Lane: lane, Number: number}
	if c.exports[id] == nil {
		c.exports[id] = &lineage{}
	}
	return c.exports[id]
}

func (c *passCounter) follow(lane *auditedLane, r wire.Record) {
	read := func(slot int) []*lineage {
		if slot == wire.Scanned {
			return lane.scanned
		}
		return []*lineage{lane.arrays[slot]}
	}
	switch r.Kind {
	case wire.RecordIngest:
		for _, output := range r.Ingest.Outputs {
			lane.arrays[output.Array] = &lineage{stage: r.Ingest.Stage}
		}
	case wire.RecordMerge:
		lane.arrays[r.Array] = lane.arrays[r.From]
	case wire.RecordImport:
		lane.arrays[r.Array] = c.export(r.ID, r.Number)
	case wire.RecordScan:
		lane.scanned = nil
		for _, input := range r.Inputs {
			array := lane.arrays[input.Array]
			if input.Sealed {
				array = &lineage{parents: []*lineage{c.export(input.Export.Lane, input.Export.Number)}, reread: true}
			}
			lane.scanned = append(lane.scanned, array)
		}
	case wire.RecordExport:
		c.export(lane.id, r.Number).parents = read(r.Array)
	case wire.RecordSpill:
		lane.spill = r
	case wire.RecordRun:
		c.consumed = append(c.consumed, read(r.From)...)
		for i := range lane.spill.Parts {
			c.export(lane.id, lane.spill.Number+uint64(i)).stage = r.Stage
		}
		lane.arrays[r.Array], lane.spill = &lineage{stage: r.Stage}, wire.Record{}
	case wire.RecordEmit:
		c.consumed = append(c.consumed, read(r.Array)...)
	default:
	}
}

// most returns the most passes over the disk that rows of a kind of sink have made.
func (c *passCounter) most(sink string) (most int) {
	for _, array := range c.consumed {
		if stage, count := array.passes(); sinkKind(&c.plan.Program, stage) == sink {
			most = max(most, count)
		}
	}
	return most
}

func sinkKind(program *wire.Program, index int) string {
	stage, kind := &program.Stages[index], "rows"
	switch {
	case program.Carried().Has(index):
		return "carried rows"
	case stage.Sink.Grouped:
		kind = "groups"
	case stage.Sink.Limit > 0:
		kind = "limited rows"
	case len(stage.Sink.Order) > 0:
		kind = "ordered rows"
	}
	if stage.FromSource {
		return kind + " of a pane"
	}
	return kind + " of a window"
}
