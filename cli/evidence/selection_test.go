package evidence

import (
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

var now = time.Date(2026, 3, 10, 21, 0, 0, 0, time.FixedZone("Tokyo", 9*3600))

func TestTimesAsUsersTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"90m": "2026-03-10T10:30:00Z", "1.5h": "2026-03-10T10:30:00Z", "-1h30m": "2026-03-10T10:30:00Z", "7d": "2026-03-03T12:00:00Z",
		"now": "2026-03-10T12:00:00Z", "2026-03-02": "2026-03-02T00:00:00Z", " 2026-03-02 9:05 ": "2026-03-02T09:05:00Z",
		"2026-03-02T09:05:07": "2026-03-02T09:05:07Z", "2026-03-02t09:05:07.25z": "2026-03-02T09:05:07.25Z", "2026-03-02 09:05 UTC": "2026-03-02T09:05:00Z",
		"2026-03-02T09:05:07+01:00": "2026-03-02T08:05:07Z", "2026-03-02 09:05:07 -0500": "2026-03-02T14:05:07Z",
	} {
		if got, err := parseTime("since", text, now); err != nil || got.Format(time.RFC3339Nano) != want {
			t.Errorf("%q is %v (%v), and should be %s", text, got, err, want)
		}
	}
	for _, text := range []string{"03/04/2026", "7", "1772442000", "yesterday", "2026-02-30", "2026-03-02 09:05 CET", "09:05", "0001-01-01"} {
		if got, err := parseTime("until", text, now); err == nil || !strings.Contains(err.Error(), "--until is a time such as") {
			t.Errorf("%q is %v (%v), and should be refused", text, got, err)
		}
	}
}

func TestSelections(t *testing.T) {
	for typed, want := range map[selection]wire.Range{
		{}:                                     {Namespace: "own"},
		{allNamespaces: true, node: "a.b"}:     {Node: "a.b"},
		{pipeline: "p"}:                        {Namespace: "own", Pipeline: "p"},
		{pipeline: "other/p"}:                  {Namespace: "other", Pipeline: "p"},
		{pipeline: "relay/r"}:                  {Namespace: "own", Pipeline: "relay/r"},
		{pipeline: "other/relay/r"}:            {Namespace: "other", Pipeline: "relay/r"},
		{pipeline: "relay/relay/r"}:            {Namespace: "relay", Pipeline: "relay/r"},
		{since: "2026-03-10 12:00", node: "n"}: {Namespace: "own", Node: "n", Since: now.UTC()},
	} {
		if got, err := typed.parse("own", now); err != nil || got != want {
			t.Errorf("%+v is %+v (%v), and should be %+v", typed, got, err, want)
		}
	}
	for typed, want := range map[selection]string{
		{pipeline: "/p"}:                           "--pipeline takes the name of one",
		{pipeline: "relay/"}:                       "--pipeline takes the name of one",
		{node: "a,b"}:                              "--node takes the name of one",
		{node: "*"}:                                "--node takes the name of one",
		{since: "2026-03-10 20:00"}:                "--since is in the future",
		{since: "1h", until: "2h"}:                 "must be earlier than --until",
		{since: "2026-03-02", until: "2026-03-02"}: "for one day, give the next",
	} {
		if _, err := typed.parse("own", now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, and should say %q", typed, err, want)
		}
	}
}
