package browser

import (
	"flag"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/operator/operatortest"
)

var screenshots = flag.String("screenshots", "", "a `folder` in which to save pictures of the page")

func shoot(t *testing.T, page *Page, name string) {
	if *screenshots != "" {
		must(t, os.WriteFile(filepath.Join(*screenshots, name+".png"), page.Screenshot(), 0o644))
	}
}

// serve starts `tidelock web`, and returns the address that it prints.
func serve(t *testing.T, kubeconfig string, flags ...string) (*program.Process, string) {
	t.Helper()
	arguments := append([]string{"web", "--kubeconfig", kubeconfig, "--listen", "127.0.0.1:0"}, flags...)
	web := program.Start(t, program.Command(t, t.TempDir(), "tidelock", arguments...))
	program.Eventually(t, "web prints its address", func() (string, bool) { return web.Stderr(), strings.HasSuffix(web.Stdout(), "\n") })
	return web, strings.TrimSpace(web.Stdout())
}

// A cable leads to the test's API server. While it is pulled, connections stay open and carry nothing, as when a VPN drops.
type cable struct {
	kubeconfig string
	pulled     atomic.Bool

	lock        sync.Mutex
	connections []net.Conn
}

func newCable(t *testing.T, cluster *operatortest.Cluster) *cable {
	t.Helper()
	server, err := url.Parse(cluster.Config.Host)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	config, err := os.ReadFile(cluster.Kubeconfig)
	must(t, err)
	c := &cable{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	must(t, os.WriteFile(c.kubeconfig, []byte(strings.ReplaceAll(string(config), server.Host, listener.Addr().String())), 0o600))
	t.Cleanup(func() {
		must(t, listener.Close())
		c.reset()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", server.Host); err == nil {
				go c.carry(near, far)
				go c.carry(far, near)
			}
		}
	}()
	return c
}

func (c *cable) carry(to net.Conn, from io.Reader) {
	c.lock.Lock()
	c.connections = append(c.connections, to)
	c.lock.Unlock()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if !c.pulled.Load() {
			_, _ = to.Write(buffer[:n]) // the other direction sees the failure
		}
	}
}

// reset plugs the cable in, and ends the connections that lost bytes.
func (c *cable) reset() {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.pulled.Store(false)
	for _, connection := range c.connections {
		_ = connection.Close() // it may be closed
	}
	c.connections = nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
