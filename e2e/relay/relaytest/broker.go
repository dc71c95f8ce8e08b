package relaytest

import (
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tidelock.dev/tidelock/client/login"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/wire"
)

const (
	mosquittoConfig = `user %s
listener %s %s
persistence true
max_queued_messages 1000000
set_tcp_nodelay true
log_type error
log_type warning
log_type information
`
	open    = "allow_anonymous true\n"
	guarded = "cafile ca.crt\ncertfile tls.crt\nkeyfile tls.key\nrequire_certificate true\npassword_file passwords\n"
)

// A Broker is Debian's Mosquitto, as it comes.
type Broker struct {
	wire.Broker
	// Folder holds its files, and those of Login.
	Folder  string
	Login   login.Login
	Process *program.Process
	t       testing.TB
}

// StartBroker starts one at an address. With secure, it wants TLS, a certificate and a password. Settings are further lines for mosquitto.conf.
func StartBroker(t testing.TB, address string, secure bool, settings string) *Broker {
	b := &Broker{Broker: wire.Broker{Scheme: "mqtt", Address: address}, Folder: t.TempDir(), t: t}
	self, err := user.Current()
	check(t, err)
	host, port, _ := net.SplitHostPort(address)
	access := open
	if secure {
		b.Scheme, access = "mqtts", guarded
		program.Certify(t, b.Folder)
		check(t, os.Link(filepath.Join(b.Folder, "tls.crt"), filepath.Join(b.Folder, "ca.crt")))
		write(t, b.Folder, "username", "ward")
		write(t, b.Folder, "password", "secret")
		program.Debian(t, b.Folder, "mosquitto_passwd", "-b", "-c", "passwords", "ward", "secret").Expect(0)
	}
	write(t, b.Folder, "mosquitto.conf", fmt.Sprintf(mosquittoConfig, self.Username, port, host)+access+settings)
	b.Login, err = login.InFolder(b.Folder)
	check(t, err)
	b.Start()
	return b
}

// Start starts the broker again, with the sessions that it had when it was stopped.
func (b *Broker) Start() {
	b.Process = program.Debian(b.t, b.Folder, "mosquitto", "-c", "mosquitto.conf")
	program.Eventually(b.t, "Mosquitto runs", func() (string, bool) { return b.Process.Stderr(), strings.Contains(b.Process.Stderr(), "running") })
}

// Stop stops it as a service manager would.
func (b *Broker) Stop() {
	b.Process.Signal(syscall.SIGTERM)
	b.Process.Expect(0)
}

// Tool starts mosquitto_pub or mosquitto_sub, logged in.
func (b *Broker) Tool(name string, arguments ...string) *program.Process {
	host, port, _ := net.SplitHostPort(b.Address)
	if arguments = append(arguments, "-h", host, "-p", port); b.TLS() {
		arguments = append(arguments, "--cafile", "ca.crt", "--cert", "tls.crt", "--key", "tls.key", "-u", "ward", "-P", "secret")
	}
	return program.Debian(b.t, b.Folder, name, arguments...)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, folder, name, content string) {
	check(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
}
