//go:build optee

package optee

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

var corpusEvery = flag.Int("corpus-every", 10, "play one in this many of the fuzzer's scripts")

// The scripts are played by ta/core/examples/replay.rs, which shares its code with the fuzzer. It fails unless
// they get commands done. This end only passes entries to the TA.
func TestTheFuzzersScriptsKillNoTA(t *testing.T) {
	var said bytes.Buffer
	player := exec.CommandContext(t.Context(), "./replay", "corpus.txt", strconv.Itoa(*corpusEvery))
	player.Stderr = &said
	requests, answers := must(player.StdoutPipe())(t), must(player.StdinPipe())(t)
	must(0, player.Start())(t)

	const restart = 0xffff
	port := must(device.Start())(t)
	defer func() { _ = port.Close() }()
	var request struct{ Line, Entry, InputBytes, ChangeBytes uint32 }
	entries, scripts := 0, map[uint32]bool{}
	for ; binary.Read(requests, binary.LittleEndian, &request) == nil; entries++ {
		input, changes := make([]byte, request.InputBytes), make([]change, request.ChangeBytes/8)
		must(io.ReadFull(requests, input))(t)
		must(0, binary.Read(requests, binary.LittleEndian, changes))(t)
		scripts[request.Line] = true

		var output []byte
		var status wire.Status
		if request.Entry == restart {
			must(0, port.Close())(t)
			port = must(device.Start())(t)
		} else if got, err := enterWhileChanging(port, wire.Entry(request.Entry), input, changes); err == nil {
			output = got
		} else if !errors.As(err, &status) {
			t.Fatalf("line %d of the corpus, entry %d: %v", request.Line, request.Entry, err)
		}
		must(0, binary.Write(answers, binary.LittleEndian, [2]uint32{uint32(status), uint32(len(output))}))(t)
		must(answers.Write(output))(t)
	}
	if err := player.Wait(); err != nil {
		t.Fatalf("the player failed: %v: %s", err, &said)
	}
	t.Logf("%d scripts made %d entries; %s", len(scripts)-1, entries, &said)
}

type change struct{ At, Bits uint32 }

// enterWhileChanging flips bits of the shared buffer from another thread, for as long as the TA runs.
func enterWhileChanging(port tee.Port, entry wire.Entry, input []byte, changes []change) ([]byte, error) {
	shared := port.Input()
	size := copy(shared, input)
	var done atomic.Bool
	var flipper sync.WaitGroup
	defer flipper.Wait()
	defer done.Store(true)
	flipper.Go(func() {
		for len(changes) > 0 && !done.Load() {
			for _, c := range changes {
				shared[int(c.At)%len(shared)] ^= byte(c.Bits)
			}
		}
	})
	return port.Enter(entry, size)
}
