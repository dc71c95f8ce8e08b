package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/statefile"
)

// A room is the node's secure memory, and who has it. It is kept on disk: after a restart, plans and
// certificates come in any order, and that must not decide which pipelines run.
type room struct {
	// totalBytes is 0 for no limit.
	totalBytes int
	// claims are oldest first.
	claims []claim
	file   statefile.File
	log    *slog.Logger
}

type claim struct {
	Key   string
	Bytes int
	Lua   bool
}

// openRoom keeps the oldest claims that fit, should the node now have less.
func openRoom(stateDir string, totalBytes int, log *slog.Logger) *room {
	r := &room{totalBytes: totalBytes, log: log, file: statefile.File{Path: filepath.Join(stateDir, "secure-memory"), Format: "secure-memory", Version: 1}}
	var saved []claim
	if err := r.file.Load(&saved); err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("sharing out the secure memory afresh", "error", err)
	}
	for _, c := range saved {
		if totalBytes == 0 || c.Bytes <= r.freeFor(c) {
			r.claims = append(r.claims, c)
		}
	}
	return r
}

func (r *room) holders() (keys []string) {
	for _, c := range r.claims {
		keys = append(keys, c.Key)
	}
	return keys
}

// freeFor is what an instance could have. The room to attest is never given away, nor that of the large TA while any claim is for it.
func (r *room) freeFor(wanted claim) int {
	free, lua := r.totalBytes-tee.AttesterBytes, wanted.Lua
	for _, c := range r.claims {
		if c.Key != wanted.Key {
			free, lua = free-c.Bytes, lua || c.Lua
		}
	}
	if lua {
		free -= tee.LuaBytes
	}
	return max(free, 0)
}

// trimForLua lowers a default budget to what fits beside the large TA on an empty node, if its lanes can do with that.
func (r *room) trimForLua(resources engine.Resources) engine.Resources {
	trimmed := resources
	trimmed.SecureBytes = min(resources.SecureBytes, r.totalBytes-tee.AttesterBytes-tee.LuaBytes-resources.Lanes*tee.LaneOverhead(wire.Lua))
	if trimmed.Check() != nil {
		return resources
	}
	return trimmed
}

// take gives an instance its memory, in place of any that it had. If that does not fit, it is left with none.
func (r *room) take(key string, flavour wire.Flavour, resources engine.Resources) error {
	overhead := tee.LaneOverhead(flavour)
	wanted := claim{key, resources.SecureBytes + resources.Lanes*overhead, flavour == wire.Lua}
	if free := r.freeFor(wanted); r.totalBytes > 0 && wanted.Bytes > free {
		r.release(key)
		var beside string
		if wanted.Lua {
			beside = " beside the TA with Lua, which takes " + wire.SizeText(tee.LuaBytes)
		}
		// Other pipelines go unnamed, as they may be another namespace's.
		return fmt.Errorf("it needs %s of secure memory (a budget of %s, and %d × %s for its lanes), and %s of the node's %s is free%s",
			wire.SizeText(wanted.Bytes), wire.SizeText(resources.SecureBytes), resources.Lanes, wire.SizeText(overhead),
			wire.SizeText(free), wire.SizeText(r.totalBytes), beside)
	}
	switch i := r.index(key); {
	case i < 0:
		r.claims = append(r.claims, wanted)
	case r.claims[i] == wanted:
		return nil
	default:
		r.claims[i] = wanted
	}
	r.save()
	return nil
}

func (r *room) release(key string) {
	if i := r.index(key); i >= 0 {
		r.claims = slices.Delete(r.claims, i, i+1)
		r.save()
	}
}

func (r *room) index(key string) int {
	return slices.IndexFunc(r.claims, func(c claim) bool { return c.Key == key })
}

func (r *room) save() {
	if err := r.file.Save(r.claims); err != nil {
		r.log.Warn("recording who has the secure memory", "error", err)
	}
}
