package relay

import (
	"cmp"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// A side is one of a relay's two connections.
type side int

const (
	inward side = iota
	outward
)

// health makes one state of those of both sides.
type health struct {
	tell  func(error)
	gauge prometheus.Gauge

	lock     sync.Mutex
	up       [2]bool
	troubles [2]error
}

func (h *health) set(s side, trouble error) {
	h.lock.Lock()
	defer h.lock.Unlock()
	if trouble == nil && h.up[s] {
		return
	}
	h.up[s], h.troubles[s] = trouble == nil, trouble
	switch {
	case trouble != nil:
		h.gauge.Set(0)
		h.tell(cmp.Or(h.troubles[:]...))
	case h.up[inward] && h.up[outward]:
		h.gauge.Set(1)
		h.tell(nil)
	}
}
