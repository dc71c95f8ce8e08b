package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"

	"tidelock.dev/tidelock/node-agent/probe"
	"tidelock.dev/tidelock/wire"
)

// probeMain is `tidelock-agent probe`, which `tidelock node probe NAME` runs in the agent's pod. It returns the exit status.
func probeMain(arguments []string) int {
	var o probe.Options
	flags := flag.NewFlagSet(program+" probe", flag.ExitOnError)
	flags.StringVar((*string)(&o.TEE), "tee", string(wire.Simulated), "the back end: simulated or optee")
	flags.DurationVar(&o.Time, "duration", probe.DefaultTime, "about how long to measure")
	_ = flags.Parse(arguments) // it exits on an error
	err := o.Check()
	if flags.NArg() > 0 {
		err = fmt.Errorf("probe takes no arguments, and got %q", flags.Args())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, program+":", err)
		return 2
	}
	report, err := probe.Run(context.Background(), o)
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(report)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, program+":", err)
		return 1
	}
	return 0
}
