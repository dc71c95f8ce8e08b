package relay

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

var subscribed = time.Unix(1_000_000, 0)

// An arrival is of a run that has only one topic, and no mark but this.
type arrival struct {
	index uint64
	// started and stamp are in seconds since the subscription.
	started, stamp int64
	flags          wire.MessageFlags
	retained       bool
	run            uint32
}

func (a arrival) at(p *places, said *[]string) {
	micros := func(seconds int64) int64 { return subscribed.Add(time.Duration(seconds) * time.Second).UnixMicro() }
	d := wire.Delivery{Publisher: "bed", Started: micros(a.started), Message: wire.Message{Sequence: a.index, Index: a.index, Flags: a.flags, Topic: "t", Stamp: micros(a.stamp)}}
	binary.BigEndian.PutUint32(d.Run[:], a.run)
	if p.take(&d, a.retained, wire.DefaultTiming, subscribed.Add(time.Hour), note(said)) && !a.flags.Has(wire.Mark) {
		*said = append(*said, fmt.Sprint(a.index))
	}
}

func note(said *[]string) func(Trouble) {
	return func(t Trouble) { *said = append(*said, fmt.Sprintf("%s(%d,%d)", t.Kind, t.First, t.Count)) }
}

func TestPlaces(t *testing.T) {
	for name, test := range map[string]struct {
		arrivals []arrival
		want     string
	}{
		"a run from before the subscription is joined where it is": {[]arrival{{index: 7, started: -99}, {index: 9, started: -99}}, "7 Gap(8,1) 9"},
		"a run from after it is due whole":                         {[]arrival{{index: 2, started: 1, stamp: 2}}, "Gap(0,2) 2"},
		"yesterday's messages are no news":                         {[]arrival{{started: -999, stamp: -61}, {index: 1, started: -999, stamp: -59}}, "Old(0,0) 1"},
		"a clock that goes back loses nothing":                     {[]arrival{{}, {index: 1, stamp: -999}}, "0 1"},
		"what came after a retained message is not due": {
			[]arrival{{index: 3, started: -999, stamp: -900, retained: true}, {index: 4, started: -999, stamp: -800}, {index: 9, started: -999, stamp: 1}}, "3 Old(4,0) 9"},
		"a retained message comes again at each connection": {[]arrival{{retained: true}, {retained: true}, {}}, "0 Repeated(0,0)"},
		"calling new messages retained hides no gap": {
			[]arrival{{index: 3, started: -99, stamp: 1, retained: true}, {index: 5, started: -99, stamp: 2, retained: true}}, "3 Gap(4,1) 5"},
		"a clock that is ahead makes no earlier message due": {[]arrival{{index: 7, started: 30, stamp: 3640}, {index: 9, started: 30, stamp: 3641}}, "7 Gap(8,1) 9"},
		"nor those after its retained one": {
			[]arrival{{started: 3610, stamp: 3610, retained: true}, {index: 5, started: 3610, stamp: 3650}}, "0 5"},
		"nor does it hide a gap among retained ones": {
			[]arrival{{stamp: 3610, retained: true}, {index: 1, stamp: 3611, retained: true}, {index: 3, stamp: 3612, retained: true}}, "0 1 Gap(2,1) 3"},
		"a mark shows a gap once": {[]arrival{{}, {index: 3, flags: wire.Mark}, {index: 3, flags: wire.Mark}}, "0 Gap(1,2)"},
	} {
		p, said := newPlaces(subscribed), []string{}
		for _, a := range test.arrivals {
			a.at(p, &said)
		}
		if got := strings.Join(said, " "); got != test.want {
			t.Errorf("%s: got %s, and want %s", name, got, test.want)
		}
	}
}

func TestAStreamIsQuietOnceItsMarkIsOverdue(t *testing.T) {
	p, said := newPlaces(subscribed), []string{}
	mark := arrival{run: 2, index: 2, flags: wire.Mark}
	for _, a := range []arrival{{run: 1}, mark, {run: 3, index: 3, flags: wire.Mark | wire.ClosesTopic}, {run: 4, index: 4, stamp: -999, retained: true}} {
		a.at(p, &said)
	}
	for _, seconds := range []time.Duration{30, 31, 330, 331, 9999} {
		p.listened, said = seconds*time.Second, append(said, fmt.Sprint(int(seconds), ":"))
		mark.at(p, &said) // one that is replayed is no sign of life
		p.findQuiet(note(&said))
	}
	if got, want := strings.Join(said, " "), "0 4 30: 31: Quiet(1,0) 330: 331: Quiet(2,0) 9999:"; got != want {
		t.Errorf("got %s, and want %s", got, want)
	}
}

func TestWhatIsForgottenCannotBeReplayed(t *testing.T) {
	p, said := newPlaces(subscribed), []string{}
	for run := range uint32(maxPlaces + 1) {
		arrival{run: run, started: 1, stamp: 1 + int64(run/100)}.at(p, &said)
	}
	if quiet := strings.Count(strings.Join(said, " "), "Quiet(1,0)"); quiet != maxPlaces+1-len(p.Places) {
		t.Errorf("it has told of %d streams, and has %d left", quiet, len(p.Places))
	}
	said = nil
	arrival{run: 5, started: 1, stamp: 1}.at(p, &said)
	arrival{run: 5, started: 1, stamp: 999, index: 1}.at(p, &said)
	if got := strings.Join(said, " "); got != "Old(0,0) 1" || len(p.Places) > maxPlaces {
		t.Errorf("got %s, with %d places", got, len(p.Places))
	}
}

func TestAStateFileOfVersion1KeepsItsPlaces(t *testing.T) {
	frozen, said := stateFile("testdata/state-1"), []string{}
	if os.Getenv("TIDELOCK_VECTORS") == "write" {
		p := newPlaces(subscribed)
		arrival{index: 4}.at(p, new([]string))
		if err := frozen.Save(p); err != nil {
			t.Fatal(err)
		}
	}
	var p places
	if err := frozen.Load(&p); err != nil {
		t.Fatal(err)
	}
	p.listened = time.Minute
	p.findQuiet(note(&said))
	for _, a := range []arrival{{index: 4}, {index: 6}, {run: 1, stamp: -61}, {run: 2, index: 1, started: 1}} {
		a.at(&p, &said)
	}
	if got, want := strings.Join(said, " "), "Quiet(5,0) Repeated(4,0) Gap(5,1) 6 Old(0,0) Gap(0,1) 1"; got != want {
		t.Errorf("got %s, and want %s", got, want)
	}
}
