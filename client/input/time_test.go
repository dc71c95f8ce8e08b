package input

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

func timeSource(format, zone string, from ...string) wire.Source {
	return wire.Source{Time: wire.SourceTime{From: from, Format: format, Zone: zone}, Text: wire.SourceText{Delimiter: "\t"}}
}

func TestTimes(t *testing.T) {
	const (
		at    = "2024-03-04T05:06:07Z"
		no    = "rejected line 2: time: …"
		ask   = "unusable in: line 2: time: …set time.format…"
		wrong = "unusable in: time.…"
	)
	type settings struct{ format, zone string }
	for s, times := range map[settings]map[string]string{
		{}: {
			at: at, "2024-03-04 05:06:07": at, "2024-03-04t05:06:07z": at, "2024-3-4 5:06:07": at, "2024/03/04  05:06:07": at,
			"20240304T050607Z": at, "2024-03-04T10:36:07+05:30": at, "2024-03-04T00:06:07-0500": at, "2024-03-04 06:06:07+01": at,
			"2024-03-04 05:06:07 UTC": at, "2024-03-04 06:06:07 +0100 CET": at, "2024-03-04T06:06:07+01:00[Europe/Berlin]": at,
			"2024-03-04 07:06:07 GMT+2":     at,
			"2024-03-04":                    "2024-03-04T00:00:00Z",
			"2024-03-04T05:06Z":             "2024-03-04T05:06:00Z",
			"2024-03-04T05":                 "2024-03-04T05:00:00Z",
			"2024-03-04T05:06:07,5":         "2024-03-04T05:06:07.5Z",
			"2024-03-04T05:06:07.123456999": "2024-03-04T05:06:07.123456Z",
			"2024-02-29T24:00:00":           "2024-03-01T00:00:00Z",
			"2016-12-31T23:59:60Z":          "2017-01-01T00:00:00Z",
			"0001-01-01":                    "0001-01-01T00:00:00Z",
			"0001-01-01T00:00:00+01:00":     no + "outside the years 1 to 9999",
			"9999-12-31T24:00:00":           no + "outside the years 1 to 9999",
			"2023-02-29":                    no + "exists", "2024-13-01": no, "2024-03-04T24:00:01": no, "2024-03-04T05:60:00": no,
			"2024-03-04T05:06:07+25:00": no, "2024-03-04T05:06:07 EST": no + "set time.zone…", "2024-03-04T05:06:07.": no,
			"2024-03-04T05:0": no, "2024-03-04T05:06.5": no, "2024-03": no, "soon": no,
			"03/04/2024": ask, "3.4.24 5:06": ask, "1709528767": ask, "45355.2": ask, "20240304": ask, "4 Mar 2024": ask,
			"Mon Mar  4 05:06:07 2024": ask, "05:06:07": ask, "45355 05:06:07": ask, "2024-03-04 05:06:07 PM": ask,
		},
		{"", "Europe/Berlin"}: {
			"2024-03-04 06:06:07": at, at: at, "2024-03-04 06:06:07 CET": at,
			"2024-03-31 01:59:59":     "2024-03-31T00:59:59Z",
			"2024-03-31 02:00:00":     no + "the clocks skip it…",
			"2024-03-31 03:00:00":     "2024-03-31T01:00:00Z",
			"2024-10-27 02:30:00":     "2024-10-27T00:30:00Z",
			"2024-10-27 02:30:00 CET": "2024-10-27T01:30:00Z",
			"2024-10-27 03:00:00":     "2024-10-27T02:00:00Z",
		},
		{"", "America/New_York"}: {"2024-11-03 01:30:00": "2024-11-03T05:30:00Z", "2024-03-10 02:30:00": no},
		{"", "Pacific/Apia"}:     {"2011-12-30 12:00:00": no + "the clocks skip it…"},
		{"", "Local"}:            {at: wrong},
		{"", "Mars/Olympus"}:     {at: wrong},
		{"unix", "Asia/Tokyo"}: {
			"1709528767": at, "1.709528767e+09": at, "1709528767.000001": "2024-03-04T05:06:07.000001Z",
			"-0.0000001": "1969-12-31T23:59:59.999999Z", "1709528767000": no + "check the unit…", at: no,
		},
		{"unixMilli", ""}:                          {"1709528767000.5": "2024-03-04T05:06:07.0005Z"},
		{"unixMicro", ""}:                          {"1709528767000000": at},
		{"unixNano", ""}:                           {"1709528767000001999": "2024-03-04T05:06:07.000001Z", "2e20": "8307-10-01T19:33:20Z"},
		{"%d/%m/%Y %H:%M:%S", ""}:                  {"04/03/2024 05:06:07": at, "4/3/2024  5:6:7": at, "4/3/2024 5:6:7.25": "2024-03-04T05:06:07.25Z", "4/3/24 5:6:7": no, "4/13/2024 5:6:7": no, "4/3/2024": no},
		{"%D %I:%M:%S %p", ""}:                     {"3/4/24 5:06:07 am": at, "3/4/69 12:00:00\u202fAM": "1969-03-04T00:00:00Z", "3/4/68 12:00:00PM": "2068-03-04T12:00:00Z", "3/4/24 1:00:00 PM": "2024-03-04T13:00:00Z", "3/4/24 13:00:00 PM": no},
		{"%a, %e %h %Y %T %z", ""}:                 {"Mon,  4 Mar 2024 06:06:07 +0100": at, "Mon, 4 Mar 2024 05:06:07 GMT": at, "Mon, 4 Mxr 2024 05:06:07 Z": no},
		{"%A %B %-d %Y %R %Z", "America/New_York"}: {"monday MARCH 4 2024 00:06 EST": "2024-03-04T05:06:00Z", "Monday March 4 2024 00:06 PST": no},
		{"%FT%T.%f%%", ""}:                         {"2024-03-04T05:06:07.02%": "2024-03-04T05:06:07.02Z", "2024-03-04T05:06:07%": at},
		{"%Y%m%d%H%M%S", ""}:                       {"20240304050607": at, "202403040506": no},
		{"%Y %m %d %H%M", ""}:                      {"2013 1 1 115": "2013-01-01T01:15:00Z", "2013 1 1 5": "2013-01-01T00:05:00Z", "2013 1 1 2400": "2013-01-02T00:00:00Z"},
		{"%Y-%j", ""}:                              {"2024-366": "2024-12-31T00:00:00Z", "2024-64": "2024-03-04T00:00:00Z", "2023-366": no, "2023-0": no},
		{"%s.%f", "Asia/Tokyo"}:                    {"1709528767.5": "2024-03-04T05:06:07.5Z", "1709528767000.0": no},
		{"%M:%S.%f", ""}:                           {"1:00.050": "1970-01-01T00:01:00.05Z"},
		{"yyyy-MM-dd", ""}:                         {at: wrong},
		{"%Y %Q", ""}:                              {at: wrong},
		{"%Y%", ""}:                                {at: wrong},
		{"%b %d %T", ""}:                           {at: wrong + "has no year…"},
		{"%Y-%M-%d", ""}:                           {at: wrong + "the month is %m…"},
		{"%F %H:%m", ""}:                           {at: wrong + "the minute is %M"},
		{"%F %I:%M", ""}:                           {at: wrong + "no %p…"},
	} {
		for text, want := range times {
			t.Run(s.format+" "+s.zone+" "+text, func(t *testing.T) { check(t, "t\n"+text, timeSource(s.format, s.zone, "t"), want) })
		}
	}
}

