package check_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tidelock.dev/tidelock/cli/check"
	"tidelock.dev/tidelock/cli/exit"
)

const pipeline = `apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: doors, namespace: site}
spec:
  sources: [{name: events, fields: [{name: open, type: bool}]}]
  steps: [filter: open]
`

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestCheck(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "doors.yaml")
	if err := os.WriteFile(file, []byte(pipeline), 0o600); err != nil {
		t.Fatal(err)
	}
	wrong := strings.Replace(pipeline, "filter: open", "filter: opne", 1)

	for sentence, test := range map[string]struct {
		args   []string
		stdin  io.Reader
		status int
		want   string
	}{
		"a file's plan is printed":                 {[]string{file}, nil, 0, "Pipeline site/doors"},
		"a dash reads standard input":              {[]string{"-"}, strings.NewReader(pipeline), 0, "rows flow straight through"},
		"a wrong pipeline names its line":          {[]string{"-"}, strings.NewReader(wrong), 2, "<stdin>:6: spec.steps[0].filter"},
		"a relay's misspelt kind is found":         {[]string{"-"}, strings.NewReader("kind: streamrelay"), 2, `did you mean "StreamRelay"`},
		"a relay beside a pipeline is checked too": {[]string{"-"}, strings.NewReader(pipeline + "\n---\nkind: StreamRelay"), 2, "apiVersion: must be"},
		"endless input is refused":                 {[]string{"-"}, endless{}, 2, "takes at most"},
		"a missing file is named":                  {[]string{file + "x"}, nil, 2, "doors.yamlx: no such file"},
		"a folder is not a pipeline":               {[]string{dir}, nil, 2, "is a directory"},
		"an argument is required":                  {[]string{}, nil, 2, "takes one pipeline file"},
	} {
		t.Run(sentence, func(t *testing.T) {
			var stdout strings.Builder
			command := check.Command()
			command.SilenceUsage, command.SilenceErrors = true, true
			command.SetArgs(test.args)
			command.SetIn(test.stdin)
			command.SetOut(&stdout)
			err := command.Execute()
			got := stdout.String()
			if err != nil {
				if got != "" {
					t.Errorf("a failure printed %q", got)
				}
				got = err.Error()
			}
			if exit.Status(err) != test.status || !strings.Contains(got, test.want) {
				t.Errorf("got status %d and %q, and want %d and %q", exit.Status(err), got, test.status, test.want)
			}
		})
	}
}
