// Package lua checks the syntax of Lua 5.4, so that the compiler can stay pure Go. It runs nothing: the TA compiles
// the code again with Lua's own parser, which the tests in e2e/lua hold this one to.
package lua

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// maxDepth bounds nested blocks and expressions. The TA's parser takes a few more.
	maxDepth = 100
	// maxLocals is Lua's limit for one function.
	maxLocals = 200
)

// An Error is a fault in the code. Its message is one line of printable text.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// A Body is what is known of some code that is well formed.
type Body struct {
	fields []string
	// whole says that the last parameter is used other than by row.name.
	whole bool
}

// MayRead reports whether the code could tell if its last parameter, a table, had no such field.
func (b *Body) MayRead(field string) bool { return b.whole || slices.Contains(b.fields, field) }

// Check parses the body of a function with these parameters, of which there is at least one.
func Check(code string, parameters ...string) (body *Body, fault *Error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *Error:
			body, fault = nil, r
		default:
			panic(r)
		}
	}()
	p := &parser{scanner: scanner{code: code}, row: parameters[len(parameters)-1], function: &function{variadic: true}}
	p.declare(parameters...)
	p.next()
	p.block(nil)
	if p.kind != eof {
		p.fail("the end of the code expected")
	}
	p.resolved()
	return &p.body, nil
}

type parser struct {
	scanner
	*function
	row   string
	body  Body
	depth int
}

var (
	unary  = strings.Fields("not - ~ #")
	closer = strings.Fields("else elseif end until " + eof)
	// binding has each binary operator's priority. Only nesting depends on it here.
	binding = map[string]int{
		"or": 1, "and": 2, "<": 3, ">": 3, "<=": 3, ">=": 3, "~=": 3, "==": 3, "|": 4, "~": 5, "&": 6, "<<": 7, ">>": 7,
		"..": 9, "+": 10, "-": 10, "*": 11, "/": 11, "//": 11, "%": 11, "^": 14,
	}
)

const unaryBinding = 12

