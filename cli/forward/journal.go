package forward

import (
	"fmt"
	"io"
	"strings"

	"tidelock.dev/tidelock/cli/rows"
	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/wire"
)

// maxSaid bounds the lines that a journal remembers in order to say them only once.
const maxSaid = 1024

// A journal tells the user of everything that does not reach the destination.
type journal struct {
	out  io.Writer
	said map[string]bool
	// unit is what the destination takes, and accepted and dropped count: a sample or a message.
	unit              string
	accepted, dropped int
	heldBackRows      int
	// failed counts the results in which a step failed, or that did not open.
	failed int
}

func (j *journal) say(format string, arguments ...any) {
	fmt.Fprintln(j.out, rows.Printable(fmt.Sprintf(format, arguments...)))
}

func (j *journal) once(format string, arguments ...any) {
	line := fmt.Sprintf(format, arguments...)
	if j.said[line] {
		return
	}
	if j.said == nil || len(j.said) == maxSaid {
		j.said = map[string]bool{}
	}
	j.said[line] = true
	j.say("%s", line)
}

func (j *journal) troubles(result *client.Result) {
	for _, line := range rows.Troubles(result) {
		fmt.Fprintln(j.out, line)
	}
	if result.Err != nil {
		j.failed++
	}
	if result.Len() > 0 {
		j.once("%s", rows.TrustNote(result.Trust, result.Sealed))
	}
}

func (j *journal) holdBack(result *client.Result) {
	j.heldBackRows += result.Len()
	j.say("held back: %s: %s, as the result is %s", rows.Where(result), counted(result.Len(), "row"), result.State)
}

func (j *journal) drop(where string, count int, why string) {
	j.dropped += count
	j.say("dropped: %s: %s: %s", where, counted(count, j.unit), why)
}

func (j *journal) sumUp() {
	if j.failed > 0 {
		j.say("%s lacked rows, as a step failed or they did not open", counted(j.failed, "result"))
	}
	j.say("passed on %s and dropped %d; held back %s", counted(j.accepted, j.unit), j.dropped, counted(j.heldBackRows, "row"))
}

func counted(count int, thing string) string {
	if count == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", count, thing)
}

func noSuchColumn(flag, name string, columns []wire.Column) error {
	var names []string
	for _, column := range columns {
		names = append(names, column.Name)
	}
	return fmt.Errorf("--%s names the column %q, and a result has only %s", flag, name, strings.Join(names, ", "))
}
