package plan

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A path names a field of a resource, such as spec.steps[1].aggregate.values.mean.
type path string

func (p path) index(i int) path { return path(fmt.Sprintf("%s[%d]", p, i)) }

func (p path) key(name string) path {
	switch {
	case !identifier.MatchString(name) || len(name) > maxNameBytes:
		return p + "[" + path(quote(name)) + "]"
	case p == "":
		return path(name)
	default:
		return p + "." + path(name)
	}
}

func (p path) errorf(format string, args ...any) error {
	return &fieldError{at: p, cause: fmt.Sprintf(format, args...)}
}

func (p path) atMost(count, limit int, units string) error {
	if count > limit {
		return p.errorf("has %d %s, and the limit is %d", count, units, limit)
	}
	return nil
}

// A fieldError keeps its path apart, so that CompileFile can find the line. It is always one line
// of text, because it also becomes the message of a condition.
type fieldError struct {
	at    path
	cause string
	// line is that of the fault within a value that holds code, or 0.
	line int
}

func (e *fieldError) Error() string {
	if e.at == "" {
		return e.cause
	}
	return string(e.at) + ": " + e.cause
}

const maxQuotedRunes = 80

// quote makes a user's text short, and safe to print on a terminal.
func quote(text string) string {
	if utf8.RuneCountInString(text) > maxQuotedRunes {
		text = string([]rune(text)[:maxQuotedRunes]) + "…"
	}
	unprintable := strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
	if strings.Contains(text, `"`) && strconv.CanBackquote(text) && !unprintable {
		return "`" + text + "`"
	}
	return strconv.Quote(text)
}

// suggest ends a message about an unknown name with the nearest known one, or else with all of them.
func suggest(name string, known []string) string {
	if near := nearest(name, known); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	const maxListed = 16
	if len(known) > maxListed {
		return fmt.Sprintf("choose from %s and %d more", strings.Join(known[:maxListed], ", "), len(known)-maxListed)
	}
	return "choose from " + strings.Join(known, ", ")
}

// nearest returns the known name that is at most a slip in three letters away, or "".
func nearest(name string, known []string) string {
	if len(name) > maxNameBytes {
		return ""
	}
	best, least := "", len(name)/3+1
	for _, candidate := range known {
		if d := editDistance(strings.ToLower(name), strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best
}

// editDistance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
