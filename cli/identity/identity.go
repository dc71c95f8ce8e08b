// Package identity holds the flags with which a client, such as `send` or `watch`, says who it is and whom it trusts.
package identity

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/keyfile"
)

// Flags are a client's.
type Flags struct {
	// KeyFile is the path of the client's private key.
	KeyFile          string
	fleet, namespace string
}

// Add registers the flags.
func (f *Flags) Add(flags *pflag.FlagSet) {
	f.addKeys(flags)
	flags.StringVarP(&f.namespace, "namespace", "n", "default", "the pipeline's namespace")
}

// AddForRelay is Add without -n, which to users of mosquitto_pub is an empty message.
func (f *Flags) AddForRelay(flags *pflag.FlagSet) {
	f.addKeys(flags)
	flags.StringVar(&f.namespace, "namespace", "default", "the relay's namespace")
}

func (f *Flags) addKeys(flags *pflag.FlagSet) {
	flags.StringVar(&f.KeyFile, "key", "", "the `file` that tidelock client new made (required)")
	flags.StringVar(&f.fleet, "fleet-key", "", "the fleet's public `key`, or a file that holds it (default $TIDELOCK_FLEET_KEY)")
}

// Keys loads the client's key and the fleet's.
func (f *Flags) Keys() (key *wire.Secret, fleet wire.Public, err error) {
	given := cmp.Or(f.fleet, os.Getenv("TIDELOCK_FLEET_KEY"))
	switch {
	case f.KeyFile == "":
		return nil, fleet, exit.Usagef("--key is required: make one with tidelock client new")
	case given == "":
		return nil, fleet, exit.Usagef("--fleet-key is required: it is fleet.pub in the ConfigMap tidelock-fleet")
	}
	if key, err = keyfile.Secret(f.KeyFile); err != nil {
		return nil, fleet, exit.Usagef("--key: %w", err)
	}
	if fleet, err = keyfile.Public(given); err != nil {
		return nil, fleet, exit.Usagef("--fleet-key: %w", err)
	}
	return key, fleet, nil
}

// Pipeline returns "namespace/name" for an argument that is that already, or only a name.
func (f *Flags) Pipeline(argument string) string {
	if strings.Contains(argument, "/") {
		return argument
	}
	return f.namespace + "/" + argument
}

// RelayNamed is Pipeline for a relay, which may also be written as the views write it.
func (f *Flags) RelayNamed(argument string) (string, error) {
	namespace, name, _ := strings.Cut(f.Pipeline(strings.TrimPrefix(argument, wire.RelayPrefix)), "/")
	if name = strings.TrimPrefix(name, wire.RelayPrefix); len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", exit.Usagef("%q in namespace %q cannot name a relay; a topic goes in -t", name, namespace)
	}
	return namespace + "/" + name, nil
}
