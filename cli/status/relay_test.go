package status

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
	"tidelock.dev/tidelock/cli/view/viewtest"
)

func TestRelaysHaveTablesOfTheirOwn(t *testing.T) {
	pipeline, relay, broken := viewtest.Pipeline("ward", "Verified"), viewtest.Relay("ward", "Stale"), viewtest.Relay("broken", "")
	broken.Status = v1alpha1.StreamRelayStatus{}
	broken.Status.Progress = viewtest.Because(v1alpha1.ConditionStalled, "InvalidSpec", "")
	quiet := viewtest.Instance(relay, "a", "Stale", "PublisherQuiet")
	quiet.Status.Publishers, quiet.Status.Rows.Read, quiet.Status.Results.Verified = 2, 90, 4
	objects := view.Objects{
		Namespace: "plant", Pipelines: []*v1alpha1.StreamPipeline{pipeline}, Relays: []*v1alpha1.StreamRelay{relay},
		Instances: []*v1alpha1.PipelineInstance{viewtest.Instance(pipeline, "a", "Verified", "Verified"), quiet},
	}
	v := objects.View(time.Now())
	want := `PIPELINE | READY | VERDICT | TRUST | INSTANCES | WHY
ward | false | Verified | simulated | 1 | -

PIPELINE | NODE | VERDICT | TRUST | RESULTS | WHY
ward | a | Verified | simulated | - | -

RELAY | READY | VERDICT | TRUST | INSTANCES | CLIENTS | WHY
ward | false | Stale | simulated | 1 | 3 | -

RELAY | NODE | VERDICT | TRUST | PUBLISHERS | MESSAGES | VERDICTS | WHY
ward | a | Stale | simulated | 2 | 90 | 4 verified | PublisherQuiet

1 pipeline: 1 verified. 1 relay: 1 stale. 2 instances: 1 stale, 1 verified.
Start with: tidelock explain relay/ward@a -n plant
` + view.Notice + "\n"
	if diff := cmp.Diff(want, regexp.MustCompile(`  +`).ReplaceAllString(layout{}.text(v), " | ")); diff != "" {
		t.Error(diff)
	}
	text, err := json.Marshal(v)
	must(t, err)
	for _, part := range []string{`"relays":[{"namespace":"plant","name":"ward",`, `"broker":"mqtts://broker.example","clients":3`, `"pipeline":"relay/ward"`} {
		if !strings.Contains(string(text), part) {
			t.Errorf("%s is not in %s", part, text)
		}
	}

	objects.Relays, objects.Instances = []*v1alpha1.StreamRelay{broken}, objects.Instances[:1]
	if v := objects.View(time.Now()); v.OK || v.Worst().String() != "relay/broken" {
		t.Errorf("with a stalled relay, OK is %v and the worst is %v", v.OK, v.Worst())
	}
}
