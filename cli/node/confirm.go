package node

import (
	"bufio"
	"errors"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func onTerminal(cmd *cobra.Command) bool {
	stdin, ok := cmd.InOrStdin().(*os.File)
	return ok && term.IsTerminal(int(stdin.Fd()))
}

func confirm(cmd *cobra.Command, question string) error {
	cmd.PrintErrf("%s [y/N] ", question)
	answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no answer is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was approved")
	}
	return nil
}

var plainWord = regexp.MustCompile(`^[-\w./:@=,]+$`)

// commandFor repeats the flags that choose the cluster, so that the command cannot go to another. It never repeats a credential.
func commandFor(cmd *cobra.Command, args ...string) string {
	line := cmd.CommandPath() + " " + strings.Join(args, " ")
	for _, name := range []string{"kubeconfig", "context", "cluster", "user", "server"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			line += " --" + name + " " + shellWord(flag.Value.String())
		}
	}
	return line
}

func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
