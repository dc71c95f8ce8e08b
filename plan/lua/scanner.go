package lua

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The kinds of token that are not their own text, as keywords and symbols are.
const (
	name   = "<name>"
	number = "<number>"
	text   = "<string>"
	eof    = "<eof>"
)

var (
	keywords = strings.Fields("and break do else elseif end false for function goto if in local nil not or repeat return then true until while")
	// symbols has those of several characters, each before any that it starts with.
	symbols = strings.Fields("... .. :: == ~= <= >= << >> //")

	word = regexp.MustCompile(`^[A-Za-z_]\w*`)
	// numeral takes as much as Lua does before it looks at whether that is a number.
	numeral    = regexp.MustCompile(`^(?i:\.?0x(?:p[+-]?|[\da-f.])*|\.?\d(?:e[+-]?|[\da-f.])*)[A-Za-z_]?`)
	wellFormed = regexp.MustCompile(`^(?i:0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p[+-]?\d+)?|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)$`)
	opening    = regexp.MustCompile(`^\[=*\[?`)
	escape     = regexp.MustCompile(`^\\(?:[abfnrtv\\"']|\r\n?|\n\r?|z[ \t-\r]*|x[[:xdigit:]]{2}|(\d{1,3})|u\{([[:xdigit:]]+)\})`)
	lineEnd    = regexp.MustCompile(`\r\n?|\n\r?`)
)

type token struct {
	kind string
	// start and end are offsets in the code.
	start, end int
}

// A scanner has one token at hand. At a fault it panics with an *Error.
type scanner struct {
	code string
	token
}

func (s *scanner) lineAt(offset int) int {
	return 1 + len(lineEnd.FindAllStringIndex(s.code[:offset], -1))
}

func (s *scanner) spelling() string { return s.code[s.start:s.end] }

func (s *scanner) failAt(offset int, format string, args ...any) {
	panic(&Error{s.lineAt(offset), fmt.Sprintf(format, args...)})
}

// fail names the token at hand, as Lua does.
func (s *scanner) fail(format string, args ...any) {
	const most = 40
	if s.start == len(s.code) {
		s.failAt(len(strings.TrimRight(s.code, "\r\n")), format+" near the end of the code", args...)
	}
	near := strconv.Quote(s.spelling()[:min(s.end-s.start, most)])
	s.failAt(s.end, format+" near '%s'", append(args, strings.ReplaceAll(near[1:len(near)-1], `\"`, `"`))...)
}

func (s *scanner) next() {
	for s.scan(); s.kind == ""; {
		s.scan()
	}
}

// peek returns the kind of the token after this one.
func (s scanner) peek() string {
	s.next()
	return s.kind
}

// scan reads a token, or a comment, which has no kind.
func (s *scanner) scan() {
	rest := strings.TrimLeft(s.code[s.end:], " \t\n\v\f\r")
	s.start = len(s.code) - len(rest)
	take := func(kind string, size int) { s.kind, s.end = kind, s.start+size }
	switch {
	case rest == "":
		take(eof, 0)
	case strings.HasPrefix(rest, "--"):
		if take("", 2); !s.long("comment") {
			take("", strings.IndexAny(rest+"\n", "\r\n"))
		}
	case rest[0] == '"' || rest[0] == '\'':
		take(text, 1)
		s.quoted(rest[0])
	case rest[0] == '[':
		if take(text, 0); !s.long("string") {
			if take("[", len(opening.FindString(rest))); s.end > s.start+1 {
				s.fail("invalid long string delimiter")
			}
		}
	case word.MatchString(rest):
		if take(name, len(word.FindString(rest))); slices.Contains(keywords, s.spelling()) {
			s.kind = s.spelling()
		}
	case numeral.MatchString(rest):
		if take(number, len(numeral.FindString(rest))); !wellFormed.MatchString(s.spelling()) {
			s.fail("malformed number")
		}
	default:
		symbol := rest[:1]
		if i := slices.IndexFunc(symbols, func(symbol string) bool { return strings.HasPrefix(rest, symbol) }); i >= 0 {
			symbol = symbols[i]
		}
		take(symbol, len(symbol))
	}
}

// long adds text in long brackets to the token, if that follows.
func (s *scanner) long(what string) bool {
	open := opening.FindString(s.code[s.end:])
	if len(open) < 2 || !strings.HasSuffix(open, "[") {
		return false
	}
	size := strings.Index(s.code[s.end+len(open):], strings.ReplaceAll(open, "[", "]"))
	if size < 0 {
		s.failAt(s.start, "unfinished long %s", what)
	}
	s.end += size + 2*len(open)
	return true
}

func (s *scanner) quoted(quote byte) {
	for {
		switch rest := s.code[s.end:]; {
		case rest == "" || rest[0] == '\n' || rest[0] == '\r':
			s.fail("unfinished string")
		case rest[0] == '\\':
			s.escape(rest)
		default:
			if s.end++; rest[0] == quote {
				return
			}
		}
	}
}

func (s *scanner) escape(rest string) {
	found := escape.FindStringSubmatch(rest)
	if found == nil {
		s.end += min(2, len(rest))
		s.fail("invalid escape sequence")
	}
	s.end += len(found[0])
	if _, err := strconv.ParseUint("0"+found[1], 10, 8); err != nil {
		s.fail("decimal escape too large")
	}
	if _, err := strconv.ParseUint("0"+found[2], 16, 31); err != nil {
		s.fail("UTF-8 value too large")
	}
}