func TestAnAmbiguousTimeAfterAGoodOneIsOnlyRejected(t *testing.T) {
	check(t, "t\n"+t0+"\n03/04/2024\n"+t1, timeSource("", "", "t"), t0, "rejected line 3: …set time.format…", t1)
}

func TestADateAndATimeOfDayAreJoined(t *testing.T) {
	check(t, "clock\tdate\n10:00\t2024-03-04\n\t2024-03-04\n", timeSource("", "", "date", "clock"),
		t0, `rejected line 3: the row has no time: "clock"…`)
}

func TestDatesAgreeWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	parser := timeParser{zone: zone{location: time.UTC}}
	for range 30000 {
		want := wire.MinTime + random.Int64N(wire.MaxTime-wire.MinTime)
		text := time.UnixMicro(want).UTC().Format(time.RFC3339Nano)
		if got, err := parser.parse([]byte(text), nil); got != want || err != nil {
			t.Fatalf("%s: got %d and %v, want %d", text, got, err, want)
		}
	}
}

// The rows come in order, so this also shows that what a zone remembers never outlasts a change of the clocks.
func TestEveryLocalTimeIsItsEarliestInstant(t *testing.T) {
	for _, name := range []string{"Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"} {
		parser, err := newTimeParser(wire.SourceTime{Zone: name})
		if err != nil {
			t.Fatal(err)
		}
		earliest := map[string]int64{}
		for at := time.Date(2011, 1, 1, 0, 0, 0, 0, time.UTC); at.Before(time.Date(2012, 2, 1, 0, 0, 0, 0, time.UTC)); at = at.Add(30 * time.Minute) {
			text := at.In(parser.zone.location).Format(time.DateTime)
			if earliest[text] == 0 {
				earliest[text] = at.UnixMicro()
			}
			if got, err := parser.parse([]byte(text), nil); got != earliest[text] || err != nil {
				t.Fatalf("%s in %s: got %d and %v, want %d", text, name, got, err, earliest[text])
			}
		}
	}
}

func TestTheCommonSpellingTakesOnlyDigitsAndItsSeparators(t *testing.T) {
	const good = "1987-06-25T14:39:58"
	for i := range good {
		for b := range 256 {
			text := []byte(good)
			text[i] = byte(b)
			var c civil
			want := text[i] == good[i] || isDigit(text[i]) && isDigit(good[i]) || good[i] == 'T' && b == ' '
			if got := c.scanCommon(&cursor{text: text}); got != want {
				t.Fatalf("%q: taken is %v", text, got)
			}
			read := fmt.Sprintf("%04d-%02d-%02d%c%02d:%02d:%02d", c.year, c.month, c.day, text[10], c.hour, c.minute, c.second)
			if want && read != string(text) {
				t.Fatalf("%q is read as %s", text, read)
			}
		}
	}
}
