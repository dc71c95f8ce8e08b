package plan

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/validation"

	"tidelock.dev/tidelock/api/v1alpha1"
)

const (
	pipelineKind = "StreamPipeline"
	apiVersion   = "tidelock.dev/v1alpha1"
)

// A resource is an object as kubectl reads or prints it.
type resource[Spec any] struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
	Spec       Spec     `json:"spec"`
	Status     ignored  `json:"status"`
}

type metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`

	CreationTimestamp          ignored `json:"creationTimestamp"`
	DeletionGracePeriodSeconds ignored `json:"deletionGracePeriodSeconds"`
	DeletionTimestamp          ignored `json:"deletionTimestamp"`
	Finalizers                 ignored `json:"finalizers"`
	GenerateName               ignored `json:"generateName"`
	Generation                 ignored `json:"generation"`
	ManagedFields              ignored `json:"managedFields"`
	OwnerReferences            ignored `json:"ownerReferences"`
	ResourceVersion            ignored `json:"resourceVersion"`
	SelfLink                   ignored `json:"selfLink"`
	UID                        ignored `json:"uid"`
}

// CompileFile compiles the one StreamPipeline in a YAML or JSON file, and skips other kinds of resource.
// It refuses what kubectl would silently read as something else. An error begins with "filename:line: ".
func CompileFile(filename string, data []byte) (*Compiled, error) {
	compiled, line, err := compileFile(data, 1)
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", filename, line, err)
	}
	return compiled[0], nil
}

// CompileLinkedFile is CompileFile for a file that may hold several pipelines, if sources link them all.
// Each comes after those that it reads, and otherwise in the file's order.
func CompileLinkedFile(filename string, data []byte) ([]*Compiled, error) {
	compiled, line, err := compileFile(data, maxFilePipelines)
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", filename, line, err)
	}
	return compiled, nil
}

func compileFile(data []byte, limit int) (_ []*Compiled, line int, _ error) {
	lines, documents, line, err := readDocuments(data)
	if err != nil {
		return nil, line, err
	}
	if documents, line, err = findKind(documents, pipelineKind, limit); err != nil {
		return nil, line, err
	}
	var pipelines []*pipelineEntry
	for _, document := range documents {
		e, err := decodeEntry[v1alpha1.StreamPipelineSpec](lines, document)
		if err != nil {
			return nil, e.lineOf(err), err
		}
		pipelines = append(pipelines, e)
	}
	return compileEntries(pipelines)
}

func readDocuments(data []byte) (lines []string, documents []*yaml.Node, line int, _ error) {
	if len(data) > MaxFileBytes {
		return nil, nil, 1, fmt.Errorf("a file takes at most %d bytes, and this is larger", MaxFileBytes)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, nil, 1, fmt.Errorf("reading the text: %w", err)
	}
	lines = splitLines(data)
	if documents, err = parseYAML(data); err != nil {
		line, err = explainSyntax(lines, err)
	}
	return lines, documents, line, err
}

// An entry is one resource of a file.
type entry[Spec any] struct {
	resource[Spec]
	decoder
}

// decodeEntry returns an entry with an error too, for its lineOf.
func decodeEntry[Spec any](lines []string, document *yaml.Node) (*entry[Spec], error) {
	e := &entry[Spec]{decoder: decoder{source: lines, lines: map[path]int{"": document.Line}, blocks: map[path]int{}}}
	if err := e.decode("", document, reflect.ValueOf(&e.resource).Elem()); err != nil {
		return e, err
	}
	return e, e.checkHead()
}

// checkHead checks all but the spec, and fills in the namespace.
func (r *resource[Spec]) checkHead() error {
	if r.APIVersion != apiVersion {
		return path("apiVersion").errorf("must be %s, and is %s", apiVersion, quote(r.APIVersion))
	}
	r.Metadata.Namespace = cmp.Or(r.Metadata.Namespace, "default")
	switch name, namespace := r.Metadata.Name, r.Metadata.Namespace; {
	case name == "":
		return path("metadata.name").errorf("a %s needs a name", noun(r.Kind))
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return path("metadata.name").errorf("Kubernetes would refuse %s; use up to 253 lower-case letters and digits, with - or . between them", quote(name))
	case len(validation.IsDNS1123Label(namespace)) > 0:
		return path("metadata.namespace").errorf("Kubernetes would refuse %s; use up to 63 lower-case letters and digits, with - between them", quote(namespace))
	}
	return nil
}

var listKinds = []string{"List", pipelineKind + "List", relayKind + "List", clientKind + "List"}

// parseYAML returns the root of each document, or the items of one that is a list of resources.
func parseYAML(data []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for stream := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := stream.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		root := document.Content[0]
		if kind := member(root, "kind").Value; slices.Contains(listKinds, kind) {
			roots = append(roots, member(root, "items").Content...)
		} else {
			roots = append(roots, root)
		}
	}
}

// member returns the value of a mapping's key, or an empty node.
func member(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return &yaml.Node{}
}

func ofKind(documents []*yaml.Node, kind string) []*yaml.Node {
	return slices.DeleteFunc(slices.Clone(documents), func(d *yaml.Node) bool { return member(d, "kind").Value != kind })
}

// findKind returns at least one document.
func findKind(documents []*yaml.Node, kind string, limit int) (_ []*yaml.Node, line int, _ error) {
	switch found := ofKind(documents, kind); {
	case len(found) > 1 && limit == 1:
		return nil, found[1].Line, fmt.Errorf("a second %s begins here, after the one at line %d; give each a file of its own", kind, found[0].Line)
	case len(found) > limit:
		return nil, found[limit].Line, fmt.Errorf("the file has %d %ss, and the limit is %d", len(found), noun(kind), limit)
	case len(found) > 0:
		return found, 0, nil
	}
	// A file with neither may have been meant for the other.
	for _, meant := range []string{kind, pipelineKind, relayKind} {
		if line, err := wrongKind(documents, meant); err != nil {
			return nil, line, err
		}
	}
	return nil, 1, fmt.Errorf("the file holds no %s; one begins with apiVersion: %s and kind: %s", noun(kind), apiVersion, kind)
}

// tellingKeys are those that only one kind's spec has.
var tellingKeys = map[string][]string{pipelineKind: {"sources"}, relayKind: {"broker", "topics"}, clientKind: {"publicKey", "publish", "subscribe"}}

// wrongKind finds a document that was meant to be of the wanted kind: it has none and such a spec, or one that is nearly that.
func wrongKind(documents []*yaml.Node, wanted string) (line int, _ error) {
	for _, document := range documents {
		inSpec := func(key string) bool { return !member(member(document, "spec"), key).IsZero() }
		switch kind := member(document, "kind"); {
		case kind.Value == "" && slices.ContainsFunc(tellingKeys[wanted], inSpec):
			return document.Line, path("kind").errorf("is missing; for this spec, write kind: %s", wanted)
		case kind.Value != wanted && nearest(kind.Value, []string{pipelineKind, relayKind, clientKind}) == wanted:
			return kind.Line, path("kind").errorf("unknown kind %s; did you mean %q?", quote(kind.Value), wanted)
		}
	}
	return 0, nil
}

// noun is what a message calls a resource of a kind.
func noun(kind string) string { return strings.ToLower(strings.TrimPrefix(kind, "Stream")) }

var yamlLine = regexp.MustCompile("[^\r\n\u0085\u2028\u2029]*(?:\r\n|[\r\n\u0085\u2028\u2029]|$)")

// splitLines breaks text where the YAML parser does, and keeps the line ends.
func splitLines(data []byte) []string { return yamlLine.FindAllString(string(data), -1) }

var (
	yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	tagLike         = regexp.MustCompile(`:\s+![^=]`)
	hashInList      = regexp.MustCompile(`^[^#]*\btopics:\s*\[([^\]]*,)?\s*#\s*[],]`)
	needsQuotes     = regexp.MustCompile(`\?|\bin\s*\[|\(.*,|:\s+([%,@*|>-]|["'].*["']\s*[^\s,}\]#])`)
)

