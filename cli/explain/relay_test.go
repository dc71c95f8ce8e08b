package explain

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
	"tidelock.dev/tidelock/cli/view/viewtest"
)

func TestAdviceOnARelaySpeaksOfNoPipeline(t *testing.T) {
	unfit := regexp.MustCompile(`(?i)\b(rows?|windows?|senders?|readers?|frames?|streampipeline)\b|\{[a-z]+\}|does not know`)
	for _, reason := range strings.Fields(`Verified NoResults NoReport NotCertified NotStarted BrokerUnreachable InstanceFailed Acknowledged Suspended
		VerifierBehind VerifierSilent CertificateRevoked NodeQuiet EvidenceOverdue SecureMemoryFull DiskFull PublisherQuiet MessagesMissing ResultLate RolledBack Overloaded
		RevisionOutdated EvidenceRejected`) {
		relay := viewtest.Relay("ward", "Stale")
		i := viewtest.Instance(relay, "edge-1", "Stale", reason)
		if _, isFinding := findingAdvice[reason]; isFinding {
			i.Status.Findings = []v1alpha1.Finding{{Reason: reason, Sender: "bed-7", Frames: "3"}}
		}
		v := (&view.Objects{Relays: []*v1alpha1.StreamRelay{relay}, Instances: []*v1alpha1.PipelineInstance{i}}).View(time.Now())
		e, err := Of(v, v.Instances[0].Subject(), time.Now())
		must(t, err)
		if word := unfit.FindString(e.text()); word != "" {
			t.Errorf("%s says %q:\n%s", reason, word, e.text())
		}
	}
}
