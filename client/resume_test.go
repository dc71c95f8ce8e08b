package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/statefile"
)

func expectSeen(t *testing.T, seen []string, pattern string) {
	t.Helper()
	if all := strings.Join(seen, "; "); !regexp.MustCompile("^" + pattern + "$").MatchString(all) {
		t.Errorf("the reader saw %q, and should have seen %q", all, pattern)
	}
}

func TestAReaderThatStopsAfterEveryResultHasEachWholeAndOnce(t *testing.T) {
	s, random := newStream(t), rand.New(rand.NewPCG(1, 2))
	type progress struct {
		judged, begun uint64
		parts         uint32
	}
	const partsEach = 3
	var nodes [4]progress
	var bookmark Bookmark
	for range 300 {
		i := random.IntN(len(nodes))
		switch node, name := &nodes[i], string(rune('a'+i)); {
		case node.judged < node.begun && random.IntN(3) == 0:
			expectSeen(t, s.read(s.config(), &bookmark, s.judge(name, node.judged, partsEach)), fmt.Sprint(name, node.judged))
			node.judged++
		default:
			s.part(name, node.begun, node.parts)
			if node.parts++; node.parts == partsEach {
				node.begun, node.parts = node.begun+1, 0
			}
		}
	}
	equal(t, "the nodes that had verdicts", len(bookmark.Verdicts), len(nodes))
}

func TestAPartThatIsNotJudgedCostsLittleAndIsKept(t *testing.T) {
	s, history := newStream(t), 3*leapMessages
	waiting := s.part("quiet", 0, 0)
	for range history {
		s.append(bus.LogSubject(wire.Instance{UID: s.uid, Node: "busy"}), nil)
	}
	var bookmark Bookmark
	s.read(s.config(), &bookmark, s.result("busy", 0))
	if !slices.Equal(bookmark.Waiting, []uint64{waiting}) {
		t.Errorf("the bookmark waits for %v", bookmark.Waiting)
	}

	before := s.bus.Conn.Stats().InMsgs
	s.part("quiet", 0, 1)
	expectSeen(t, s.read(s.config(), &bookmark, s.judge("quiet", 0, 2)), "quiet0")
	// Each of the two consumers that it gives up may have had a whole pull of 512 by then.
	if fetched := s.bus.Conn.Stats().InMsgs - before; fetched > uint64(history/2) {
		t.Errorf("resuming fetched %d messages", fetched)
	}
	equal(t, "the bundles that still wait", len(bookmark.Waiting), 0)
}

func TestAResultThatWasNotTakenComesAgain(t *testing.T) {
	s, full := newStream(t), errors.New("full")
	s.result("a", 0)
	last := s.result("a", 1)
	var bookmark Bookmark
	err := Resume(t.Context(), s.config(), Progress{Save: func(saved Bookmark) error { bookmark = saved; return nil }}, func(result *Result) error {
		if describe(result) == "a1" {
			return full
		}
		return nil
	})
	fails(t, err, "full")
	expectSeen(t, s.read(s.config(), &bookmark, last), "(a0; )?a1")
}

func TestAReaderSaysWhatWasTrimmedAndGoesOn(t *testing.T) {
	s := newStream(t)
	var bookmark Bookmark
	s.read(s.config(), &bookmark, s.result("a", 0))
	s.result("a", 1)
	s.result("a", 2)
	s.result("b", 0)
	s.trimBefore(s.result("a", 3)) // which takes its part
	s.result("b", 1)
	last := s.result("a", 4)

	const rest = ` of node a are missing from the stream; a3\?; verdicts 1 to 1 of node b are missing from the stream; b1; a4`
	expectSeen(t, s.read(s.config(), &bookmark, last), `reading stopped at \S+, and the centre now holds nothing before .*; verdicts 2 to 3`+rest)
	expectSeen(t, s.read(s.config(), &Bookmark{}, last), `verdicts 1 to 3`+rest)

	s.trimBefore(last)
	expectSeen(t, s.read(s.config(), &bookmark, s.result("a", 5)), "a5")
}

func TestWhatSinceSkipsIsNotMissed(t *testing.T) {
	s := newStream(t)
	s.result("a", 0)
	s.result("b", 0)
	config := s.config()
	config.Since = time.Now()
	// This run ends before any message, and the next is given another time.
	var bookmark Bookmark
	s.read(config, &bookmark, 0)
	last := s.result("a", 1)
	config.Since = time.Now()
	expectSeen(t, s.read(config, &bookmark, last), "a1")
	expectSeen(t, s.read(config, &bookmark, s.result("b", 1)), "b1")
}

func TestABookmarkIsNotBelievedOfAnotherPipelineOrStream(t *testing.T) {
	s := newStream(t)
	var bookmark Bookmark
	s.read(s.config(), &bookmark, s.result("a", 0))
	s.make("second")
	expectSeen(t, s.read(s.config(), &bookmark, s.result("a", 1)), "pipeline default/test was deleted and made again.*; a1")

	replace := func(others int) {
		s = newStream(t) // a server that deletes a stream twice within moments may keep its messages
		s.make("second")
		for range others {
			s.append(bus.LogSubject(wire.Instance{UID: "other", Node: "a"}), nil)
		}
	}
	replace(0)
	expectSeen(t, s.read(s.config(), &bookmark, s.result("a", 2)), "the centre's stream was replaced.*; a2")
	replace(10)
	expectSeen(t, s.read(s.config(), &bookmark, s.result("a", 3)), "reading stopped at.*; a3")

	bookmark.Pipeline = "default/other"
	fails(t, Resume(context.Background(), s.config(), Progress{From: bookmark}, nil), `for pipeline "default/other"`)
}

func TestABookmarkFile(t *testing.T) {
	frozen, err := os.ReadFile("testdata/v1/bookmark")
	check(t, err)
	path := filepath.Join(t.TempDir(), "bookmark")
	check(t, os.WriteFile(path, frozen, 0o600))
	file, got, err := OpenBookmarkFile(path)
	check(t, err)
	want := Bookmark{
		Pipeline: "default/test", UID: "uid", Since: time.Unix(1700000000, 0).UTC(), Sequence: 900, Arrived: time.Unix(1700000060, 5).UTC(),
		Verdicts: map[string]uint64{"edge-1": 7, "edge.2": 31}, Waiting: []uint64{12, 899},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("version 1 reads as %+v", got)
	}

	_, _, err = OpenBookmarkFile(path)
	fails(t, err, "another reader is using")
	check(t, file.Close())
	check(t, os.WriteFile(path, frozen[:len(frozen)-1], 0o600))
	if _, _, err = OpenBookmarkFile(path); !errors.Is(err, statefile.ErrCorrupt) {
		t.Errorf("a file that was cut gives %v", err)
	}
}
