package bench

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"tidelock.dev/tidelock/cli/local"
	"tidelock.dev/tidelock/client"
	agent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

var (
	auditWindows = flag.Int("windows", 20, "how many windows, and so seconds, each run of BenchmarkAudit takes")
	auditLanes   = flag.Int("lanes", 2, "the lanes of BenchmarkAudit's node")
)

// envelopeBytes is a segment's header, its seal's tag and its signature.
const envelopeBytes = 60 + 16 + 64

// BenchmarkAudit prints the figures of docs/audit.md. The records are those of a real agent, whose sender takes a million rows a second.
func BenchmarkAudit(b *testing.B) {
	for _, w := range workloads {
		for _, batchRows := range []int{10_000, 100_000} {
			if w.name != "winsum" && w.name != "power" {
				continue
			}
			b.Run(fmt.Sprint(w.name, "/", batchRows), func(b *testing.B) {
				var run auditRun
				for b.Loop() {
					run = runLive(b, w, batchRows)
				}
				run.report(b)
			})
		}
	}
}

type auditRun struct {
	segments [][]wire.Record
	// sentBytes are those of the segments, envelopes included.
	sentBytes    int
	outputDelays []time.Duration
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func runLive(b *testing.B, w workload, batchRows int) (run auditRun) {
	compiled, err := w.compile()
	check(b, err)
	options := local.Options{TEEOptions: agent.TEEOptions{Backend: string(wire.Simulated), Lanes: *auditLanes, SecureMemory: "12Mi"}}
	fleet, err := local.Start(b.Context(), compiled, []local.Sender{{Name: "sender"}}, options, slog.New(slog.DiscardHandler))
	check(b, err)
	defer func() { check(b, fleet.Stop()) }()
	config := fleet.Senders[0]
	config.BatchRows = batchRows
	check(b, fleet.Drive(func(ctx context.Context, _ int) error { return sendLive(ctx, config, w.input) }, func(result *client.Result) error {
		if result.State != wire.Verified {
			return fmt.Errorf("a result is %s: %v", result.State, result.Findings)
		}
		if result.OutputDelay != nil {
			run.outputDelays = append(run.outputDelays, *result.OutputDelay)
		}
		return nil
	}))

	keys := map[wire.ID]wire.Key{}
	err = fleet.Bus.Follow(b.Context(), bus.LogSubject(fleet.Instance), time.Time{}, func(message bus.Message) error {
		documents, err := wire.DecodeBundle(message.Data)
		check(b, err)
		for _, document := range documents {
			run.add(b, fleet.Key, keys, document)
		}
		if message.Behind == 0 {
			return io.EOF
		}
		return nil
	})
	if !errors.Is(err, io.EOF) {
		b.Fatal(err)
	}
	return run
}

// sendLive hands over each batch once its last row has happened.
func sendLive(ctx context.Context, config client.SenderConfig, in input) error {
	sender, err := client.Dial(ctx, config)
	if err != nil {
		return err
	}
	defer sender.Abort()
	started, row := time.Now(), in.rows(0)
	origin := started.Truncate(time.Second).UnixMicro()
	for i := range *auditWindows * windowRows {
		if i%config.BatchRows == 0 {
			time.Sleep(time.Until(started.Add(time.Duration(i+config.BatchRows) * time.Second / windowRows)))
		}
		micros, values := row(i)
		if err := sender.Send(origin+micros, values); err != nil {
			return err
		}
	}
	return sender.Close(ctx)
}

func (r *auditRun) add(b *testing.B, fleet *wire.Secret, keys map[wire.ID]wire.Key, document []byte) {
	switch wire.KindOf(document) {
	case wire.KindLaneStart:
		start, err := wire.DecodeLaneStart(document)
		check(b, err)
		keys[start.Lane], err = start.AuditKey(fleet)
		check(b, err)
	case wire.KindSegment:
		segment, err := wire.DecodeSegment(document)
		check(b, err)
		records, err := segment.Open(keys[segment.Lane])
		check(b, err)
		r.segments, r.sentBytes = append(r.segments, records), r.sentBytes+len(document)
	}
}

func (r *auditRun) report(b *testing.B) {
	zstdWriter, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithEncoderCRC(false))
	check(b, err)
	zstdSize := func(plain []byte) int { return len(zstdWriter.EncodeAll(plain, nil)) }
	gzipSize := func(plain []byte) int {
		var packed bytes.Buffer
		writer, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
		check(b, err)
		_, err = writer.Write(plain)
		check(b, errors.Join(err, writer.Close()))
		return packed.Len()
	}
	var stream []byte
	var records, gzipBytes, zstdBytes, paperBytes int
	for _, segment := range r.segments {
		plain := natural.encode(segment)
		stream, records, paperBytes = append(stream, plain...), records+len(segment), paperBytes+len(figure6.encode(segment))
		gzipBytes, zstdBytes = gzipBytes+gzipSize(plain), zstdBytes+zstdSize(plain)
	}
	envelopes, windows := envelopeBytes*len(r.segments), float64(*auditWindows)
	ratio := func(name string, plain, packed int) { b.ReportMetric(float64(plain)/float64(packed), name) }
	for name, packed := range map[string]int{"codec1": r.sentBytes - envelopes, "gzip": gzipBytes, "zstd": zstdBytes} {
		ratio("x-"+name, len(stream), packed)
		ratio("x-"+name+"-enveloped", len(stream)+envelopes, packed+envelopes)
	}
	ratio("x-codec1-figure6", paperBytes, r.sentBytes-envelopes)
	ratio("x-gzip-stream", len(stream), gzipSize(stream))
	ratio("x-zstd-stream", len(stream), zstdSize(stream))
	b.ReportMetric(float64(records)/windows, "records/window")
	b.ReportMetric(float64(len(r.segments))/windows, "segments/window")
	b.ReportMetric(float64(len(stream))/windows, "fixed-B/window")
	b.ReportMetric(float64(r.sentBytes)/windows, "sent-B/window")
	slices.Sort(r.outputDelays)
	b.ReportMetric(float64(r.outputDelays[len(r.outputDelays)/2].Milliseconds()), "output-delay-ms")
	b.ReportMetric(0, "ns/op")
}
