package relay

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"tidelock.dev/tidelock/client/login"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// maxShown subscribers get a command, and as many publishers. The others' differ only in the key and the topic.
const maxShown = 4

// commands returns what the clients whose keys are in the folder can paste, with the subscribers first.
func (t *trial) commands(file *plan.RelayFile) (lines []string) {
	publishes, subscribes := map[string][]string{}, map[string][]string{} // filters, by client
	for _, grant := range file.Access.List.Grants {
		if grant.Publishes {
			publishes[grant.Client] = append(publishes[grant.Client], grant.Filter)
		} else {
			subscribes[grant.Client] = append(subscribes[grant.Client], grant.Filter)
		}
	}
	var heard []string
	for _, client := range t.shownOf(file, subscribes) {
		words, own := []string{"-v"}, slices.Sorted(slices.Values(subscribes[client]))
		for _, filter := range own[:min(len(own), maxShown)] {
			words, heard = append(words, "-t", filter), append(heard, filter)
		}
		lines = append(lines, t.command("sub", client, words...))
	}
	for _, client := range t.shownOf(file, publishes) {
		own := slices.Sorted(slices.Values(publishes[client]))
		lines = append(lines, t.command("pub", client, "-t", topicFor(own, heard), "-m", "hello"))
	}
	return lines
}

// shownOf returns the file's first clients that have some of these filters, and their key in the folder.
func (t *trial) shownOf(file *plan.RelayFile, filters map[string][]string) (clients []string) {
	for _, client := range file.Clients {
		if t.held[client.Name] && filters[client.Name] != nil && len(clients) < maxShown {
			clients = append(clients, client.Name)
		}
	}
	return clients
}

// topicFor returns a topic that a publisher may use, and that as many subscribers hear as it easily finds.
func topicFor(own, heard []string) string {
	overlaps := func(filter string) bool {
		return slices.ContainsFunc(heard, func(other string) bool { _, overlap := wire.IntersectFilters(filter, other); return overlap })
	}
	filter := own[max(0, slices.IndexFunc(own, overlaps))]
	for _, other := range heard {
		both, _ := wire.IntersectFilters(filter, other)
		filter = cmp.Or(both, filter)
	}
	return strings.NewReplacer("+", "test", "#", "test").Replace(filter)
}

func (t *trial) command(verb, client string, more ...string) string {
	namespace, name, _ := strings.Cut(t.name, "/")
	words := []string{os.Args[0], "relay", verb, name}
	if namespace != "default" { // NAMESPACE/NAME would not do for a namespace called relay
		words = append(words, "--namespace", namespace)
	}
	words = slices.Concat(words, []string{"-L", t.broker.String()}, t.loginFlags,
		[]string{"--fleet-key", t.fleetKeyFile(), "--key", t.keyFile(client), "-q", "1"}, more)
	for i, word := range words {
		words[i] = quoteForShell(word)
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[-\w./:+,@]+$`)

func quoteForShell(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// loginFlags returns those that were given. None of them holds a secret.
func loginFlags(flags *pflag.FlagSet) (words []string) {
	for _, name := range login.Flags {
		if flags.Changed(name) {
			words = append(words, "--"+name, flags.Lookup(name).Value.String())
		}
	}
	return words
}

// showCommands prints those that are not yet in shown.
func (t *trial) showCommands(file *plan.RelayFile, shown map[string]bool) error {
	fresh := slices.DeleteFunc(t.commands(file), func(line string) bool { return shown[line] })
	if len(fresh) > 0 {
		t.say("in other terminals in this folder, start a subscriber and then a publisher:")
	}
	for _, line := range fresh {
		shown[line] = true
		if _, err := fmt.Fprintln(t.out, line); err != nil {
			return fmt.Errorf("printing the clients' commands: %w", err)
		}
	}
	return nil
}
