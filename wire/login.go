package wire

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"
)

// MaxLoginSkew is how far a reader's clock may be from the centre's.
const MaxLoginSkew = 5 * time.Minute

// A login is a reader's proof that it holds its key. It travels only inside TLS.
type login struct {
	Fleet Public    `json:"fleet"`
	At    time.Time `json:"at"`
}

func (login) kind() Kind { return KindLogin }

// LoginToken returns the token with which a reader logs in to a fleet's NATS.
func (s *Secret) LoginToken(fleet Public, now time.Time) string {
	return s.public.String() + "." + base64.RawURLEncoding.EncodeToString(Sign(s, login{fleet, now}))
}

// IsLoginToken tells a reader's token from a node's.
func IsLoginToken(token string) bool { return strings.HasPrefix(token, publicPrefix) }

// OpenLoginToken returns the key that a token proves its sender to hold. It proves only the half that signs.
// With another half to seal to, that is another key, which no StreamClient has granted anything.
func OpenLoginToken(token string, fleet Public, now time.Time) (Public, error) {
	name, proof, _ := strings.Cut(token, ".")
	key, err := ParsePublic(name)
	if err != nil {
		return Public{}, err
	}
	document, err := base64.RawURLEncoding.DecodeString(proof)
	if err != nil {
		return Public{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	switch said, err := Open[login](key, document); {
	case err != nil:
		return Public{}, err
	case said.Fleet != fleet:
		return Public{}, errors.New("the login is for another fleet")
	case now.Sub(said.At).Abs() > MaxLoginSkew:
		return Public{}, fmt.Errorf("the reader's clock says %s, which is more than %v off", said.At.UTC().Format(time.RFC3339), MaxLoginSkew)
	}
	return key, nil
}

// The fleet key signs NATS's TLS certificate, so that a client that has pinned the fleet needs no
// other root, and may reach NATS by any address. What X.509 signs starts with 0x30, and never with "TL".
const natsName = "tidelock-nats"

// CertifyNATS returns a TLS certificate for the fleet's NATS server, and the fleet key as a root for other tools. Both are DER.
func (s *Secret) CertifyNATS(server *ecdsa.PublicKey) (certificate, root []byte, err error) {
	// They do not expire, since a node may not know the date.
	always := x509.Certificate{NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), BasicConstraintsValid: true}
	authority, leaf := always, always
	authority.Subject, authority.IsCA, authority.KeyUsage = pkix.Name{CommonName: "tidelock-fleet"}, true, x509.KeyUsageCertSign
	leaf.Subject, leaf.KeyUsage = pkix.Name{CommonName: natsName}, x509.KeyUsageDigitalSignature
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	leaf.DNSNames, leaf.IPAddresses = []string{natsName, "localhost"}, []net.IP{net.IPv4(127, 0, 0, 1)}
	if root, err = x509.CreateCertificate(rand.Reader, &authority, &authority, s.signer.Public(), s.signer); err != nil {
		return nil, nil, err
	}
	certificate, err = x509.CreateCertificate(rand.Reader, &leaf, &authority, server, s.signer)
	return certificate, root, err
}

// CertifiedNATS reports whether CertifyNATS made the certificate with this key.
func (p Public) CertifiedNATS(certificate *x509.Certificate) bool {
	key, err := ecdsa.ParseUncompressedPublicKey(elliptic.P256(), p.Sign[:])
	if err != nil || certificate.Subject.CommonName != natsName {
		return false
	}
	signer := x509.Certificate{PublicKey: key}
	return signer.CheckSignature(certificate.SignatureAlgorithm, certificate.RawTBSCertificate, certificate.Signature) == nil
}
