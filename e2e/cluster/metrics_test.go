package cluster

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"

	corev1 "k8s.io/api/core/v1"
)

// Each series must be above zero once a pipeline has results.
var series = map[string][]string{
	"operator": {`nodes{state="Attested",trust="simulated"}`, `instances{pipeline="default/measured",verdict="Verified"}`,
		`pipeline_ready{pipeline="default/measured"}`, `status_writes_total{.*}`},
	"verifier": {`verifier_verdicts_total{pipeline="default/measured",verdict="Verified"}`, `verifier_result_delay_seconds_count`,
		`verifier_appraisals_total{state="Attested"}`, `verifier_log_bytes_total`, `verifier_instances`},
	"gate":  {`gate_logins_total{kind="reader",outcome="accepted"}`, `gate_requests_total{kind="node",outcome="accepted"}`},
	"agent": {`agent_attested`, `agent_instances`, `agent_uplink_bytes_total`},
}

func servicesGiveMetrics(r *rig) {
	r.newFlow("measured")
	for component, names := range series {
		pods := r.pods(component)
		if component == "agent" {
			pods = []corev1.Pod{*r.agentOn(r.edges[0])}
		}
		var urls []string
		for _, pod := range pods {
			urls = append(urls, "http://"+r.forward(pod.Name, "metrics")+"/metrics")
		}
		r.await("the "+component+" has its metrics", func() (err error) {
			var text string
			for _, url := range urls {
				text += r.fetch(url)
			}
			for _, name := range append(names, "nats_connected") {
				err = errors.Join(err, unless(regexp.MustCompile(`(?m)^tidelock_`+name+` [1-9]`).MatchString(text), "no tidelock_%s", name))
			}
			if err != nil {
				return fmt.Errorf("%w among %q", err, regexp.MustCompile(`(?m)^tidelock_.*`).FindAllString(text, -1))
			}
			return nil
		})
	}
}

// forward returns a local address for a pod's port. No NetworkPolicy stands in its way.
func (r *rig) forward(pod, port string) (address string) {
	kubectl := r.start("kubectl", "-n", system, "port-forward", pod, ":"+port)
	r.await("kubectl forwards to "+pod, func() error {
		address = regexp.MustCompile(`127\.0\.0\.1:\d+ `).FindString(kubectl.Stdout())
		return unless(address != "", "%s", kubectl.Stderr())
	})
	return address[:len(address)-1]
}

func (r *rig) fetch(url string) string {
	response, err := (&http.Client{Timeout: patience}).Get(url)
	r.check(err)
	body, err := io.ReadAll(response.Body)
	r.check(errors.Join(err, response.Body.Close()))
	return string(body)
}
