package bus

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"tidelock.dev/tidelock/wire"
)

// serveTLS starts NATS with a certificate that is its own root, and returns its port and the root's file.
func serveTLS(t *testing.T, centre nkeys.KeyPair, template *x509.Certificate) (port int, root string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template.NotAfter = time.Now().Add(time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	check(t, err)
	root = filepath.Join(t.TempDir(), "ca.crt")
	check(t, os.WriteFile(root, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	name, err := centre.PublicKey()
	check(t, err)
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, TLSTimeout: 30, AuthTimeout: 30,
		Nkeys: []*server.NkeyUser{{Nkey: name}}, Users: []*server.User{{Username: "anybody"}}, NoAuthUser: "anybody",
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}},
	})
	check(t, err)
	t.Cleanup(s.Shutdown)
	if s.Start(); !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	return s.Addr().(*net.TCPAddr).Port, root
}

func TestARootVouchesOnlyForTheHostThatItNames(t *testing.T) {
	centre, err := nkeys.CreateUser()
	check(t, err)
	for named, template := range map[string]*x509.Certificate{
		"localhost": {DNSNames: []string{"localhost"}}, "127.0.0.1": {IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}},
	} {
		port, root := serveTLS(t, centre, template)
		for _, host := range []string{"localhost", "127.0.0.1"} {
			for _, login := range []nkeys.KeyPair{nil, centre} { // the centre does TLS by itself
				b, err := Dial(t.Context(), Access{URL: fmt.Sprintf("tls://%s:%d", host, port), Fleet: wire.NewSecret().Public(), CAFile: root, Centre: login})
				if err == nil {
					b.Close()
				}
				if host == named && err != nil || host != named && (err == nil || !strings.Contains(err.Error(), "no root vouches")) {
					t.Errorf("dialling %s (as the centre: %v) with a certificate for %s: %v", host, login != nil, named, err)
				}
			}
		}
	}
}

func TestTheCentreRefusesWebSocket(t *testing.T) {
	centre, err := nkeys.CreateUser()
	check(t, err)
	if _, err := Dial(t.Context(), Access{URL: "wss://127.0.0.1:0", Centre: centre}); err == nil || !strings.Contains(err.Error(), "WebSocket") {
		t.Error(err)
	}
}
