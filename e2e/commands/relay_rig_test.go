package commands

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"tidelock.dev/tidelock/e2e/program"
)

// A ward is a desk with the example's relay, and a Mosquitto of its own.
type ward struct {
	desk
	port  string
	relay *program.Process
	// reach are the flags that lead a client to the broker.
	reach string
}

// newWard starts the broker, with these further lines in its configuration.
func newWard(d desk, config string) *ward {
	example, err := os.ReadFile(program.Root(d, "examples", "ward", "relay.yaml"))
	d.check(err)
	d.write("relay.yaml", string(example))
	_, port, _ := net.SplitHostPort(program.FreeAddress(d))
	d.write("mosquitto.conf", fmt.Sprintf("user root\nlistener %s 127.0.0.1\n%s\n", port, config))
	d.await(program.Debian(d, d.folder, "mosquitto", "-c", "mosquitto.conf"), " running")
	return &ward{desk: d, port: port, reach: "-h 127.0.0.1 -p " + port}
}

// await waits for a phrase on a process's standard error.
func (d desk) await(p *program.Process, phrase string) {
	d.Helper()
	program.Eventually(d, fmt.Sprintf("it says %q", phrase), func() (string, bool) {
		ended, said := p.Ended(), p.Stderr()
		if ended && !strings.Contains(said, phrase) {
			d.Fatalf("it ended without saying %q:\n%s", phrase, said)
		}
		return said, strings.Contains(said, phrase)
	})
}

func (d desk) awaitOutput(p *program.Process, want string) {
	d.Helper()
	program.Eventually(d, fmt.Sprintf("it has printed %q", want), func() (string, bool) { return p.Stdout(), p.Stdout() == want })
}

func (w *ward) run(flags string) {
	w.Helper()
	w.relay = program.Start(w, w.command("relay run relay.yaml --broker mqtt://127.0.0.1:"+w.port+" "+flags))
	w.await(w.relay, "an interrupt ends it")
}

func (d desk) interrupt(p *program.Process, status int) {
	d.Helper()
	p.Signal(syscall.SIGINT)
	p.Expect(status)
}

func (w *ward) client(verb, name, flags string) *exec.Cmd {
	return w.command(fmt.Sprintf("relay %s ward %s --fleet-key ward.keys/fleet.pub --key ward.keys/%s.key %s", verb, w.reach, name, flags))
}

func (w *ward) pub(status int, name, flags, stdin string) *program.Process {
	w.Helper()
	command := w.client("pub", name, flags)
	command.Stdin = strings.NewReader(stdin)
	return program.Run(w, status, command)
}

// feed starts a publisher of the lines that the test goes on to write.
func (w *ward) feed(name, flags string) (*program.Process, io.WriteCloser) {
	command := w.client("pub", name, "-l "+flags)
	lines, err := command.StdinPipe()
	w.check(err)
	return program.Start(w, command), lines
}

func (w *ward) sub(name, flags string) *program.Process {
	w.Helper()
	p := program.Start(w, w.client("sub", name, flags))
	w.await(p, "subscribed to")
	return p
}

// paste runs a line as a shell does.
func (d desk) paste(line string) *program.Process {
	command := exec.Command("sh", "-c", "exec "+line)
	command.Dir, command.Env = d.folder, []string{}
	return program.Start(d, command)
}
