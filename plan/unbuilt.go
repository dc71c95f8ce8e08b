package plan

import "tidelock.dev/tidelock/api/v1alpha1"

// refuseUnbuilt names the first thing that the API declares and the compiler does not build.
func refuseUnbuilt(spec *v1alpha1.StreamPipelineSpec) error {
	for i := range spec.Steps {
		if spec.Steps[i].Lua != nil {
			return stepsPath.index(i).key("lua").errorf("the lua step is not built yet")
		}
	}
	return nil
}
