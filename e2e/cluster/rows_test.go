package cluster

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/e2e/program"
)

// A knownCase is a pipeline over one file, with its answer in JSON Lines.
type knownCase struct {
	folder, input, answer string
	rows                  v1alpha1.RowCounts
}

// sharedCase reads one of ../shared/cases. DuckDB computed the answer.
func (r *rig) sharedCase(folder string) knownCase {
	var about struct {
		Inputs []string
		Rows   v1alpha1.RowCounts
	}
	r.check(json.Unmarshal([]byte(r.read(folder, "case.json")), &about))
	_, input, _ := strings.Cut(about.Inputs[0], "=")
	packed, err := gzip.NewReader(strings.NewReader(r.read(folder, "expected.jsonl.gz")))
	r.check(err)
	answer, err := io.ReadAll(packed)
	r.check(err)
	return knownCase{folder, filepath.Join(folder, input), string(answer), about.Rows}
}

// example takes its answer from `tidelock run`, which e2e/commands holds to the example's output.txt.
func (r *rig) example() knownCase {
	folder := program.Root(r, "examples", "room-temperature")
	input := filepath.Join(folder, "readings.csv")
	answer := r.run("tidelock", "run", filepath.Join(folder, "pipeline.yaml"), "--input", input, "-o", "json")
	return knownCase{folder, input, answer, v1alpha1.RowCounts{Read: int64(strings.Count(r.read(input), "\n") - 1)}}
}

func (r *rig) read(path ...string) string {
	r.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	r.check(err)
	return string(content)
}

func realRowsGiveKnownAnswers(r *rig) {
	var known knownCase
	folder := filepath.Join(program.Root(r), "..", "shared", "cases", "taxi-late")
	if _, err := os.Stat(folder); err == nil {
		known = r.sharedCase(folder) // 10,000 real trips, of which a third come too late
	} else {
		r.Log("there is no ../shared/cases, so these are the made-up rows of examples/room-temperature")
		known = r.example()
	}
	p := r.newPipeline("real-rows", r.read(known.folder, "pipeline.yaml"))

	var want []map[string]any
	for edge, node := range r.edges {
		r.run(p.send(edge, "--input", known.input)...)
		for _, row := range parse[map[string]any](r, known.answer) {
			row["node"], row["verdict"], row["trust"] = node, "Verified", "simulated"
			want = append(want, row)
		}
	}
	windows := map[any]bool{}
	for _, row := range want {
		windows[row["window_start"]] = true
	}
	got := parse[map[string]any](r, r.run("tidelock", "watch", p.name, "--key", p.key("reader"), "-o", "json", "--count", fmt.Sprint(2*len(windows))))
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 1e-9), cmpopts.SortSlices(byTexts)); diff != "" || len(want) == 0 {
		r.Fatalf("the reader's rows (-want +got):\n%s", diff)
	}
	for _, node := range r.edges {
		r.await("the status has the counts", func() error {
			status := p.instances()[node].Status
			return unless(status.Verdict == v1alpha1.VerdictVerified && status.Rows == known.rows && status.Results == v1alpha1.ResultCounts{Verified: int64(len(windows))},
				"%s is %s with %+v and %+v", node, status.Verdict, status.Rows, status.Results)
		})
	}
	r.Logf("each node turned %+v into the %d known rows of %d windows", known.rows, len(want)/2, len(windows))
}

// byTexts orders rows by their node, window and group, and by no number that could differ in its last digit.
func byTexts(a, b map[string]any) bool {
	texts := func(row map[string]any) string {
		found := map[string]string{}
		for name, value := range row {
			found[name], _ = value.(string)
		}
		return fmt.Sprint(found)
	}
	return texts(a) < texts(b)
}
