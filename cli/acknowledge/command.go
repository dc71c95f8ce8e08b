// Package acknowledge is `tidelock acknowledge`, which closes the open findings that it shows.
// It runs on the user's own machine and is trusted.
package acknowledge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/explain"
	"tidelock.dev/tidelock/cli/kube"
	"tidelock.dev/tidelock/cli/view"
)

type options struct {
	through int64
	all     bool
	note    string
	timeout time.Duration
}

// Command returns the acknowledge command.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "acknowledge PIPELINE@NODE | PIPELINE",
		Short: "Say that you have dealt with open findings",
		Long: `A finding of an Incorrect or Partial verdict stays open until someone acknowledges it. Acknowledge
prints the findings that it covers, and never covers one that comes later. With neither --through
nor --all, it only prints them, and exits with 2 if there are any.

An instance stops being Incorrect once all such findings are acknowledged. No result's verdict
changes, nor any count. The acknowledgement goes into the instance's log, and cannot be undone.

A relay stands wherever a pipeline does, as relay/RELAY, or by its name if no pipeline has that.`,
		Example: `  tidelock acknowledge room-temperature@edge-1 --through 3 --note "the gateway lost power"
  tidelock acknowledge room-temperature --all`,
		Args: exit.Args(1, "one of PIPELINE@NODE and PIPELINE"),
	}
	flags := kube.AddFlags(cmd)
	cmd.Flags().Int64Var(&o.through, "through", 0, "Acknowledge an instance's findings up to this `number`, as explain gives it")
	cmd.Flags().BoolVar(&o.all, "all", false, "Acknowledge all that are open now")
	cmd.Flags().StringVar(&o.note, "note", "", "A `text` for the log, which auditors and the pipeline's readers can see")
	cmd.Flags().DurationVar(&o.timeout, "timeout", time.Minute, "How long to wait for the statuses to show it; 0 does not wait")
	cmd.MarkFlagsMutuallyExclusive("through", "all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return o.run(cmd, flags, args[0]) }
	return cmd
}

func (o options) run(cmd *cobra.Command, flags *kube.Flags, argument string) error {
	subject, err := explain.Parse("", argument)
	switch {
	case err != nil || subject.Pipeline == "":
		return exit.Usagef("%q is neither PIPELINE@NODE nor PIPELINE", argument)
	case cmd.Flags().Changed("through") && o.through < 1:
		return exit.Usagef("--through is a finding's number, and those start at 1")
	case o.through > 0 && subject.Node == "":
		return exit.Usagef("each node numbers its own findings, so --through needs PIPELINE@NODE")
	case utf8.RuneCountInString(o.note) > v1alpha1.MaxNoteLength:
		return exit.Usagef("--note may have %d characters", v1alpha1.MaxNoteLength)
	case o.timeout < 0:
		return exit.Usagef("--timeout cannot be negative")
	}
	cluster, namespace, err := flags.Connect()
	if err != nil {
		return err
	}
	subject.Namespace = namespace
	subject, objects := explain.Gather(cmd.Context(), cluster, subject, argument)
	now := time.Now()
	if objects.Instances == nil {
		return objects.Err
	}
	v := objects.View(now)
	if _, err := explain.Of(v, subject, now); err != nil {
		return exit.Usage(errors.Join(err, objects.Err))
	}
	requests, err := o.requests(v, subject)
	if err != nil {
		return err
	}
	if err := show(cmd.OutOrStdout(), requests, subject); err != nil || len(requests) == 0 {
		return err
	}
	switch {
	case o.through > 0 || o.all:
	case subject.Node == "":
		return exit.Usagef("nothing was acknowledged: add --all, or name one instance and add --through")
	default:
		return exit.Usagef("nothing was acknowledged: to acknowledge these, add --through %d", requests[0].through)
	}

	for _, r := range requests {
		if err := r.submit(cmd.Context(), cluster, o.note); err != nil {
			return err
		}
	}
	outcome := "Asked the operator to acknowledge them."
	if o.timeout > 0 {
		ctx, cancel := context.WithTimeout(cmd.Context(), o.timeout)
		defer cancel()
		for _, r := range requests {
			if err := r.await(ctx, cluster); err != nil {
				return err
			}
		}
		outcome = "Acknowledged."
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), outcome)
	return err
}

func (o options) requests(v *view.View, subject view.Subject) (requests []*request, err error) {
	if o.through > 0 {
		i := v.Instance(subject)
		if o.through > i.Open.Latest {
			return nil, exit.Usagef("%v has no finding %d: its status has got to %d", subject, o.through, i.Open.Latest)
		}
		if o.through > i.Open.Acknowledged {
			requests = append(requests, &request{instance: *i, through: o.through})
		}
		return requests, nil
	}
	for _, i := range v.WithOpenFindings() {
		requests = append(requests, &request{instance: i, through: i.Open.Latest})
	}
	return requests, nil
}

// show prints all that the requests cover. What the status does not list is counted.
func show(w io.Writer, requests []*request, subject view.Subject) error {
	var text strings.Builder
	if len(requests) == 0 {
		fmt.Fprintf(&text, "Nothing of %v is left to acknowledge.\n", subject)
	}
	for _, r := range requests {
		open := r.instance.Open
		fmt.Fprintf(&text, "%v, open findings: %s\n", r.instance.Subject(), view.Open(open.OpenCounts))
		shown := open.Acknowledged
		unlisted := func(upTo int64) {
			if upTo > shown {
				fmt.Fprintf(&text, "  (%d more, which the status does not list)\n", upTo-shown)
			}
		}
		for _, f := range slices.DeleteFunc(slices.Clone(open.Findings), func(f v1alpha1.OpenFinding) bool { return f.Number > r.through }) {
			unlisted(f.Number - 1)
			window := ""
			if f.WindowStart != nil {
				window = " in the window at " + view.Stamp(f.WindowStart)
			}
			fmt.Fprintf(&text, "  %d. %s, %s%s: %s\n", f.Number, f.Verdict, f.Reason, window, f.Message)
			shown = f.Number
		}
		if unlisted(r.through); open.Latest > r.through {
			fmt.Fprintf(&text, "  This leaves %d open.\n", open.Latest-r.through)
		}
	}
	if _, err := io.WriteString(w, text.String()); err != nil {
		return fmt.Errorf("printing the findings: %w", err)
	}
	return nil
}
