// Package send is `tidelock send`, a sender of one file, of standard input or of an MQTT subscription.
package send

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/feed"
	"tidelock.dev/tidelock/cli/identity"
	"tidelock.dev/tidelock/cli/rows"
	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/wire"
)

const (
	defaultPort   = "7447"
	maxSpoolBytes = 1 << 40
)

type options struct {
	identity.Flags
	config             client.SenderConfig
	to, input, rejects string
	spoolSize          string
	timeout            time.Duration
	mqtt               subscription
}

// Command returns the send command.
func Command() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "send PIPELINE --to HOST[:PORT] --key FILE (--input FILE | --from URL --topic FILTER)",
		Short: "Seal rows and send them to a node",
		Long: `Send checks that an attested TA on the node runs the pipeline, and then seals the input's rows for
it. It takes the source's fields and formats from the signed plan.

The end of the input closes every window that this sender holds open, and so does an interrupt. It
exits once the node has all rows in a checkpoint; a second interrupt stops it at once.

Sealed frames wait in a spool on disk. If send is killed, run it again on the same file: it goes on
at the right row, and no window is Partial.

With --from, the rows are the JSON messages of an MQTT subscription. That never ends: an interrupt
pauses it, and the broker keeps what comes until the next run.`,
		Example: `  tidelock send room-temperature --to edge-1 --key gateway.key --fleet-key fleet.pub --input readings.csv`,
		Args:    exit.Args(1, "one pipeline name"),
		RunE:    func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	flags := command.Flags()
	o.Add(flags)
	o.mqtt.addFlags(flags)
	flags.StringVar(&o.to, "to", "", "the node's `address`; the port is "+defaultPort+" by default (required)")
	flags.StringVarP(&o.input, "input", "i", "-", "the `file` of rows, or - for standard input")
	flags.StringVar(&o.config.Node, "node", "", "send only if this node answers")
	flags.StringVar(&o.config.Source, "source", "", "the source, if this key may send to several")
	flags.StringVar(&o.config.StateDir, "state-dir", "", "the `folder` where the sender remembers its earlier runs (default: the key file's name plus .state)")
	flags.StringVar(&o.spoolSize, "spool-size", "256Mi", "the `size` of the sealed frames that may wait in the state folder; 0 keeps them in memory")
	flags.StringVar(&o.rejects, "rejects", "", feed.RejectsUsage)
	flags.IntVar(&o.config.BatchRows, "batch-rows", wire.MaxFrameRows, "the most rows in a frame")
	flags.BoolVar(&o.config.Live, "live", false, "close windows by the clock while no rows come")
	flags.DurationVar(&o.timeout, "timeout", time.Minute, "how long to wait for the node at the start; 0 waits for ever")
	return command
}

func (o *options) configure(pipeline string) (err error) {
	c := &o.config
	if c.Key, c.Fleet, err = o.Keys(); err != nil {
		return err
	}
	c.Pipeline, c.StateDir = o.Pipeline(pipeline), cmp.Or(c.StateDir, o.KeyFile+".state")
	if c.Endpoint, err = endpoint(o.to); err != nil {
		return err
	}
	if c.BatchRows < 1 || o.timeout < 0 {
		return exit.Usagef("--batch-rows must be at least 1, and --timeout at least 0")
	}
	size, err := resource.ParseQuantity(o.spoolSize)
	if err != nil || (!size.IsZero() && (size.CmpInt64(client.MinSpoolBytes) < 0 || size.CmpInt64(maxSpoolBytes) > 0)) {
		return exit.Usagef("--spool-size %q: it must be 0, or from 1Mi to 1Ti", o.spoolSize)
	}
	c.SpoolBytes = size.Value()
	return feed.Apart("--rejects", o.rejects, o.input, o.KeyFile)
}

func endpoint(to string) (string, error) {
	address := strings.TrimPrefix(to, "tcp://")
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), defaultPort
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" || strings.ContainsAny(host, "/; *") {
		return "", exit.Usagef("--to %q: it must be the node's HOST or HOST:PORT", to)
	}
	return "tcp://" + net.JoinHostPort(host, port), nil
}

func (o *options) run(cmd *cobra.Command, pipeline string) (err error) {
	if err := o.configure(pipeline); err != nil {
		return err
	}
	if wanted, err := o.mqtt.configure(cmd.Flags()); err != nil {
		return exit.Usage(err)
	} else if wanted {
		return o.subscribe(cmd)
	}
	in, err := feed.Open(o.input, cmd.InOrStdin())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.Close()) }()
	rejects, err := feed.CreateRejects(o.rejects)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rejects.Close()) }()

	say := func(line string) { fmt.Fprintln(cmd.ErrOrStderr(), line) }
	// The clock must not pass a file's rows while those of an earlier run are being skipped.
	live := o.config.Live
	o.config.Resume, o.config.Live = in.Resumer(say), live && !in.Regular
	o.config.Delivered = func() { say(fmt.Sprintf("rows: %d read, %d rejected", in.Read.Load(), in.Rejected.Load())) }
	sender, err := o.dial(cmd.Context(), say)
	if errors.Is(err, client.ErrWhichSource) {
		return exit.Usagef("%w; run one send for each, with --source", err)
	} else if err != nil {
		return err
	}
	certificate := sender.Certificate()
	say(fmt.Sprintf("sending to %s on node %s; %s", o.config.Pipeline, certificate.Node, rows.TrustNote(certificate.Trust, true)))

	return o.deliver(cmd.Context(), sender, in.Regular, say, func() error {
		if err := in.Prepare(sender.Source()); err != nil {
			return err
		}
		if err := in.Skip(sender, rejects, say); err != nil {
			return err
		}
		if live {
			sender.SetLive(true)
		}
		return in.Send(sender, rejects, say, nil)
	})
}

// deliver runs send, and ends the input once that returns or ctx ends.
func (o *options) deliver(ctx context.Context, sender *client.Sender, regular bool, say func(string), send func() error) (err error) {
	defer sender.Abort()
	patient, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer giveUp(nil)
	// A sender that started on a stored certificate has yet to wait for the node.
	awaitNode := func(advice string) {
		if o.timeout == 0 {
			return
		}
		select {
		case <-sender.Answered():
		case <-patient.Done():
		case <-time.After(o.timeout):
			giveUp(fmt.Errorf("no answer from %s in %v; %s", o.config.Endpoint, o.timeout, advice))
		}
	}
	failed := sender.Failed() // a quiet pipe would learn of that only at the cost of its next row
	if regular {
		failed = nil
		go awaitNode("run the same command again to go on")
	}
	sent := make(chan error, 1)
	go func() { sent <- send() }()
	select {
	case err = <-sent:
	case err = <-failed:
	case <-ctx.Done():
		say("interrupted; ending the input")
	case <-patient.Done():
		return context.Cause(patient)
	}
	// An input that broke part way has not ended. Windows must not close as if they had all of it.
	if err != nil {
		return err
	}
	if !regular { // its rows cannot be had again, so the sender does not give up until it has them safe
		go func() {
			if sender.Flush(patient) == nil {
				awaitNode("the rows are in the spool and the next run delivers them, so do not send them again")
			}
		}()
	}
	if err = sender.Close(patient); err != nil && patient.Err() != nil {
		return context.Cause(patient)
	}
	return err
}

func (o *options) dial(ctx context.Context, say func(string)) (*client.Sender, error) {
	if o.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	o.config.Notice = func(line string) { say(rows.Printable(line)) }
	o.config.Waiting = unlessRepeated("waiting", o.config.Notice)
	return client.Dial(ctx, o.config)
}
