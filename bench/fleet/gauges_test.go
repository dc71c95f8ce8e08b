package fleet

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"tidelock.dev/tidelock/e2e/program"
)

// megabytes reads a line of a process's status, such as VmHWM for its largest resident size.
func megabytes(p *program.Process, field string) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.ID())))
	return must(strconv.ParseFloat(string(regexp.MustCompile(field + `:\s+(\d+) kB`).FindSubmatch(status)[1]), 64)) * 1024 / 1e6
}

// busy is the processor time that a process has used.
func busy(p *program.Process) time.Duration {
	const user, system, tick = 13, 14, 10 * time.Millisecond
	fields := bytes.Fields(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.ID()))))
	return time.Duration(must(strconv.Atoi(string(fields[user])))+must(strconv.Atoi(string(fields[system])))) * tick
}

// writes is the API server's own count of all requests that change something, whoever made them.
func (r *rig) writes() (total float64) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families := must(parser.TextToMetricFamilies(bytes.NewReader(must(r.Kubectl("get", "--raw", "/metrics").Output()))))
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		for _, label := range metric.GetLabel() {
			if label.GetName() == "verb" && !slices.Contains([]string{"GET", "LIST", "WATCH"}, label.GetValue()) {
				total += metric.GetCounter().GetValue()
			}
		}
	}
	return total
}
