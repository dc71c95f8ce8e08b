package operator

import (
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

func TestAWantOfRoomIsWhyAnInstanceAndItsPipelineAreNotReady(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		proved, refused uint64
		want            string
	}{
		"it never ran":                  {0, 2, wire.SecureMemoryFull},
		"it ran before a restart":       {2, 2, wire.SecureMemoryFull},
		"an earlier budget was refused": {0, 1, reasonRollingOut},
	} {
		instance := &v1alpha1.PipelineInstance{Spec: v1alpha1.PipelineInstanceSpec{Node: "edge", Revision: 2}}
		failure := &wire.Failure{Revision: test.refused, Reason: wire.SecureMemoryFull, Message: "it needs 4Mi"}
		foldInstance(instance, &wire.InstanceReport{Revision: test.proved, State: wire.Stale, Failure: failure, ValidUntil: now}, true, now)
		s := summary{nodes: map[v1alpha1.Verdict][]string{}}
		s.add(instance, true)
		own, all := condition(instance.Status.Progress, v1alpha1.ConditionReady), s.readiness()
		if own.Reason != test.want || all.reason != test.want || s.counts.Running != 0 || strings.Contains(all.message, failure.Message) != (test.want == wire.SecureMemoryFull) {
			t.Errorf("%s: the instance has %+v, and the pipeline %+v", name, own, all)
		}
	}
}
