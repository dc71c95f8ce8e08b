// Package clientnew is `tidelock client new`, which makes a client's key and its StreamClient.
// It runs on the client's own device, needs no cluster, and is trusted.
package clientnew

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/wire"
)

// Command returns the client command and its verb, new.
func Command() *cobra.Command {
	return exit.Group("client", "Make senders, readers, publishers and subscribers", newCommand())
}

func newCommand() *cobra.Command {
	var r request
	var keyFile string
	cmd := &cobra.Command{
		Use:   "new NAME",
		Short: "Make a key, and print the StreamClient to apply",
		Long: `New writes a private key to a file that only you can read, and prints a StreamClient with its
public half. Run it on the device that will send or read: the private key need never leave it.`,
		Example: `  tidelock client new gateway --send room-temperature@edge-1 > gateway.yaml
  tidelock client new dashboard --read room-temperature | kubectl apply -f -
  tidelock client new bed-7 --publish 'ward=ward/bed-7/+' --subscribe 'ward=ward/bed-7/alarms/#'`,
		Args: exit.Args(1, "the client's name"),
		RunE: func(cmd *cobra.Command, args []string) error {
			r.name = args[0]
			key := wire.NewSecret()
			manifest, err := r.manifest(key.Public())
			if err != nil {
				return exit.Usage(err)
			}
			path := cmp.Or(keyFile, r.name+".key")
			if err := Save(path, key); err != nil {
				return err
			}
			if _, err := cmd.OutOrStdout().Write(manifest); err != nil {
				// Nobody has the public half, and the file would stand in the way of another try.
				return errors.Join(fmt.Errorf("printing the StreamClient: %w", err), os.Remove(path))
			}
			cmd.PrintErrf("Wrote the private key to %q. Keep it on this device.\n", path)
			return nil
		},
	}
	cmd.Flags().StringVar(&keyFile, "key", "", "Write the private key to this new `file` (default NAME.key)")
	cmd.Flags().StringArrayVar(&r.send, "send", nil, "Let the client send to `PIPELINE[/SOURCE]@NODE`; may be repeated")
	cmd.Flags().StringArrayVar(&r.read, "read", nil, "Let the client read the results of `PIPELINE`; may be repeated")
	cmd.Flags().StringArrayVar(&r.publish, "publish", nil, "Let the client publish through a relay, on the topics of `RELAY=FILTER`; may be repeated")
	cmd.Flags().StringArrayVar(&r.subscribe, "subscribe", nil, "Let the client subscribe through a relay, to the topics of `RELAY=FILTER`; may be repeated")
	cmd.Flags().StringVarP(&r.namespace, "namespace", "n", "", "The `namespace` of the client and of its pipelines and relays (default: wherever it is applied)")
	return cmd
}

// Save writes a private key to a new file that only its owner can read.
func Save(path string, key *wire.Secret) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return exit.Usagef("%q exists, and a key is never overwritten: choose another file with --key", path)
	} else if err != nil {
		return exit.Usagef("writing the private key: %w", err)
	}
	_, err = file.Write(key.Export())
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(fmt.Errorf("writing the private key: %w", err), os.Remove(path))
	}
	return nil
}
