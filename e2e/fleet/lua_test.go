package fleet

import (
	"io"
	"strconv"
	"strings"
	"testing"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/keyfile"
)

// withLua is the usual pipeline under another name, with a script for its filter.
func withLua(name, script string) string {
	return strings.NewReplacer("name: rooms", "name: "+name, "filter: celsius < 60", "lua: {filter: '"+script+"'}").Replace(pipeline)
}

const coolRooms = "return row.celsius < 60"

// A feed is a running sender, and a reader of its pipeline.
type feed struct {
	*rig
	sender, reader *program.Process
	pipe           io.WriteCloser
	rows           []string
}

// startFeed has the client "site" send to a pipeline and read it.
func (r *rig) startFeed(pipeline, address string) *feed {
	f := &feed{rig: r, reader: r.start("tidelock", "watch", pipeline, "--key", "site.key", "-o", "csv")}
	f.startSender(pipeline, address)
	return f
}

func (f *feed) startSender(pipeline, address string) {
	command := f.command("tidelock", "send", pipeline, "--to", address, "--key", "site.key")
	var err error
	f.pipe, err = command.StdinPipe()
	f.check(err)
	f.sender = program.Start(f.t, command)
	f.send("at,room,celsius\n")
}

func (f *feed) send(lines string) {
	_, err := io.WriteString(f.pipe, lines)
	f.check(err)
}

// gives sends rows, and waits for one more result.
func (f *feed) gives(lines, row string) {
	f.t.Helper()
	f.send(lines)
	f.rows = append(f.rows, row)
	f.reads(f.reader, f.rows...)
}

func (r *rig) grant(node string, pipelines ...string) {
	arguments := []string{"client", "new", "site"}
	for _, name := range pipelines {
		arguments = append(arguments, "--send", name+"@"+node, "--read", name)
	}
	r.apply(r.tidelock(0, arguments...).Stdout())
}

func (r *rig) explains(subject string) func() string {
	return func() string { return r.tidelock(0, "explain", subject).Stdout() }
}

func TestLuaRunsBesideAPlainPipeline(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.apply(strings.Join([]string{site, pipeline, withLua("scripted", coolRooms), withLua("endless", "while true do end")}, "---"))
	r.startVerifier()
	a := r.startAgent(&agent{node: "edge-1"})
	r.grant(a.node, "rooms", "scripted", "endless")
	r.shows(r.get("securenodes"), `^edge-1 .*Waiting`)

	t.Log("one approval lets a simulated node run both")
	r.tidelock(0, "node", "approve", a.node, "--fingerprint", a.fingerprint)
	r.shows(r.get("streampipelines"), `^rooms +True`, `^scripted +True`, `^endless +True`)
	plain, scripted, endless := r.startFeed("rooms", a.address), r.startFeed("scripted", a.address), r.startFeed("endless", a.address)
	for _, f := range []*feed{plain, scripted} {
		f.gives("1,hall,20\n2,hall,122\n61,hall,18\n", verified(0, "hall", 20, 1, a.node))
	}
	r.shows(r.explains("node/edge-1"), `TA with Lua: +Attested`)

	t.Log("a script that never ends fails, and the others go on in both TAs")
	endless.send("1,hall,20\n61,hall,18\n")
	r.shows(endless.reader.Stderr, `Lua instruction limit in steps\[0\].*line 1`)
	for _, f := range []*feed{plain, scripted} {
		f.gives("121,hall,16\n", verified(1, "hall", 18, 1, a.node))
	}

	t.Log("a pipeline that gains Lua moves to the large TA, and one that loses it to the small")
	r.apply(withLua("rooms", coolRooms) + "---" + strings.Replace(pipeline, "name: rooms", "name: scripted", 1))
	for name, f := range map[string]*feed{"rooms": plain, "scripted": scripted} {
		r.shows(f.sender.Stderr, "gained or lost its Lua steps")
		f.sender.Wait()
		f.startSender(name, a.address)
		f.gives("181,hall,30\n241,hall,0\n", verified(3, "hall", 30, 1, a.node))
	}
	r.shows(r.columns("pipelineinstances", ".spec.pipeline", ".status.runningRevision", ".status.results.incorrect", ".status.findings[*].reason"),
		`^rooms \d 0 ComputationChanged$`, `^scripted \d 0 ComputationChanged$`)
	if log := a.Stderr(); strings.Contains(log, "instance failed") || strings.Contains(log, "DeviceChanged") {
		t.Errorf("the agent logged\n%s", log)
	}
}

