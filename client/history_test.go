package client

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tidelock.dev/tidelock/client/link"
	"tidelock.dev/tidelock/wire"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func fails(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("the error is %v, and should say %q", err, cause)
	}
}

// version1State copies testdata/v1, a state folder that version 1 wrote for the sender "meter" in
// epoch 2. Senders hold its like, so never make it anew. The file's name is part of the format.
func version1State(t *testing.T) string {
	t.Helper()
	folder := t.TempDir()
	check(t, os.CopyFS(folder, os.DirFS(filepath.Join("testdata", "v1"))))
	return folder
}

func grantIn(epoch uint64) *link.Grant {
	return &link.Grant{
		Plan:   &wire.Plan{Instance: wire.Instance{UID: "uid", Node: "edge"}, Revision: epoch, Epoch: epoch},
		Sender: wire.Sender{Name: "meter"},
	}
}

func TestAVersion1HistoryOpens(t *testing.T) {
	for name, test := range map[string]struct {
		epoch       uint64
		incarnation wire.ID
		horizon     int64
	}{
		"in its own epoch it holds all that was saved": {2, wire.ID{1, 2, 3}, 20e6},
		"in a later epoch only the start is kept":      {3, wire.ID{}, wire.Dawn},
	} {
		t.Run(name, func(t *testing.T) {
			h, err := openHistory(version1State(t), grantIn(test.epoch))
			check(t, err)
			equal(t, "the epoch", h.saved.Epoch, test.epoch)
			equal(t, "the incarnation", h.saved.Incarnation, test.incarnation)
			equal(t, "the start", h.saved.Started, 7_000_000_000e6)
			equal(t, "the horizon", h.saved.Horizon, test.horizon)
			check(t, h.close())
		})
	}
}

func TestAnEarlierEpochIsRefusedAndErasesNothing(t *testing.T) {
	folder := version1State(t)
	_, err := openHistory(folder, grantIn(1))
	fails(t, err, "has seen it run revision 2")
	h, err := openHistory(folder, grantIn(2))
	check(t, err)
	equal(t, "the incarnation", h.saved.Incarnation, wire.ID{1, 2, 3})
	check(t, h.close())
}

func TestTheHorizonIsTheEndOfTheLocalDay(t *testing.T) {
	const hour = int64(3600e6)
	// At 30:00 UTC the zone goes from one hour ahead to two, so its second day runs from 23:00 to 46:00.
	grant := grantIn(1)
	grant.Plan.Program = wire.Program{Size: 24 * hour, Every: 24 * hour, Shifts: []wire.Shift{{Offset: hour}, {From: 30 * hour, Offset: 2 * hour}}}
	for latest, want := range map[int64]int64{22: 23, 23: 46, 45: 46, 46: 70} {
		h, err := openHistory("", grant)
		check(t, err)
		check(t, h.cover(grant.Plan, latest*hour))
		equal(t, fmt.Sprint("the horizon after hour ", latest), h.saved.Horizon, want*hour)
	}
}
