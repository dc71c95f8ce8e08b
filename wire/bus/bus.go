// Package bus names the NATS subjects, streams and buckets that connect Tidelock's parts.
// Nothing on the bus is believed for where it was found: every value is signed or sealed.
package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/wire"
)

// Stream holds each instance's log and verdicts. They share it so that a reader meets a result before its verdict.
const Stream = "TIDELOCK"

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
)

// A Bus is a connection to NATS.
type Bus struct {
	Conn      *nats.Conn
	JetStream jetstream.JetStream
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

// Provision creates the stream and the buckets. It leaves existing ones as they are, so an
// administrator's limits and replica counts stand. The operator and the verifier both call it.
func (b *Bus) Provision(ctx context.Context) error {
	_, err := b.JetStream.CreateStream(ctx, jetstream.StreamConfig{Name: Stream, Subjects: []string{"tidelock.data.>"}})
	if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return fmt.Errorf("creating stream %s: %w", Stream, err)
	}
	for _, bucket := range []Bucket{Plans, Pipelines, Admissions, Certificates, NodeReports, InstanceReports} {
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

// token turns a name into one subject token. Kubernetes names may hold dots but no underscores,
// so they map one to one. Any other byte is written as "=" and hex, and so can never act as a wildcard.
func token(name string) string {
	var out strings.Builder
	for _, c := range []byte(name) {
		switch {
		case c == '.':
			out.WriteByte('_')
		case c == '-', '0' <= c && c <= '9', 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z':
			out.WriteByte(c)
		default:
			fmt.Fprintf(&out, "=%02x", c)
		}
	}
	return out.String()
}

// NodeKey is a node's key in a bucket.
func NodeKey(node string) string { return token(node) }

// InstanceKey is an instance's key in a bucket.
func InstanceKey(i wire.Instance) string { return token(i.Node) + "." + token(i.UID) }

// NodeInstances matches the InstanceKey of every instance on a node.
func NodeInstances(node string) string { return token(node) + ".*" }

// PipelineInstances matches the InstanceKey of every instance of a pipeline.
func PipelineInstances(uid string) string { return "*." + token(uid) }

// PipelineKey is a pipeline's key in the Pipelines bucket.
func PipelineKey(namespace, name string) string { return token(namespace) + "." + token(name) }

// LogSubject carries an instance's bundles.
func LogSubject(i wire.Instance) string { return dataSubject(i) + ".log" }

// VerdictSubject carries an instance's verdicts.
func VerdictSubject(i wire.Instance) string { return dataSubject(i) + ".verdict" }

func dataSubject(i wire.Instance) string {
	return "tidelock.data." + token(i.UID) + "." + token(i.Node)
}

// PipelineSubjects matches the logs and verdicts of a pipeline on all nodes.
func PipelineSubjects(uid string) string { return "tidelock.data." + token(uid) + ".>" }

// The verifier answers a request on a challenge subject with a nonce, and one on an evidence subject
// with a wire.Appraisal. The last token is the node's NodeKey.
const (
	ChallengePrefix = "tidelock.challenge."
	EvidencePrefix  = "tidelock.evidence."
)
