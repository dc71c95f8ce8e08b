package relay

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"
	"unicode/utf8"

	"golang.org/x/term"

	"tidelock.dev/tidelock/cli/rows"
	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/wire"
)

// A printer holds the flags that say how messages are written.
type printer struct {
	output             string
	verbose, noNewline bool
}

// A record is a message in JSON. It has Payload if that is UTF-8, and otherwise PayloadBase64, so neither can be read as the other.
type record struct {
	Topic         string     `json:"topic"`
	Publisher     string     `json:"publisher"`
	Number        uint64     `json:"number"`
	Time          time.Time  `json:"time"`
	Retained      bool       `json:"retained"`
	Trust         wire.Trust `json:"trust"`
	Payload       *string    `json:"payload,omitempty"`
	PayloadBase64 []byte     `json:"payloadBase64,omitempty"`
}

func (p printer) check() error {
	if p.output != "text" && p.output != "json" {
		return fmt.Errorf("--output %q: it must be text or json", p.output)
	}
	return nil
}

func (p printer) print(w io.Writer, d *relay.Delivery) (err error) {
	if p.output == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(recordOf(d))
	} else {
		file, ok := w.(*os.File)
		_, err = io.WriteString(w, p.text(d, ok && term.IsTerminal(int(file.Fd()))))
	}
	if err != nil {
		return fmt.Errorf("printing a message: %w", err)
	}
	return nil
}

func recordOf(d *relay.Delivery) record {
	r := record{Topic: d.Topic, Publisher: d.Publisher, Number: d.Number, Time: d.Time.UTC(), Retained: d.Retained, Trust: d.Trust}
	if utf8.Valid(d.Payload) {
		r.Payload = new(string(d.Payload))
	} else {
		r.PayloadBase64 = d.Payload
	}
	return r
}

// text gives a file or a pipe the very bytes. A terminal would obey those that a publisher chose.
func (p printer) text(d *relay.Delivery, terminal bool) string {
	text := string(d.Payload)
	if p.verbose {
		text = d.Topic + " " + text
	}
	if terminal {
		text = rows.Printable(text)
	}
	if !p.noNewline {
		text += "\n"
	}
	return text
}
