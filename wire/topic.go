package wire

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A relay's topics and filters are MQTT's, within these limits.
const (
	MaxTopicBytes  = 512
	MaxFilterBytes = 256
	// MaxFilters bounds those of one subscriber.
	MaxFilters = 64
	// MaxTopicLevels leaves room for the levels that a relay puts before a topic. Mosquitto hangs up past 200.
	MaxTopicLevels = 64
)

// CheckTopic says why a relay cannot carry a topic. Its error completes a sentence about it.
func CheckTopic(topic string) error {
	if strings.ContainsAny(topic, "+#") {
		return errors.New("cannot hold + or #, which are for subscribing")
	}
	return checkLevels(topic, MaxTopicBytes)
}

// CheckFilter is CheckTopic for a filter.
func CheckFilter(filter string) error {
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if strings.ContainsAny(level, "+#") && level != "+" && (level != "#" || i < len(levels)-1) {
			return errors.New("must have + only as a whole level, and # only as the last")
		}
	}
	return checkLevels(filter, MaxFilterBytes)
}

// checkLevels refuses all that MQTT lets a broker hang up on: one such message would otherwise stop a relay for good.
func checkLevels(text string, most int) error {
	unfit := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Noncharacter_Code_Point) }
	switch {
	case text == "" || len(text) > most:
		return fmt.Errorf("must have 1 to %d bytes", most)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unfit):
		return errors.New("must be UTF-8 with no control character")
	case text[0] == '$':
		return errors.New("cannot start with $, as such topics are the broker's own")
	case strings.Count(text, "/") >= MaxTopicLevels:
		return fmt.Errorf("can have at most %d levels", MaxTopicLevels)
	}
	return nil
}

// MatchTopic reports whether a filter covers a topic. As in MQTT, a/# also covers a.
func MatchTopic(filter, topic string) bool {
	more := true
	for want := range strings.SplitSeq(filter, "/") {
		if want == "#" {
			return true
		}
		if !more {
			return false
		}
		var level string
		if level, topic, more = strings.Cut(topic, "/"); want != "+" && want != level {
			return false
		}
	}
	return !more
}

// IntersectFilters returns the filter that covers exactly the topics that both do, if there are any.
func IntersectFilters(a, b string) (string, bool) {
	left, right := strings.Split(a, "/"), strings.Split(b, "/")
	var both []string
	for ; len(left) > 0 && len(right) > 0 && left[0] != "#" && right[0] != "#"; left, right = left[1:], right[1:] {
		switch {
		case left[0] == "+":
			both = append(both, right[0])
		case right[0] == "+" || right[0] == left[0]:
			both = append(both, left[0])
		default:
			return "", false
		}
	}
	switch {
	case len(left) > 0 && left[0] == "#":
		both = append(both, right...)
	case len(right) > 0 && right[0] == "#":
		both = append(both, left...)
	case len(left) != len(right):
		return "", false
	}
	filter := strings.Join(both, "/")
	return filter, filter != ""
}
