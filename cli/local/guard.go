package local

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// In a cluster, a node waits until somebody gives the centre more room. Nobody will here, so these end the run.

// A diskGuard is the embedded server's log, the one place where it says that its store is full.
type diskGuard struct{ fail func(error) }

func (g diskGuard) Errorf(format string, arguments ...any) {
	line := fmt.Sprintf(format, arguments...)
	says := func(phrase string) bool { return strings.Contains(line, phrase) }
	if slices.ContainsFunc([]string{"resource limits exceeded", "JetStream out of", "no space left", "quota exceeded"}, says) {
		g.fail(fmt.Errorf("storing results in %s: the disk is full (%s); free some of it, or set TMPDIR to another", os.TempDir(), line))
	}
}

func (diskGuard) Fatalf(string, ...any)  {}
func (diskGuard) Warnf(string, ...any)   {}
func (diskGuard) Noticef(string, ...any) {}
func (diskGuard) Debugf(string, ...any)  {}
func (diskGuard) Tracef(string, ...any)  {}

// guardVerifier fails once the verifier has given up on the instance, as it does on a result that is too large.
func (f *Fleet) guardVerifier() error {
	for {
		select {
		case <-f.Context.Done():
			return nil
		case <-time.After(time.Second):
		}
		var read int64
		for _, instance := range f.Instances() {
			report, _ := f.reportOn(f.Context, instance) // it may have none yet
			if read += report.Rows.Read; report.Reason == "Overloaded" {
				return fmt.Errorf("%s; use a shorter window, or steps that keep fewer rows", report.Message)
			}
		}
		f.read.Store(read)
	}
}
