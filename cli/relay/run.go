package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/local"
	"tidelock.dev/tidelock/cli/outputs"
	"tidelock.dev/tidelock/cli/rows"
	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/verifier/archive"
	"tidelock.dev/tidelock/wire"
)

const (
	// lookEvery is how often the file is read for a change.
	lookEvery = 250 * time.Millisecond
	// askEvery is how often the broker is asked for a new revision.
	askEvery = 200 * time.Millisecond
	// startPatience is how long the first revision may take to show at the broker.
	startPatience = 2 * time.Minute
)

// A trial is one `relay run`.
type trial struct {
	local.RelayOptions
	source
	*voice
	out     io.Writer
	outputs outputs.Files
	// loginFlags are those that a client needs as well, as words of a command line.
	loginFlags []string
	fleet      *local.Relay
}

// A summary is what --report writes. Its counts are the verifier's.
type summary struct {
	Messages int64       `json:"messages"`
	Results  wire.Counts `json:"results"`
	TEE      string      `json:"tee"`
	Trust    wire.Trust  `json:"trust,omitempty"`
	Seconds  float64     `json:"seconds"`
	// Error says why the run did not finish, if it did not.
	Error string `json:"error,omitempty"`
}

func runCommand() *cobra.Command {
	var t trial
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Run a relay on this machine, with a broker and no cluster",
		Long: `Run takes a file with a StreamRelay and its StreamClients, and runs the parts that a cluster would:
an agent with its TA, and a verifier. It makes a key for each client that has no publicKey, and
prints the commands with which those publish and subscribe. Saving the file makes a new revision.

It goes on until it is interrupted. It then exits with 0 if every verdict is Verified or only Stale;
with 1 if one is not, or the run failed; and with 2 for a wrong file or flag.`,
		Example: `  mosquitto &
  tidelock relay run examples/ward/relay.yaml
  tidelock relay run ward.yaml --broker mqtts://broker.test --cafile ca.crt --evidence audit`,
		Args: exit.Args(1, "one file with a relay and its clients"),
		RunE: func(cmd *cobra.Command, args []string) error {
			t.path, t.out, t.voice = args[0], cmd.OutOrStdout(), &voice{out: cmd.ErrOrStderr()}
			t.loginFlags = loginFlags(cmd.Flags())
			defer t.close()
			file, err := t.prepare(cmd.InOrStdin())
			if err = exit.Usage(err); err == nil {
				err = t.run(cmd.Context(), file)
			}
			return errors.Join(err, t.outputs.Close())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&t.brokerURL, "broker", "", "use the broker at this `URL`, and not the file's")
	flags.StringVar(&t.keys, "keys", "", "the `folder` that keeps the keys from run to run (default: the relay's name plus .keys)")
	flags.AddGoFlag(t.TEEOptions.Flags().Lookup("tee"))
	t.outputs.AddFlags(flags, "messages")
	addLogin(flags, &t.Login)
	return cmd
}

// prepare checks all that the user gave, and only then writes anything.
func (t *trial) prepare(stdin io.Reader) (*plan.RelayFile, error) {
	file, err := t.load(stdin)
	if err != nil {
		return nil, err
	}
	_, teeErr := t.Resources()
	if err := cmp.Or(teeErr, t.Login.FromEnvironment(environment)); err != nil {
		return nil, err
	}
	if _, err := t.Login.Prepare(t.broker.TLS()); err != nil {
		return nil, err
	}
	if err := t.takeFolder(); err != nil {
		return nil, err
	}
	read := append(t.Login.Files(), t.path)
	for _, client := range file.Clients {
		read = append(read, t.keyFile(client.Name))
	}
	if err := t.outputs.Open(read...); err != nil {
		return nil, err
	}
	return file, t.giveKeys(file)
}

