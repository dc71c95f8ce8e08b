package commands

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"tidelock.dev/tidelock/cli/local"
	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/verifier/archive"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// exporting runs a fleet of one node through three windows. It returns the start of an export's command
// line, and the times by which the node had started, and the first result had come.
func exporting(d desk) (f *local.Fleet, export, started, firstResult string) {
	quiet, options := slog.New(slog.DiscardHandler), local.Options{}
	d.check(options.Flags().Parse([]string{"--lanes=1"}))
	compiled, err := plan.CompileFile("p.yaml", []byte(totals+"  freshness: 1h\n"))
	d.check(err)
	f, err = local.Start(d.Context(), compiled, []local.Sender{{Name: "meter"}}, options, quiet)
	d.check(err)
	d.Cleanup(func() { d.check(f.Stop()) })

	now := func() string { return time.Now().Format(time.RFC3339Nano) }
	results := make(chan struct{}, 4)
	d.check(f.Drive(func(ctx context.Context, _ int) error {
		sender, err := client.Dial(ctx, f.Senders[0])
		for minute := int64(0); minute < 3 && err == nil; minute++ {
			switch minute {
			case 0:
				started = now()
			case 2:
				<-results
				firstResult = now()
			}
			err = sender.Send(minute*time.Minute.Microseconds(), []wire.Value{wire.TextValue([]byte(marker)), wire.IntValue(1)})
		}
		if err != nil {
			return err
		}
		return sender.Close(ctx)
	}, func(*client.Result) error { results <- struct{}{}; return nil }))
	return f, serveExports(d, f), started, firstResult
}

// serveExports returns the start of an export's command line.
func serveExports(d desk, f *local.Fleet) string {
	listener, err := archive.Listen("127.0.0.1:0")
	d.check(err)
	var serving sync.WaitGroup
	d.Cleanup(serving.Wait)
	serving.Go(func() {
		if err := (&archive.Server{Bus: f.Bus, Fleet: f.Key, Log: slog.New(slog.DiscardHandler)}).Serve(d.Context(), listener); err != nil {
			d.Error(err)
		}
	})
	return "evidence export --verifier " + listener.Addr().String() + " "
}

func TestAnExportVerifiesAndHoldsNoRow(t *testing.T) {
	d := newDesk(t)
	f, export, started, firstResult := exporting(d)
	key := " --fleet-key " + f.Key.Public().String()

	d.says(d.tidelock(0, export+"all").Stdout(), "1 instance(s) in all", f.Key.Public().Fingerprint())
	d.says(d.tidelock(0, "verify all"+key).Stdout(), "range: all pipelines of namespace default on all nodes, from the start until 2",
		"from the start of its log", "3 read", "3 Verified")
	d.tidelock(0, export+"some/later --pipeline test --node local --since "+firstResult)
	d.says(d.tidelock(0, "verify some/later"+key).Stdout(), "range: default/test on node local, from 2", "the centre's word", "1 read", "results: 2 Verified\n")
	if found := program.Holding(t, d.folder, marker); len(found) > 0 {
		t.Errorf("the marker is in %v", found)
	}

	d.tidelock(0, export+"early --until "+started)
	d.says(d.tidelock(1, "verify early"+key).Stderr(), "no evidence")
	index := d.read("all/index")
	if d.says(d.tidelock(2, export+"all").Stderr(), "must be new or empty"); d.read("all/index") != index {
		t.Error("a second export overwrote the first")
	}
	d.says(d.tidelock(1, export+"none --until 1d").Stderr(), "no evidence")
	d.says(d.tidelock(1, export+"none -n other").Stderr(), "no such instance")
	d.says(d.tidelock(2, export+"none --since 03/04/2026").Stderr(), "--since is a time such as")
	if _, err := os.Stat(d.path("none")); err == nil {
		t.Error("an export that failed left its folder")
	}

	// A second node has a plan and a log, but no evidence.
	plans, err := f.Bus.Bucket(t.Context(), bus.Plans)
	d.check(err)
	entry, err := plans.Get(t.Context(), bus.InstanceKey(f.Instance))
	d.check(err)
	placed, err := wire.OpenPlan(f.Key.Public(), entry.Value())
	d.check(err)
	placed.Node = "silent"
	signed, err := placed.Sign(f.Key)
	d.check(err)
	_, err = plans.Put(t.Context(), bus.InstanceKey(placed.Instance), signed)
	d.check(err)
	d.check(f.Bus.Append(t.Context(), bus.LogSubject(placed.Instance), []byte("noise"), d.check))
	d.tidelock(0, export+"both")
	both := d.tidelock(1, "verify both"+key)
	d.says(both.Stdout()+both.Stderr(), "3 Verified", "NOT IN THIS RANGE", "no evidence from an instance")
}
