package bus

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"tidelock.dev/tidelock/wire"
)

// Access says how to reach NATS, and as whom. With no login, NATS must be open or the URL must hold one.
type Access struct {
	URL, Name string
	// A server's certificate must be signed by Fleet, or else be good for its host by the roots in
	// CAFile. Without that file, the roots are the system's.
	Fleet  wire.Public
	CAFile string

	// Centre is the login of the operator, the verifier and the gate.
	Centre nkeys.KeyPair
	// TokenFile is the login of Node. It is read for each connection, since the kubelet renews it.
	Node, TokenFile string
	// Reader is a reader's login, which it offers only to a URL that asks for TLS.
	Reader *wire.Secret

	// Trouble, if set, is told why NATS is out of reach. Patient makes Dial wait for it.
	Trouble func(error)
	Patient bool
}

// Dial opens a connection that reconnects for as long as it is open.
func Dial(ctx context.Context, access Access) (*Bus, error) {
	options, caller, err := access.options()
	if err != nil {
		return nil, err
	}
	for {
		b, err := Connect(access.URL, access.Name, options...)
		if err == nil {
			return b, b.enter(caller)
		}
		if errors.Is(err, nats.ErrTLS) && !access.secure() {
			err = fmt.Errorf("%w (to trust the fleet's own server, start the URL with tls://)", err)
		}
		if _, misspelt := errors.AsType[*url.Error](err); misspelt || !access.Patient {
			return nil, err
		}
		access.tell(err)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

// enter sends all further requests through the gate, unless NATS is open.
func (b *Bus) enter(caller *Caller) (err error) {
	if caller == nil || !b.Conn.AuthRequired() {
		return nil
	}
	b.caller = caller
	b.JetStream, err = jetstream.NewWithAPIPrefix(b.Conn, b.route(jetstream.DefaultAPIPrefix))
	return err
}

func (a *Access) tell(err error) {
	if a.Trouble != nil && err != nil {
		a.Trouble(err)
	}
}

// secure reports whether the connection must have TLS. No token is sent on any other.
func (a *Access) secure() bool {
	return strings.HasPrefix(a.URL, "tls://") || strings.HasPrefix(a.URL, "wss://") || a.CAFile != "" || a.TokenFile != ""
}

func (a *Access) options() (options []nats.Option, caller *Caller, err error) {
	options = []nats.Option{
		// A refused login may only mean that the gate is away.
		nats.IgnoreAuthErrorAbort(), nats.Timeout(requestPatience), nats.PingInterval(10 * time.Second),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { a.tell(err) }),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { a.tell(err) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { a.tell(err) }),
	}
	var secure *tls.Config
	if a.secure() {
		verify, err := a.verifier()
		if err != nil {
			return nil, nil, err
		}
		secure = &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, VerifyConnection: verify}
		options = append(options, nats.Secure(secure))
	}
	switch {
	case a.Centre != nil && (strings.Contains(a.URL, "ws://") || strings.Contains(a.URL, "wss://")):
		return nil, nil, errors.New("the centre cannot reach NATS over WebSocket: give it a tls:// URL")
	case a.Centre != nil:
		name, err := a.Centre.PublicKey()
		return append(options, nats.Nkey(name, a.Centre.Sign), nats.SetCustomDialer(guard{secure}), nats.SkipHostLookup()), nil, err
	case a.TokenFile != "":
		caller = new(NodeCaller(a.Node))
		options = append(options, nats.TokenHandler(func() string {
			token, err := os.ReadFile(a.TokenFile)
			a.tell(err)
			return strings.TrimSpace(string(token))
		}))
	case a.Reader != nil && a.secure() && !strings.Contains(a.URL, "@"):
		caller = new(ReaderCaller(a.Reader.Public()))
		options = append(options, nats.TokenHandler(func() string { return a.Reader.LoginToken(a.Fleet, time.Now()) }))
	default:
		return options, nil, nil
	}
	return append(options, nats.CustomInboxPrefix(caller.Inbox())), caller, nil
}

// verifier stands in for the standard check, which cannot pin a signer without also asking for a host name.
func (a *Access) verifier() (func(tls.ConnectionState) error, error) {
	var roots *x509.CertPool
	if a.CAFile != "" {
		text, err := os.ReadFile(a.CAFile)
		if err != nil {
			return nil, fmt.Errorf("reading NATS's root certificates: %w", err)
		}
		if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", a.CAFile)
		}
	}
	return func(state tls.ConnectionState) error {
		leaf, between := state.PeerCertificates[0], x509.NewCertPool()
		if a.Fleet.CertifiedNATS(leaf) {
			return nil
		}
		for _, certificate := range state.PeerCertificates[1:] {
			between.AddCert(certificate)
		}
		_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: between, DNSName: state.ServerName})
		if err == nil && state.ServerName == "" && !a.namesAddressOf(leaf) { // TLS carries no name for an IP address
			err = errors.New("it is for another address")
		}
		if err != nil {
			return fmt.Errorf("the server's certificate is not signed by this fleet key, and no root vouches for it: %w", err)
		}
		return nil
	}, nil
}

func (a *Access) namesAddressOf(leaf *x509.Certificate) bool {
	return slices.ContainsFunc(strings.Split(a.URL, ","), func(server string) bool {
		if server = strings.TrimSpace(server); !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		parsed, err := url.Parse(server)
		return err == nil && leaf.VerifyHostname(parsed.Hostname()) == nil
	})
}
