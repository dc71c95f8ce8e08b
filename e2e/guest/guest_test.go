//go:build optee

package guest

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidelock.dev/tidelock/e2e/program"
)

var inside = flag.String("inside", "", "run only those tests of e2e/optee that match this `pattern`")

// The guest reaches NATS and a broker on two ports of this machine, and senders reach the agent on a third.
var (
	folder                           = os.Getenv("GUEST_FOLDER")
	natsPort, brokerPort, senderPort = freePort(), freePort(), freePort()
	// powerOff is nil while the guest is off.
	powerOff func()
)

func TestMain(m *testing.M) {
	if folder == "" {
		fmt.Println("GUEST_FOLDER is unset: use make e2e-optee")
		os.Exit(2)
	}
	log.SetLogger(logr.Discard())
	defer cutPower()
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freePort() int {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	return must(listener.Addr().(*net.TCPAddr).Port, listener.Close())
}

// boot starts the guest unless it is on. Jobs wait for it, and end with it.
func boot(t *testing.T) {
	if powerOff != nil {
		return
	}
	jobs := filepath.Join(folder, "jobs")
	check(t, os.MkdirAll(jobs, 0o700))
	command := exec.Command(program.Root(t, "e2e", "optee", "boot.sh"), "-t", "3600", "-g", fmt.Sprint(natsPort), "-g", fmt.Sprint(brokerPort),
		"-p", fmt.Sprint(senderPort, ":7447"), folder, "sh", "guest-jobs.sh")
	command.Stderr, command.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	check(t, command.Start())
	off := make(chan struct{})
	go func() {
		_ = command.Wait() // it says why on standard error
		_ = os.RemoveAll(jobs)
		close(off)
	}()
	powerOff = func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		<-off
	}
	started := time.Now()
	shell(t, "true")
	t.Logf("the guest booted in %.0f s", time.Since(started).Seconds())
}

// cutPower gives nothing in the guest a chance to finish.
func cutPower() {
	if powerOff != nil {
		powerOff()
		powerOff = nil
	}
}

func inGuest(t *testing.T, script string) *exec.Cmd {
	return exec.Command(program.Root(t, "e2e", "optee", "in-guest.sh"), "sh", "-c", script)
}

// shell runs a script in the guest, which must succeed.
func shell(t *testing.T, script string) string {
	t.Helper()
	output, err := inGuest(t, script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func TestTheCore(t *testing.T) {
	boot(t)
	output := shell(t, "core.test && bytes.test")
	if t.Log(output); !strings.Contains(output, "test kernel::") {
		t.Error("the NEON kernels were not checked")
	}
}

func TestTheTA(t *testing.T) {
	boot(t)
	t.Log(shell(t, fmt.Sprintf("optee.test -test.v -test.timeout=20m -test.short=%t -test.run='%s'", testing.Short(), *inside)))
}
