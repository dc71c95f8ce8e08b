// Package browser drives a headless Chromium for tests, through the DevTools protocol on a pipe.
// It finds the browser in CHROMIUM or on PATH; scripts/chromium.sh installs it.
package browser

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience is how long the browser may take over anything.
const patience = 90 * time.Second

// A Page is a browser with one tab. Only its test's goroutine may use it.
type Page struct {
	t        testing.TB
	commands *os.File
	answers  *os.File
	reader   *bufio.Reader
	session  string
	calls    int
	errors   []string
}

// Open starts a browser on a URL. It ends with the test, which fails if a script threw or the
// console got an error. A request that failed to connect is no such error: tests stop servers.
func Open(t testing.TB, url string) *Page {
	t.Helper()
	p := start(t)
	var tab struct{ TargetID, SessionID string }
	p.Call("Target.createTarget", map[string]any{"url": "about:blank"}, &tab)
	p.Call("Target.attachToTarget", map[string]any{"targetId": tab.TargetID, "flatten": true}, &tab)
	p.session = tab.SessionID
	p.Call("Runtime.enable", nil, nil)
	p.Call("Log.enable", nil, nil)
	p.Call("Emulation.setFocusEmulationEnabled", map[string]any{"enabled": true}, nil)
	p.Resize(1440, 900)
	p.Go(url)
	return p
}

func start(t testing.TB) *Page {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("%v: run scripts/chromium.sh, or set CHROMIUM to a browser's path", err)
	}
	check := func(err error) {
		if err != nil {
			t.Fatalf("starting %s: %v", program, err)
		}
	}
	profile, err := os.MkdirTemp("", "tidelock-browser-")
	check(err)
	command := exec.Command(program, "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile, "--disable-gpu", "--disable-quic",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-extensions",
		"--disable-dev-shm-usage", "--hide-scrollbars", "--no-startup-window")
	if os.Geteuid() == 0 {
		command.Args = append(command.Args, "--no-sandbox") // it will not start as root otherwise
	}
	theirCommands, commands, err := os.Pipe()
	check(err)
	defer theirCommands.Close()
	answers, theirAnswers, err := os.Pipe()
	check(err)
	defer theirAnswers.Close()
	command.ExtraFiles = []*os.File{theirCommands, theirAnswers}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(command.Start())

	p := &Page{t: t, commands: commands, answers: answers, reader: bufio.NewReader(answers)}
	t.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // with its renderers
		_ = command.Wait()                                      // it was killed
		commands.Close()
		answers.Close()
		_ = os.RemoveAll(profile) // a dying renderer may still write there
		for _, text := range p.errors {
			t.Errorf("the browser's console has an error: %s", text)
		}
	})
	return p
}

// A message is an answer, or with no ID an event.
type message struct {
	ID             int
	Method         string
	Params, Result json.RawMessage
	Error          *struct{ Message string }
}

// Call sends a DevTools command, and decodes its answer into result unless that is nil.
func (p *Page) Call(method string, params map[string]any, result any) {
	p.t.Helper()
	if err := p.call(method, params, result); err != nil {
		p.t.Fatalf("asking the browser for %s: %v", method, err)
	}
}

func (p *Page) call(method string, params map[string]any, result any) error {
	p.calls++
	request, err := json.Marshal(struct {
		ID      int            `json:"id"`
		Session string         `json:"sessionId,omitempty"`
		Method  string         `json:"method"`
		Params  map[string]any `json:"params,omitempty"`
	}{p.calls, p.session, method, params})
	if err != nil {
		return err
	}
	if _, err := p.commands.Write(append(request, 0)); err != nil {
		return err
	}
	if err := p.answers.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	for {
		text, err := p.reader.ReadBytes(0)
		if err != nil {
			return err
		}
		var m message
		switch err := json.Unmarshal(text[:len(text)-1], &m); {
		case err != nil:
			return err
		case m.ID != p.calls:
			p.note(m)
		case m.Error != nil:
			return fmt.Errorf("it says: %s", m.Error.Message)
		case result == nil:
			return nil
		default:
			return json.Unmarshal(m.Result, result)
		}
	}
}

// note keeps the events that are errors.
func (p *Page) note(event message) {
	var params struct {
		Type  string
		Entry struct{ Level, Source, Text string }
	}
	_ = json.Unmarshal(event.Params, &params) // other events have other shapes
	unanswered := params.Entry.Source == "network" && strings.Contains(params.Entry.Text, "net::ERR_")
	if event.Method == "Runtime.exceptionThrown" || event.Method == "Runtime.consoleAPICalled" && params.Type == "error" ||
		params.Entry.Level == "error" && !unanswered {
		p.errors = append(p.errors, string(event.Params))
	}
}
