package commands

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"tidelock.dev/tidelock/e2e/program"
)

const (
	twoSources = head + `    - name: limits
      time: {from: [at], format: unix}
      fields: [{name: room, type: string}, {name: most, type: int64}]
  window: {size: 1m}
  steps:
    - join: {with: limits, by: [room]}
    - filter: value > most
`
	limits = "at,room,most\n1,lab,0\n2,hall,5\n"
	minute = "1970-01-01T00:00:00Z,1970-01-01T00:01:00Z,"
)

func TestEachSourceTakesItsOwnInputs(t *testing.T) {
	d := newDesk(t, "p.yaml", twoSources, "a.csv", "at,room,value\n1,lab,2\n", "b.csv", "at,room,value\n1,hall,6\n2,hall,5\n3,lab,1\n", "l.csv", limits)
	d.same(d.tidelock(0, "run p.yaml -i limits=l.csv -i in=a.csv -i in=b.csv -o csv").Stdout(),
		"window_start,window_end,room,value,most\n"+minute+"hall,6,5\n"+minute+"lab,1,0\n"+minute+"lab,2,0\n")
}

func TestAnInputThatFitsNoSourceExitsWith2(t *testing.T) {
	for line, phrases := range map[string][]string{
		"-i in=a.csv":                 {"source limits has no input", "--input limits=FILE"},
		"-i a.csv -i limits=l.csv":    {"--input a.csv", "sources in, limits", "--input in=a.csv"},
		"-i in=a.csv -i limit=l.csv":  {`no source "limit"`, "it has in, limits"},
		"-i in=a.csv -i limits=a.csv": {"a.csv: line 1", "most"},
		"-i in=a.csv -i limits=-":     {"<stdin>: line 1", "most"},
	} {
		t.Run(line, func(t *testing.T) {
			d := newDesk(t, "p.yaml", twoSources, "a.csv", readings, "l.csv", limits)
			command := d.command("run p.yaml " + line)
			command.Stdin = strings.NewReader(readings)
			run := program.Run(t, 2, command)
			d.says(run.Stderr(), phrases...)
			d.same(run.Stdout(), "")
			d.leftNothing()
		})
	}
}

func TestRowsKeepTheOrderThatThePipelineGives(t *testing.T) {
	d := newDesk(t, "p.yaml", totals+"    - sort: {orderBy: [total desc]}\n    - select: [room]\n", "a.csv", "at,room,value\n1,attic,2\n2,hall,\n3,lab,3\n")
	d.same(d.tidelock(0, "run p.yaml -i a.csv -o csv").Stdout(), "window_start,window_end,room\n"+minute+"lab\n"+minute+"attic\n"+minute+"hall\n")
}

// everyMinute has a row in each of 100 minutes, and after each many that match nothing.
func everyMinute(header string, value, filler int) string {
	text := header + "\n"
	for minute := range 100 {
		text += fmt.Sprintf("%d,lab,%d\n", 60*minute, value) + strings.Repeat(fmt.Sprintf("%d,,0\n", 60*minute), filler)
	}
	return text
}

func TestOneProgramMayWriteSeveralPipesInTurn(t *testing.T) {
	d := newDesk(t, "p.yaml", twoSources)
	d.check(syscall.Mkfifo(d.path("a"), 0o600))
	d.check(syscall.Mkfifo(d.path("l"), 0o600))
	run := program.Start(t, d.command("run p.yaml -i limits=l -i in=a -o csv"))
	go func() {
		// The first is more than pipes and buffers hold. A failure shows in what run prints.
		_ = os.WriteFile(d.path("a"), []byte(everyMinute("at,room,value", 2, 3000)), 0o600)
		_ = os.WriteFile(d.path("l"), []byte(everyMinute("at,room,most", 1, 0)), 0o600)
	}()
	run.Expect(0)
	d.same(fmt.Sprint(strings.Count(run.Stdout(), ",lab,2,1\n")), "100")
}

func TestAFileWaitsForASlowerSenderAndHoldsBackNoWindow(t *testing.T) {
	d := newDesk(t, "p.yaml", twoSources, "l.csv", everyMinute("at,room,most", 1, 0)+"soon,lab,1\n")
	command := d.command("run p.yaml -i in=- -i limits=l.csv -o csv")
	pipe, err := command.StdinPipe()
	d.check(err)
	run := program.Start(t, command)
	_, err = io.WriteString(pipe, "at,room,value\n3000,lab,2\n3060,lab,0\n")
	d.check(err)
	program.Eventually(t, "minute 50 is printed", func() (string, bool) { return run.Stdout(), strings.HasSuffix(run.Stdout(), "00:51:00Z,lab,2,1\n") })
	if strings.Contains(run.Stderr(), "rejected") {
		t.Error("the file was read to its end")
	}
	d.check(pipe.Close())
	run.Expect(0)
	d.says(run.Stderr(), "l.csv:102: rejected")
}

func TestAnOverflowInTheLastRowOfALargeResultLeavesNoRow(t *testing.T) {
	rows := "at,room,value\n" + strings.Repeat("1,lab,1\n", 100_000) + "2,lab,9223372036854775807\n61,lab,4\n"
	d := newDesk(t, "p.yaml", head+"  window: {size: 1m}\n  steps: [{sort: {orderBy: [value]}}, {map: {value: value + 1}}, {select: [room, value]}]\n", "a.csv", rows)
	d.same(d.tidelock(1, "run p.yaml -i a.csv -o csv").Stdout(), "window_start,window_end,room,value\n1970-01-01T00:01:00Z,1970-01-01T00:02:00Z,lab,5\n")
}
