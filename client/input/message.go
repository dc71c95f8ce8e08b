package input

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/valyala/fastjson"

	"tidelock.dev/tidelock/wire"
)

// The limits of an MQTT message. One that is past either is one rejected row.
const (
	MaxMessageBytes = 256 << 10
	MaxMessageRows  = 10_000
)

// A Reason is a kind of fault, by which rejected rows are counted.
type Reason string

// The reasons.
const (
	TooLarge    Reason = "too_large"
	TooDeep     Reason = "too_deep"
	TooManyRows Reason = "too_many_rows"
	NotJSON     Reason = "not_json"
	NotObject   Reason = "not_object"
	BadTime     Reason = "bad_time"
	BadValue    Reason = "bad_value"
)

// A Fault is why a row of a message is rejected. Its Cause is safe to print.
type Fault struct {
	Reason Reason
	Cause  string
}

// A Message is what a device has published.
type Message struct {
	// Topic must match the pattern. If it is empty, the fields that read it are null.
	Topic string
	// Payload may be cut short if Size, its whole length, is past MaxMessageBytes.
	Payload []byte
	Size    int
	// Received is what SenML's relative times count from.
	Received time.Time
}

// Messages turns MQTT messages into the rows of one source. It is not safe for concurrent use.
type Messages struct {
	objects *objects
	// fromTopic has, for each path, how to read it from the topic, or nil.
	fromTopic []func(topic string) string
	arena     fastjson.Arena
}

// NewMessages returns a decoder for messages whose topics match the pattern.
func NewMessages(source wire.Source, pattern wire.TopicPattern) (*Messages, error) {
	convert, err := newConverter(source)
	if err != nil {
		return nil, err
	}
	m := &Messages{objects: newJSON(nil, jsonLines, convert, nil), fromTopic: make([]func(string) string, len(convert.paths))}
	for i, path := range convert.paths {
		if m.fromTopic[i], err = pattern.Reader(path); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// Rows yields a row for a message that is an object, and one for each element of an array. With a
// fault, that row is rejected. A row is valid until the next is asked for.
func (m *Messages) Rows(message Message) iter.Seq2[Row, *Fault] {
	return func(yield func(Row, *Fault) bool) {
		root, fault := m.parse(message)
		switch {
		case fault != nil:
			yield(Row{}, fault)
		case root.Type() == fastjson.TypeObject:
			yield(m.row(message.Topic, root))
		default:
			elements := root.GetArray()
			pack, base := isSenML(elements), senMLBase{}
			for i, element := range elements {
				if pack {
					m.arena.Reset()
					base.resolve(&m.arena, element, message.Received)
				}
				row, fault := m.row(message.Topic, element)
				if fault != nil {
					fault.Cause = fmt.Sprintf("element %d: %s", i+1, fault.Cause)
				}
				if !yield(row, fault) {
					return
				}
			}
		}
	}
}

func (m *Messages) parse(message Message) (*fastjson.Value, *Fault) {
	if size := max(message.Size, len(message.Payload)); size > MaxMessageBytes {
		return nil, &Fault{TooLarge, fmt.Sprintf("the message has %d bytes, and the limit is %s", size, wire.SizeText(MaxMessageBytes))}
	}
	// Firmware in C often sends its string's terminator too.
	text := bytes.TrimSpace(bytes.TrimRight(bytes.TrimPrefix(message.Payload, []byte("\ufeff")), "\x00"))
	if len(text) == 0 || text[0] != '{' && text[0] != '[' {
		return nil, &Fault{NotObject, "the message is not a JSON object, or an array of them"}
	}
	switch root, err := m.objects.parse(text); {
	case errors.Is(err, errTooDeep):
		return nil, &Fault{TooDeep, err.Error()}
	case err != nil:
		return nil, &Fault{NotJSON, err.Error()}
	case len(root.GetArray()) > MaxMessageRows:
		return nil, &Fault{TooManyRows, fmt.Sprintf("the message has %d rows, and the limit is %d", len(root.GetArray()), MaxMessageRows)}
	default:
		return root, nil
	}
}

func (m *Messages) row(topic string, object *fastjson.Value) (Row, *Fault) {
	if convert := m.objects.convert; convert.takesWhole {
		convert.whole = cell{plain, object.MarshalTo(convert.whole.text[:0])}
	}
	if err := m.objects.fill(object); err != nil {
		return Row{}, &Fault{NotObject, err.Error()}
	}
	convert := m.objects.convert
	for i, read := range m.fromTopic {
		if read == nil {
			continue
		}
		// Whatever the payload has under that name, it cannot speak for another device.
		if convert.cells[i], m.objects.seen[i] = (cell{}), true; topic != "" {
			convert.cells[i] = cell{plain, []byte(read(topic))}
		}
	}
	row, err := convert.row(0)
	if err == nil {
		return *row, nil
	}
	if times := convert.cells[:convert.timePaths]; len(times) > 0 {
		if _, err := convert.time(times); err != nil {
			return Row{}, &Fault{BadTime, err.Error()}
		}
	}
	return Row{}, &Fault{BadValue, err.Error()}
}

// Unseen is as for a Reader.
func (m *Messages) Unseen() []string { return m.objects.unseen() }

// Reject describes a rejected row of a message. Its Line is the message's number.
func (m Message) Reject(number int, cause string) *Rejection {
	return reject(number, m.Payload, cause)
}
