package fleet

import (
	"crypto/sha256"
	"log/slog"
	"sync"
	"sync/atomic"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/ingress"
	"tidelock.dev/tidelock/engine/tee"
	nodeagent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A board stands in for a node with OP-TEE and its attestation pseudo-TA. The real agent drives the real TA on it,
// simulated, and the board restates the TA's evidence under the same device key.
type board struct {
	node, endpoint string
	// rounds counts the attestations that covered a pipeline.
	rounds atomic.Int64

	lock sync.Mutex
	conduct
	last []byte
}

// A conduct is what a board is, and what its host does to the calls between the agent and the TA.
type conduct struct {
	secret  [32]byte
	backend wire.Backend
	build   wire.Digest
	quoting func(nonce []byte) *wire.Quote
	// replays repeats the last evidence. relaysTo has that board answer in this one's place.
	replays  bool
	relaysTo *board
	// spoil changes the end of a plan.
	spoil func(document []byte)
	// hasLua says that the large TA is installed, and swaps that each TA is started in the other's place.
	hasLua, swaps bool
}

func secretOf(name string) [32]byte { return sha256.Sum256([]byte(name)) }

func fingerprintOf(name string) string { return wire.DeviceKey(secretOf(name)).Public().Fingerprint() }

func luaFingerprintOf(name string) string {
	return wire.DeviceKey(tee.Simulated{Secret: secretOf(name), Flavour: wire.Lua}.DeviceSecret()).Public().Fingerprint()
}

func (r *rig) startBoard(nats *bus.Bus, fleet wire.Public, node string, is conduct) *board {
	router, err := ingress.Listen("tcp://127.0.0.1:*")
	r.check(err)
	is.secret = secretOf(node)
	b, ended := &board{node: node, endpoint: router.Endpoint(), conduct: is}, make(chan error)
	go func() {
		ended <- nodeagent.Run(r.t.Context(), nodeagent.Config{
			Node: node, Bus: nats, Fleet: fleet, Device: b, Router: router, StateDir: r.path(node),
			Resources: engine.Resources{Lanes: 1, SecureBytes: 2 << 20}, Log: slog.New(slog.NewTextHandler(r.t.Output(), nil)).With("node", node),
		})
	}()
	r.t.Cleanup(func() { r.check(<-ended) })
	return b
}

func (b *board) change(how func(*conduct)) {
	b.lock.Lock()
	defer b.lock.Unlock()
	how(&b.conduct)
}

func (b *board) now() conduct {
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.conduct
}

func (b *board) Start() (tee.Port, error) { return b.As(wire.Core).Start() }

func (b *board) As(flavour wire.Flavour) tee.Device { return boardTA{b, flavour} }

type boardTA struct {
	board   *board
	flavour wire.Flavour
}

func (t boardTA) Start() (tee.Port, error) {
	is := t.board.now()
	if t.flavour == wire.Lua && !is.hasLua {
		return nil, tee.ErrNotInstalled
	}
	device := tee.Simulated{Secret: is.secret, Flavour: t.flavour}
	if is.swaps {
		device.Flavour = wire.Lua - t.flavour
	}
	port, err := device.Start()
	is.secret = device.DeviceSecret()
	return &boardPort{port, t.board, is}, err
}

type boardPort struct {
	tee.Port
	board *board
	conduct
}

func (p *boardPort) Enter(entry wire.Entry, size int) ([]byte, error) {
	if entry == wire.EntryOpen && p.spoil != nil {
		p.spoil(p.Input()[:size])
	}
	output, err := p.Port.Enter(entry, size)
	if err != nil || entry != wire.EntryAttest {
		return output, err
	}
	evidence, err := wire.OpenEvidence(output)
	if err != nil {
		return nil, err
	}
	var uids []string
	for _, instance := range evidence.Instances {
		uids = append(uids, instance.UID)
	}
	if len(uids) > 0 {
		p.board.rounds.Add(1)
	}
	if other := p.relaysTo; other != nil {
		return tee.Attest(other, evidence.Fleet, other.node, evidence.Nonce, uids)
	}
	p.board.lock.Lock()
	defer p.board.lock.Unlock()
	if !p.replays {
		evidence.Backend, evidence.Build = p.backend, p.build
		p.board.last = evidence.Sign(wire.DeviceKey(p.secret), p.quoting)
	}
	return p.board.last, nil
}
