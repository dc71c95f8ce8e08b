package cluster

import "strings"

// diagnose logs the state of the cluster, if the step has failed.
func (r *rig) diagnose() {
	if !r.Failed() {
		return
	}
	show := func(lines int, words ...string) {
		output, err := r.try("", words...)
		if err != nil {
			output = err.Error()
		}
		all := strings.Split(strings.TrimSpace(output), "\n")
		r.Logf("$ %s\n%s", strings.Join(words, " "), strings.Join(all[max(0, len(all)-lines):], "\n"))
	}
	show(60, "kubectl", "get", "nodes,pods", "--all-namespaces", "-o", "wide")
	show(40, "kubectl", "get", "events", "--all-namespaces", "--sort-by=.metadata.creationTimestamp")
	show(60, "kubectl", "get", "tidelock,fleetstatus", "--all-namespaces", "-o", "wide")
	show(60, "tidelock", "status", "--all-namespaces")
	pods, _ := r.try("", "kubectl", "-n", system, "get", "pods", "-o", "name") // its failure is shown above
	for pod := range strings.FieldsSeq(pods) {
		show(30, "kubectl", "-n", system, "logs", pod, "--tail=30", "--request-timeout=10s")
	}
}
