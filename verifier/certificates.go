package verifier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// maxPostdating bounds the life that a certificate can gain from another verifier's clock.
const maxPostdating = time.Minute

// nextIssue is now, unless the verifier that had the node before was ahead: a ledger takes only a later certificate.
func (n *node) nextIssue() time.Time {
	n.issued = n.issued.Add(time.Microsecond) // past a demoted one too
	n.sawIssue(time.Now().Round(0))
	return n.issued
}

func (n *node) sawIssue(at time.Time) {
	if at.After(n.issued) {
		n.issued = at
	}
}

// certify issues a certificate for each instance key in an attested TA's evidence that has a plan for that flavour.
func (s *service) certify(ctx context.Context, n *node, ta *attestation) error {
	for _, attested := range ta.evidence.Instances {
		instance := wire.Instance{UID: attested.UID, Node: n.admission.Node}
		key := bus.InstanceKey(instance)
		entry, err := s.buckets[bus.Plans].Get(ctx, key)
		if errors.Is(err, jetstream.ErrKeyNotFound) || errors.Is(err, jetstream.ErrInvalidKey) {
			continue
		}
		if err != nil {
			return err
		}
		plan, err := wire.OpenPlan(s.fleet.Public(), entry.Value())
		if err != nil || plan.Instance != instance {
			s.log.Warn("not certifying a plan that is not the operator's", "key", key, "error", err)
			continue
		}
		if plan.Program.Flavour() != ta.flavour { // an honest node has yet to see this revision
			continue
		}
		issued := slices.MinFunc([]time.Time{n.nextIssue(), time.Now().Add(maxPostdating)}, time.Time.Compare)
		certificate := wire.Certificate{
			Instance: instance, Key: attested.Key, Revision: plan.Revision, Plan: wire.DigestOfSigned(entry.Value()),
			Trust: ta.trust(), Issued: issued, Timing: n.admission.For(&plan.Manifest), Flavour: ta.flavour, Evidence: ta.document,
		}
		// The log learns of a key or a plan from the verifier, and before the node can use it. A renewal tells it nothing new.
		last := n.certificates[key]
		if last.Key != certificate.Key || last.Plan != certificate.Plan || last.Trust != certificate.Trust || last.Timing != certificate.Timing {
			if err := s.logCertificate(ctx, certificate, entry.Value()); err != nil {
				return err
			}
		}
		n.certificates[key] = certificate
		if err := s.storeCertificate(ctx, key, certificate); err != nil {
			return err
		}
	}
	return nil
}

// demote takes hardware out of a node's certificates as soon as nobody vouches for it. A node that would rather keep it need only not attest.
func (s *service) demote(ctx context.Context, n *node, flavour wire.Flavour, trust wire.Trust) error {
	for key, certificate := range n.certificates {
		if certificate.Flavour != flavour || certificate.Trust != wire.TrustHardware || trust == wire.TrustHardware {
			continue
		}
		// A ledger takes only a later certificate, and with no new evidence this one must not live longer.
		certificate.Trust, certificate.Issued = trust, certificate.Issued.Add(time.Nanosecond)
		if err := s.logCertificate(ctx, certificate); err != nil {
			return err
		}
		if err := s.storeCertificate(ctx, key, certificate); err != nil {
			return err
		}
		n.certificates[key] = certificate
	}
	return nil
}

// revoke withdraws the certificates of one of a node's TAs. From that point of each log, no result is judged.
func (s *service) revoke(ctx context.Context, n *node, flavour wire.Flavour) error {
	for key, certificate := range n.certificates {
		if certificate.Flavour != flavour {
			continue
		}
		certificate.Revoked, certificate.Issued = true, n.nextIssue()
		if err := s.logCertificate(ctx, certificate); err != nil {
			return err
		}
		if err := s.buckets[bus.Certificates].Delete(ctx, key); err != nil {
			return fmt.Errorf("removing the certificate %s: %w", key, err)
		}
		delete(n.certificates, key)
	}
	return nil
}

func (s *service) storeCertificate(ctx context.Context, key string, certificate wire.Certificate) error {
	if _, err := s.buckets[bus.Certificates].Put(ctx, key, wire.Sign(s.fleet, certificate)); err != nil {
		return fmt.Errorf("storing the certificate %s: %w", key, err)
	}
	return nil
}

func (s *service) logCertificate(ctx context.Context, certificate wire.Certificate, plan ...[]byte) error {
	bundle, _ := wire.EncodeBundle(append(plan, wire.Sign(s.fleet, certificate)))
	if _, err := s.bus.JetStream.Publish(ctx, bus.LogSubject(certificate.Instance), bundle); err != nil {
		return fmt.Errorf("logging a certificate of node %s: %w", certificate.Node, err)
	}
	return nil
}

func (s *service) recoverCertificate(key string, value []byte) (kept bool) {
	certificate, err := wire.Open[wire.Certificate](s.fleet.Public(), value)
	if err != nil || s.followers[key] == nil || bus.InstanceKey(certificate.Instance) != key {
		return false
	}
	s.followers[key].node.certificates[key] = certificate
	s.followers[key].node.sawIssue(certificate.Issued)
	return true
}
