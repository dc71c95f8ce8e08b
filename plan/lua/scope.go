package lua

import "slices"

// A function holds what is in scope at some place in one.
type function struct {
	outer    *function
	variadic bool
	locals   []local
	labels   []mark
	// jumps are the gotos whose labels are still to come.
	jumps []mark
	loops int
	// blockLocals and blockJumps count those from before the innermost block.
	blockLocals, blockJumps int
}

type local struct {
	name     string
	constant bool
}

// A mark is a label or a goto, and how many locals are in scope there.
type mark struct {
	name           string
	offset, locals int
}

func (p *parser) declare(names ...string) {
	for _, name := range names {
		p.add(local{name: name})
	}
}

func (p *parser) add(locals ...local) {
	if p.locals = append(p.locals, locals...); len(p.locals) > maxLocals {
		p.fail("too many local variables (limit is %d)", maxLocals)
	}
}

// leave ends the scope of all but the first locals.
func (p *parser) leave(locals int) {
	p.locals = p.locals[:locals]
	for i := range p.jumps {
		p.jumps[i].locals = min(p.jumps[i].locals, locals)
	}
}

// block reads statements, and then any tail that is still in their scope.
func (p *parser) block(tail func()) {
	labels, outerLocals, outerJumps := p.labels, p.blockLocals, p.blockJumps
	p.blockLocals, p.blockJumps = len(p.locals), len(p.jumps)
	for !slices.Contains(closer, p.kind) && p.kind != "return" {
		p.statement()
	}
	if p.accept("return") {
		leave := p.nest()
		if !slices.Contains(closer, p.kind) && p.kind != ";" {
			p.expressions()
		}
		p.accept(";")
		leave()
	}
	if tail != nil {
		tail()
	}
	p.leave(p.blockLocals)
	p.labels, p.blockLocals, p.blockJumps = labels, outerLocals, outerJumps
}

func (p *parser) loop(tail func()) {
	p.loops++
	p.block(tail)
	p.loops--
}

// assign refuses a constant. The variable is empty for a table's entry.
func (p *parser) assign(variable string, at token) {
	for f := p.function; f != nil && variable != ""; f = f.outer {
		for _, local := range slices.Backward(f.locals) {
			if local.name == variable && local.constant {
				p.failAt(at.start, "attempt to assign to const variable '%s'", variable)
			} else if local.name == variable {
				return
			}
		}
	}
}

func called(name string) func(mark) bool { return func(m mark) bool { return m.name == name } }

func (p *parser) jump(label string, at token) {
	if !slices.ContainsFunc(p.labels, called(label)) {
		p.jumps = append(p.jumps, mark{label, at.start, len(p.locals)})
	}
}

func (p *parser) label(at token) {
	label := mark{p.name(), at.start, len(p.locals)}
	for p.expect("::"); p.kind == ";" || p.kind == "::"; {
		p.statement()
	}
	if i := slices.IndexFunc(p.labels, called(label.name)); i >= 0 {
		p.failAt(at.start, "label '%s' already defined on line %d", label.name, p.lineAt(p.labels[i].offset))
	}
	if slices.Contains(closer, p.kind) && p.kind != "until" {
		label.locals = p.blockLocals // at the end of its block, no local of that is in scope
	}
	p.labels = append(p.labels, label)
	pending := p.jumps[p.blockJumps:]
	for _, jump := range pending {
		if jump.name == label.name && jump.locals < label.locals {
			p.failAt(jump.offset, "goto %s jumps into the scope of local '%s'", jump.name, p.locals[jump.locals].name)
		}
	}
	p.jumps = p.jumps[:p.blockJumps+len(slices.DeleteFunc(pending, called(label.name)))]
}

// resolved ends a function.
func (p *parser) resolved() {
	if len(p.jumps) > 0 {
		p.failAt(p.jumps[0].offset, "no visible label '%s' for goto", p.jumps[0].name)
	}
}
