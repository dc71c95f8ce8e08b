package run

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"tidelock.dev/tidelock/cli/feed"
	"tidelock.dev/tidelock/cli/local"
	"tidelock.dev/tidelock/cli/rows"
	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/verifier/archive"
	"tidelock.dev/tidelock/wire"
)

// A job is one run.
type job struct {
	options
	compiled *plan.Compiled
	// downstream read compiled or each other, and printed is the "namespace/name" of the last of them all.
	downstream  []*plan.Compiled
	printed     string
	merger      merger
	files       []*feed.Input
	senders     []local.Sender
	pacer       *pacer
	printer     *rows.Printer
	screen      *screen
	rejectsFile *feed.Rejects
	summary     summary
}

// A summary is what --report writes. Its counts are the verifier's.
type summary struct {
	Rows    wire.RowCounts `json:"rows"`
	Results wire.Counts    `json:"results"`
	// Failed counts results in which a value overflowed or a script failed.
	Failed  int64      `json:"failed"`
	TEE     string     `json:"tee"`
	Trust   wire.Trust `json:"trust,omitempty"`
	Sealed  bool       `json:"sealed"`
	Seconds float64    `json:"seconds"`
	// Error says why the run did not finish, if it did not.
	Error string `json:"error,omitempty"`
}

func (j *job) run(ctx context.Context) error {
	started := time.Now()
	j.summary.TEE, j.summary.Sealed = j.Backend, !j.compiled.Manifest.Unsealed()
	err := j.drive(ctx)
	if j.summary.Seconds = time.Since(started).Seconds(); err != nil {
		j.summary.Error = err.Error()
	}
	if err := errors.Join(err, j.outputs.Report(j.summary)); err != nil {
		return err
	}

	s := j.summary
	j.screen.say(fmt.Sprintf("rows: %d read, %d rejected, %d late; results: %s; %.2f s\n%s",
		s.Rows.Read, s.Rows.Rejected, s.Rows.Late, rows.Tally(s.Results), s.Seconds, rows.TrustNote(s.Trust, s.Sealed)))
	switch {
	case !s.Results.AllCorrect():
		return errors.New("not every result is Verified")
	case s.Failed > 0:
		return fmt.Errorf("a step failed in %d of the results", s.Failed)
	}
	return nil
}

func (j *job) drive(ctx context.Context) (err error) {
	j.waitForFiles()
	fleet, err := local.Start(ctx, j.compiled, j.senders, local.Options{TEEOptions: j.TEEOptions, Downstream: j.downstream}, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fleet.Stop()) }()

	fleet.Reader.Lazy, j.pacer = true, newPacer(&j.compiled.Program, len(j.senders))
	stopProgress := j.screen.showProgress(j.progress)
	err = fleet.Drive(func(ctx context.Context, i int) error { return j.send(ctx, fleet.Senders[i], i) }, j.take)
	stopProgress()
	if errors.Is(err, local.ErrUndecided) {
		if report, reportErr := fleet.Report(ctx); reportErr == nil {
			j.summary.Results.Pending, err = report.Results.Pending, fmt.Errorf("%w: %s", err, report.Message)
		}
	} else if err != nil {
		return err
	}
	if j.outputs.Evidence != "" {
		err = errors.Join(err, archive.Save(ctx, fleet.Bus, fleet.Key, j.outputs.Evidence, fleet.Instances()...))
	}
	return err
}

func (j *job) send(ctx context.Context, config client.SenderConfig, i int) error {
	in, source := j.files[i], j.compiled.Manifest.Sources[j.senders[i].Source]
	// A live sender's watermark moves while it stands still, so it can neither wait nor be waited for.
	var pace func(watermark int64)
	// Nor can one that may time out: it would look idle while it waited, and hold the others back once it was.
	_, timesOut := j.compiled.Manifest.IdleTimeouts[source.Name]
	if len(j.files) > 1 && j.compiled.Program.Windowed() && !j.live && len(source.Time.From) > 0 && !timesOut {
		pace = j.pacer.follow(ctx, i, in.Regular)
	} else {
		j.pacer.leave(i)
	}
	if err := in.Prepare(source); err != nil {
		return err
	}
	config.BatchRows, config.Live = j.batchRows, j.live
	sender, err := client.Dial(ctx, config)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, sender.Abort)()
	if err := in.Send(sender, j.rejectsFile, j.screen.say, pace); err != nil {
		sender.Abort()
		return err
	}
	j.pacer.leave(i)
	return sender.Close(ctx)
}

func (j *job) take(result *client.Result) error {
	for _, line := range rows.Troubles(result) {
		if len(j.downstream) > 0 {
			line = result.Pipeline + ": " + line
		}
		j.screen.say(line)
	}
	return j.screen.hold(func() error {
		if result.Pipeline == j.compiled.Manifest.Pipeline() {
			j.summary.Rows, j.summary.Trust = result.Verdict.Rows, result.Trust
		}
		if result.Pipeline != j.printed {
			return nil
		}
		for _, due := range j.merger.add(result) {
			if err := j.print(due); err != nil {
				return err
			}
		}
		return nil
	})
}

func (j *job) print(result *client.Result) error {
	if result.Drained {
		return nil
	}
	if j.summary.Results.Add(result.State); result.Err != nil {
		j.summary.Failed++
	}
	// JSON and CSV show no verdict, so a wrong row would pass for a right one.
	if result.State == wire.Incorrect {
		return nil
	}
	return j.printer.Print(result)
}

func (j *job) progress() string {
	var read int64
	for _, in := range j.files {
		read += in.Read.Load()
	}
	return fmt.Sprintf("%d rows read; results: %s", read, rows.Tally(j.summary.Results))
}

func (j *job) close() error {
	errs := []error{j.rejectsFile.Close(), j.outputs.Close()}
	for _, in := range j.files {
		errs = append(errs, in.Close())
	}
	return errors.Join(errs...)
}
