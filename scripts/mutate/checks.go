package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"regexp"
	"strings"
)

// A check is a statement that objects to something, a call of one that may, or one term of what a lineage must meet.
var (
	objects = regexp.MustCompile(`^(\w+\.)+(check|require|blame|notice|spoil|reject|overload|findDropped|writeOff|keepOpen|placeFault|findQuiet)\w*\(|^r\.add\(|^b\.Tally\.\w+\.add\(|^r\.incorrect = |^verdict\.State = wire\.(Incorrect|Partial|Stale)|^l\.retire\(`)
	refuses = regexp.MustCompile(`^return (?:nil, |Audit{}, |wire\.Key{}, )?(&trouble|&objection|errors\.New|errors\.Join|fmt\.Errorf|faulty|newFlaw|l\.certificate\.Key\.Verify|"audit segments|"the bytes|took\.from\.flaw|inheritance{stage: index, fault)`)
)

// A mutant is a file without one check.
type mutant struct {
	file string
	line int
	what string
	// sources are ways to take the check out. The first that compiles counts.
	sources []string
}

func (m mutant) String() string { return fmt.Sprintf("%s:%d: %.90s", m.file, m.line, m.what) }

// zeroed turns a function's last objection into none.
const zeroed = "\nfunc zeroed[T any](T) (zero T) { return zero }\n"

func mutantsOf(file string) (mutants []mutant, err error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	source, positions := string(content), token.NewFileSet()
	tree, err := parser.ParseFile(positions, file, content, 0)
	if err != nil {
		return nil, err
	}
	offset := func(pos token.Pos) int { return positions.Position(pos).Offset }
	text := func(node ast.Node) string { return source[offset(node.Pos()):offset(node.End())] }
	wrap := func(node ast.Node, before, after string) string {
		return source[:offset(node.Pos())] + before + text(node) + after + source[offset(node.End()):]
	}
	add := func(node ast.Node, sources ...string) {
		mutants = append(mutants, mutant{file, positions.Position(node.Pos()).Line, strings.Join(strings.Fields(text(node)), " "), sources})
	}

	ast.Inspect(tree, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.ExprStmt, *ast.AssignStmt:
			if objects.MatchString(text(node)) {
				add(node, wrap(node, "func() { if false { ", " } }()"))
			}
		case *ast.ReturnStmt:
			if refuses.MatchString(text(node)) {
				add(node, wrap(node, "if false { ", " }"), wrap(node.Results[len(node.Results)-1], "zeroed(", ")")+zeroed)
			}
		case *ast.CallExpr:
			if strings.HasSuffix(text(node.Fun), ".require") && len(terms(node.Args[0])) > 1 {
				for _, term := range terms(node.Args[0]) {
					add(term, wrap(term, "(true || ", ")"))
				}
			}
		}
		return true
	})
	return mutants, nil
}

// terms splits a condition at each &&.
func terms(condition ast.Expr) []ast.Expr {
	if both, ok := condition.(*ast.BinaryExpr); ok && both.Op == token.LAND {
		return append(terms(both.X), terms(both.Y)...)
	}
	return []ast.Expr{condition}
}
