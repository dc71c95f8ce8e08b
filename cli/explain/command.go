package explain

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/kube"
	"tidelock.dev/tidelock/cli/view"
)

type options struct{ output, window string }

// Command returns the explain command.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "explain PIPELINE | PIPELINE@NODE | relay/RELAY[@NODE] | node/NODE",
		Short: "Say why a pipeline, a relay, an instance, a result or a node has its verdict, and what to do",
		Long: `Explain gives the reason for a verdict, what it means and what to do next. For an instance it
lists the latest and the open findings, each with its window, step, sender, frames and what was
expected, and marks the faulty steps. If the reason lies with a pipeline that this one reads,
it walks back to the node at fault. It exits with 0 whatever the verdict:
for a test, use status --check.

A relay's name needs relay/ before it only if a pipeline has the same one.`,
		Example: `  tidelock explain room-temperature
  tidelock explain room-temperature@edge-1
  tidelock explain room-temperature@edge-1 --window 2026-03-02T09:00:00Z
  tidelock explain relay/ward@edge-1
  tidelock explain node/edge-1 -o json`,
		Args: exit.Args(1, "one of PIPELINE, PIPELINE@NODE, relay/RELAY[@NODE] and node/NODE"),
	}
	flags := kube.AddFlags(cmd)
	cmd.Flags().StringVarP(&o.output, "output", "o", "", "Output `format`: json")
	cmd.Flags().StringVar(&o.window, "window", "", "Explain one result of an instance: that of the latest window to start by this `time`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return o.run(cmd, flags, args[0]) }
	return cmd
}

func (o options) run(cmd *cobra.Command, flags *kube.Flags, argument string) error {
	subject, err := Parse("", argument)
	if err != nil {
		return exit.Usage(err)
	}
	at, err := time.Parse(time.RFC3339, o.window)
	switch {
	case o.output != "" && o.output != "json":
		return exit.Usagef("--output is json, and not %q", o.output)
	case o.window != "" && err != nil:
		return exit.Usagef("--window is a time such as 2026-03-02T09:00:00Z, and not %q", o.window)
	case o.window != "" && (subject.Pipeline == "" || subject.Node == ""):
		return exit.Usagef("each node has its own results, so --window needs PIPELINE@NODE")
	}
	cluster, namespace, err := flags.ConnectToView()
	if err != nil {
		return err
	}
	if subject.Pipeline != "" {
		subject.Namespace = namespace
	}
	subject, objects := Gather(cmd.Context(), cluster, subject, argument)
	explain := func(objects *view.Objects) (*Explanation, error) {
		now := time.Now()
		if o.window == "" {
			return Of(objects.View(now), subject, now)
		}
		return OfResult(objects.View(now), subject, at, now)
	}
	e, err := explain(objects)
	if err == nil && len(e.Trail) > 0 { // it leads to other instances, and never out of the namespace
		objects = view.List(cmd.Context(), cluster, namespace)
		e, err = explain(objects)
	}
	switch {
	case err != nil && objects.Err != nil:
		return objects.Err // what could not be listed may well exist
	case err != nil:
		return exit.Usage(err)
	}
	return errors.Join(objects.Err, o.print(cmd.OutOrStdout(), e))
}

func (o options) print(w io.Writer, e *Explanation) (err error) {
	if o.output == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(e)
	} else {
		_, err = io.WriteString(w, e.text())
	}
	if err != nil {
		return fmt.Errorf("printing the explanation: %w", err)
	}
	return nil
}
