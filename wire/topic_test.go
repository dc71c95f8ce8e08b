package wire

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// e2e/mqtt holds CheckTopic and CheckFilter against Mosquitto.

// texts returns all that pass the check and have up to so many levels from these.
func texts(check func(string) error, most int, levels ...string) []string {
	all := slices.Clone(levels)
	for i := 0; strings.Count(all[i], "/")+1 < most; i++ {
		for _, level := range levels {
			all = append(all, all[i]+"/"+level)
		}
	}
	return slices.DeleteFunc(all, func(text string) bool { return check(text) != nil })
}

// The topics have a level, and a depth, that no filter has.
var allFilters, allTopics = texts(CheckFilter, 3, "a", "b", "", "+", "#"), texts(CheckTopic, 4, "a", "b", "", "ab")

func TestAFilterMatchesWhatItsRegularExpressionDoes(t *testing.T) {
	equal(t, "filters and topics", []int{len(allFilters), len(allTopics)}, []int{104, 339})
	for _, filter := range allFilters {
		pattern := regexp.MustCompile("^" + strings.NewReplacer("+", "[^/]*", "/#", "(/.*)?", "#", ".*").Replace(filter) + "$")
		for _, topic := range allTopics {
			if got := MatchTopic(filter, topic); got != pattern.MatchString(topic) {
				t.Errorf("MatchTopic(%q, %q) = %v", filter, topic, got)
			}
		}
	}
}

func TestAnIntersectionMatchesExactlyWhatBothFiltersDo(t *testing.T) {
	for _, a := range allFilters {
		for _, b := range allFilters {
			both, ok := IntersectFilters(a, b)
			matched := false
			for _, topic := range allTopics {
				want := MatchTopic(a, topic) && MatchTopic(b, topic)
				if matched = matched || want; want != (ok && MatchTopic(both, topic)) {
					t.Fatalf("%q and %q give %q (%v), which is wrong for %q", a, b, both, ok, topic)
				}
			}
			if ok != matched || ok && CheckFilter(both) != nil {
				t.Fatalf("%q and %q give %q (%v)", a, b, both, ok)
			}
		}
	}
}

func TestWhatIsWrongWithATopicOrAFilter(t *testing.T) {
	const wildcard, misplaced, unfit = "cannot hold + or #", "must have + only as a whole level", "must be UTF-8 with no control character"
	for text, want := range map[string][2]string{
		"ward/größe/ 😀/$":        {},
		"//":                     {},
		"+/a/#":                  {wildcard, ""},
		"a+":                     {wildcard, misplaced},
		"a/b#":                   {wildcard, misplaced},
		"#/":                     {wildcard, misplaced},
		"":                       {"must have 1 to 512 bytes", "must have 1 to 256 bytes"},
		strings.Repeat("ü", 128): {},
		strings.Repeat("x", 257): {"", "must have 1 to 256 bytes"},
		strings.Repeat("x", 512): {"", "must have 1 to 256 bytes"},
		strings.Repeat("x", 513): {"must have 1 to 512 bytes", "must have 1 to 256 bytes"},
		strings.Repeat("/", 63):  {},
		strings.Repeat("/", 64):  {"at most 64 levels", "at most 64 levels"},
		"$SYS/load":              {"cannot start with $", "cannot start with $"},
		"a\r":                    {unfit, unfit},
		"gr\xf6\xdfe":            {unfit, unfit},
		"\uffff":                 {unfit, unfit},
	} {
		for i, err := range []error{CheckTopic(text), CheckFilter(text)} {
			if want[i] == "" {
				equal(t, text, err, nil)
			} else {
				wantError(t, err, want[i])
			}
		}
	}
}