// explainSyntax finds the line of a YAML error. The parser names the start of the enclosing block,
// which can be far away, so this looks for the shortest run of lines that gives the same error.
func explainSyntax(lines []string, fault error) (line int, _ error) {
	index := sort.Search(len(lines)-1, func(i int) bool {
		_, err := parseYAML([]byte(strings.Join(lines[:i+1], "")))
		return err != nil && err.Error() == fault.Error()
	})
	cause := "not valid YAML: " + yamlErrorPrefix.ReplaceAllString(fault.Error(), "")
	switch text := lines[index]; {
	case strings.Contains(cause, "UTF-8") || strings.Contains(cause, "control characters"):
		cause += "; save the file as UTF-8 text"
	case strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
		cause += "; indent with spaces, not tabs"
	case strings.HasPrefix(text, "```"):
		cause += "; remove the Markdown fence"
	case slices.ContainsFunc(lines[:index+1], hasNoBreakSpace):
		cause += fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space", 1+slices.IndexFunc(lines, hasNoBreakSpace))
	case slices.ContainsFunc(lines[:index+1], hashInList.MatchString):
		index = slices.IndexFunc(lines, hashInList.MatchString)
		cause += "; " + commentHint
	case tagLike.MatchString(text):
		cause += "; " + tagHint
	case needsQuotes.MatchString(text):
		cause += "; if this line holds an expression, a pattern or punctuation, quote the whole value"
	}
	return index + 1, errors.New(cause)
}

// hasNoBreakSpace finds what text copied from a web page often holds.
func hasNoBreakSpace(line string) bool { return strings.ContainsRune(line, '\u00a0') }
