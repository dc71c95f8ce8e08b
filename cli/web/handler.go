package web

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"tidelock.dev/tidelock/cli/view"
)

//go:embed page
var embedded embed.FS

// policy lets the page load nothing from elsewhere. Trusted Types make the browser refuse any text as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// maxCallers is how many may be waiting for a screen.
const maxCallers = 32

// newHandler serves the page, and at /screen what it shows. That is private to the page, and changes with it.
func newHandler(objects func() *view.Objects, hosts []string) http.Handler {
	files, _ := fs.Sub(embedded, "page") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	var turn sync.Mutex // one view at a time bounds the memory that callers can take
	places := make(chan struct{}, maxCallers)
	mux.HandleFunc("GET /screen", func(w http.ResponseWriter, r *http.Request) {
		if site := r.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
			http.Error(w, "Only Tidelock's own page may ask for this.", http.StatusForbidden)
			return
		}
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
		default:
			http.Error(w, "Too many pages are asking at once.", http.StatusServiceUnavailable)
			return
		}
		s := func() *screen {
			turn.Lock()
			defer turn.Unlock()
			now := time.Now()
			return newScreen(objects().View(now), r.URL.Query(), now)
		}()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s) // the page asks again
	})

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		if !allowed(r.Host, hosts) {
			http.Error(w, "This host name is not allowed: use the address that tidelock web printed, or its --allow-host.", http.StatusMisdirectedRequest)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// allowed stops DNS rebinding, by which another site points a name of its own at this port. An address is no such name.
func allowed(host string, names []string) bool {
	host = (&url.URL{Host: host}).Hostname()
	is := func(name string) bool { return strings.EqualFold(name, host) }
	_, err := netip.ParseAddr(host)
	return err == nil || is("localhost") || slices.ContainsFunc(names, is)
}
