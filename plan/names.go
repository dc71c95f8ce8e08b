package plan

import (
	"regexp"
	"slices"
	"strings"
)

var (
	identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// A source's name is typed in `--input SOURCE=FILE`, and never in an expression.
	streamName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]*$`)
)

func columnNames(columns []column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return names
}

func unknownColumn(columns []column, name string) string {
	return "unknown column " + quote(name) + "; " + suggest(name, columnNames(columns))
}

// checkColumnName vets the name of a new column.
func (c *compiler) checkColumnName(at path, name string) error {
	switch {
	case name == "true" || name == "false":
		// This is what kubectl makes of a key such as n.
		return at.errorf("a column cannot be called %s; if you wrote y, n, on, off, yes or no, quote it, as YAML reads those as booleans", name)
	case name == "null":
		return at.errorf("a column cannot be called null")
	case !identifier.MatchString(name):
		return at.errorf("%s cannot name a column: use ASCII letters, digits and _, and start with a letter or _; a field's from can hold any name that the input has", quote(name))
	case c.Program.Windowed() && (name == "window_start" || name == "window_end"):
		return at.errorf("%s is added to every row of a window's result; choose another name", name)
	}
	return at.atMost(len(name), maxNameBytes, "bytes")
}

// checkStreamName vets the name of a source or a step.
func checkStreamName(at path, name string) error {
	if !streamName.MatchString(name) {
		return at.errorf("%s cannot name a source or a step: use ASCII letters, digits, _ and -, and do not start with -", quote(name))
	}
	return at.atMost(len(name), maxNameBytes, "bytes")
}

// yamlBoolean returns what kubectl, which follows YAML 1.1, makes of an unquoted word: "true", "false" or "".
func yamlBoolean(word string) string {
	switch {
	case slices.Contains(strings.Fields("y Y yes Yes YES on On ON true True TRUE"), word):
		return "true"
	case slices.Contains(strings.Fields("n N no No NO off Off OFF false False FALSE"), word):
		return "false"
	default:
		return ""
	}
}
