package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tidelock.dev/tidelock/wire"
)

// An Outline is what the compiler knows of a stage, and the program does not say.
type Outline struct {
	// Columns names the sink's columns.
	Columns []string
	// Unread marks the stage of a source that the output does not depend on.
	Unread bool
	// Probed says that the size or order of the stage's output depends on aggregates.
	Probed bool
}

func (c *Compiled) describeStage(index int) []string {
	stage := &c.Program.Stages[index]
	kept := "row"
	if stage.Sink.Grouped {
		kept = "group"
	}
	lines := []string{"", fmt.Sprintf("Stage %d, on %s", index, c.describeInput(stage))}
	if c.Outlines[index].Unread {
		return append(lines, "  keeps:\tnothing, as the output does not depend on this source")
	}
	operations := fmt.Sprintf("%d operations", len(stage.Ops))
	if len(stage.Ops) == 1 {
		operations = "1 operation"
	}
	lines = append(lines,
		"  runs:\t"+c.Manifest.Stages[index],
		"  keeps:\t"+c.describeSink(index),
		fmt.Sprintf("  size:\t%s, and up to %d bytes a %s", operations, stage.Sink.MaxRowBytes(), kept))
	if c.Outlines[index].Probed {
		lines = append(lines, "  note:\tthe size or order of its output depends on aggregates, so a hostile node can probe them; see the threat model")
	}
	return lines
}

func (c *Compiled) describeInput(stage *wire.Stage) string {
	switch left := stageNames(stage.Left()); {
	case stage.FromSource:
		return "each frame of " + c.Manifest.Sources[stage.From].Name
	case stage.Previous:
		return "what " + left + " kept in the window before"
	case stage.Join == 0:
		return "each window of " + left
	case stage.Keys == 0:
		return fmt.Sprintf("each window of %s, paired with every row of %s", left, stageNames(stage.Join))
	default:
		return fmt.Sprintf("each window of %s, joined with %s by %s", left, stageNames(stage.Join), listed(c.Outlines[stage.From].Columns[:stage.Keys]))
	}
}

// describeSink says what a stage's memory grows with.
func (c *Compiled) describeSink(index int) string {
	stage, names := &c.Program.Stages[index], c.Outlines[index].Columns
	sink := &stage.Sink
	var order []string
	for i, direction := range sink.Order {
		if order = append(order, names[i]); direction == wire.Descending {
			order[i] += " desc"
		}
	}
	text := "every row"
	switch {
	case c.Program.Carried().Has(index):
		reader := slices.IndexFunc(c.Program.Stages, func(s wire.Stage) bool { return s.Previous && int(s.From) == index })
		if keys := c.Outlines[reader].Columns; len(keys) > 0 {
			return "a row for each " + listed(keys) + " ever seen, for as long as the pipeline runs"
		}
		return "one row, for as long as the pipeline runs"
	case !c.Program.Windowed():
		return "the rows of one frame"
	case sink.Grouped && len(names) == 0:
		text = "one group"
	case sink.Grouped:
		text = "a group for each " + listed(names)
	case sink.Limit == 1:
		text = "the first row"
	case sink.Limit > 1:
		text = fmt.Sprintf("the first %d rows", sink.Limit)
	case stage.Join != 0:
		text = "every pair"
	}
	if sink.Per > 0 {
		text += " for each " + listed(names[:sink.Per])
	}
	if stage.FromSource {
		text += " in each open pane"
	}
	if len(order) > sink.Per {
		text += ", ordered by " + listed(order[sink.Per:])
	}
	return text
}

func (c *Compiled) describeMemory() []string {
	if !c.Program.Windowed() {
		return nil
	}
	return []string{
		"", "Memory",
		"  What the stages keep is sealed and spilled to the node's disk when secure memory is short.",
		"  So the disk bounds a window, and its result can take up to " + wire.SizeText(wire.MaxResultBytes) + ".",
	}
}

func stageNames(stages wire.StageSet) string {
	var numbers []string
	for stage := range stages.All() {
		numbers = append(numbers, strconv.Itoa(stage))
	}
	if len(numbers) == 1 {
		return "stage " + numbers[0]
	}
	return "stages " + listed(numbers)
}

// listed writes "a, b and c".
func listed(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}
