package bus

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"strconv"

	"github.com/nats-io/nats.go"
)

const (
	// maxLineBytes is far above the server's limit on a message's line, and leaves room for its greeting.
	maxLineBytes = 64 << 10
	// substitute is ASCII's mark for a character that was wrong. The gate refuses subjects that have it.
	substitute = 0x1a
)

// A guard dials for the centre, to which nodes and readers can address messages.
//
// NATS's server lets a carriage return stand inside a subject, where its Go client takes it for a
// separator. A caller could so break the gate's connection, or choose which of its subscriptions
// gets a message. The guard replaces those bytes before the client parses them, and so does TLS for it.
type guard struct {
	// tls is nil if the URL does not ask for TLS.
	tls *tls.Config
}

// SkipTLSHandshake tells the client that the connection has TLS already.
func (guard) SkipTLSHandshake() bool { return true }

// Dial implements nats.CustomDialer.
func (g guard) Dial(network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestPatience)
	defer cancel()
	plain, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = plain.Close() })
	guarded, err := g.greet(plain, address)
	if err != nil {
		return nil, err
	}
	keep()
	return guarded, nil
}

// greet reads the server's first line, which comes before TLS, and keeps it for the client.
func (g guard) greet(conn net.Conn, address string) (net.Conn, error) {
	in := bufio.NewReaderSize(conn, maxLineBytes)
	greeting, err := in.ReadSlice('\n')
	var info struct {
		TLSRequired bool `json:"tls_required"`
	}
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(greeting, []byte("INFO")), &info)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the greeting of NATS at %s: %w", address, err)
	}
	guarded := &guardedConn{Conn: conn, in: in, line: bytes.Clone(greeting)}
	if g.tls == nil && !info.TLSRequired {
		return guarded, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if g.tls != nil {
		config = g.tls.Clone()
	}
	config.ServerName, _, _ = net.SplitHostPort(address)
	secure := tls.Client(conn, config)
	if err := secure.Handshake(); err != nil {
		return nil, fmt.Errorf("%w: %w", nats.ErrTLS, err)
	}
	guarded.Conn = secure
	in.Reset(secure)
	return guarded, nil
}

type guardedConn struct {
	net.Conn
	in *bufio.Reader
	// line is what has yet to be handed over of the last line, and bodyBytes of the body that it announced.
	line      []byte
	bodyBytes int
}

func (c *guardedConn) Read(into []byte) (n int, err error) {
	if len(c.line) == 0 && c.bodyBytes == 0 {
		if err := c.nextLine(); err != nil {
			return 0, err
		}
	}
	if n = copy(into, c.line); n > 0 {
		c.line = c.line[n:]
		return n, nil
	}
	n, err = c.in.Read(into[:min(len(into), c.bodyBytes)])
	c.bodyBytes -= n
	return n, err
}

func (c *guardedConn) nextLine() error {
	line, err := c.in.ReadSlice('\n')
	if err != nil {
		return err
	}
	if bytes.HasPrefix(line, []byte("MSG ")) || bytes.HasPrefix(line, []byte("HMSG ")) {
		fields := bytes.TrimSuffix(line, []byte("\r\n"))
		size, err := strconv.ParseUint(string(fields[bytes.LastIndexByte(fields, ' ')+1:]), 10, 30)
		if err != nil {
			return fmt.Errorf("reading the size of a message from NATS: %w", err)
		}
		c.bodyBytes = int(size) + len("\r\n")
		for i, b := range fields {
			if b == '\r' {
				fields[i] = substitute
			}
		}
	}
	c.line = line
	return nil
}
