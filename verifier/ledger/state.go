package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// A state is a job's output that the next window reads.
//
// After a crash the engine computes windows again that have their verdicts, and goes on from those
// states, which no result stands for. So every state is held against its own window's accounts, in
// the order of windows. That cuts it from its predecessor, and leaves only what was found.
type state struct {
	window int64
	plan   *wire.Plan
	// unchecked is the job's output, until it has been checked.
	unchecked *lineage
	flaw      *flaw
}

// A flaw is why a state cannot be relied on. It passes to all that descend from it.
type flaw struct {
	wire.Finding
	// excused says that a loss accounts for it.
	excused bool
}

// An inheritance is what a stage was given as the state before its window. With neither from nor fault, that was nothing.
type inheritance struct {
	stage int
	from  *state
	// fault says why the arrays were not one whole state.
	fault *wire.Finding
}

// A descent is what a book knows of the state that crosses its windows.
type descent struct {
	// judged are the windows that had rows, from the last whose accounts are gone.
	judged    []int64
	unchecked timeline[*[]*state]
	// lost says that the node has owned to losing what a checkpoint held.
	lost bool
	// spoiled says why no state can be whole any more. From then on none is followed.
	spoiled string
	// stateGrade is that of all the inputs so far.
	stateGrade grade
}

// followsState reports whether a state can still get into a Verified result.
func (b *book) followsState() bool { return b.carried != 0 && b.spoiled == "" }

// crosses reports whether a stage that reads the previous window takes the input for that.
func (in input) crosses(stage *wire.Stage) bool { return !in.right && !stage.Also.Has(in.stage) }

func inherited(plan *wire.Plan, index int, inputs scan) inheritance {
	stage := &plan.Program.Stages[index]
	given := slices.DeleteFunc(slices.Clone(inputs), func(in input) bool { return !in.crosses(stage) })
	if len(given) == 0 {
		return inheritance{stage: index}
	}
	array := given.merged(plan)
	array.require(array.stage == int(stage.From) && array.job != nil, plan, index, "a stage read an array that is not its input")
	if array.requireWhole(plan, index); array.fault != nil {
		return inheritance{stage: index, fault: array.fault}
	}
	return inheritance{stage: index, from: array.job.state}
}

func (b *book) newState(plan *wire.Plan, output *lineage) *state {
	s := &state{window: output.job.window, plan: plan}
	if !b.followsState() {
		return s
	}
	if b.unchecked.at[s.window] == nil {
		b.unchecked.put(s.window, new([]*state))
	}
	waiting := b.unchecked.at[s.window]
	s.unchecked, *waiting = output.clone(), append(*waiting, s)
	return s
}

// checkStates checks those of the windows before this one. That waits for a result or a checkpoint,
// because only then has the engine shown all that its other lanes did.
func (b *book) checkStates(before int64) {
	for _, states := range b.unchecked.takeBefore(before) {
		for _, s := range *states {
			if b.followsState() {
				s.flaw = b.flawOf(s)
			}
			s.unchecked = nil
		}
	}
}

func (b *book) flawOf(s *state) *flaw {
	output, of := s.unchecked, "the state of the window at "+b.paneText(s.window)
	if s.window < b.kept {
		return newFlaw(b.lost, s.plan, output.stage, of+" was computed after the node had settled that window")
	}
	var r ruling
	c := claim{plan: s.plan, start: s.window, lineage: output}
	c.checkLineage(&r)
	b.checkPanes(c, b.sources[output.stage], &r)
	past := b.flawInPast(c)
	found := slices.Concat(r.incorrect, r.partial)
	if len(found) == 0 || (past != nil && !past.excused) {
		return past
	}
	own := &flaw{found[0], len(r.incorrect) == 0 || b.lost}
	own.Step, own.Message = cmp.Or(own.Step, stageName(s.plan, output.stage)), "in "+of+", "+own.Message
	return own
}

func newFlaw(excused bool, plan *wire.Plan, stage int, message string) *flaw {
	return &flaw{wire.Finding{Step: stageName(plan, stage), Message: message}, excused}
}

// flawInPast returns the gravest flaw in what an array took from earlier windows.
func (b *book) flawInPast(c claim) (gravest *flaw) {
	if c.lineage.job == nil {
		return nil
	}
	for _, took := range c.lineage.job.past {
		if found := b.flawIn(took, c); found != nil && (gravest == nil || !found.excused) {
			gravest = found
		}
	}
	return gravest
}

