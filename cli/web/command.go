// Package web is `tidelock web`, which serves the fleet's view as a read-only page. It runs on the
// user's own machine, with the user's rights, and is trusted. It has no login of its own.
package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/kube"
	"tidelock.dev/tidelock/cli/view"
)

type options struct {
	everywhere bool
	listen     string
	hosts      []string
}

// Command returns the web command.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "web",
		Short: "Serve the fleet's view as a read-only page",
		Long: `Web prints the address of a page that shows what status and explain do, and serves it until it is
interrupted. It reads the cluster with your kubeconfig, and changes nothing. The page has no login:
whoever can reach the address sees what you may see.`,
		Example: `  tidelock web -A
  tidelock web -n plant --listen 127.0.0.1:0`,
		Args: exit.NoArgs,
	}
	flags := kube.AddFlags(cmd)
	cmd.Flags().BoolVarP(&o.everywhere, "all-namespaces", "A", false, "Show the pipelines of every namespace")
	cmd.Flags().StringVar(&o.listen, "listen", "127.0.0.1:8470", "The `address` to listen on; port 0 takes a free one")
	cmd.Flags().StringSliceVar(&o.hosts, "allow-host", nil, "A host `name` under which the page may be asked for, beside localhost and IP addresses")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return o.run(cmd, flags) }
	return cmd
}

func (o options) run(cmd *cobra.Command, flags *kube.Flags) error {
	if _, _, err := net.SplitHostPort(o.listen); err != nil { // for an empty one, Listen would take every interface
		return exit.Usagef("--listen is HOST:PORT, such as 127.0.0.1:8470, and not %q", o.listen)
	}
	cluster, namespace, err := flags.ConnectToView()
	if err != nil {
		return err
	}
	if o.everywhere {
		namespace = ""
	}
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return exit.Usagef("%w; choose another address with --listen", err)
	}
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	defer func() { _ = listener.Close() }() // the server may have closed it

	follower := view.Follow(ctx, cluster, namespace)
	if objects := follower.Objects(); objects.Empty() && ctx.Err() == nil {
		return objects.Err
	}
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		fmt.Fprintf(cmd.ErrOrStderr(), "The page has no login and no TLS: whoever can reach %v sees the fleet.\n", listener.Addr())
	}
	fmt.Fprintf(cmd.OutOrStdout(), "http://%v/\n", listener.Addr())

	server := &http.Server{
		Handler:     newHandler(follower.Objects, o.hosts),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	context.AfterFunc(ctx, func() { _ = server.Close() }) // no answer is worth waiting for
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving the page: %w", err)
	}
	return nil
}