func (p *parser) accept(kind string) bool {
	found := p.kind == kind
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(kind string) {
	if !p.accept(kind) {
		p.fail("'%s' expected", kind)
	}
}

// match expects what closes an earlier token.
func (p *parser) match(kind string, open token) {
	if p.kind != kind && p.lineAt(open.start) != p.lineAt(p.end) {
		p.fail("'%s' expected (to close '%s' at line %d)", kind, open.kind, p.lineAt(open.start))
	}
	p.expect(kind)
}

func (p *parser) name() string {
	spelling := p.spelling()
	if !p.accept(name) {
		p.fail("a name expected")
	}
	return spelling
}

func (p *parser) nest() (leave func()) {
	if p.depth++; p.depth > maxDepth {
		p.fail("nested more than %d deep", maxDepth)
	}
	return func() { p.depth-- }
}

func (p *parser) statement() {
	defer p.nest()()
	open := p.token
	switch {
	case p.accept(";"):
	case p.accept("if"):
		for more := true; more; more = p.accept("elseif") {
			p.expression()
			p.expect("then")
			p.block(nil)
		}
		if p.accept("else") {
			p.block(nil)
		}
		p.match("end", open)
	case p.accept("while"):
		p.expression()
		p.expect("do")
		p.loop(nil)
		p.match("end", open)
	case p.accept("do"):
		p.block(nil)
		p.match("end", open)
	case p.accept("for"):
		p.forLoop()
		p.match("end", open)
	case p.accept("repeat"):
		p.loop(func() {
			p.match("until", open)
			p.expression()
		})
	case p.accept("function"):
		p.namedFunction(open)
	case p.accept("local"):
		p.local()
	case p.accept("::"):
		p.label(open)
	case p.accept("goto"):
		p.jump(p.name(), open)
	case p.accept("break"):
		if p.loops == 0 {
			p.failAt(open.start, "break outside a loop")
		}
	default:
		p.assignmentOrCall()
	}
}

func (p *parser) forLoop() {
	names := []string{"", "", "", p.name()} // a loop has locals of its own
	if p.accept("=") {
		p.expression()
		p.expect(",")
		if p.expression(); p.accept(",") {
			p.expression()
		}
	} else {
		if p.kind != "," && p.kind != "in" {
			p.fail("'=' or 'in' expected")
		}
		for names = append(names, ""); p.accept(","); {
			names = append(names, p.name())
		}
		p.expect("in")
		p.expressions()
	}
	p.expect("do")
	outer := p.locals
	p.declare(names...)
	p.loop(nil)
	p.leave(len(outer))
}

func (p *parser) namedFunction(open token) {
	target := p.variable()
	for p.accept(".") {
		target = ""
		p.name()
	}
	var self []string
	if p.accept(":") {
		target, self = "", []string{"self"}
		p.name()
	}
	p.functionBody(open, self)
	p.assign(target, open)
}

func (p *parser) local() {
	open := p.token
	if p.accept("function") {
		p.declare(p.name())
		p.functionBody(open, nil)
		return
	}
	var locals []local
	closes := false
	for more := true; more; more = p.accept(",") {
		declared := local{name: p.name()}
		if declared.constant = p.accept("<"); declared.constant {
			attribute := p.name()
			if p.expect(">"); attribute != "const" && attribute != "close" {
				p.failAt(open.start, "unknown attribute '%s'", attribute)
			}
			if attribute == "close" && closes {
				p.failAt(open.start, "multiple to-be-closed variables in local list")
			}
			closes = closes || attribute == "close"
		}
		locals = append(locals, declared)
	}
	if p.accept("=") {
		p.expressions()
	}
	p.add(locals...)
}

func (p *parser) functionBody(open token, parameters []string) {
	p.function = &function{outer: p.function}
	p.expect("(")
	for more := p.kind != ")"; more; more = !p.variadic && p.accept(",") {
		if p.variadic = p.accept("..."); !p.variadic {
			parameters = append(parameters, p.name())
		}
	}
	p.declare(parameters...)
	p.expect(")")
	p.block(nil)
	p.match("end", open)
	p.resolved()
	p.function = p.outer
}

func (p *parser) assignmentOrCall() {
	open := p.token
	last, variable := p.suffixed()
	if p.kind != "=" && p.kind != "," {
		if last != call {
			p.fail("syntax error")
		}
		return
	}
	for depth := p.depth; ; last, variable = p.suffixed() {
		if last != place {
			p.fail("syntax error")
		}
		if p.assign(variable, open); !p.accept(",") {
			p.expect("=")
			p.expressions()
			p.depth = depth
			return
		}
		p.nest() // Lua's parser calls itself for each target
	}
}

// A suffix says what an expression ends with.
type suffix int

const (
	place suffix = iota
	call
	parenthesis
)

// variable reads a name, and notes what that does with the row. A local of the same name can only add to that.
func (p *parser) variable() string {
	variable := p.name()
	if ahead := p.scanner; variable == p.row {
		if ahead.next(); p.kind == "." && ahead.kind == name {
			p.body.fields = append(p.body.fields, ahead.spelling())
		} else {
			p.body.whole = true
		}
	}
	return variable
}

// suffixed reads a name or a parenthesis with all its indexes and calls. It also returns a name that has none.
func (p *parser) suffixed() (last suffix, variable string) {
	switch open := p.token; {
	case p.kind == name:
		variable = p.variable()
	case p.accept("("):
		p.expression()
		p.match(")", open)
		last = parenthesis
	default:
		p.fail("unexpected symbol")
	}
	for ; ; variable = "" {
		switch {
		case p.accept("."):
			p.name()
			last = place
		case p.accept("["):
			p.expression()
			p.expect("]")
			last = place
		case p.accept(":"):
			if p.name(); !p.arguments() {
				p.fail("function arguments expected")
			}
			last = call
		case p.arguments():
			last = call
		default:
			return last, variable
		}
	}
}

func (p *parser) arguments() bool {
	open := p.token
	if !p.accept("(") {
		return p.accept(text) || p.table()
	}
	if p.kind != ")" {
		p.expressions()
	}
	p.match(")", open)
	return true
}

func (p *parser) table() bool {
	open := p.token
	if !p.accept("{") {
		return false
	}
	for more := true; more && p.kind != "}"; more = p.accept(",") || p.accept(";") {
		if p.kind == name && p.peek() == "=" {
			p.next()
			p.next()
		} else if p.accept("[") {
			p.expression()
			p.expect("]")
			p.expect("=")
		}
		p.expression()
	}
	p.match("}", open)
	return true
}

func (p *parser) expressions() {
	for p.expression(); p.accept(","); {
		p.expression()
	}
}

func (p *parser) expression() { p.operand(0) }

// operand reads an expression whose operators all bind more tightly than this.
func (p *parser) operand(least int) {
	defer p.nest()()
	switch open := p.token; {
	case slices.Contains(unary, p.kind):
		p.next()
		p.operand(unaryBinding)
	case p.kind == "...":
		if !p.variadic {
			p.fail("cannot use '...' outside a vararg function")
		}
		p.body.whole = p.body.whole || p.outer == nil // where it stands for the parameters
		p.next()
	case p.accept("function"):
		p.functionBody(open, nil)
	case p.accept(number), p.accept(text), p.accept("nil"), p.accept("true"), p.accept("false"), p.table():
	default:
		p.suffixed()
	}
	for binding[p.kind] > least {
		right := binding[p.kind]
		if p.kind == ".." || p.kind == "^" {
			right--
		}
		p.next()
		p.operand(right)
	}
}