func TestALargeTAThatIsNotAcceptedStopsOnlyLua(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.apply(strings.Join([]string{site, pipeline, withLua("scripted", coolRooms)}, "---"))
	r.startVerifier()
	nats, err := bus.Connect(r.natsURL, "boards")
	r.check(err)
	t.Cleanup(nats.Close)
	fleet, err := keyfile.Public(r.path("fleet.pub"))
	r.check(err)
	b := r.startBoard(nats, fleet, "edge-1", conduct{backend: wire.OPTEE})
	r.grant(b.node, "rooms", "scripted")
	nodes := r.columns("securenodes", `.status.state`, `.status.conditions[?(@.type=="Ready")].reason`, `.status.lua.state`, `.status.lua.reason`)
	r.shows(nodes, `^Waiting NotApproved  $`)
	r.tidelock(0, "node", "approve", b.node, "--fingerprint", fingerprintOf(b.node), "--hardware")
	r.shows(r.get("streampipelines"), `^rooms +True`)

	row := func(minute int, trust string) string {
		return strings.TrimSuffix(verified(minute, "hall", 20, 1, b.node), "simulated") + trust
	}
	plain, minute := r.startFeed("rooms", b.endpoint), 0
	plain.send("1,hall,20\n")
	certified := func(pipeline string) bool {
		bucket, err := nats.Bucket(t.Context(), bus.Certificates)
		r.check(err)
		uid := r.kubectl("get", "streampipeline", pipeline, "-o", "jsonpath={.metadata.uid}")
		_, err = bucket.Get(t.Context(), bus.InstanceKey(wire.Instance{UID: uid, Node: b.node}))
		return err == nil
	}
	// stopsLua also checks that the plain pipeline gives its next result.
	stopsLua := func(reason, message, advice string) {
		t.Helper()
		r.shows(r.status, `^scripted +false .* `+reason+`: No Lua on 1 of 1 nodes .*`+message, `^scripted +edge-1 +Stale .* `+reason, `^edge-1 +Attested`)
		r.shows(r.explains("scripted@edge-1"), advice)
		if certified("scripted") {
			t.Fatalf("it is %s, and has a certificate", reason)
		}
		plain.gives(strconv.Itoa(60*minute+61)+",hall,20\n", row(minute, "hardware"))
		minute++
	}

	t.Log("it is missing")
	stopsLua("LuaMissing", "the TA was not found", "host.ta.luaConfigMap")

	t.Log("it is installed, and waits")
	b.change(func(c *conduct) { c.hasLua = true })
	stopsLua("LuaNotApproved", "--lua-fingerprint "+luaFingerprintOf(b.node), "tidelock node approve edge-1")
	r.shows(nodes, `^Attested Attested Waiting NotApproved$`)

	t.Log("it is approved, and nobody has vouched for its key")
	r.tidelock(0, "node", "approve", b.node, "--lua-fingerprint", luaFingerprintOf(b.node))
	r.shows(r.get("streampipelines"), `^scripted +True`)
	scripted := r.startFeed("scripted", b.endpoint)
	scripted.gives("1,hall,20\n2,hall,99\n61,hall,20\n", row(0, "development"))

	t.Log("it is revoked, and then forbidden")
	r.tidelock(0, "node", "revoke", b.node, "--lua")
	stopsLua("LuaNotApproved", `\(Revoked\)`, "tidelock node approve edge-1")
	r.kubectl("patch", "attestationpolicy", "default", "--type=merge", "-p", `{"spec":{"forbidLua":true}}`)
	r.tidelock(0, "node", "approve", b.node, "--lua-fingerprint", luaFingerprintOf(b.node), "--hardware")
	stopsLua("LuaForbidden", "forbidLua", "kubectl edit attestationpolicy")

	t.Log("it is allowed again, and goes on with its open window")
	r.kubectl("patch", "attestationpolicy", "default", "--type=merge", "-p", `{"spec":{"forbidLua":false}}`)
	scripted.gives("121,hall,20\n", row(1, "hardware"))

	t.Log("a node that starts each TA in the other's place is refused")
	b.change(func(c *conduct) { c.swaps = true })
	r.shows(nodes, `^Refused WrongFlavour Refused WrongFlavour$`)
	if certified("rooms") || certified("scripted") {
		t.Error("a certificate stands")
	}
	r.shows(r.tidelock(2, "node", "approve", b.node, "--fingerprint", luaFingerprintOf(b.node)).Stderr, "as that of the other")
}
