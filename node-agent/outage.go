package agent

import (
	"context"
	"fmt"
	"time"

	"tidelock.dev/tidelock/wire"
)

// troubleWorthTelling lets a broker restart without a word to the centre, where a notice stands for over a minute.
const troubleWorthTelling = 5 * time.Second

// An outage tells the centre that an instance cannot reach its broker.
type outage struct {
	tell func(err error) *refusal
	// since is when the trouble began, and told is set once the centre hears of it.
	since time.Time
	told  *refusal
	cause string
}

func (in *instance) newOutage(ctx context.Context, url string) outage {
	return outage{tell: func(err error) *refusal {
		return in.refuse(ctx, wire.Failure{UID: in.UID, Revision: in.revision(), Reason: wire.BrokerUnreachable, Message: fmt.Sprintf("%s: %v", url, err)})
	}}
}

// note is given each failure to connect, and nil once that works.
func (o *outage) note(err error) {
	switch {
	case err == nil:
		o.since = time.Time{}
		o.withdraw()
	case o.since.IsZero():
		o.since = time.Now()
	case time.Since(o.since) >= troubleWorthTelling && err.Error() != o.cause:
		o.withdraw()
		o.told, o.cause = o.tell(err), err.Error()
	}
}

func (o *outage) withdraw() {
	if o.told != nil {
		o.told.stop()
	}
	o.told, o.cause = nil, ""
}
