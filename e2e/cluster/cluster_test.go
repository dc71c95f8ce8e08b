package cluster

import (
	"os"
	"testing"
)

// The steps share one release. Each makes its own pipelines and puts back what it has changed, so
// that -run 'Fleet/(install|upgrade|NAME)' repeats one.
func TestAFleet(t *testing.T) {
	kubeconfig := os.Getenv("E2E_KUBECONFIG")
	if kubeconfig == "" {
		t.Skip("this needs a cluster: use make e2e-cluster")
	}
	c := newCluster(t, kubeconfig)
	for _, step := range []struct {
		name string
		run  func(*rig)
	}{
		{"install by the guide", installByTheGuide},
		{"pods", podsHaveLeastRights},
		{"upgrade", upgradeLosesNothing},
		{"real rows", realRowsGiveKnownAnswers},
		{"stages", luaStagesGiveKnownAnswers},
		{"relay", relayServesEachSubscriberItsOwn},
		{"containment", callersReachOnlyTheirOwn},
		{"rolling update", updateGoesNodeByNode},
		{"bad update", badUpdateHalts},
		{"suspension", suspensionLosesNothing},
		{"relabelling", instancesFollowLabels},
		{"silence", silenceShows},
		{"outage", outageLosesNothing},
		{"revocation", revocationStopsOneNode},
		{"metrics", servicesGiveMetrics},
		{"evidence", evidenceVerifiesOffline},
		{"deletion with a node offline", deletionWaitsForNoNode},
		{"uninstall and reinstall", uninstallKeepsTheFleet},
		{"device plugin", kubeletHandsOverTheDevice},
		{"removal by the guide", removeByTheGuide},
	} {
		if !t.Run(step.name, c.step(step.run)) {
			if c.cause != nil { // again, as the pods' logs have pushed it off the screen
				t.Logf("%s: %.1000v", step.name, c.cause)
			}
			return
		}
	}
}

func (c *cluster) step(run func(*rig)) func(*testing.T) {
	return func(t *testing.T) {
		r := &rig{t, c}
		defer r.diagnose() // before the cleanups remove what it shows
		run(r)
	}
}
