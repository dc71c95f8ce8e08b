package program

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// An Example is a folder in examples/.
type Example struct {
	Name string
	// Arguments have tidelock run it, and Output is what that must print.
	Arguments []string
	Output    string
}

// Examples returns them all. An input is readings.*, or else is named after its source.
func Examples(t testing.TB) (examples []Example) {
	t.Helper()
	pipelines, _ := filepath.Glob(filepath.Join(Root(t, "examples"), "*", "pipeline.yaml"))
	if len(pipelines) == 0 {
		t.Fatal("there are no examples")
	}
	for _, pipeline := range pipelines {
		folder := filepath.Dir(pipeline)
		output, err := os.ReadFile(filepath.Join(folder, "output.txt"))
		if err != nil {
			t.Fatal(err)
		}
		example := Example{Name: filepath.Base(folder), Arguments: []string{"run", pipeline}, Output: string(output)}
		files, _ := filepath.Glob(filepath.Join(folder, "*"))
		for _, file := range files {
			switch name, _, _ := strings.Cut(filepath.Base(file), "."); name {
			case "pipeline", "output":
			case "readings":
				example.Arguments = append(example.Arguments, "--input", file)
			default:
				example.Arguments = append(example.Arguments, "--input", name+"="+file)
			}
		}
		examples = append(examples, example)
	}
	return examples
}