func (b *book) flawIn(took inheritance, c claim) *flaw {
	if took.fault != nil {
		found := &flaw{*took.fault, b.lost}
		found.Step = cmp.Or(found.Step, stageName(c.plan, took.stage))
		found.Message = fmt.Sprintf("in the state that the window at %s was given, %s", b.paneText(c.start), found.Message)
		return found
	}
	due, given := wire.Dawn, wire.Dawn
	if earlier, _ := slices.BinarySearch(b.judged, c.start); earlier > 0 {
		due = b.judged[earlier-1]
	}
	if took.from != nil {
		given = took.from.window
	}
	switch {
	case given != due:
		return newFlaw(b.lost || b.beyondRecall(c.plan, due), c.plan, took.stage, fmt.Sprintf(
			"the window at %s was given %s, and was due %s", b.paneText(c.start), b.stateText(given), b.stateText(due)))
	case took.from != nil:
		return took.from.flaw
	}
	return nil
}

func (b *book) stateText(window int64) string {
	if window == wire.Dawn {
		return "no state"
	}
	return "that of the window at " + b.paneText(window)
}

// beyondRecall reports whether no sender can send any of a window's rows again. A node that crashed cannot know that it had any.
func (b *book) beyondRecall(plan *wire.Plan, start int64) bool {
	var r ruling
	b.checkPanes(claim{plan: plan, start: start, lineage: newLineage(0)}, ^wire.StageSet(0), &r)
	return start >= b.kept && len(r.incorrect) == 0 && len(r.partial) > 0
}

// checkDescent holds a result against all the windows before it.
func (b *book) checkDescent(c claim, r *ruling) {
	if b.carried == 0 {
		return
	}
	b.checkSkipped(c)
	b.checkStates(c.start)
	b.stateGrade = b.stateGrade.and(r.grade)
	r.grade = b.stateGrade
	switch {
	case c.result == nil:
	case b.spoiled != "":
		r.add(true, wire.Finding{Reason: "StateIncomplete", Step: b.stateStep(c.plan), Message: "it rests on earlier windows, and " + b.spoiled})
	default:
		if found := b.flawInPast(c); found != nil {
			finding := found.Finding
			if finding.Reason = "StateWrong"; found.excused {
				finding.Reason = "StateIncomplete"
			}
			r.add(found.excused, finding)
		}
	}
}

func (b *book) stateStep(plan *wire.Plan) string {
	return stageName(plan, slices.IndexFunc(b.program.Stages, func(s wire.Stage) bool { return s.Previous }))
}

// checkSkipped asks whether the windows since the last verdict really had no rows. They get no verdict that would say otherwise.
func (b *book) checkSkipped(c claim) {
	from := max(b.program.FirstWindow(b.frontier), wire.MinTime-wire.MaxDuration)
	if from >= c.start {
		return
	}
	// A state begins with its computation, and owes nothing to what upstream gave before that.
	r := ruling{beforeAll: b.frontier == wire.Dawn}
	b.checkClosed(c.plan, from, c.start-b.program.Every+b.program.Size, &r)
	b.stateGrade = b.stateGrade.and(r.grade)
	if found := slices.Concat(r.incorrect, r.partial); len(found) > 0 {
		b.spoil(fmt.Sprintf("rows from before %s may be missing: %s", b.paneText(c.start), found[0].Message))
	}
}

// descend notes the verdict of a window.
func (b *book) descend(start int64, r *ruling) {
	if found := slices.Concat(r.incorrect, r.partial); len(found) > 0 {
		b.spoil(fmt.Sprintf("the one at %s was not whole (%s)", b.paneText(start), found[0].Reason))
	}
	if b.followsState() {
		b.judged = append(b.judged, start)
	}
}

func (b *book) spoil(why string) {
	if b.followsState() {
		b.spoiled, b.judged = why, nil
		b.checkStates(wire.Dusk)
	}
}

// settle takes the engine's word that it will not go back before a window, as far as windows have been judged.
func (b *book) settle(start int64) {
	count, _ := slices.BinarySearch(b.judged, min(start, wire.Dusk)+1)
	if count == 0 {
		return
	}
	b.checkStates(b.program.FirstWindow(b.frontier))
	b.forgetBefore(b.judged[count-1])
	b.judged = b.judged[max(0, count-2):]
}

// admitted notes the floor of a session, which is the end of the last window that the engine knows of.
// If it has settled a later one, its checkpoint is gone, even though every frame may come again.
func (b *book) admitted(floor int64) {
	b.lost = b.lost || (b.kept > wire.Dawn && floor < b.kept+b.program.Size)
}
