package agent

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const luaSteps = "steps: [{lua: {filter: return row.v > 0}}]"

// As gives the large TA, unless the test has taken that away.
func (d *watchedDevice) As(flavour wire.Flavour) tee.Device { return largeTA{d, flavour} }

type largeTA struct {
	*watchedDevice
	flavour wire.Flavour
}

func (l largeTA) Start() (tee.Port, error) {
	if fault := l.luaFault.Load(); fault != nil {
		return nil, *fault
	}
	port, err := tee.For(l.Device, l.flavour).Start()
	return &watchedPort{Port: port, device: l.watchedDevice}, err
}

// attestNow has the node attest, as any change of its admission does.
func (r *rig) attestNow() { r.attestEvery(wire.DefaultTiming.AttestEvery) }

func TestALargeTAThatDoesNotLoadCostsOnlyTheLuaPipelines(t *testing.T) {
	r := newRig(t, 0)
	r.place("plain", wire.Manifest{})
	r.runs("plain")
	r.device.luaFault.Store(new(fmt.Errorf("%w; install it", tee.ErrNotInstalled)))
	r.placeSteps("scripted", wire.Manifest{}, luaSteps)
	r.fails("scripted", wire.LuaMissing, "the TA was not found; install it")

	r.device.luaFault.Store(&tee.ErrNoRoom)
	r.attestNow()
	r.fails("scripted", wire.SecureMemoryFull, "too little memory")

	r.device.luaFault.Store(nil)
	r.attestNow()
	r.runs("scripted")
	r.hasLanes(4, 4)
}

func TestAnInstanceMovesOnlyOnceTheOtherTACanTakeOver(t *testing.T) {
	r := newRig(t, 0)
	r.place("a", wire.Manifest{})
	r.runs("a")
	r.readmit(func(a *wire.Admission) { a.Lua.Forbidden = true })
	r.place("b", wire.Manifest{}) // by the time that this runs, the agent has heard of that
	r.runs("b")
	r.placeEpoch("a", luaSteps)
	r.fails("a", wire.LuaForbidden, "forbidLua")
	r.hasLanes(4, 4)

	r.readmit(func(a *wire.Admission) { a.Lua.Forbidden = false })
	r.runs("a")
	r.placeEpoch("a", "")
	r.runs("a")
	r.hasLanes(4, 8)
	r.awaitReport("a", "has had nothing rejected", func(report wire.InstanceReport) bool { return len(report.Findings) == 0 })
}

func TestAMovingInstanceIsNotAttestedWhileItsLogIsOnItsWay(t *testing.T) {
	r := newRig(t, 0)
	r.place("a", wire.Manifest{})
	r.runs("a")
	r.stopAgent()
	r.placeEpoch("a", luaSteps)
	entry := func(bucket bus.Bucket) *bus.Entry {
		stored, err := r.bucket(bucket).Get(r.Context(), keyOf("a"))
		r.check(err)
		return &bus.Entry{Key: keyOf("a"), Value: stored.Value()}
	}
	offline := r.config
	offline.Bus = nil
	a := newAgent(offline)
	defer a.stopAll()
	a.onPlan(entry(bus.Plans))
	a.onCertificate(entry(bus.Certificates))
	r.check(a.uplinks[keyOf("a")].Until(r.Context()).Send([][]byte{a.plans[keyOf("a")].document}))
	if uids, draining := a.roll(); !uids.equal(roll{}) || !draining {
		t.Fatalf("the roll is %v, and draining is %t", uids, draining)
	}
	a.centre.reach(r.bus)
	program.Eventually(r, "the large TA is to attest to it", func() (string, bool) {
		uids, draining := a.roll()
		return fmt.Sprint(uids), uids.equal(roll{wire.Lua: {"a"}}) && !draining
	})
}

func TestAnOlderVerifierGetsTheSmallTAsEvidenceAlone(t *testing.T) {
	r := newRig(t, 0)
	r.stopAgent()
	r.stopVerifier()
	r.place("plain", wire.Manifest{})
	r.placeSteps("scripted", wire.Manifest{}, luaSteps)
	_, err := r.bus.Conn.Subscribe(bus.ChallengePrefix+"*", func(request *nats.Msg) { _ = request.Respond(make([]byte, len(wire.Nonce{}))) })
	r.check(err)
	answers, err := r.bus.Conn.SubscribeSync(bus.EvidencePrefix + "*")
	r.check(err)
	r.startAgent()
	answer, err := answers.NextMsg(program.Patience)
	r.check(err)
	evidence, err := wire.OpenEvidence(answer.Data)
	r.check(err)
	if evidence.Flavour != wire.Core || len(evidence.Instances) != 1 || evidence.Instances[0].UID != "plain" {
		t.Fatalf("it got %+v", evidence)
	}
}

func TestTheLargeTATakesRoomOnceAndOnlyWhileItIsUsed(t *testing.T) {
	one := engine.Resources{Lanes: 1, SecureBytes: mebibyte}
	const total = tee.AttesterBytes + tee.LuaBytes + 2*(mebibyte+tee.LuaLaneOverheadBytes)
	folder := t.TempDir()
	room := openRoom(folder, total, nil)
	if err := errors.Join(room.take("a", wire.Lua, one), room.take("b", wire.Lua, one)); err != nil {
		t.Fatal(err)
	}
	room = openRoom(folder, total, nil)
	if free := room.freeFor(claim{Key: "plain"}); free != 0 || len(room.holders()) != 2 {
		t.Errorf("after a restart, %v hold memory, and %d bytes are free", room.holders(), free)
	}
	room.release("a")
	room.release("b")
	if err := room.take("plain", wire.Core, engine.Resources{Lanes: 1, SecureBytes: total - tee.AttesterBytes - tee.LaneOverheadBytes}); err != nil {
		t.Error(err)
	}
}

func TestTheDefaultBudgetMakesRoomForTheLargeTA(t *testing.T) {
	room, usual := openRoom(t.TempDir(), tee.OPTEEBytes, nil), engine.Resources{Lanes: tee.OPTEEThreads, SecureBytes: 12 * mebibyte}
	if err := room.take("a", wire.Lua, usual); err == nil || !strings.Contains(err.Error(), "beside the TA with Lua") {
		t.Errorf("untrimmed, it got %v", err)
	}
	if err := room.take("a", wire.Lua, room.trimForLua(usual)); err != nil {
		t.Error(err)
	}
	if got := openRoom(t.TempDir(), 0, nil).trimForLua(usual); got != usual {
		t.Errorf("a node with no limit gives %+v", got)
	}
}
