package relay

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A rig is an engine with the simulated TA. It opens each delivery as its subscriber would.
type rig struct {
	*Engine
	t        *testing.T
	fleet    *wire.Secret
	instance wire.Public
	keys     map[string]*wire.Secret
	names    map[wire.ID]string
	letters  map[string]*wire.Letter
	grants   []wire.Grant
	revision uint64
	now      time.Time
	// got has the payloads of each subscriber, and under "refused" the reasons.
	got map[string][]string
}

func newRig(t *testing.T) *rig {
	r := &rig{
		t: t, fleet: wire.NewSecret(), keys: map[string]*wire.Secret{}, names: map[wire.ID]string{}, letters: map[string]*wire.Letter{},
		got: map[string][]string{}, now: time.Unix(1000, 0),
	}
	device := tee.Simulated{}
	r.instance = must(wire.OpenEvidence(must(tee.Attest(device, r.fleet.Public(), "edge", wire.Nonce{}, []string{"uid"})))).Instances[0].Key
	r.Engine = New(Config{
		Device: device, Fleet: r.fleet.Public(), SecureBytes: wire.MinLaneBytes, Deliver: r.open,
		Refuse: func(_ wire.ID, answer wire.Answer) { r.got["refused"] = append(r.got["refused"], answer.Refused) },
	})
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func (r *rig) open(subscriber wire.ID, _ *wire.Message, packet []byte) error {
	name := r.names[subscriber]
	letter, delivery, err := wire.SplitPacket(packet)
	if r.letters[string(letter)] == nil {
		r.letters[string(letter)] = must(wire.OpenLetter(r.instance, r.keys[name], letter))
	}
	r.got[name] = append(r.got[name], string(must(r.letters[string(letter)].Open(delivery)).Payload))
	return err
}

func (r *rig) grant(name string, publishes bool, filter string) {
	if r.keys[name] == nil {
		r.keys[name] = wire.NewSecret()
		r.names[r.keys[name].Public().ClientID()] = name
	}
	r.grants = append(r.grants, wire.Grant{Publishes: publishes, Filter: filter, Client: name, Key: r.keys[name].Public()})
}

func (r *rig) revise() {
	r.revision++
	list := must(wire.NewAccessList(r.grants))
	plan := wire.Plan{
		Instance: wire.Instance{UID: "uid", Node: "edge"}, Revision: r.revision, Program: wire.RelayProgram(), Access: list.Root(),
		Manifest: wire.Manifest{Relay: &wire.Relay{RotateKeysEvery: time.Hour}},
	}
	must(0, r.Revise(must(plan.Sign(r.fleet)), list))
}

func (r *rig) session(name string) *wire.Session {
	return must(wire.NewSession(wire.PublisherHello(r.keys[name].Public(), wire.ID{1}, 0), r.keys[name], r.instance))
}

func (r *rig) expect(want map[string][]string, packets ...[]byte) {
	r.t.Helper()
	must(0, r.Relay(r.now, packets...))
	if !maps.EqualFunc(r.got, want, slices.Equal) {
		r.t.Fatalf("got %v, and want %v", r.got, want)
	}
	clear(r.got)
}

func sealed(s *wire.Session, topic, text string) []byte {
	return s.Publish(wire.Message{Revision: 1, Topic: topic, Payload: []byte(text)})
}

// The lane's cache is far smaller than the list, and some topics have more subscribers than it holds.
func TestEachSubscriberGetsWhatItsFiltersCoverOnceAndInOrder(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
	path := func(levels ...string) string {
		var chosen []string
		for range 1 + random.IntN(3) {
			chosen = append(chosen, levels[random.IntN(len(levels))])
		}
		return "t/" + strings.Join(chosen, "/")
	}
	for i := range 90 {
		r.grant(fmt.Sprint("subscriber-", i/2), false, path("a", "b", "", "+")+[]string{"", "/#"}[random.IntN(2)])
	}
	var sessions []*wire.Session
	for i := range 6 {
		r.grant(fmt.Sprint("publisher-", i), true, "t/#")
		sessions = append(sessions, r.session(fmt.Sprint("publisher-", i)))
	}
	r.revise()
	for batch := range 30 {
		want, packets := map[string][]string{}, [][]byte{}
		for i := range 1 + random.IntN(40) {
			topic, text := path("a", "b", ""), fmt.Sprint(batch, ".", i, strings.Repeat(" ", 30_000*(i%8/7)))
			packet := sealed(sessions[random.IntN(len(sessions))], topic, text)
			if packets = append(packets, packet); random.IntN(6) == 0 {
				packets = append(packets, packet)
			}
			if random.IntN(6) == 0 {
				packet[len(packet)-1] ^= 1
				for range len(packets) - slices.IndexFunc(packets, func(p []byte) bool { return &p[0] == &packet[0] }) {
					want["refused"] = append(want["refused"], wire.RefusedUnauthentic)
				}
				continue
			}
			for name := range r.keys {
				if slices.ContainsFunc(r.grants, func(g wire.Grant) bool { return g.Client == name && !g.Publishes && wire.MatchTopic(g.Filter, topic) }) {
					want[name] = append(want[name], text)
				}
			}
		}
		r.expect(want, packets...)
	}
	if c := r.Counts; c.Hits == 0 || c.Misses == 0 || c.Repeated == 0 || c.Issued > uint64(len(r.grants)) {
		t.Errorf("the counts are %+v", c)
	}
}

func TestARevisionKeepsTheKeysOfThoseWhoStay(t *testing.T) {
	r := newRig(t)
	r.grant("bed", true, "a")
	r.grant("nurse", false, "#")
	r.grant("locum", false, "#")
	r.revise()
	bed := r.session("bed")
	r.expect(map[string][]string{"nurse": {"1"}, "locum": {"1"}}, sealed(bed, "a", "1"))
	r.grants = r.grants[:2]
	r.revise()
	r.expect(map[string][]string{"nurse": {"2", "3"}}, sealed(bed, "a", "2"), sealed(bed, "a", "3"))
	if c := r.Counts; c.Issued != 3 || c.Misses != 5 || c.Hits != 2 {
		t.Errorf("the counts are %+v", c)
	}
	r.now = r.now.Add(time.Hour)
	if r.expect(map[string][]string{"nurse": {"4"}}, sealed(bed, "a", "4")); len(r.letters) != 3 {
		t.Errorf("there have been %d letters, so the nurse's key has not changed", len(r.letters))
	}
}

func TestABadPacketCostsOnlyItself(t *testing.T) {
	r := newRig(t)
	r.grant("bed", true, "a/#")
	r.grant("nurse", false, "#")
	r.revise()
	bed := r.session("bed")
	elsewhere := must(wire.NewSession(wire.PublisherHello(r.keys["bed"].Public(), wire.ID{2}, 0), r.keys["bed"], r.fleet.Public()))
	impostor := must(wire.NewSession(wire.PublisherHello(r.keys["bed"].Public(), wire.ID{3}, 0), r.keys["nurse"], r.instance))
	r.expect(map[string][]string{
		"nurse":   {"good"},
		"refused": {"no_grant", "malformed", "malformed", "unauthentic", "unauthentic", "outdated", "malformed"},
	},
		nil, []byte("21.5"), sealed(bed, "b", ""), sealed(bed, "a/#", ""), sealed(bed, "a", strings.Repeat("x", wire.MaxPayloadBytes+1)),
		sealed(elsewhere, "a", ""), sealed(impostor, "a", ""),
		bed.Publish(wire.Message{Revision: 2, Topic: "a"}), // the node has been rolled back
		bed.Publish(wire.Message{Topic: "a", Stamp: wire.Dusk + 1}), sealed(bed, "a", "good"),
	)
}

// Anybody can ask, and a filter of any length would be compared with each of the client's grants.
func TestWhatIsNoFilterHasNoGrant(t *testing.T) {
	r := newRig(t)
	r.grant("nurse", false, "#")
	r.revise()
	asked := []string{"a/+", strings.Repeat("/", wire.MaxPayloadBytes), "#/a"}
	if answer := r.Answer(r.keys["nurse"].Public().ClientID(), &wire.Ask{Subscribe: asked}); !slices.Equal(answer.Ungranted, asked[1:]) {
		t.Errorf("the ungranted are %.20q", answer.Ungranted)
	}
}

// A mortal is a device with one port, whose TA dies at its first call.
type mortal struct{ tee.Port }

func (m mortal) Start() (tee.Port, error) { return m, nil }

func (m mortal) Enter(entry wire.Entry, size int) ([]byte, error) {
	if entry == wire.EntryCall {
		return nil, io.EOF
	}
	return m.Port.Enter(entry, size)
}

// The broker sends the message again to the next engine.
func TestALaneThatDiesRefusesNothing(t *testing.T) {
	r := newRig(t)
	r.grant("bed", true, "a")
	r.Device = mortal{must(r.Device.Start())}
	r.revise()
	if err := r.Relay(r.now, sealed(r.session("bed"), "a", "")); err == nil || len(r.got) > 0 {
		t.Errorf("the engine gave %v, and %v", err, r.got)
	}
}
