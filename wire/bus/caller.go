package bus

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/wire"
)

// A Caller is a node or a reader that NATS has let in. It may publish only below its Prefix, where
// the gate checks each request and passes it on, and may subscribe only below its Inbox.
type Caller struct {
	Kind string
	// ID is one subject token: a node's NodeKey, or the digits of a reader's fingerprint.
	ID string
}

// The kinds of caller.
const (
	NodeKind   = "node"
	ReaderKind = "reader"
)

const (
	// GatePrefix is followed by a caller's kind and ID, and then by the subject that it wants to reach.
	GatePrefix = "tidelock.gate."
	// ResolveSubject asks the gate for the UID of a pipeline, given as "namespace/name".
	ResolveSubject = "tidelock.resolve"
	// RefusalHeader marks the gate's answer to a request that it will not pass on, and says why.
	RefusalHeader = "Tidelock-Refusal"
)

// ErrRefused is wrapped by the error for a request that the gate refused.
var ErrRefused = errors.New("the gate refused")

// NodeCaller is the caller that a node's token makes it.
func NodeCaller(node string) Caller { return Caller{NodeKind, NodeKey(node)} }

// ReaderCaller is the caller that a reader's key makes it.
func ReaderCaller(key wire.Public) Caller {
	return Caller{ReaderKind, strings.TrimPrefix(key.Fingerprint(), "sha256:")}
}

// Prefix ends with a dot.
func (c Caller) Prefix() string { return GatePrefix + c.Kind + "." + c.ID + "." }

// Inbox does not end with a dot.
func (c Caller) Inbox() string { return "tidelock.inbox." + c.Kind + "." + c.ID }

// ConsumerPrefix starts the name of each consumer that the caller has on a filter. So the gate can
// tell from a name alone whose it is and what it delivers, and keeps no record of either.
func (c Caller) ConsumerPrefix(filter string) string {
	digest := sha256.Sum256([]byte(c.Prefix() + filter))
	return fmt.Sprintf("%x-", digest[:16])
}

// route returns the subject on which this connection reaches another.
func (b *Bus) route(subject string) string {
	if b.caller == nil {
		return subject
	}
	return b.caller.Prefix() + subject
}

// Request asks a service of the centre, and returns its answer.
func (b *Bus) Request(ctx context.Context, subject string, data []byte) ([]byte, error) {
	answer, err := b.Conn.RequestWithContext(ctx, b.route(subject), data)
	if err != nil {
		return nil, err
	}
	if why := answer.Header.Get(RefusalHeader); why != "" {
		return nil, fmt.Errorf("%w: %s", ErrRefused, why)
	}
	return answer.Data, nil
}

// Resolve returns a pipeline's UID, or "" if the centre has no such pipeline.
func (b *Bus) Resolve(ctx context.Context, pipeline string) (uid string, err error) {
	if b.caller != nil {
		ctx, cancel := context.WithTimeout(ctx, requestPatience)
		defer cancel()
		answer, err := b.Request(ctx, ResolveSubject, []byte(pipeline))
		return string(answer), err
	}
	pipelines, err := b.Bucket(ctx, Pipelines)
	if err != nil {
		return "", err
	}
	namespace, name, _ := strings.Cut(pipeline, "/")
	entry, err := pipelines.Get(ctx, PipelineKey(namespace, name))
	switch {
	case errors.Is(err, jetstream.ErrKeyNotFound) || errors.Is(err, jetstream.ErrInvalidKey):
		return "", nil
	case err != nil:
		return "", err
	}
	return string(entry.Value()), nil
}
