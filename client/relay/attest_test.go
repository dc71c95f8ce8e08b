package relay

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

var fleet = wire.NewSecret()

// welcome is a good one, before the change.
func welcome(t *testing.T, change func(*wire.Plan, *wire.Certificate)) *wire.Welcome {
	plan := wire.Plan{
		Instance: wire.Instance{UID: "uid", Node: "edge"}, Revision: 2, Program: wire.RelayProgram(),
		Manifest: wire.Manifest{Namespace: "default", Name: "ward", Relay: &wire.Relay{}},
	}
	certificate := wire.Certificate{Key: fleet.Public(), Issued: time.Now(), Timing: wire.DefaultTiming}
	change(&plan, &certificate)
	signed, err := plan.Sign(fleet)
	if err != nil {
		t.Fatal(err)
	}
	if certificate.Instance, certificate.Revision = plan.Instance, plan.Revision; certificate.Plan == (wire.Digest{}) {
		certificate.Plan = wire.DigestOfSigned(signed)
	}
	return &wire.Welcome{Certificate: wire.Sign(fleet, certificate), Plan: signed}
}

func TestOnlyThisRelaysValidCertificateCounts(t *testing.T) {
	for want, change := range map[string]func(*wire.Plan, *wire.Certificate){
		"<nil>":                               func(*wire.Plan, *wire.Certificate) {},
		"certificate of default/relay/other":  func(p *wire.Plan, _ *wire.Certificate) { p.Manifest.Name = "other" },
		"certificate of tenant/relay/ward":    func(p *wire.Plan, _ *wire.Certificate) { p.Manifest.Namespace = "tenant" },
		"certificate of default/ward":         func(p *wire.Plan, _ *wire.Certificate) { p.Manifest.Relay = nil },
		"gave the certificate of node spare":  func(p *wire.Plan, _ *wire.Certificate) { p.Node = "spare" },
		"does not cover its plan":             func(_ *wire.Plan, c *wire.Certificate) { c.Plan = wire.Digest{1} },
		"showed a certificate that":           func(_ *wire.Plan, c *wire.Certificate) { c.Revoked = true },
		"certificate of node edge expired at": func(_ *wire.Plan, c *wire.Certificate) { c.Issued = c.Issued.Add(-25 * time.Hour) },
		"this machine's clock is wrong":       func(_ *wire.Plan, c *wire.Certificate) { c.Issued = c.Issued.Add(time.Hour) },
	} {
		a := newAttested(&Config{Relay: "default/ward", Node: "edge", Fleet: fleet.Public()})
		a.learn(welcome(t, change))
		if _, why := a.valid(); !strings.Contains(fmt.Sprint(why), want) {
			t.Errorf("got %v, and want %q", why, want)
		}
	}
}

func TestAClientNeverGoesBackToAnOlderCertificate(t *testing.T) {
	a := newAttested(&Config{Relay: "default/ward", Fleet: fleet.Public()})
	deleted := welcome(t, func(p *wire.Plan, c *wire.Certificate) {
		p.UID, p.Revision, c.Issued = "deleted", 9, c.Issued.Add(-time.Minute)
	})
	a.learn(deleted)
	a.learn(welcome(t, func(*wire.Plan, *wire.Certificate) {}))
	a.learn(deleted)
	a.learn(welcome(t, func(p *wire.Plan, _ *wire.Certificate) { p.Revision = 1 }))
	if in := a.nodes["edge"]; in.UID != "uid" || in.Revision != 2 {
		t.Errorf("it holds revision %d of %s", in.Revision, in.UID)
	}
}
