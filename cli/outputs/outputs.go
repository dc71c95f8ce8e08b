// Package outputs holds --report and --evidence, which `run` and `relay run` have in common.
package outputs

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/feed"
)

// Files are what a run leaves behind, if it is asked to.
type Files struct {
	// Evidence is a folder, or empty.
	Evidence string
	report   string
	file     *os.File
}

// AddFlags takes the word for what the run counts.
func (f *Files) AddFlags(flags *pflag.FlagSet, counted string) {
	flags.StringVar(&f.report, "report", "", "write the counts of "+counted+" and verdicts to this `file` as JSON")
	flags.StringVar(&f.Evidence, "evidence", "", "save the evidence in this `folder`, for tidelock verify")
}

// Open makes both before the run, so that it does not fail at its end. Neither may replace evidence, or a file that the run reads.
func (f *Files) Open(read ...string) (err error) {
	if err := feed.Apart("--report", f.report, read...); err != nil {
		return err
	}
	if f.Evidence != "" {
		if err := os.MkdirAll(f.Evidence, 0o755); err != nil {
			return exit.Usagef("--evidence: %w", err)
		}
		if entries, err := os.ReadDir(f.Evidence); err != nil || len(entries) > 0 {
			return exit.Usage(errors.Join(fmt.Errorf("--evidence %s: the folder must be new or empty, so that no evidence is overwritten", f.Evidence), err))
		}
	}
	if f.report != "" {
		if f.file, err = os.Create(f.report); err != nil {
			return exit.Usagef("--report: %w", err)
		}
	}
	return nil
}

// Report writes the summary, if a report is wanted.
func (f *Files) Report(summary any) error {
	if f.file == nil {
		return nil
	}
	encoder := json.NewEncoder(f.file)
	encoder.SetIndent("", "  ")
	return encoder.Encode(summary)
}

// Close may be called whether or not Open was.
func (f *Files) Close() error {
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}
