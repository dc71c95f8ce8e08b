package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// A tap is a connection whose broker is the test.
type tap struct {
	*Conn
	written bytes.Buffer
}

func (c *Client) tap(quota int) *tap {
	t := &tap{}
	t.Conn = &Conn{Version: V5, dialect: v5{}, in: bufio.NewReader(&t.written), out: bufio.NewWriter(&t.written), maxBytes: 1 << 20, limits: limits{quota: quota}}
	c.conn = t.Conn
	c.rewind()
	return t
}

// got returns the payloads that have come since the last time, and their identifiers.
func (t *tap) got() (payloads string, ids []uint16) {
	for p, err := t.Read(); err == nil; p, err = t.Read() {
		payloads, ids = payloads+string(p.Payload), append(ids, p.ID)
	}
	return payloads, ids
}

func TestAnOutboxKeepsOrderAndTheBrokersQuotaAcrossConnections(t *testing.T) {
	var refused []error
	c := &Client{Refused: func(err error) { refused = append(refused, err) }}
	c.first = messageIDs - 2 // the identifiers wrap
	for _, text := range strings.Split("ABcDEf", "") {
		c.Publish(Message{Topic: "t", Payload: []byte(text), QoS: map[bool]byte{true: 1}[text < "a"]})
	}
	broker := c.tap(2)
	expect := func(want string, taken uint64) []uint16 {
		t.Helper()
		c.Flush()
		got, ids := broker.got()
		if taken += messageIDs - 2; got != want || c.first != taken {
			t.Fatalf("the broker got %q and has taken %d, and not %q and %d", got, c.first, want, taken)
		}
		if slices.Contains(ids, subscribeID) {
			t.Fatal("a message has the identifier of the subscription, which may be under way")
		}
		return ids
	}
	ids := expect("ABc", 0)
	for _, id := range []uint16{ids[1], ids[1], 0, 999} {
		c.acknowledged(&Packet{ID: id})
	}
	expect("D", 0)

	broker = c.tap(9)
	for _, id := range expect("ADEf", 0) {
		c.acknowledged(&Packet{ID: id, Refusal: refusal([]byte{map[bool]byte{true: 0x87}[id == ids[0]]})})
	}
	expect("", 6)
	if len(refused) != 1 || !strings.Contains(fmt.Sprint(refused), "not authorized") || c.bytes != 0 {
		t.Errorf("the refusals are %v, and %d bytes wait", refused, c.bytes)
	}
}

func TestAFullOutboxMakesItsCallerWait(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for size, count := range map[int]int{0: outboxMessages, 1 << 20: outboxBytes >> 20} {
		c := &Client{}
		for i := range count {
			if err := c.AwaitRoom(ended); err != nil {
				t.Fatalf("after %d messages of %d bytes: %v", i, size, err)
			}
			c.Publish(Message{Payload: make([]byte, size)})
		}
		if err := c.AwaitRoom(ended); !errors.Is(err, context.Canceled) {
			t.Errorf("with %d bytes each: %v", size, err)
		}
		if c.Close(); !errors.Is(c.AwaitTaken(t.Context(), 1), ErrClosed) {
			t.Error("a closed client kept its caller waiting")
		}
	}
}
