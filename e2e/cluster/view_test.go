package cluster

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
	"tidelock.dev/tidelock/e2e/browser"
)

// status runs `tidelock status --check`, and returns its failure too.
func (r *rig) status() (status view.View, failed error) {
	output, failed := r.try("", "tidelock", "status", "--check", "-o", "json")
	if err := json.Unmarshal([]byte(output), &status); err != nil {
		r.Fatal(errors.Join(err, failed))
	}
	return status, failed
}

// statusIsGreen complains unless the check passes, with the step's two instances Verified.
func (r *rig) statusIsGreen() error {
	status, failed := r.status()
	for _, instance := range status.Instances {
		failed = errors.Join(failed, unless(instance.Verdict == v1alpha1.VerdictVerified, "%s is %s", instance.Node, instance.Verdict))
	}
	return errors.Join(failed, unless(len(status.Instances) == 2, "status has %d instances", len(status.Instances)))
}

func (r *rig) awaitGreen() {
	r.Helper()
	r.await("status is green", r.statusIsGreen)
}

// openPage shows `tidelock web` in a browser. Nothing reloads it.
func (r *rig) openPage() *browser.Page {
	web := r.start("tidelock", "web", "--listen", "127.0.0.1:0")
	r.await("tidelock web listens", func() error { return unless(strings.HasSuffix(web.Stdout(), "\n"), "%s", web.Stderr()) })
	return browser.Open(r.T, strings.TrimSpace(web.Stdout()))
}

func (r *rig) pageIsGreen(page *browser.Page) error {
	fleet := page.Fleet()
	return unless(fleet.Green && slices.Contains(fleet.GreenNodes, r.edges[0]) && slices.Contains(fleet.GreenNodes, r.edges[1]), "the page shows %+v", fleet)
}
