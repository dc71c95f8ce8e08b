package relay

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"tidelock.dev/tidelock/cli/check"
	"tidelock.dev/tidelock/cli/clientnew"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/keyfile"
	"tidelock.dev/tidelock/wire/statefile"
)

// A source is the file of `relay run`, with the folder that holds the keys which it leaves out.
type source struct {
	path, brokerURL, keys string
	// name is the relay's "namespace/name". It and the broker are the first revision's.
	name   string
	broker wire.Broker
	// compiled is the text that was last compiled, and seen the one that was last read.
	compiled, seen []byte
	// held are the clients whose keys are in the folder, and lock keeps a second run out of that.
	held map[string]bool
	lock *os.File
}

// load reads the file for the first time. It writes nothing.
func (s *source) load(stdin io.Reader) (file *plan.RelayFile, err error) {
	if s.compiled, err = check.Read(s.path, stdin); err != nil {
		return nil, err
	}
	if pipeline, relay := plan.Kinds(s.compiled); pipeline && !relay {
		return nil, fmt.Errorf("%s holds a pipeline and no relay; use tidelock run", check.Name(s.path))
	}
	if file, err = s.compile(); err != nil {
		return nil, err
	}
	s.name, s.keys = nameOf(file), cmp.Or(s.keys, file.Manifest.Name+".keys")
	s.broker, err = wire.ParseBroker(file.Manifest.Relay.Broker)
	return file, err
}

func nameOf(file *plan.RelayFile) string { return file.Manifest.Namespace + "/" + file.Manifest.Name }

func (s *source) compile() (*plan.RelayFile, error) {
	file, err := plan.CompileRelayTrial(check.Name(s.path), s.compiled)
	if err != nil || s.brokerURL == "" {
		return file, err
	}
	broker, err := wire.ParseBroker(s.brokerURL)
	if errors.Is(err, wire.ErrLoginInURL) {
		return nil, fmt.Errorf("--broker %w; use --username and --password-file", err)
	} else if err != nil {
		return nil, fmt.Errorf("--broker %w", err)
	}
	file.Manifest.Relay.Broker = broker.String()
	return file, nil
}

// reload returns nil unless the file has changed. It waits to see the same text twice, or half of it could shut clients out.
func (s *source) reload() (*plan.RelayFile, error) {
	if info, err := os.Stat(s.path); s.path == "-" || err != nil || !info.Mode().IsRegular() {
		return nil, nil // a pipe has been read, and an editor may be replacing a file
	}
	before := s.seen
	var err error
	if s.seen, err = check.Read(s.path, nil); !bytes.Equal(s.seen, before) || bytes.Equal(s.seen, s.compiled) {
		return nil, nil
	}
	if s.compiled = s.seen; err != nil {
		return nil, err
	}
	file, err := s.compile()
	if err != nil {
		return nil, err
	}
	if nameOf(file) != s.name || file.Manifest.Relay.Broker != s.broker.String() {
		return nil, fmt.Errorf("%s: another name or broker needs a new run", s.path)
	}
	return file, s.giveKeys(file)
}

// takeFolder holds it until close.
func (s *source) takeFolder() (err error) {
	s.lock, err = statefile.File{Path: filepath.Join(s.keys, "run")}.Lock()
	switch {
	case errors.Is(err, statefile.ErrLocked):
		return fmt.Errorf("another relay run uses the folder %s", s.keys)
	case err != nil:
		return fmt.Errorf("--keys: %w", err)
	}
	return nil
}

func (s *source) close() { _ = s.lock.Close() } // it may never have been opened

func (s *source) keyFile(client string) string { return filepath.Join(s.keys, client+".key") }

// giveKeys gives each client without a publicKey the one in the folder, which it makes if need be.
func (s *source) giveKeys(file *plan.RelayFile) error {
	held := map[string]bool{}
	for i := range file.Clients {
		client := &file.Clients[i]
		if client.Key != (wire.Public{}) {
			continue
		}
		key, err := keyfile.Secret(s.keyFile(client.Name))
		if errors.Is(err, fs.ErrNotExist) {
			key = wire.NewSecret()
			err = clientnew.Save(s.keyFile(client.Name), key)
		}
		if err != nil {
			return fmt.Errorf("the key of client %s: %w", client.Name, err)
		}
		client.Key, held[client.Name] = key.Public(), true
	}
	s.held, file.Access = held, plan.AccessTo(&file.Manifest, file.Clients)
	file.Manifest = file.Access.Manifest(file.Manifest)
	return nil
}
