package cluster

import (
	"regexp"
	"slices"
	"strings"

	"tidelock.dev/tidelock/e2e/program"
)

// onlyLooks matches the commands that a user would type again until the cluster has caught up.
var onlyLooks = regexp.MustCompile(`^((kubectl )?tidelock (status|explain)|kubectl (-n \S+ )?get) ?[^>|]*$`)

// guide returns docs/install.md's commands, with this cluster's names for the guide's nodes.
func (r *rig) guide() map[string][]*typed {
	names := strings.NewReplacer("node1", r.centre, "node2", r.edges[0], "node3", r.edges[1])
	return commandsOf(names.Replace(r.read(program.Root(r, "docs", "install.md"))))
}

// follow types the commands under some of the guide's headings. Each must succeed, and print what the guide shows.
func (r *rig) follow(headings ...string) {
	r.Helper()
	guide := r.guide()
	for _, heading := range headings {
		if len(guide[heading]) == 0 {
			r.Fatalf("the guide has no commands under %q", heading)
		}
		r.followed = append(r.followed, heading)
		for _, c := range guide[heading] {
			r.Log("$", c.command)
			r.enter(c)
		}
	}
}

func (r *rig) enter(c *typed) {
	r.Helper()
	compare := func(output string) error {
		return unless(c.lacks(output) == "", "the guide shows\n%s\nbut it printed\n%s", c.lacks(output), output)
	}
	if command, ok := strings.CutSuffix(c.command, " &"); ok {
		background := r.start("bash", "-c", "exec 2>&1; exec "+command)
		r.await("it has started", func() error { return compare(background.Stdout()) })
		return
	}
	once := func() error {
		output, err := r.try("", "bash", "-e", "-o", "pipefail", "-c", "exec 2>&1\n"+c.command+"\nenv -0 >.environment")
		if err != nil {
			return err
		}
		r.environment = strings.Split(strings.TrimSuffix(r.read(r.path(".environment")), "\x00"), "\x00")
		return compare(output)
	}
	if onlyLooks.MatchString(c.command) {
		r.await("it prints what the guide shows", once)
	} else {
		r.check(once())
	}
}

// expectWholeGuideFollowed keeps a new section from going untested.
func (r *rig) expectWholeGuideFollowed() {
	for heading := range r.guide() {
		if !slices.Contains(r.followed, heading) {
			r.Errorf("no step has followed the guide's %q", heading)
		}
	}
}

// shows waits until a command's output has all of these texts.
func (r *rig) shows(command []string, texts ...string) {
	r.Helper()
	r.await(strings.Join(command, " ")+" shows "+strings.Join(texts, " and "), func() error {
		output, err := r.try("", command...)
		if err != nil {
			return err
		}
		return unless(!slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(output, text) }), "it printed\n%s", output)
	})
}
