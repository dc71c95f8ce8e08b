package plan

import (
	"fmt"
	"regexp"
	"strings"

	"cel.dev/cel-go/common"
	"cel.dev/cel-go/parser"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// parse reads an expression over the columns of a stream.
func (c *compiler) parse(at path, source v1alpha1.Expression, in *stream) (*expression, error) {
	text := string(source)
	if err := at.atMost(len(text), maxExpressionBytes, "bytes"); err != nil {
		return nil, err
	}
	if c.expressionBytes += len(text) * len(in.arms); c.expressionBytes > maxAllExpressionsBytes {
		return nil, at.errorf("passes the limit of %d bytes for all of a pipeline's expressions, where one after a union counts for each side", maxAllExpressionsBytes)
	}
	// Two of YAML's traps, as they look once kubectl has fallen into them.
	if strings.TrimSpace(text) == "" {
		return nil, at.errorf("the expression is empty; if it starts with !, quote it, as YAML reads that as a tag")
	}
	for _, column := range in.columns {
		if yamlBoolean(column.name) == text {
			return nil, at.errorf("YAML reads an unquoted %s as %s, so this could be either; write %q with its quotes for the column, or (%[2]s) for the constant",
				column.name, text, column.name)
		}
	}

	cel, err := parser.NewParser(parser.MaxRecursionDepth(maxExpressionDepth), parser.ErrorRecoveryLimit(1))
	if err != nil {
		return nil, fmt.Errorf("setting up the expression parser: %w", err)
	}
	input := common.NewTextSource(text)
	tree, faults := cel.Parse(input)
	e := &expression{at: at, text: text, stream: in, stage: in.arms[0]}
	if len(faults.GetErrors()) > 0 {
		fault := faults.GetErrors()[0]
		if strings.Contains(fault.Message, "recursion") {
			return nil, at.errorf("the expression is more than %d operations deep; split it over map steps", maxExpressionDepth)
		}
		offset, _ := input.LocationOffset(fault.Location)
		runes := []rune(text)
		position := min(max(int(offset), 0), len(runes))
		return nil, e.errorAt(position, syntaxCause(fault.Message, string(runes[:position]), string(runes[position:])))
	}
	e.root, e.positions = tree.Expr(), tree.SourceInfo()
	return e, nil
}

// errorAt shows the expression, or the part of a long one that is around a position in runes.
func (e *expression) errorAt(position int, cause string) error {
	excerpt := strings.TrimRight(e.text, "\n")
	if runes := []rune(e.text); len(runes) > maxQuotedRunes && position > maxQuotedRunes/2 {
		excerpt = "…" + string(runes[position-maxQuotedRunes/2:])
	}
	return e.at.errorf("at character %d of %s: %s", position+1, quote(excerpt), cause)
}

// syntaxHints recognise the habits of other languages. Each pattern sees the expression with a NUL
// at the place where the parser stopped.
var syntaxHints = []struct {
	pattern *regexp.Regexp
	hint    string
}{
	{regexp.MustCompile(`\x00=[<>]`), "write <= or >="},
	{regexp.MustCompile(`\x00=`), "write == to compare"},
	{regexp.MustCompile(`<\x00>`), "write != for not equal"},
	{regexp.MustCompile(`(?i)\x00(and\b|&)`), "write && for and"},
	{regexp.MustCompile(`(?i)\x00(or\b|\|)`), "write || for or"},
	{regexp.MustCompile(`(?i)\x00not\b|\bnot\s+\x00`), "write ! for not, as in !(x in [1, 2])"},
	{regexp.MustCompile(`(?i)\x00is\b`), "write x == null or x != null"},
	{regexp.MustCompile(`(?i)\x00(if|when)\b`), "write condition ? a : b"},
	{regexp.MustCompile(`\x00IN\b|\bin\s*\([^()]*\x00,`), "write x in [1, 2]"},
	{regexp.MustCompile(`\bcount\(\s*\x00\*`), "write count() to count rows"},
	{regexp.MustCompile(`\x00\^|\*\x00\*`), "there is no power operator, so write x * x"},
	{regexp.MustCompile(`\x00[“”‘’]`), "write straight quotes"},
	{regexp.MustCompile(`\x00[–—−]`), "write a plain - for minus"},
	{regexp.MustCompile(`\x00("[^"]*|'[^']*)$`), "the string is never closed"},
	{regexp.MustCompile(`\([^()]*\x00$`), "a ( is never closed; inside { }, YAML ends an expression at a comma unless you quote it"},
}

var firstToken = regexp.MustCompile(`^(\w+|\S)`)

// syntaxCause replaces the parser's message, which lists its grammar's tokens, with one for users.
func syntaxCause(message, before, after string) string {
	token := firstToken.FindString(strings.TrimSpace(after))
	switch {
	case strings.HasPrefix(message, "reserved identifier") && token != "if", token == "in":
		return token + " is a reserved word; a column needs another name to be used in an expression"
	case strings.HasPrefix(message, "invalid") && strings.HasSuffix(message, "literal"):
		return "the number does not fit in 64 bits"
	}
	cause := "unexpected " + quote(token)
	if token == "" {
		cause = "the expression ends too soon"
	}
	for _, h := range syntaxHints {
		if h.pattern.MatchString(before + "\x00" + after) {
			return cause + "; " + h.hint
		}
	}
	return cause
}
