package mqtt

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"time"
)

// This file is what a Client needs of a Conn, beyond what one that only subscribes does.

// A Subscription asks for the messages of one filter.
type Subscription struct {
	Filter string
	QoS    byte
	// Retained also asks for those from before. MQTT 3.1.1 gives them in any case.
	Retained bool
}

// limits are what the broker takes. Only MQTT 5 can state them.
type limits struct {
	// quota is how many messages may wait for their acknowledgements.
	quota int
	// packetBytes is 0 for no limit.
	packetBytes int
}

// defaultQuota is enough to keep any link busy.
const defaultQuota = 1024

// fits allows for the longest header that publish writes.
func (c *Conn) fits(topicAndPayloadBytes int) bool {
	return c.limits.packetBytes == 0 || topicAndPayloadBytes+10 <= c.limits.packetBytes
}

// publish writes a message, with the identifier 0 at QoS 0. Paho would allocate several buffers for each.
func (c *Conn) publish(m *Message, id uint16) {
	first, length := byte(Publish)<<4|m.QoS<<1, 2+len(m.Topic)+2*int(m.QoS)+len(m.Payload)
	if m.Retain {
		first |= 1
	}
	if c.Version == V5 {
		length++
	}
	head := binary.AppendUvarint(append(c.out.AvailableBuffer(), first), uint64(length))
	head = append(binary.BigEndian.AppendUint16(head, uint16(len(m.Topic))), m.Topic...)
	if m.QoS > 0 {
		head = binary.BigEndian.AppendUint16(head, id)
	}
	if c.Version == V5 {
		head = append(head, 0) // no properties
	}
	_, _ = c.out.Write(head) // Flush returns the error
	_, _ = c.out.Write(m.Payload)
}

// await waits for the start of a packet. Unlike a read, it can be given up at no cost to the connection.
func (c *Conn) await(ctx context.Context, wait time.Duration) (came bool, err error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return false, plain(err)
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = c.socket.SetReadDeadline(time.Now())
		close(interrupted)
	})
	if _, err = c.in.Peek(1); !stop() {
		<-interrupted
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, nil
	}
	return err == nil, plain(err)
}

func (c *Conn) readWithin(wait time.Duration) (Packet, error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return Packet{}, plain(err)
	}
	return c.Read()
}

// leave waits a moment for the broker to hang up. To close a socket with bytes unread would reset it, and could lose the last that were written.
func (c *Conn) leave() {
	defer c.Close()
	if c.Leave(); c.Flush() == nil && c.socket.SetReadDeadline(time.Now().Add(time.Second)) == nil {
		_, _ = io.Copy(io.Discard, c.in)
	}
}
