package scale

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"
)

// figure reads a number from one of a process's files in /proc. It is 0 once the process has ended.
func figure(process int, file, name string) int64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", process, file))
	found := regexp.MustCompile(`(?m)^` + name + `:\s+(\d+)`).FindSubmatch(text)
	if found == nil {
		return 0
	}
	number, _ := strconv.ParseInt(string(found[1]), 10, 64)
	return number
}

// peakBytes is the most memory that a process has had resident. Its resource usage would also count its parent's.
func peakBytes(process int) int64 { return figure(process, "status", "VmHWM") << 10 }

// processorTime adds up a process's threads.
func processorTime(process int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", process))
	for _, thread := range threads {
		var spent time.Duration
		text, _ := os.ReadFile(thread)
		_, _ = fmt.Sscan(string(text), &spent) // a thread that has ended counts for nothing
		total += spent
	}
	return total
}

func children(t *testing.T, parent int) (found []int) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range processes {
		if process, _ := strconv.Atoi(filepath.Base(path)); figure(process, "status", "PPid") == int64(parent) {
			found = append(found, process)
		}
	}
	if len(found) == 0 {
		t.Fatalf("process %d has no lanes", parent)
	}
	return found
}
