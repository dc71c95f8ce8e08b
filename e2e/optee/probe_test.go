package optee

import (
	"testing"

	"tidelock.dev/tidelock/node-agent/probe"
)

// Under emulation the figures mean nothing, so this asks only that each is there.
// The simulated TA in the guest's test program is not for ARM, so the TEE stands on both sides.
func TestAProbeTakesEveryMeasurement(t *testing.T) {
	report := must(probe.Run(t.Context(), probe.Options{TEE: backend, Time: probe.LeastTime, Outside: device}))(t)
	t.Logf("%+v", report)
	for _, s := range []probe.Spread{report.Switch, report.Inside, report.Outside, report.Ratio} {
		if s.Samples < 3 || s.P25 <= 0 || s.P25 > s.Median || s.Median > s.P75 {
			t.Errorf("a spread is %+v", s)
		}
	}
	if report.TEE != backend || report.SlowdownPaced.Samples < 3 || report.SlowdownBusy.Samples < 3 {
		t.Error("the report is not whole")
	}
}
