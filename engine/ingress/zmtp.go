package ingress

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"

	"tidelock.dev/tidelock/wire"
)

// This file speaks the ROUTER's side of ZMTP 3.0 (rfc.zeromq.org/spec/23), with the NULL mechanism. libzmq
// cannot: it holds all the parts of a message before its program sees one, and has no limit on their number.

const (
	flagMore, flagLong, flagCommand = 1, 2, 4

	greetingBytes = 64
	// A greeting has its major version and its mechanism at these offsets.
	versionAt, mechanismAt, mechanismEnd = 10, 12, 32
	ready                                = "\x05READY"
	ping, pong                           = "\x04PING", "\x04PONG"
)

var (
	greeting = append([]byte("\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f\x03\x00NULL"), make([]byte, 48)...)

	errNotZMTP   = errors.New("the peer does not speak ZMTP 3 with the NULL mechanism")
	errMultipart = errors.New("a message must have one part")
	errTooLarge  = errors.New("the message is too large")
)

// shakeHands exchanges greetings and READY commands.
func shakeHands(from *bufio.Reader, to io.Writer) error {
	if _, err := to.Write(greeting); err != nil {
		return err
	}
	var theirs [greetingBytes]byte
	if _, err := io.ReadFull(from, theirs[:versionAt+1]); err != nil {
		return err
	}
	if theirs[0] != 0xff || theirs[versionAt-1]&1 == 0 || theirs[versionAt] < 3 {
		return errNotZMTP
	}
	if _, err := io.ReadFull(from, theirs[versionAt+1:]); err != nil {
		return err
	}
	if !bytes.Equal(theirs[mechanismAt:mechanismEnd], greeting[mechanismAt:mechanismEnd]) {
		return errNotZMTP
	}
	if err := writePart(to, flagCommand, []byte(ready+"\x0bSocket-Type\x00\x00\x00\x06ROUTER")); err != nil {
		return err
	}
	size, command, err := readHeader(from)
	if err != nil {
		return err
	}
	if !command {
		return errNotZMTP
	}
	body, err := readBody(from, size)
	if err == nil && !bytes.HasPrefix(body, []byte(ready)) {
		return errNotZMTP
	}
	return err
}

// readHeader reads what announces a message or a command, and refuses it before any of it is held.
func readHeader(from *bufio.Reader) (size int, command bool, err error) {
	flags, err := from.ReadByte()
	if err != nil {
		return 0, false, err
	}
	var length [8]byte
	digits := length[7:]
	if flags&flagLong != 0 {
		digits = length[:]
	}
	if _, err := io.ReadFull(from, digits); err != nil {
		return 0, false, err
	}
	announced, command := binary.BigEndian.Uint64(length[:]), flags&flagCommand != 0
	switch {
	case flags&flagMore != 0:
		return 0, false, errMultipart
	case announced > wire.MaxMessageBytes || (command && announced > maxControlBytes):
		return 0, false, errTooLarge
	}
	return int(announced), command, nil
}

// bodies hold large frames. A fast stream brings so many that collecting them would cost more than opening them.
var bodies = sync.Pool{New: func() any { return new([wire.MaxFrameBytes]byte) }}

func recycleBody(body []byte) {
	if cap(body) == wire.MaxFrameBytes {
		bodies.Put((*[wire.MaxFrameBytes]byte)(body[:wire.MaxFrameBytes]))
	}
}

func readBody(from io.Reader, size int) ([]byte, error) {
	var body []byte
	if size >= wire.MaxFrameBytes/8 && size <= wire.MaxFrameBytes {
		body = bodies.Get().(*[wire.MaxFrameBytes]byte)[:size]
	} else {
		body = make([]byte, size)
	}
	_, err := io.ReadFull(from, body)
	return body, err
}

func writePart(to io.Writer, flags byte, body []byte) error {
	header := []byte{flags, byte(len(body))}
	if len(body) > 255 {
		header = binary.BigEndian.AppendUint64([]byte{flags | flagLong}, uint64(len(body)))
	}
	_, err := (&net.Buffers{header, body}).WriteTo(to)
	return err
}

// answerTo returns the command that answers one, if any does. Only a peer with heartbeats turned on needs that.
func answerTo(command []byte) []byte {
	const lifetimeBytes = 2
	if rest, ok := bytes.CutPrefix(command, []byte(ping)); ok && len(rest) >= lifetimeBytes {
		return append([]byte(pong), rest[lifetimeBytes:]...)
	}
	return nil
}
