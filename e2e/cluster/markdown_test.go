package cluster

import (
	"regexp"
	"strings"
	"testing"
)

// A typed command is a line of a console block that starts with "$ ", with the output shown below it.
type typed struct {
	command string
	output  []string
}

// commandsOf returns the commands under each heading. Blocks in other languages are not to be run.
func commandsOf(markdown string) map[string][]*typed {
	sections, heading, block := map[string][]*typed{}, "", ""
	var last *typed
	for line := range strings.SplitSeq(markdown, "\n") {
		switch {
		case strings.HasPrefix(line, "```") && block == "":
			block, last = line, nil
		case line == "```":
			block = ""
		case block == "" && strings.HasPrefix(line, "#"):
			heading = strings.TrimLeft(line, "# ")
		case block != "```console":
		case strings.HasPrefix(line, "$ "):
			last = &typed{command: line[2:]}
			sections[heading] = append(sections[heading], last)
		case strings.HasSuffix(last.command, `\`):
			last.command += "\n" + line
		default:
			last.output = append(last.output, line)
		}
	}
	return sections
}

// lacks returns the first line that the guide shows and the output does not have, in that order.
// The width of a space does not count, and "…" stands for any text.
func (c *typed) lacks(output string) string {
	for _, shown := range c.output {
		words := strings.Fields(regexp.QuoteMeta(shown))
		if len(words) == 0 || shown == "…" {
			continue
		}
		pattern := `(?m)^[ \t]*` + strings.ReplaceAll(strings.Join(words, `[ \t]+`), "…", ".*") + `[ \t]*$`
		found := regexp.MustCompile(pattern).FindStringIndex(output)
		if found == nil {
			return shown
		}
		output = output[found[1]:]
	}
	return ""
}

func TestOutputMustHaveWhatTheGuideShows(t *testing.T) {
	sections := commandsOf("# A\n```sh\n# B\n$ no\n```\n```console\n$ list \\\n  -a\nNAME  KEY\n…\nx.y   sha256:…\n```\n")
	if len(sections) != 1 || len(sections["A"]) != 1 || sections["A"][0].command != "list \\\n  -a" {
		t.Fatalf("found %v", sections)
	}
	for output, want := range map[string]string{
		"NAME KEY\nother\nx.y sha256:01\n": "",
		"NAME KEY\nxzy sha256:01\n":        "x.y   sha256:…",
		"x.y sha256:01\nNAME KEY\n":        "x.y   sha256:…",
		"NAME KEY AGE\nx.y sha256:01\n":    "NAME  KEY",
	} {
		if got := sections["A"][0].lacks(output); got != want {
			t.Errorf("%q lacks %q, and not %q", output, want, got)
		}
	}
}
