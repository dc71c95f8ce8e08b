package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"tidelock.dev/tidelock/cli/identity"
	"tidelock.dev/tidelock/client/login"
	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/keyfile"
)

const (
	// tlsPort means TLS to Mosquitto's clients, and so here.
	tlsPort = 8883
	// environment begins the names of the variables that stand in for a login's flags.
	environment = "TIDELOCK_MQTT"
	slowAfter   = 3 * time.Second
)

var versions = map[string]mqtt.Version{"": 0, "5": mqtt.V5, "311": mqtt.V311, "3.1.1": mqtt.V311}

// A connection holds the flags that pub and sub have in common. Where Mosquitto's clients have one, it is spelled as theirs.
type connection struct {
	identity.Flags
	relay.Config
	host, url, password, version string
	port                         uint16
	qos                          int
	topics                       []string
	timeout                      seconds
}

// mosquittoNames are what Mosquitto's clients call some of a login's flags.
var mosquittoNames = map[string]struct{ long, short string }{"tls-ca": {long: "cafile"}, "tls-cert": {long: "cert"}, "username": {short: "u"}}

// addLogin adds a broker's login flags, which also answer to Mosquitto's names.
func addLogin(flags *pflag.FlagSet, l *login.Login) {
	ours := map[string]string{} // by theirs
	l.AddFlags(func(to *string, name, value, usage string) {
		theirs := mosquittoNames[name]
		if theirs.long != "" {
			ours[theirs.long] = name
			usage += "; also --" + theirs.long
		}
		flags.StringVarP(to, name, theirs.short, value, usage)
	}, "broker")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(ours[name], name))
	})
}

func (c *connection) addFlags(flags *pflag.FlagSet, topicUsage string) {
	flags.Bool("help", false, "show this help") // or cobra would take -h for it
	c.AddForRelay(flags)
	addLogin(flags, &c.Login)
	flags.StringVarP(&c.host, "host", "h", "localhost", "the broker's `host`")
	flags.Uint16VarP(&c.port, "port", "p", 0, "the broker's `port` (default 1883, or with TLS 8883)")
	flags.StringVarP(&c.url, "url", "L", "", "the broker, and perhaps a login and a topic, as a `URL`: mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT][/TOPIC]")
	flags.StringArrayVarP(&c.topics, "topic", "t", nil, topicUsage)
	flags.IntVarP(&c.qos, "qos", "q", 0, "the quality of service, 0 or 1")
	flags.StringVarP(&c.password, "pw", "P", "", "the `password` for -u; unlike --password-file, every user of this machine can see it")
	flags.StringVarP(&c.version, "protocol-version", "V", "", "MQTT's `version`: 5, 311, mqttv5 or mqttv311 (default: 5, unless the broker refuses it)")
	flags.StringVarP(&c.ClientID, "id", "i", "", "the `name` of this client at the broker (default: one of its own)")
	flags.StringVar(&c.Node, "node", "", "use only the relay's instance on the node of this `name`")
	c.timeout = seconds(time.Minute)
	flags.Var(&c.timeout, "timeout", "how long to wait for the relay to answer; 0 waits for ever")
}

// configure checks the flags, and completes the Config and the topics.
func (c *connection) configure(flags *pflag.FlagSet, name string) (err error) {
	if c.qos == 2 {
		return errors.New("-q 2: a relay does not offer QoS 2; use -q 1, at which a subscriber gets each message once all the same")
	} else if c.qos != 0 && c.qos != 1 {
		return fmt.Errorf("-q %d: it must be 0 or 1", c.qos)
	}
	var known bool
	if c.Version, known = versions[strings.TrimPrefix(strings.ToLower(c.version), "mqttv")]; !known {
		return fmt.Errorf("-V %q: it must be 5, 311, mqttv5 or mqttv311", c.version)
	}
	if err := cmp.Or(c.findBroker(flags), c.logIn(flags)); err != nil {
		return err
	}
	if len(c.topics) == 0 {
		return errors.New("a topic is required: give -t, or end the URL of -L with one")
	}
	if c.Relay, err = c.RelayNamed(name); err != nil {
		return err
	}
	if c.Key, c.Fleet, err = c.Keys(); errors.Is(err, keyfile.ErrPEM) {
		return fmt.Errorf("%w; the private key of --cert goes in --tls-key", err)
	}
	return err
}

func (c *connection) findBroker(flags *pflag.FlagSet) (err error) {
	if flags.Changed("url") {
		if flags.Changed("host") || flags.Changed("port") {
			return errors.New("-L names the broker, so leave out -h and -p")
		}
		return c.parseURL()
	}
	if strings.Contains(c.host, "://") {
		return errors.New("-h takes a host's name or address; give a URL to -L")
	}
	scheme, port := "mqtt", 1883
	if flags.Changed("tls-ca") || flags.Changed("tls-cert") || c.port == tlsPort {
		scheme, port = "mqtts", tlsPort
	}
	if flags.Changed("port") {
		port = int(c.port)
	}
	if c.Broker, err = wire.ParseBroker(scheme + "://" + net.JoinHostPort(strings.Trim(c.host, "[]"), strconv.Itoa(port))); err != nil {
		return errors.New("-h takes a host's name or address, and -p a port from 1 to 65535")
	}
	return nil
}

// parseURL takes the topic as it stands, as Mosquitto does: its # is no fragment. No error repeats the URL, which may hold a password.
func (c *connection) parseURL() (err error) {
	scheme, rest, isURL := strings.Cut(c.url, "://")
	if !isURL {
		return errors.New("-L must be a URL such as mqtt://broker/TOPIC")
	}
	authority, topic, _ := strings.Cut(rest, "/")
	if topic != "" {
		c.topics = append(c.topics, topic)
	}
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		if c.Login.Username != "" || c.password != "" {
			return errors.New("-L has a login, so leave out -u and -P")
		}
		parsed, err := url.Parse("//" + authority)
		if err != nil {
			return errors.New("-L has a malformed login or host; give the login with -u and -P")
		}
		c.Login.Username, authority = parsed.User.Username(), authority[at+1:]
		c.password, _ = parsed.User.Password()
	}
	if c.Broker, err = wire.ParseBroker(scheme + "://" + authority); err != nil {
		return fmt.Errorf("-L %w", err)
	}
	return nil
}

func (c *connection) logIn(flags *pflag.FlagSet) error {
	if err := c.Login.FromEnvironment(environment); err != nil {
		return err
	}
	switch {
	case c.password == "":
	case c.Login.Username == "":
		return errors.New("a password needs -u")
	case flags.Changed("password-file"):
		return errors.New("give one password: --password-file, -P, or that in -L")
	default:
		c.Login.SetPassword(c.password)
	}
	_, err := c.Login.Prepare(c.Broker.TLS())
	return err
}

// await returns the context for one wait for the relay. A wait that is long says so.
func (c *connection) await(ctx context.Context, v *voice) (waiting context.Context, done func()) {
	cancel := func() {}
	if c.timeout > 0 {
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(c.timeout), fmt.Errorf("the %v of --timeout have passed", &c.timeout))
	}
	slow := time.AfterFunc(slowAfter, func() { v.sayf("waiting for relay %s at %v", c.Relay, c.Broker) })
	return ctx, func() {
		slow.Stop()
		cancel()
	}
}
