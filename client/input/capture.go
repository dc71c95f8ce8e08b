package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
)

// A capture is the format that `mosquitto_sub -v` prints: on each line a topic, a space and a payload.
// A line that starts with its payload has no topic.
type capture struct {
	in       *lines
	pattern  wire.TopicPattern
	messages *Messages
	// left is what has not been taken of the current line.
	left []captured
}

type captured struct {
	row   Row
	fault *Fault
}

// OpenCapture is Open for a file of MQTT messages. Each gives the rows that it would from a broker.
func OpenCapture(r io.Reader, name string, source wire.Source, pattern wire.TopicPattern) (*Reader, error) {
	messages, err := NewMessages(source, pattern)
	if err != nil {
		return nil, named(name, unusable(0, "%v", err))
	}
	reader := &Reader{name: name}
	if reader.in, err = decode(r); err == nil {
		reader.format = &capture{in: reader.in, pattern: pattern, messages: messages}
	} else if reader.err = named(name, err); !errors.Is(err, io.EOF) {
		return nil, reader.err
	}
	return reader, nil
}

func (c *capture) next() (*Row, error) {
	for len(c.left) == 0 {
		if err := c.read(); err != nil {
			return nil, err
		}
	}
	first := &c.left[0]
	if c.left = c.left[1:]; first.fault != nil {
		return nil, reject(c.in.first, c.in.row(), first.fault.Cause)
	}
	return &first.row, nil
}

func (c *capture) read() error {
	c.in.begin()
	line, err := c.in.next()
	if errors.Is(err, errTooLong) {
		return c.in.refuse(err)
	}
	if line = bytes.TrimSpace(line); err != nil || len(line) == 0 {
		return err
	}
	topic, payload := splitCaptured(line)
	if len(topic) > 0 && !c.pattern.Match(string(topic)) {
		return c.in.refuse(fmt.Errorf("the topic %s does not match mqtt.topic; a line must be a topic, a space and its JSON", quote(topic)))
	}
	for row, fault := range c.messages.Rows(Message{Topic: string(topic), Payload: payload, Received: time.Now()}) {
		row.Line, row.Values = c.in.first, slices.Clone(row.Values)
		for i, value := range row.Values {
			if text := value.Text(); len(text) > 0 {
				row.Values[i] = wire.TextValue(slices.Clone(text))
			}
		}
		c.left = append(c.left, captured{row, fault})
	}
	return nil
}

// splitCaptured allows for spaces in a topic, which Zigbee2MQTT's names often have.
func splitCaptured(line []byte) (topic, payload []byte) {
	for i, b := range line {
		if (b == '{' || b == '[') && (i == 0 || line[i-1] == ' ') {
			return line[:max(i-1, 0)], line[i:]
		}
	}
	topic, payload, _ = bytes.Cut(line, []byte(" "))
	return topic, payload
}

func (c *capture) unseen() []string { return c.messages.Unseen() }
