package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/statefile"
)

// offlineAfter is how long a starting agent waits for the centre's plans, before it runs those that it ran last.
const offlineAfter = 3 * time.Second

// cachedRenewals is how many of a certificate's renewals reach the flash in one lifetime.
const cachedRenewals = 24

// A cachedPlan is a plan and its certificate, both as the fleet key signed them.
type cachedPlan struct{ Plan, Certificate []byte }

func (a *agent) cacheFile(key string) statefile.File {
	return statefile.File{Path: filepath.Join(a.instanceDir(key), "plan"), Format: "plan", Version: 1}
}

// cache must succeed before a revision starts. Were an older one left on disk, a reboot would be a rollback.
func (a *agent) cache(key string, certificate wire.Certificate) error {
	saved, ok := a.cached[key]
	if ok && saved.Plan == certificate.Plan && saved.Key == certificate.Key && saved.Trust == certificate.Trust && saved.Timing == certificate.Timing &&
		certificate.Issued.Sub(saved.Issued) < certificate.CertificateLifetime/cachedRenewals {
		return nil
	}
	if saved.Plan != certificate.Plan {
		a.cacheAccess(key)
	}
	err := a.cacheFile(key).Save(cachedPlan{a.plans[key].document, a.certificates[key]})
	if err == nil {
		a.cached[key] = certificate
		return nil
	}
	a.Log.Warn("keeping a plan for a start without the centre", "error", err)
	if ok && saved.Plan == certificate.Plan {
		return nil
	}
	if err := a.uncache(key); err != nil {
		return fmt.Errorf("replacing the plan on the node's disk: %w", err)
	}
	return nil
}

func (a *agent) uncache(key string) error {
	delete(a.cached, key)
	return a.cacheFile(key).Remove()
}

// withdraw keeps an instance that the centre has stopped from starting again offline.
func (a *agent) withdraw(key string) {
	if err := a.uncache(key); err != nil {
		a.Log.Warn("removing a plan from the node's disk", "error", err)
	}
}

// recall takes from the disk each plan that the centre has not spoken of. It checks no expiry: that is the senders'
// job, and this node's clock may say 1970.
func (a *agent) recall() {
	folders, err := os.ReadDir(a.instanceDir(""))
	for _, folder := range folders {
		key := folder.Name()
		var saved cachedPlan
		if unread := a.cacheFile(key).Load(&saved); unread != nil && !errors.Is(unread, fs.ErrNotExist) {
			a.Log.Warn("an instance must wait for the centre", "error", unread)
		} else if unread == nil && a.plans[key] == nil {
			a.onPlan(&bus.Entry{Key: key, Value: saved.Plan})
			a.recallAccess(key)
			if a.certificates[key] == nil {
				a.certificates[key] = saved.Certificate
			}
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		a.Log.Warn("looking for plans on the node's disk", "error", err)
	}
	if len(a.plans) > 0 {
		a.Log.Info("the centre is out of reach; running the plans on the node's disk", "plans", len(a.plans))
	}
}
