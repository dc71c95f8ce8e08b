package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/wire"
)

type pub struct {
	connection
	payloads payloads
	retain   bool
}

func pubCommand() *cobra.Command {
	var p pub
	cmd := &cobra.Command{
		Use:   "pub RELAY -t TOPIC (-m TEXT | -f FILE | -l | -s | -n) --key FILE",
		Short: "Seal messages to a relay, as mosquitto_pub would publish them",
		Long: `Pub checks that an attested TA runs the relay, and seals each message for it. The broker and the node
see no payload. The flags are mosquitto_pub's, but --key is the client's Tidelock key: one for TLS is --tls-key.

It exits with 0 once the node says that it has relayed all that reached it; with 1 if a message was
refused, or the broker or the node did not answer; and with 2 for a wrong flag or input.
An interrupt ends the input.`,
		Example: `  tidelock relay pub ward -h broker --key bed-7.key --fleet-key fleet.pub -q 1 -t ward/bed-7/pulse -m 72
  ecg-reader | tidelock relay pub ward -L mqtts://broker/ward/bed-7/ecg --key bed-7.key --fleet-key fleet.pub -l`,
		Args: exit.Args(1, "one relay's name"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := p.configure(cmd.Flags(), args[0]); err != nil {
				return exit.Usage(err)
			}
			return p.run(cmd.Context(), cmd.InOrStdin(), &voice{out: cmd.ErrOrStderr()})
		},
	}
	p.addFlags(cmd.Flags(), "the `topic` to publish on")
	p.payloads.addFlags(cmd.Flags())
	cmd.Flags().BoolVarP(&p.retain, "retain", "r", false, "have the broker retain the message for each subscriber")
	return cmd
}

func (p *pub) configure(flags *pflag.FlagSet, name string) error {
	if err := p.connection.configure(flags, name); err != nil {
		return err
	}
	if len(p.topics) > 1 {
		return errors.New("pub takes one topic, from -t or from -L")
	}
	if err := wire.CheckTopic(p.topics[0]); err != nil {
		return fmt.Errorf("the topic %.64q %w", p.topics[0], err)
	}
	return p.payloads.check(flags)
}

func (p *pub) run(ctx context.Context, stdin io.Reader, v *voice) error {
	p.Notice = v.say
	waiting, done := p.await(ctx, v)
	publisher, err := relay.DialPublisher(waiting, p.Config)
	if done(); err != nil {
		return err
	}
	v.sayTrust(publisher.Certificate().Trust)
	err = p.publish(ctx, publisher, stdin)

	// Subscribers are told that the run has ended, however it did.
	waiting, done = p.await(context.WithoutCancel(ctx), v)
	defer done()
	return cmp.Or(err, publisher.Close(waiting))
}

// publish reads in a goroutine that it may leave behind, as an interrupt must not wait for standard input.
func (p *pub) publish(ctx context.Context, publisher *relay.Publisher, stdin io.Reader) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	payloads, ended := make(chan []byte), make(chan error, 1)
	go func() {
		ended <- p.payloads.each(stdin, func(payload []byte) bool {
			select {
			case payloads <- payload:
				return true
			case <-ctx.Done():
				return false
			}
		})
	}()
	for {
		select {
		case payload := <-payloads:
			if err := publisher.Publish(ctx, relay.Message{Topic: p.topics[0], Payload: payload, QoS: byte(p.qos), Retain: p.retain}); err != nil {
				return err
			}
		case err := <-ended:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}
