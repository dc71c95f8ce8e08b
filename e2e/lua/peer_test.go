package lua

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	syntax "tidelock.dev/tidelock/plan/lua"
)

// plain runs a script in Debian's interpreter, and returns the lines that it prints.
func plain(t *testing.T, script, input string) []string {
	command := exec.Command("lua5.4", write(t, t.TempDir(), "script.lua", script))
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("lua5.4, which make test installs: %v\n%s", err, output)
	}
	return strings.Split(strings.TrimSuffix(string(output), "\n"), "\n")
}

// The TA has no C library, so its numbers, formats and character classes are our own code.
func TestTheLibrariesAgreeWithPlainLua(t *testing.T) {
	t.Parallel()
	code := read(t, "e2e", "lua", "testdata", "libraries.lua")
	const count = 3000
	want := plain(t, fmt.Sprintf("local function step(row) %s end for n = 1, %d do print(step({n = n}).out) end", code, count), "")
	got, err := csv.NewReader(strings.NewReader(runner(t, "--lanes 1").Libraries(t, count))).ReadAll()
	if check(t, err); len(got) != count+1 {
		t.Fatalf("got %d lines", len(got))
	}
	for n, line := range got[1:] {
		if line[0] != want[n] {
			t.Fatalf("row %d gives\n%s\nand plain Lua\n%s", n+1, line[0], want[n])
		}
	}
}

// The compiler has a parser of its own. It must take what Lua takes, in code that has a word or two changed at random.
func TestTheSyntaxCheckAgreesWithPlainLua(t *testing.T) {
	t.Parallel()
	samples := strings.Split(read(t, "e2e", "lua", "testdata", "syntax.txt"), "\n")
	words := strings.Fields(strings.Join(samples, " ") + ` " ' \ [[ ]] [= --[[ -- 0x 1e 1..2 .5 @ "\x4" "\u{}" "\300" é`)
	random, count := rand.New(rand.NewPCG(5, 6)), 20_000
	if *full {
		count = 500_000
	}
	codes := make([]string, count)
	for i := range codes {
		sample := strings.Split(samples[i%len(samples)], " ")
		for range random.IntN(3) {
			at, word := random.IntN(len(sample)), words[random.IntN(len(words))]
			sample[at] = []string{"", word, sample[at] + " " + word, sample[at] + word, sample[random.IntN(len(sample))]}[random.IntN(5)]
		}
		codes[i] = strings.Join(sample, " ")
	}
	answers := plain(t, `for code in io.lines() do print(load("local row = ...; " .. code) ~= nil) end`, strings.Join(codes, "\n")+"\n")
	taken := 0
	for i, code := range codes {
		_, fault := syntax.Check(code, "row")
		if strconv.FormatBool(fault == nil) != answers[i] {
			t.Fatalf("%s\nLua takes it: %s. The check says: %v", code, answers[i], fault)
		} else if fault == nil {
			taken++
		}
	}
	if taken < count/4 || taken > 3*count/4 {
		t.Errorf("%d of %d are well formed, so the test shows little", taken, count)
	}
}