func (t *trial) run(ctx context.Context, file *plan.RelayFile) error {
	started := time.Now()
	report, err := t.serve(ctx, file)
	s := summary{Messages: report.Rows.Read, Results: report.Results, TEE: t.Backend, Trust: report.Trust, Seconds: time.Since(started).Seconds()}
	if err != nil {
		s.Error = err.Error()
	}
	if err := errors.Join(err, t.outputs.Report(s)); err != nil {
		return err
	}
	t.sayf("messages: %d; verdicts: %s; %.2f s", s.Messages, rows.Tally(s.Results), s.Seconds)
	switch {
	case report.Reason == "Overloaded":
		return errors.New(report.Message)
	case !s.Results.AllCorrect():
		return errors.New("not every verdict is Verified")
	}
	return nil
}

// serve ends well when ctx does. The fleet outlives that, to judge the last messages.
func (t *trial) serve(ctx context.Context, file *plan.RelayFile) (report wire.InstanceReport, err error) {
	t.Folder, t.Verdict = t.keys, func(verdict *wire.Verdict) {
		for _, finding := range verdict.Findings {
			t.sayf("%s: %s: %s", verdict.State, finding.Reason, finding.Message)
		}
	}
	if t.fleet, err = local.StartRelay(context.WithoutCancel(ctx), file, t.RelayOptions, t.logger()); err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, t.fleet.Stop()) }()
	if err := os.WriteFile(t.fleetKeyFile(), []byte(t.fleet.Key.Public().String()+"\n"), 0o644); err != nil {
		return report, err
	}

	serving, stop := context.WithCancel(t.fleet.Context)
	defer stop()
	defer context.AfterFunc(ctx, stop)()
	err = t.follow(serving, file)
	if interrupted := serving.Err() != nil && t.fleet.Context.Err() == nil; !interrupted {
		return report, cmp.Or(context.Cause(t.fleet.Context), err)
	}
	if report, err = t.fleet.Finish(); err == nil && t.outputs.Evidence != "" {
		err = archive.Save(t.fleet.Context, t.fleet.Bus, t.fleet.Key, t.outputs.Evidence, t.fleet.Instance)
	}
	return report, err
}

func (t *trial) fleetKeyFile() string { return filepath.Join(t.keys, archive.KeyFile) }

// follow announces each revision once it runs, and places the next when the file has changed. It returns only an error.
func (t *trial) follow(ctx context.Context, file *plan.RelayFile) error {
	for shown, first := map[string]bool{}, true; ; first = false {
		if err := t.awaitRevision(ctx, first); err != nil {
			return err
		}
		err := t.showCommands(file, shown)
		if err == nil {
			t.sayf("relay %s runs revision %d at %v, with %d client(s); an interrupt ends it", t.name, t.fleet.Revision(), t.broker, file.Access.Clients)
			file, err = t.awaitChange(ctx)
		}
		if err == nil {
			err = t.fleet.Revise(file)
		}
		if err != nil {
			return err
		}
	}
}

// awaitRevision asks as a client would, so what it sees is true for them. Only at first is a broker that is away an error.
func (t *trial) awaitRevision(ctx context.Context, first bool) error {
	if first {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, startPatience, fmt.Errorf("%v have passed", startPatience))
		defer cancel()
	}
	config := relay.Config{Broker: t.broker, Login: t.Login, Relay: t.name, Fleet: t.fleet.Key.Public(), Key: wire.NewSecret()}
	for ; ; time.Sleep(askEvery) {
		var certificate wire.Certificate
		probe, err := relay.DialPublisher(ctx, config)
		if err == nil {
			certificate = probe.Certificate()
			err = probe.Close(ctx) // which waits for the node's answer
		}
		switch {
		case err == nil && certificate.Revision == t.fleet.Revision():
			t.sayTrust(certificate.Trust)
			return nil
		case errors.Is(err, syscall.ECONNREFUSED) && first:
			return fmt.Errorf("%w; start a broker there, such as mosquitto, or name another with --broker", err)
		case err != nil && (first || ctx.Err() != nil):
			return err
		}
	}
}

// awaitChange passes over a file that is wrong, as the operator does.
func (t *trial) awaitChange(ctx context.Context) (*plan.RelayFile, error) {
	for {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(lookEvery):
		}
		file, err := t.reload()
		if err != nil {
			t.sayf("%v; revision %d stays", err, t.fleet.Revision())
		} else if file != nil {
			return file, nil
		}
	}
}
