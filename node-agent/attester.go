package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	requestPatience              = 5 * time.Second
	minRetryPause, maxRetryPause = 20 * time.Millisecond, 5 * time.Second
)

// An attester answers the verifier's challenges: on request, and then at the policy's interval.
type attester struct {
	Config
	// requests brings the UIDs to attest to, and findings returns what the TAs and the verifier then said.
	requests chan roll
	findings chan attested
	last     attested
	// said is the last state that was logged.
	said string
	// keyed says that the keys of the latest request have been returned.
	keyed bool
	// forbidden spares the node from loading the large TA until its plans or its admission change.
	forbidden bool
}

// attested is the outcome of the latest round. Its keys are the instance keys that the TAs hold, by UID.
type attested struct {
	keys map[string]wire.Public
	lua  luaStanding
}

func newAttester(config Config) *attester {
	return &attester{Config: config, requests: make(chan roll, 1), findings: make(chan attested, 1)}
}

func (a *attester) run(ctx context.Context) {
	var uids roll
	var due <-chan time.Time
	for pause := minRetryPause; ; {
		select {
		case <-ctx.Done():
			return
		case uids = <-a.requests:
			a.keyed, a.forbidden = false, false
		case <-due:
		}
		appraisal, err := a.attest(ctx, uids)
		if err == nil && appraisal.State == wire.NodeAttested {
			attestedGauge.Set(1)
		} else {
			attestedGauge.Set(0)
		}
		switch {
		case ctx.Err() != nil:
		case err != nil:
			a.say("cannot attest", "error", err.Error())
			due, pause = time.After(pause), min(2*pause, maxRetryPause)
		case appraisal.Reason == wire.NonceNotFresh: // waiting a whole interval would make the evidence overdue
			a.say("cannot attest", "reason", appraisal.Reason, "error", appraisal.Message)
			due, pause = time.After(pause), min(2*pause, maxRetryPause)
		default:
			a.say("attestation", "state", appraisal.State, "message", appraisal.Message, "reason", appraisal.Reason, "lua", a.last.lua.String())
			due, pause = time.After(appraisal.AttestEvery), minRetryPause
		}
	}
}

// say logs what is news.
func (a *attester) say(message string, attributes ...any) {
	if line := fmt.Sprint(message, attributes); line != a.said {
		a.said = line
		a.Log.Info(message, attributes...)
	}
}

func (a *attester) attest(ctx context.Context, uids roll) (wire.Appraisal, error) {
	answer, err := a.request(ctx, bus.ChallengePrefix, wire.ChallengeRequest())
	if err != nil {
		err = fmt.Errorf("asking for a challenge (is the verifier up, and is %q a Node?): %w", a.Node, err)
		if !a.keyed && ctx.Err() == nil { // certificates from before may do, and only the TA can tell
			_, unkeyed := a.evidence(wire.Challenge{}, uids)
			err = errors.Join(err, unkeyed)
		}
		return wire.Appraisal{}, err
	}
	challenge, err := wire.DecodeChallenge(answer)
	if err != nil {
		return wire.Appraisal{}, err
	}
	document, err := a.evidence(challenge, uids)
	if err != nil {
		return wire.Appraisal{}, err
	}
	if answer, err = a.request(ctx, bus.EvidencePrefix, document); err != nil {
		return wire.Appraisal{}, fmt.Errorf("sending evidence: %w", err)
	}
	appraisal, err := wire.Open[wire.Appraisal](a.Fleet, answer)
	if err != nil {
		return appraisal, fmt.Errorf("%w: is --fleet-key this fleet's?", err)
	}
	a.last.lua.appraisal, a.forbidden = appraisal.Lua, appraisal.Lua != nil && appraisal.Lua.Reason == wire.LuaForbidden
	replace(a.findings, a.last)
	return appraisal, nil
}

// evidence also returns the instance keys in it to the agent. Trouble with the large TA is no error: the small one
// attests the node. The large one goes first, so that its memory is free again before any new instance can start.
func (a *attester) evidence(challenge wire.Challenge, uids roll) ([]byte, error) {
	keys := map[string]wire.Public{}
	var large []byte
	var fault error
	if needed := len(uids[wire.Lua]) > 0; !a.forbidden && (needed || challenge.Lua && !a.LuaOnDemand) {
		large, fault = a.ask(wire.Lua, challenge.Nonce, uids[wire.Lua], keys)
	}
	small, err := a.ask(wire.Core, challenge.Nonce, uids[wire.Core], keys)
	if err != nil {
		return nil, err
	}
	a.keyed, a.last.keys, a.last.lua.fault = true, keys, fault
	replace(a.findings, a.last)
	if !challenge.Lua {
		return small, nil
	}
	return wire.JoinEvidence(small, large), nil
}

// ask has one TA attest, and adds its instance keys.
func (a *attester) ask(flavour wire.Flavour, nonce wire.Nonce, uids []string, keys map[string]wire.Public) ([]byte, error) {
	document, err := tee.Attest(tee.For(a.Device, flavour), a.Fleet, a.Node, nonce, uids)
	if err != nil {
		return nil, err
	}
	evidence, err := wire.OpenEvidence(document)
	if err != nil {
		return nil, err
	}
	for _, instance := range evidence.Instances {
		keys[instance.UID] = instance.Key
	}
	return document, nil
}

// request asks the verifier.
func (c *Config) request(ctx context.Context, prefix string, data []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
	defer cancel()
	return c.centre.request(ctx, prefix+bus.NodeKey(c.Node), data)
}
