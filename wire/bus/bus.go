// Package bus names the NATS subjects, streams and buckets that connect Tidelock's parts.
// Nothing on the bus is believed for where it was found: every value is signed or sealed.
package bus

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Stream holds each instance's log, verdicts and snapshots. They share it so that a reader meets a result before
// its verdict, and so that no snapshot outlasts a power cut that the log before it does not.
const Stream = "TIDELOCK"

const allSubjects = "tidelock.data.>"

// A Bucket is a key-value store. Keys that start with the node let one permission cover all that a node may read.
type Bucket string

// The buckets, with their keys and values.
const (
	Plans           Bucket = "tidelock-plans"        // InstanceKey: a signed wire.Plan, from the operator
	Pipelines       Bucket = "tidelock-pipelines"    // PipelineKey: the pipeline's UID as text, from the operator
	Admissions      Bucket = "tidelock-admissions"   // NodeKey: a wire.Admission, from the operator
	Certificates    Bucket = "tidelock-certificates" // InstanceKey: a wire.Certificate, from the verifier
	NodeReports     Bucket = "tidelock-nodes"        // NodeKey: a wire.NodeReport, from the verifier
	InstanceReports Bucket = "tidelock-instances"    // InstanceKey: a wire.InstanceReport, from the verifier
	Verifiers       Bucket = "tidelock-verifiers"    // RosterKey: a wire.Roster, from the verifiers
	AccessLists     Bucket = "tidelock-access"       // AccessKey: a page of a relay's wire.AccessList, from the operator
)

// RosterKey is the one key of Verifiers.
const RosterKey = "roster"

const requestPatience = 10 * time.Second

// A Bus is a connection to NATS.
type Bus struct {
	Conn      *nats.Conn
	JetStream jetstream.JetStream
	// caller is set if requests go through the gate, which allows Append, Follow, Entries, Request and Resolve.
	caller *Caller
	// stream spares each read a request for the stream's description.
	stream atomic.Pointer[jetstream.Stream]
}

// Connect opens a connection that reconnects for as long as it is open.
func Connect(url, name string, options ...nats.Option) (*Bus, error) {
	conn, err := nats.Connect(url, append([]nats.Option{
		nats.Name(name), nats.MaxReconnects(-1), nats.ReconnectWait(500 * time.Millisecond),
	}, options...)...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	js, err := jetstream.New(conn)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("opening JetStream: %w", err)
	}
	return &Bus{Conn: conn, JetStream: js}, nil
}

// Close ends the connection.
func (b *Bus) Close() { b.Conn.Close() }

// Outlast repeats a step of a service's start for as long as it fails because NATS is away.
func (b *Bus) Outlast(ctx context.Context, step func() error) error {
	for {
		connected, reconnects := b.Conn.IsConnected(), b.Conn.Stats().Reconnects
		err := step()
		if err == nil || b.Conn.IsClosed() || connected && b.Conn.IsConnected() && b.Conn.Stats().Reconnects == reconnects {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(b.Conn.Opts.ReconnectWait):
		}
	}
}

// Provision creates the stream and the buckets. It leaves existing ones as they are, so an
// administrator's limits and replica counts stand. The operator and the verifier both call it.
func (b *Bus) Provision(ctx context.Context) error {
	_, err := b.JetStream.CreateStream(ctx, jetstream.StreamConfig{Name: Stream, Subjects: []string{allSubjects}})
	if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return fmt.Errorf("creating stream %s: %w", Stream, err)
	}
	for _, bucket := range []Bucket{Plans, Pipelines, Admissions, Certificates, NodeReports, InstanceReports, Verifiers, AccessLists} {
		_, err := b.JetStream.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: string(bucket)})
		if err != nil && !errors.Is(err, jetstream.ErrBucketExists) {
			return fmt.Errorf("creating bucket %s: %w", bucket, err)
		}
	}
	return nil
}

// Bucket opens a bucket that Provision has made.
func (b *Bus) Bucket(ctx context.Context, bucket Bucket) (jetstream.KeyValue, error) {
	store, err := b.JetStream.KeyValue(ctx, string(bucket))
	if err != nil {
		return nil, fmt.Errorf("opening bucket %s: %w", bucket, err)
	}
	return store, nil
}

// Watch follows the keys of a bucket that match a pattern, until ctx ends. The channel gives every
// current entry, then nil, and then each change.
func (b *Bus) Watch(ctx context.Context, bucket Bucket, pattern string) (<-chan jetstream.KeyValueEntry, error) {
	store, err := b.Bucket(ctx, bucket)
	if err != nil {
		return nil, err
	}
	watcher, err := store.Watch(ctx, pattern)
	if err != nil {
		return nil, fmt.Errorf("watching bucket %s: %w", bucket, err)
	}
	return watcher.Updates(), nil
}
