package send

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"tidelock.dev/tidelock/cli/local"
	"tidelock.dev/tidelock/e2e/program"
	agent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/plan"
)

// A subscriber that hung up on such a broker would meet the same burst each time, and never get past it.
func TestABrokerThatSendsMoreThanItMayIsStillAcknowledged(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	compiled, err := plan.CompileFile("test.yaml", []byte(
		"{apiVersion: tidelock.dev/v1alpha1, kind: StreamPipeline, metadata: {name: test}, spec: {sources: [{name: in, fields: [{name: v, type: int32}]}], window: {size: 1h}}}"))
	check(err)
	options := local.Options{TEEOptions: agent.TEEOptions{Backend: "simulated", Lanes: 1, SecureMemory: "8Mi"}}
	fleet, err := local.Start(t.Context(), compiled, []local.Sender{{Name: "gateway"}}, options, slog.New(slog.DiscardHandler))
	check(err)
	defer func() { check(fleet.Stop()) }()
	sender, key := fleet.Senders[0], filepath.Join(t.TempDir(), "key")
	check(os.WriteFile(key, sender.Key.Export(), 0o600))
	broker, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer func() { check(broker.Close()) }()

	command, ended := Command(), make(chan error)
	command.SetArgs([]string{
		"test", "--to", sender.Endpoint, "--key", key, "--fleet-key", sender.Fleet.String(),
		"--from", "mqtt://" + broker.Addr().String(), "--topic", "t", "--mqtt-version", "3.1.1",
	})
	command.SetErr(io.Discard)
	ctx, stop := context.WithCancel(t.Context())
	go func() { ended <- command.ExecuteContext(ctx) }()
	defer func() { stop(); <-ended }()

	conn, err := broker.Accept()
	check(err)
	defer func() { _ = conn.Close() }()
	check(conn.SetDeadline(time.Now().Add(program.Patience)))
	const burst = 140_000
	go func() {
		out := bufio.NewWriter(conn)
		_ = packets.NewControlPacket(packets.Connack).Write(out) // if a write fails, so does a read
		for i := range burst {
			header := packets.FixedHeader{MessageType: packets.Publish, Qos: 1}
			_ = (&packets.PublishPacket{FixedHeader: header, MessageID: uint16(1 + i%0xffff), TopicName: "t", Payload: fmt.Appendf(nil, `{"v":%d}`, i)}).Write(out)
		}
		_ = out.Flush()
	}()
	// It answers no ping, as a pong would wait behind the burst.
	for acked, in := 0, bufio.NewReader(conn); acked < 1<<16; {
		packet, err := packets.ReadPacket(in)
		if err != nil {
			t.Fatalf("after %d acknowledgements: %v", acked, err)
		}
		if _, ok := packet.(*packets.PubackPacket); ok {
			acked++
		}
	}
}
