package gate

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/nats-io/nkeys"

	"tidelock.dev/tidelock/wire"
)

// Secrets are the files that NATS and the centre need to know each other, by name.
type Secrets map[string][]byte

// The names of the files. Only the three keys are secret.
const (
	ServerCertificate = "tls.crt"
	ServerKey         = "tls.key"
	RootCertificate   = "ca.crt"
	CentreKey         = "centre.nk"
	IssuerKey         = "issuer.nk"
	// ServerConfig is for NATS's configuration to include.
	ServerConfig = "auth.conf"
)

const serverConfig = `# Tidelock's centre logs in with its key. Its gate vouches for everybody else.
authorization {
  timeout: 10
  users: [{nkey: %[1]s}]
  auth_callout {issuer: %[2]s, auth_users: [%[1]s]}
}
`

// NewSecrets draws new keys, and has the fleet key certify the server's.
func NewSecrets(fleet *wire.Secret) (Secrets, error) {
	server, serverErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	centre, centreSeed, centreErr := newNKey(nkeys.PrefixByteUser)
	issuer, issuerSeed, issuerErr := newNKey(nkeys.PrefixByteAccount)
	if err := errors.Join(serverErr, centreErr, issuerErr); err != nil {
		return nil, err
	}
	certificate, root, certifyErr := fleet.CertifyNATS(&server.PublicKey)
	serverKey, err := x509.MarshalPKCS8PrivateKey(server)
	armour := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	return Secrets{
		ServerCertificate: armour("CERTIFICATE", certificate), ServerKey: armour("PRIVATE KEY", serverKey), RootCertificate: armour("CERTIFICATE", root),
		ServerConfig: fmt.Appendf(nil, serverConfig, centre, issuer), CentreKey: centreSeed, IssuerKey: issuerSeed,
	}, errors.Join(certifyErr, err)
}

func newNKey(kind nkeys.PrefixByte) (public string, seed []byte, err error) {
	pair, err := nkeys.CreatePair(kind)
	if err != nil {
		return "", nil, err
	}
	public, err = pair.PublicKey()
	seed, seedErr := pair.Seed()
	return public, seed, errors.Join(err, seedErr)
}

// Certified reports whether this fleet key certified the server's key.
func (s Secrets) Certified(fleet wire.Public) bool {
	pair, err := tls.X509KeyPair(s[ServerCertificate], s[ServerKey])
	return err == nil && fleet.CertifiedNATS(pair.Leaf)
}
