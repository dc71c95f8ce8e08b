//go:build unprotected

package main

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"tidelock.dev/tidelock/cli/local"
	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/ingress"
	"tidelock.dev/tidelock/engine/tee"
	agent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/node-agent/uplink"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// serve runs the pipeline as an agent would, but waits for no verifier.
func serve(fleet *local.Fleet, node agent.Config) error {
	certificate, err := certify(fleet)
	if err != nil {
		return err
	}
	router, err := fleet.Listen()
	if err != nil {
		return err
	}
	fleet.Go(func() error { return router.Serve(fleet.Context) })
	fleet.Go(func() error { return runEngine(fleet, node, router, certificate) })
	return nil
}

// certify makes up the certificate that a sender's link asks for when it connects.
func certify(fleet *local.Fleet) (wire.Certificate, error) {
	document, err := tee.Attest(device{}, fleet.Key.Public(), fleet.Node, wire.Nonce{}, []string{fleet.UID})
	if err != nil {
		return wire.Certificate{}, err
	}
	evidence, err := wire.OpenEvidence(document)
	if err != nil {
		return wire.Certificate{}, err
	}
	return wire.Certificate{
		Instance: fleet.Instance, Key: evidence.Instances[0].Key, Revision: 1, Plan: wire.DigestOfSigned(fleet.Plan),
		Issued: time.Now(), Timing: wire.DefaultTiming,
	}, nil
}

func runEngine(fleet *local.Fleet, node agent.Config, router *ingress.Router, certificate wire.Certificate) error {
	up := uplink.Start(uplink.Config{
		Path: filepath.Join(node.StateDir, "uplink"), SpoolBytes: node.SpoolBytes, Log: node.Log,
		Store: func(ctx context.Context, bundle []byte) error { return store(ctx, fleet, bundle) },
	})
	defer up.Close()
	if err := up.Resume(func(cause error) error { return cause }); err != nil {
		return err
	}
	e, err := engine.Start(engine.Config{
		Device: device{}, Resources: node.Resources, Fleet: node.Fleet, Plan: fleet.Plan, Key: certificate.Key, Trial: node.Trial,
		Uplink: up.Until(fleet.Context), Store: engine.CheckpointFile(filepath.Join(node.StateDir, "checkpoint")),
		SpillDir: filepath.Join(node.StateDir, "spill"), Abandon: fleet.Context.Done(),
	})
	if err != nil {
		return err
	}
	feeding := router.NewInstance(e)
	feeding.Certify(wire.Welcome{Certificate: wire.Sign(fleet.Key, certificate), Plan: fleet.Plan}, certificate.Heartbeat())
	return errors.Join(feeding.Run(fleet.Context), e.Close())
}

// store adds a message to the instance's log. As with an agent, a failure is tried again until the fleet ends.
func store(ctx context.Context, fleet *local.Fleet, message []byte) error {
	return fleet.Bus.Append(ctx, bus.LogSubject(fleet.Instance), message, func(error) {})
}
