package subscriber

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"path/filepath"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/wire/statefile"
)

// A state is what a subscriber keeps between runs. It holds no payload.
type state struct {
	// Filter is what the broker's session is subscribed to.
	Filter string
	// Clock is where the clock had got to, or for rows that it stamps, where it would get to before the next save.
	Clock time.Time
	// Inherited is the Subscriber's, if a run stopped before the broker had sent again all that it had to.
	Inherited time.Time
	// Taken holds a digest of each message whose rows are safe, and which the broker may send again, by its packet identifier.
	Taken map[uint16]uint64
}

// stateFile has no path if there is no folder.
func stateFile(folder, session string) statefile.File {
	if folder == "" {
		return statefile.File{}
	}
	return statefile.File{Path: filepath.Join(folder, session), Format: "subscriber", Version: 1}
}

func (s *state) load(file statefile.File) error {
	if file.Path == "" {
		return nil
	}
	if err := file.Load(s); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("opening the subscriber's state: %w", err)
	}
	return nil
}

func (s *state) save(file statefile.File) error {
	if file.Path == "" {
		return nil
	}
	if err := file.Save(s); err != nil {
		return fmt.Errorf("saving the subscriber's state: %w", err)
	}
	return nil
}

// digest tells a message from another that has had the same packet identifier.
func digest(p *mqtt.Packet) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(p.Topic))
	hash.Write([]byte{0})
	hash.Write(p.Payload)
	return hash.Sum64()
}
