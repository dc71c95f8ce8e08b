// Package service is what the agent, the verifier and the gate have in common as programs:
// their way to NATS, their probes and their metrics.
package service

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"tidelock.dev/tidelock/wire/bus"
)

// A Service is one running program.
type Service struct {
	// Access has its URL and CAFile from the flags. The program adds its name, the fleet and its login.
	Access bus.Access
	// Ready is what /readyz answers.
	Ready func() bool

	health, metrics string
	bus             atomic.Pointer[bus.Bus]
}

// AddFlags registers the flags that every service takes.
func (s *Service) AddFlags(flags *flag.FlagSet) {
	flags.StringVar(&s.Access.URL, "nats-url", nats.DefaultURL, "the NATS server; tls:// asks for TLS")
	flags.StringVar(&s.Access.CAFile, "nats-ca", "", "`file` of roots for a NATS certificate that the fleet key did not sign (default: the system's)")
	flags.StringVar(&s.health, "health-probe-bind-address", "", "serve /healthz and /readyz on this `address`, such as :8081")
	flags.StringVar(&s.metrics, "metrics-bind-address", "", "serve /metrics on this `address`, such as :8080")
}

// Main serves the probes and the metrics, calls run with a context that a signal ends, and exits if it fails.
func (s *Service) Main(program string, run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := s.listen()
	if err == nil {
		err = run(ctx)
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = nil
	}
	if stop(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
		os.Exit(1)
	}
}

// Dial connects to NATS, and waits for as long as that is away.
func (s *Service) Dial(ctx context.Context) (*bus.Bus, error) {
	s.Access.Patient, s.Access.Trouble = true, Complainer(slog.Default(), "trouble with NATS")
	b, err := bus.Dial(ctx, s.Access)
	s.bus.Store(b)
	return b, err
}

// Connected reports whether NATS is within reach.
func (s *Service) Connected() bool {
	b := s.bus.Load()
	return b != nil && b.Conn.IsConnected()
}

// ConnectedGauge shows whether NATS is within reach.
func ConnectedGauge(connected func() bool) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "tidelock_nats_connected", Help: "1 while this process is connected to NATS."}, func() float64 {
		if connected() {
			return 1
		}
		return 0
	})
}

// Complainer logs errors, at most one in ten seconds, so that a long outage does not wear a node's flash.
func Complainer(log *slog.Logger, message string) func(error) {
	var last atomic.Pointer[time.Time]
	return func(err error) {
		if before := last.Load(); (before == nil || time.Since(*before) > 10*time.Second) && last.CompareAndSwap(before, new(time.Now())) {
			log.Warn(message, "error", err)
		}
	}
}

func (s *Service) listen() error {
	prometheus.MustRegister(ConnectedGauge(s.Connected))
	routes := map[string]*http.ServeMux{s.health: http.NewServeMux(), s.metrics: http.NewServeMux()}
	routes[s.metrics].Handle("GET /metrics", promhttp.Handler())
	routes[s.health].HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	routes[s.health].HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.Ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
		}
	})
	delete(routes, "")
	for address, handler := range routes {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return fmt.Errorf("serving probes and metrics: %w", err)
		}
		server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second}
		go server.Serve(listener) //nolint:errcheck // it lasts as long as the process, and a probe would show its end
	}
	return nil
}
