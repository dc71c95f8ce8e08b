// Command tidelock-operator runs Tidelock's Kubernetes operator, which is part of the trusted centre.
package main

import (
	"flag"
	"fmt"
	"os"

	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"tidelock.dev/tidelock/operator"
)

func main() {
	var options operator.Options
	flag.StringVar(&options.NATSURL, "nats-url", "", "The `URL` of NATS, which must have JetStream. Required.")
	flag.StringVar(&options.NATSCAFile, "nats-ca", "", "A `file` of roots for a NATS certificate that the fleet key did not sign. The default is the system's.")
	flag.StringVar(&options.NATSSecret, "nats-secret", "", "Log in to NATS with the Secret of this `name`, and make it if it is missing.")
	flag.StringVar(&options.Namespace, "namespace", "tidelock-system", "The `namespace` of the fleet key and the leader's lease.")
	flag.StringVar(&options.HealthAddress, "health-probe-bind-address", "", "Serve /healthz and /readyz on this `address`, such as :8081.")
	flag.StringVar(&options.MetricsAddress, "metrics-bind-address", "", "Serve /metrics on this `address`, such as :8080.")
	flag.BoolVar(&options.LeaderElect, "leader-elect", false, "Elect a leader, so that several replicas can run.")
	flag.Parse()
	if options.NATSURL == "" || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "tidelock-operator needs --nats-url, and takes no arguments")
		flag.Usage()
		os.Exit(2)
	}

	log.SetLogger(klog.Background())
	cluster, err := config.GetConfig()
	if err == nil {
		err = operator.Run(signals.SetupSignalHandler(), cluster, options)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "tidelock-operator:", err)
		os.Exit(1)
	}
}
