package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/verifier/snapshot"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// maxSkew is how far a verifier's clock, which dates snapshots, may be behind that of NATS, which dates messages.
// A snapshot that seemed to be from before a range could otherwise hold some of its results.
const maxSkew = 10 * time.Minute

// A subject is an instance that a range selects.
type subject struct {
	wire.Instance
	pipeline string
	placed   bool
}

// export writes the files of a range.
func (s *Server) export(ctx context.Context, r wire.Range, create func(name string) (io.Writer, error)) error {
	if now := time.Now(); r.Until.IsZero() || r.Until.After(now) {
		r.Until = now
	}
	r.Since, r.Until = r.Since.UTC(), r.Until.UTC()
	if !r.Since.Before(r.Until) {
		return fmt.Errorf("%w: the range starts at %s, and must end later than that and by now", ErrNoEvidence, r.Since.Format(time.RFC3339))
	}
	subjects, err := s.subjects(ctx, r.Node)
	if err != nil {
		return fmt.Errorf("listing the instances: %w", err)
	}
	if subjects, r = selected(subjects, r); len(subjects) == 0 {
		return fmt.Errorf("%w: the centre has no such instance; check the namespace, the pipeline and the node", ErrNoEvidence)
	}
	w := &writer{bus: s.Bus, fleet: s.Fleet, create: create, index: wire.Archive{Range: &r}, settleBy: r.Until.Add(s.Settle)}
	messages := 0
	for _, each := range subjects {
		x := w.excerpt(wire.ArchivedInstance{Instance: each.Instance, Pipeline: each.pipeline})
		x.placed = each.placed
		if err := s.exportInstance(ctx, x); err != nil {
			return fmt.Errorf("exporting %s on node %s: %w", each.pipeline, each.Node, err)
		}
		messages += x.messages
	}
	if messages == 0 {
		return fmt.Errorf("%w: nothing reached the centre in that range, or retention has removed it", ErrNoEvidence)
	}
	oldest, err := s.Bus.Next(ctx, ">", 0)
	if err != nil {
		return err
	}
	if oldest.Sequence > 1 && oldest.Arrived.After(r.Since) {
		w.index.Trimmed = oldest.Arrived.UTC()
	}
	return w.finish()
}

func (s *Server) exportInstance(ctx context.Context, x *excerpt) error {
	oldest, err := s.Bus.Next(ctx, bus.LogSubject(x.archived.Instance), 0)
	if err != nil {
		return err
	}
	removed, _, err := s.Bus.Extent(ctx)
	if err != nil {
		return err
	}
	base, err := snapshot.Store{Bus: s.Bus, Fleet: s.Fleet}.Base(ctx, x.archived.Instance, x.since.Add(-maxSkew))
	if err != nil {
		return err
	}
	if base != nil {
		removed = max(removed, base.Sequence)
	} else if removed > 0 && !x.placed { // retention spares only what a placed instance needs
		if whole, err := s.hasItsStart(ctx, x.archived.Instance); !whole {
			return err
		}
	}
	if err := x.write(ctx, base); err != nil {
		return err
	}
	// A replay passes over messages that are gone, and the index would vouch that none was left out.
	now, _, err := s.Bus.Extent(ctx)
	if now > removed && now >= oldest.Sequence {
		return errors.New("retention removed evidence meanwhile: export again, or start the range later")
	}
	return err
}

// hasItsStart reports whether a log still begins with a certificate, and its verdicts with the first.
func (s *Server) hasItsStart(ctx context.Context, instance wire.Instance) (bool, error) {
	message, err := s.Bus.Next(ctx, bus.LogSubject(instance), 0)
	documents, _ := wire.DecodeBundle(message.Data) // what is no bundle holds no certificate
	if !slices.ContainsFunc(documents, func(d []byte) bool { return wire.KindOf(d) == wire.KindCertificate }) {
		return false, err
	}
	first, err := s.Bus.Next(ctx, bus.VerdictSubject(instance), 0)
	verdict, _ := wire.Open[wire.Verdict](s.Fleet.Public(), first.Data) // likewise
	return verdict.Number == 1 && verdict.Cause.Sequence >= message.Sequence, err
}

// subjects lists those of one node, or of all. It knows an instance by its plan, or once that is removed by its last verdict.
func (s *Server) subjects(ctx context.Context, onNode string) ([]subject, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	node := cmp.Or(bus.NodeKey(onNode), "*")
	found := map[string]subject{} // by bus.VerdictSubject
	plans, err := s.Bus.Watch(ctx, bus.Plans, node+".*")
	if err != nil {
		return nil, err
	}
	for {
		entry, open := <-plans
		if !open {
			return nil, cmp.Or(ctx.Err(), errors.New("the connection to NATS has ended"))
		}
		if entry == nil {
			break
		}
		if plan, err := wire.OpenPlan(s.Fleet.Public(), entry.Value()); err == nil { // a deletion is no plan
			found[bus.VerdictSubject(plan.Instance)] = subject{plan.Instance, plan.Manifest.Pipeline(), true}
		}
	}

	stream, err := s.Bus.JetStream.Stream(ctx, bus.Stream)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter("tidelock.data.*."+node+".verdict"))
	if err != nil {
		return nil, err
	}
	for name := range info.State.Subjects {
		if _, placed := found[name]; placed {
			continue
		}
		document, err := s.Bus.Last(ctx, name)
		if err != nil {
			return nil, err
		}
		if verdict, err := wire.Open[wire.Verdict](s.Fleet.Public(), document); err == nil && bus.VerdictSubject(verdict.Instance) == name {
			found[name] = subject{verdict.Instance, verdict.Pipeline, false}
		}
	}

	return slices.SortedFunc(maps.Values(found), func(a, b subject) int {
		return cmp.Or(cmp.Compare(a.pipeline, b.pipeline), cmp.Compare(a.Node, b.Node), cmp.Compare(a.UID, b.UID))
	}), nil
}

// selected returns the subjects that a range names, and the range as the index should have it: a bare name is a relay's if no pipeline has it.
func selected(all []subject, r wire.Range) ([]subject, wire.Range) {
	some := slices.DeleteFunc(slices.Clone(all), func(each subject) bool {
		namespace, name, _ := strings.Cut(each.pipeline, "/")
		return cmp.Or(r.Namespace, namespace) != namespace || cmp.Or(r.Pipeline, name) != name
	})
	if len(some) == 0 && r.Pipeline != "" && !strings.HasPrefix(r.Pipeline, wire.RelayPrefix) {
		r.Pipeline = wire.RelayPrefix + r.Pipeline
		return selected(all, r)
	}
	return some, r
}
