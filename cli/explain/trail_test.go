package explain

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
	"tidelock.dev/tidelock/cli/view/viewtest"
)

// A chain is sites@edge, which middle@hub reads, which total@top reads. A pipeline's UID is its name.
type chain struct {
	view.Objects
	site, middle, total *v1alpha1.PipelineInstance
}

func newChain() *chain {
	c := &chain{}
	add := func(name, node string) *v1alpha1.PipelineInstance {
		p := viewtest.Pipeline(name, "Verified")
		p.UID = types.UID(name)
		i := viewtest.Instance(p, node, "Verified", "Verified")
		i.Status.Frontier, i.Status.Results.Verified = minute(9), 9
		c.Pipelines, c.Instances = append(c.Pipelines, p), append(c.Instances, i)
		return i
	}
	c.site, c.middle, c.total = add("sites", "edge"), add("middle", "hub"), add("total", "top")
	return c
}

func peer(i *v1alpha1.PipelineInstance) v1alpha1.Peer {
	if i == nil {
		return v1alpha1.Peer{}
	}
	return v1alpha1.Peer{Pipeline: i.Spec.Pipeline, PipelineUID: i.Spec.PipelineUID, Node: i.Spec.Node}
}

func stands(i *v1alpha1.PipelineInstance, verdict v1alpha1.Verdict, reason string, because *v1alpha1.PipelineInstance) {
	i.Status.Verdict, i.Status.Progress, i.Status.Peer = verdict, viewtest.Because(v1alpha1.ConditionVerified, reason, ""), peer(because)
}

func finds(i *v1alpha1.PipelineInstance, reason string, window int, because *v1alpha1.PipelineInstance) {
	f := finding(reason, window)
	if f.Upstream = peer(because); because != nil {
		f.Upstream.Verdict = int64(window)
	}
	i.Status.Findings = append(i.Status.Findings, f)
}

func TestTheTrailLeadsToTheNodeAtFault(t *testing.T) {
	cheats := func(c *chain) {
		finds(c.site, "FrameMissing", 4, nil)
		finds(c.site, "FramesLost", 4, nil)
		finds(c.site, "ClosedEarly", 6, nil)
		finds(c.middle, "UpstreamIncorrect", 4, c.site)
		finds(c.total, "UpstreamIncorrect", 4, c.middle)
	}
	offline := func(c *chain) {
		stands(c.site, "Stale", "NodeQuiet", nil)
		stands(c.middle, "Stale", "UpstreamStale", c.site)
		stands(c.total, "Stale", "UpstreamStale", c.middle)
	}
	for sentence, test := range map[string]struct {
		arrange     func(*chain)
		subject     string
		window      int
		trail, says string
	}{
		"a site is offline": {offline, "total@top", 0, "[middle@hub UpstreamStale sites@edge NodeQuiet]",
			"It arose in pipeline sites on node edge. Node top is not to blame"},
		"a window waits for it":                        {offline, "total@top", 9, "[middle@hub UpstreamStale sites@edge NodeQuiet]", "--field-selector spec.nodeName=edge"},
		"an earlier one did not":                       {offline, "total@top", 3, "[]", "is Verified"},
		"a result rests on a cheat, in its own window": {cheats, "total@top", 4, "[middle@hub UpstreamIncorrect sites@edge FrameMissing]", "tidelock node revoke edge"},
		"the cheat was revoked": {func(c *chain) { cheats(c); c.Instances = c.Instances[1:] }, "total@top", 4,
			"[middle@hub UpstreamIncorrect sites@edge InstanceGone]", "tidelock explain pipeline/sites -n plant"},
		"its pipeline was made again": {func(c *chain) { cheats(c); c.site.Spec.PipelineUID = "new" }, "total@top", 4,
			"[middle@hub UpstreamIncorrect sites@edge InstanceGone]", "there or beyond"},
		"the finding has made room for others": {func(c *chain) { cheats(c); c.middle.Status.Findings = nil }, "total@top", 4,
			"[middle@hub FindingNotOnRecord]", "findings of verdict 4"},
		"back-pressure leads downstream": {func(c *chain) {
			stands(c.site, "Stale", "HeldBack", c.middle)
			stands(c.middle, "Stale", "FallingBehind", c.site)
		}, "sites@edge", 0, "[middle@hub FallingBehind]", "It arose in pipeline middle on node hub"},
		"falling behind is an instance's own": {func(c *chain) { stands(c.middle, "Stale", "FallingBehind", c.site) }, "middle@hub", 0, "[]", "more workers"},
		"two that wait for each other": {func(c *chain) {
			stands(c.site, "Stale", "HeldBack", c.middle)
			stands(c.middle, "Stale", "UpstreamStale", c.site)
		}, "sites@edge", 0, "[middle@hub UpstreamStale]", "The trail ends"},
		"a pipeline lacks an instance": {func(c *chain) {
			stands(c.total, "Stale", "NotLinked", nil)
			c.total.Status.Peer.Pipeline = "middle"
		}, "total@top", 0, "[pipeline/middle RolledOut]", "lacks an instance"},
		"a link that began again is no sender's death": {func(c *chain) {
			stands(c.total, "Partial", "SenderRestarted", nil)
			c.total.Status.Findings = []v1alpha1.Finding{{Reason: "SenderRestarted", Sender: "pipeline:in:hub"}}
		}, "total@top", 0, "[]", "What to do\n  1. Look for a change to the pipeline that this one reads, or to its readBy. Later windows are whole again.\n\n"},
		"only names get into commands": {func(c *chain) { offline(c); c.total.Status.Peer.Node = "a; rm" }, "total@top", 0, "[]", "UpstreamStale"},
	} {
		c, now := newChain(), time.Now()
		test.arrange(c)
		s, err := Parse(viewtest.Namespace, test.subject)
		must(t, err)
		e, err := Of(c.View(now), s, now)
		if test.window > 0 {
			e, err = OfResult(c.View(now), s, minute(test.window).Time, now)
		}
		must(t, err)
		var trail []string
		for _, hop := range e.Trail {
			trail = append(trail, hop.String(), hop.Reason)
		}
		if text := e.text(); fmt.Sprint(trail) != test.trail || !strings.Contains(text, test.says) || strings.Contains(text, "revoke "+s.Node) {
			t.Errorf("%s: the trail is %v:\n%s", sentence, trail, text)
		}
	}
}

func TestEachReasonOfALinkHasAdvice(t *testing.T) {
	for reason := range documented(t, "resources.md", "Links") {
		if len(linkAdvice[reason].Next) == 0 {
			t.Errorf("explain has no advice for %s", reason)
		}
	}
}
