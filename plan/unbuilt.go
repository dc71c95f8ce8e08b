package plan

import "tidelock.dev/tidelock/api/v1alpha1"

// refuseUnbuilt names the first thing that the API declares and the compiler does not build.
// Steps come first, as a second source is usually there for the sake of a join or a union.
func refuseUnbuilt(spec *v1alpha1.StreamPipelineSpec) error {
	for i := range spec.Steps {
		for _, action := range actionsOf(&spec.Steps[i]) {
			if action.present && action.compile == nil {
				return stepsPath.index(i).key(action.name).errorf(
					"the %s step is not built yet; filter, map, select and aggregate are", action.name)
			}
		}
	}
	for i, source := range spec.Sources {
		switch at := path("spec.sources").index(i); {
		case i > 0:
			return at.errorf("several sources are not built yet; one source can have many senders")
		case source.MQTT != nil:
			return at.key("mqtt").errorf("mqtt sources are not built yet")
		case source.Pipeline != nil:
			return at.key("pipeline").errorf("pipeline sources are not built yet")
		case source.IdleTimeout != "":
			return at.key("idleTimeout").errorf("idleTimeout is not built yet; a window waits for every sender")
		}
	}
	if spec.Window != nil && spec.Window.Zone != "" {
		return path("spec.window.zone").errorf("window.zone is not built yet; windows are aligned to the Unix epoch in UTC")
	}
	return nil
}

var unbuiltAggregates = []string{"stddev", "median", "quantile", "countDistinct", "first", "last"}
