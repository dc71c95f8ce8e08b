package relay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/client/relay"
)

type sub struct {
	connection
	printer
	count                                int
	exitAfter                            seconds
	persistent, skipRetained, exitAtOnce bool
	stateDir                             string

	printed int
	// troubles counts the reports that make the exit status 1.
	troubles map[relay.TroubleKind]int
}

func subCommand() *cobra.Command {
	s := sub{troubles: map[relay.TroubleKind]int{}}
	cmd := &cobra.Command{
		Use:   "sub RELAY -t FILTER --key FILE",
		Short: "Print the messages that a relay seals for this client, as mosquitto_sub would",
		Long: `Sub prints each message that the relay's TA has sealed for this client, once and in order. What is
missing or forged is reported on standard error. The flags are mosquitto_sub's, but --key is the
client's Tidelock key: one for TLS is --tls-key.

It goes on until -C, -W or an interrupt. It then exits with 1 if it has reported anything but a
repeat, or has fewer messages than -C asks for, and otherwise with 0. A wrong flag is 2.`,
		Example: `  tidelock relay sub ward -h broker --key nurse.key --fleet-key fleet.pub -v -t 'ward/+/pulse'
  tidelock relay sub ward -L 'mqtts://broker/ward/#' --key archive.key --fleet-key fleet.pub -c -q 1 -o json`,
		Args: exit.Args(1, "one relay's name"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := s.configure(cmd.Flags(), args[0]); err != nil {
				return exit.Usage(err)
			}
			return s.run(cmd.Context(), cmd.OutOrStdout(), &voice{out: cmd.ErrOrStderr()})
		},
	}
	flags := cmd.Flags()
	s.addFlags(flags, "a topic `filter` to subscribe to; may be repeated")
	flags.StringVarP(&s.output, "output", "o", "text", "output `format`: text, or json for one object a message")
	flags.BoolVarP(&s.verbose, "verbose", "v", false, "print each message's topic before it")
	flags.BoolVarP(&s.noNewline, "no-newline", "N", false, "print no line end after a message")
	flags.BoolVarP(&s.skipRetained, "no-retained", "R", false, "do not print retained messages")
	flags.IntVarP(&s.count, "count", "C", 0, "exit after this many `messages`")
	flags.VarP(&s.exitAfter, "exit-after", "W", "exit this long after the start")
	flags.BoolVarP(&s.exitAtOnce, "exit-once-subscribed", "E", false, "exit once the broker has the subscription, to begin a session of -c")
	flags.BoolVarP(&s.persistent, "disable-clean-session", "c", false, "go on where the last run with these filters stopped; with -q 1, the broker keeps messages meanwhile")
	flags.StringVar(&s.stateDir, "state-dir", "", "the `folder` where -c keeps its place (default: the key file's name plus .state)")
	return cmd
}

func (s *sub) configure(flags *pflag.FlagSet, name string) error {
	if err := cmp.Or(s.connection.configure(flags, name), s.check(), relay.CheckFilters(s.topics)); err != nil {
		return err
	}
	switch {
	case flags.Changed("count") && s.count < 1:
		return fmt.Errorf("-C %d: it must be at least 1", s.count)
	case s.stateDir != "" && !s.persistent:
		return errors.New("--state-dir needs -c")
	case s.persistent:
		s.stateDir = cmp.Or(s.stateDir, s.KeyFile+".state")
		return os.MkdirAll(s.stateDir, 0o700)
	}
	return nil
}

// stateFile is named for all that makes a session at a broker another one.
func (s *sub) stateFile() string {
	if !s.persistent {
		return ""
	}
	session := append([]string{s.Key.Public().String(), s.Relay, s.Node, s.ClientID}, slices.Sorted(slices.Values(s.topics))...)
	digest := sha256.Sum256([]byte(strings.Join(session, "\x00")))
	return filepath.Join(s.stateDir, fmt.Sprintf("subscription-%x", digest[:8]))
}

func (s *sub) run(ctx context.Context, out io.Writer, v *voice) error {
	if s.exitAfter > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(s.exitAfter), fmt.Errorf("the %v of -W have passed", &s.exitAfter))
		defer cancel()
	}
	s.Notice = v.say
	config := relay.SubscriberConfig{Config: s.Config, Filters: s.topics, QoS: byte(s.qos), StateFile: s.stateFile()}
	config.Report = func(t relay.Trouble) {
		v.say(t.String())
		if t.Kind != relay.Repeated {
			s.troubles[t.Kind]++
		}
	}
	waiting, done := s.await(ctx, v)
	subscriber, err := relay.DialSubscriber(waiting, config)
	if done(); err != nil {
		return err
	}
	v.sayf("subscribed to relay %s at %v", s.Relay, s.Broker)
	return s.receive(ctx, subscriber, out, v)
}

// receive prints messages until the flags or ctx say to stop, and closes the subscriber.
func (s *sub) receive(ctx context.Context, subscriber *relay.Subscriber, out io.Writer, v *voice) error {
	for !s.exitAtOnce && (s.count == 0 || s.printed < s.count) {
		delivery, err := subscriber.Next(ctx)
		switch {
		case err != nil && ctx.Err() != nil:
			return errors.Join(subscriber.Close(), s.shortfall(ctx), s.complaint())
		case err != nil:
			return cmp.Or(err, subscriber.Close())
		case delivery.Retained && s.skipRetained:
			continue
		}
		v.sayTrust(delivery.Trust)
		if err := s.print(out, &delivery); err != nil {
			return cmp.Or(err, subscriber.Abandon())
		}
		s.printed++
	}
	return errors.Join(subscriber.Close(), s.complaint())
}

func (s *sub) shortfall(ctx context.Context) error {
	if s.printed >= s.count {
		return nil
	}
	return fmt.Errorf("got %d of the %d messages of -C: %w", s.printed, s.count, context.Cause(ctx))
}

// complaint sums up the troubles.
func (s *sub) complaint() error {
	if len(s.troubles) == 0 {
		return nil
	}
	var counts []string
	for _, kind := range slices.Sorted(maps.Keys(s.troubles)) {
		counts = append(counts, fmt.Sprint(s.troubles[kind], " ", kind))
	}
	return fmt.Errorf("not all was well with the messages: %s", strings.Join(counts, ", "))
}
