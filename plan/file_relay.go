package plan

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

const relayKind, clientKind = "StreamRelay", "StreamClient"

// A RelayFile is a relay with its clients. Program, Manifest and the root of Access.List make its plan.
type RelayFile struct {
	Program  wire.Program
	Manifest wire.Manifest
	// Clients are in the file's order, with those that have no grant for a relay.
	Clients []Client
	Access  *Access
}

// Kinds reports what a YAML or JSON file holds. It says no to both for a file that cannot be parsed.
func Kinds(data []byte) (pipeline, relay bool) {
	_, documents, _, _ := readDocuments(data)
	return len(ofKind(documents, pipelineKind)) > 0, len(ofKind(documents, relayKind)) > 0
}

// CompileRelayFile is CompileFile for the one StreamRelay in a file, with the file's StreamClients.
// A grant that the operator would leave out is an error here.
func CompileRelayFile(filename string, data []byte) (*RelayFile, error) {
	return compileNamedRelayFile(filename, data, false)
}

// CompileRelayTrial is CompileRelayFile for a file whose clients may leave out their publicKey. Their Key is then zero.
func CompileRelayTrial(filename string, data []byte) (*RelayFile, error) {
	return compileNamedRelayFile(filename, data, true)
}

func compileNamedRelayFile(filename string, data []byte, trial bool) (*RelayFile, error) {
	file, line, err := compileRelayFile(data, trial)
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", filename, line, err)
	}
	return file, nil
}

func compileRelayFile(data []byte, trial bool) (_ *RelayFile, line int, _ error) {
	lines, documents, line, err := readDocuments(data)
	if err != nil {
		return nil, line, err
	}
	relays, line, err := findKind(documents, relayKind, 1)
	if err != nil {
		return nil, line, err
	}
	relay, err := decodeEntry[v1alpha1.StreamRelaySpec](lines, relays[0])
	if err != nil {
		return nil, relay.lineOf(err), err
	}
	compiled, err := CompileRelay(relay.Metadata.Namespace, relay.Metadata.Name, &relay.Spec)
	if err != nil {
		return nil, relay.lineOf(err), err
	}
	if line, err := wrongKind(documents, clientKind); err != nil {
		return nil, line, err
	}

	file, named, values := &RelayFile{Program: compiled.Program}, map[string]*clientEntry{}, 0
	for _, document := range ofKind(documents, clientKind) {
		e, client, err := decodeClient(lines, document, &compiled.Manifest, trial)
		if err != nil {
			return nil, e.lineOf(err), err
		}
		if earlier := named[client.Name]; earlier != nil {
			return nil, document.Line, fmt.Errorf("a second client called %s begins here, after the one at line %d", client.Name, earlier.lines[""])
		}
		if values += e.values; values > maxClientValues {
			return nil, document.Line, fmt.Errorf("the clients pass the limit of %d values, counting each use of an alias", maxClientValues)
		}
		named[client.Name], file.Clients = e, append(file.Clients, client)
	}
	file.Access = AccessTo(&compiled.Manifest, file.Clients)
	for _, client := range file.Clients {
		if fault, refused := file.Access.Refused[client.Name]; refused {
			return nil, named[client.Name].lineOf(fault), fault
		}
	}
	file.Manifest = file.Access.Manifest(compiled.Manifest)
	return file, 0, nil
}

type clientEntry = entry[v1alpha1.StreamClientSpec]

// decodeClient also checks what the API server would.
func decodeClient(lines []string, document *yaml.Node, relay *wire.Manifest, trial bool) (*clientEntry, Client, error) {
	e, err := decodeEntry[v1alpha1.StreamClientSpec](lines, document)
	if err != nil {
		return e, Client{}, err
	}
	if e.Metadata.Namespace != relay.Namespace {
		return e, Client{}, path("metadata.namespace").errorf("is %s, and a client must be in its relay's, which is %s", e.Metadata.Namespace, relay.Namespace)
	}
	key, err := wire.ParsePublic(e.Spec.PublicKey)
	if err != nil && (!trial || e.Spec.PublicKey != "") {
		return e, Client{}, path("spec.publicKey").errorf("%v", err)
	}
	return e, Client{e.Metadata.Name, key, &e.Spec}, checkRelayGrants(&e.Spec, relay.Name)
}

// checkRelayGrants lets a client name other relays too, but takes one that names only others for a slip.
func checkRelayGrants(spec *v1alpha1.StreamClientSpec, relay string) error {
	err := cmp.Or(publishPath.atMost(len(spec.Publish), maxRelayGrants, "items"), subscribePath.atMost(len(spec.Subscribe), maxRelayGrants, "items"))
	grants := slices.Collect(relayGrants(spec))
	for _, grant := range grants {
		if grant.Relay == "" {
			err = cmp.Or(err, grant.at.errorf("names no relay; add relay: %s", relay))
		}
		err = cmp.Or(err, checkTopicCount(grant.at.key("topics"), grant.Topics, maxGrantTopics))
	}
	if err == nil && len(grants) > 0 && !slices.ContainsFunc(grants, func(g relayGrant) bool { return g.Relay == relay }) {
		return grants[0].at.key("relay").errorf("the file has no relay %s; its relay is %q", quote(grants[0].Relay), relay)
	}
	return err
}

// Describe prints the relay for people, as Compiled.Describe does a pipeline.
func (f *RelayFile) Describe(w io.Writer) {
	relay := f.Manifest.Relay
	lines := []string{
		"Relay " + f.Manifest.Namespace + "/" + f.Manifest.Name,
		"  broker:\t" + relay.Broker,
		"  topics:\t" + quoteAll(relay.Topics, ", "),
		"  revoke within:\t" + FormatDuration(relay.RevokeWithin),
		"  rotate keys every:\t" + FormatDuration(relay.RotateKeysEvery),
		"  freshness:\t" + FormatDuration(f.Manifest.Freshness),
		"  secure memory:\t" + wire.SizeText(f.Manifest.SecureBytes),
		"", "Grants",
	}
	var grants []string
	for _, grant := range f.Access.List.Grants {
		verb := "subscribes to"
		if grant.Publishes {
			verb = "publishes on"
		}
		grants = append(grants, strings.Join([]string{"  " + grant.Client, verb, quote(grant.Filter)}, "\t"))
	}
	if slices.Sort(grants); len(grants) == 0 {
		grants = []string{"  none: no StreamClient of the file names this relay in its publish or subscribe"}
	}
	printTable(w, append(lines, grants...))
}
