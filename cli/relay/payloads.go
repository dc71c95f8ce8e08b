package relay

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/pflag"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/wire"
)

// payloads holds the flags that say what to publish.
type payloads struct {
	message, file      string
	lines, stdin, null bool
	repeat             int
	delay              seconds
}

func (p *payloads) addFlags(flags *pflag.FlagSet) {
	flags.StringVarP(&p.message, "message", "m", "", "publish this `text`")
	flags.StringVarP(&p.file, "file", "f", "", "publish this `file` as one message")
	flags.BoolVarP(&p.lines, "stdin-line", "l", false, "publish each line of standard input")
	flags.BoolVarP(&p.stdin, "stdin-file", "s", false, "publish all of standard input as one message")
	flags.BoolVarP(&p.null, "null-message", "n", false, "publish an empty message")
	flags.IntVar(&p.repeat, "repeat", 1, "publish the message this many `times`")
	flags.Var(&p.delay, "repeat-delay", "wait this long between repeats")
}

func (p *payloads) check(flags *pflag.FlagSet) error {
	given := 0
	for _, set := range []bool{flags.Changed("message"), flags.Changed("file"), p.lines, p.stdin, p.null} {
		if set {
			given++
		}
	}
	switch {
	case given != 1:
		return errors.New("say what to publish with exactly one of -m, -f, -l, -s and -n")
	case p.repeat < 1:
		return fmt.Errorf("--repeat %d: it must be at least 1", p.repeat)
	case p.lines && p.repeat > 1:
		return errors.New("--repeat is for one message, so it cannot go with -l")
	case flags.Changed("file"):
		return p.readFile()
	case len(p.message) > wire.MaxPayloadBytes:
		return tooLarge("-m")
	}
	return nil
}

func tooLarge(what string) error {
	return exit.Usagef("%s has more than the %d bytes that a relay carries in one message", what, wire.MaxPayloadBytes)
}

func (p *payloads) readFile() error {
	file, err := os.Open(p.file)
	if err != nil {
		return fmt.Errorf("-f: %w", err)
	}
	defer file.Close()
	return p.read(p.file, file)
}

func (p *payloads) read(what string, in io.Reader) error {
	content, err := io.ReadAll(io.LimitReader(in, wire.MaxPayloadBytes+1))
	if err != nil {
		return exit.Usagef("reading %s: %w", what, err)
	}
	if len(content) > wire.MaxPayloadBytes {
		return tooLarge(what)
	}
	p.message = string(content)
	return nil
}

// each hands over every payload, until take returns false. It may block on stdin for ever.
func (p *payloads) each(stdin io.Reader, take func([]byte) bool) error {
	if p.lines {
		return eachLine(stdin, take)
	}
	if p.stdin {
		if err := p.read("standard input", stdin); err != nil {
			return err
		}
	}
	for i := range p.repeat {
		if i > 0 {
			time.Sleep(time.Duration(p.delay))
		}
		if !take([]byte(p.message)) {
			break
		}
	}
	return nil
}

func eachLine(in io.Reader, take func([]byte) bool) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, wire.MaxPayloadBytes+len("\r\n"))
	for number := 1; ; number++ {
		more := lines.Scan()
		switch {
		case errors.Is(lines.Err(), bufio.ErrTooLong) || len(lines.Bytes()) > wire.MaxPayloadBytes:
			return tooLarge(fmt.Sprintf("line %d of standard input", number))
		case lines.Err() != nil:
			return exit.Usagef("reading standard input: %w", lines.Err())
		case !more || !take([]byte(lines.Text())):
			return nil
		}
	}
}
