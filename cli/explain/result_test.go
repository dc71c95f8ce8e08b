package explain

import (
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"tidelock.dev/tidelock/api/v1alpha1"
)

func TestALocalDayIsFoundByItsInstants(t *testing.T) {
	var spec v1alpha1.StreamPipelineSpec
	err := yaml.UnmarshalStrict([]byte(`{sources: [{name: in, fields: [{name: v, type: int64}]}], window: {size: 1d, zone: Europe/Berlin}}`), &spec)
	if err != nil {
		t.Fatal(err)
	}
	start, end, err := windowAt(&spec, time.Date(2024, 3, 30, 23, 30, 0, 0, time.UTC))
	if err != nil || !start.Equal(time.Date(2024, 3, 30, 23, 0, 0, 0, time.UTC)) || end.Sub(start) != 23*time.Hour {
		t.Errorf("the window is from %v to %v, with the error %v", start, end, err)
	}
}
