package plan

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/intstr"
	kubeyaml "sigs.k8s.io/yaml"

	"tidelock.dev/tidelock/api/v1alpha1"
)

const (
	tagHint     = "YAML reads a value that starts with ! as a tag; quote the whole expression"
	commentHint = `YAML takes a bare # for the start of a comment; quote it, as in "#"`
)

// scalarText returns the text that the operator would get for a node by way of kubectl.
// Where that is not what the user wrote, it says to quote.
func scalarText(at path, node *yaml.Node, target reflect.Type) (string, error) {
	text := node.Value
	expression := target == reflect.TypeFor[v1alpha1.Expression]()
	bare := text == "" && node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) == 0
	anyScalar := expression || target == reflect.TypeFor[v1alpha1.Literal]()
	switch {
	case node.Kind != yaml.ScalarNode:
		return "", at.errorf("must be a single value, and is %s; quote it if it is meant as text", describeNode(node))
	case node.Tag == "!!null" && text != "":
		return "", at.errorf("YAML reads %s as no value; quote it", text)
	case bare && target == reflect.TypeFor[v1alpha1.TopicFilter]():
		return "", at.errorf("has no value; %s", commentHint)
	case bare:
		return "", at.errorf(`has no value; punctuation such as "," "|" or "#" needs quotes`)
	case anyScalar && (text == "true" || text == "false"):
		return text, nil
	case node.Style == 0 && yamlBoolean(text) != "", node.Tag == "!!bool":
		return "", booleanTrap(at, text)
	case node.Tag != "!!int" && node.Tag != "!!float":
		return text, nil
	case target == reflect.TypeFor[v1alpha1.Duration]():
		return "", at.errorf("%s has no unit; %s", quote(text), durationHint)
	case !anyScalar:
		return "", at.errorf("YAML reads %s as a number; quote it", quote(text))
	}
	sent, err := kubeyaml.YAMLToJSON([]byte(text))
	if err != nil {
		return "", at.errorf("kubectl cannot send the number %s; quote it", quote(text))
	}
	// 2.50 may become 2.5 in an expression, but 2.0 would become an integer, and 010 would be 8.
	if string(sent) != text && (!expression || !strings.Contains(string(sent), ".")) {
		return "", at.errorf("kubectl would send %s as %s; quote it", quote(text), sent)
	}
	return string(sent), nil
}

func booleanTrap(at path, word string) error {
	return at.errorf("YAML reads an unquoted %s as a boolean; quote it", quote(word))
}

// tagged reports whether a value starts with a tag that is not one of YAML's own. It looks at the
// source too, because the parser drops the lone ! of `! ok` and leaves no trace.
func (d *decoder) tagged(node *yaml.Node) bool {
	if node.Style&yaml.TaggedStyle != 0 {
		return !standardTags[node.Tag]
	}
	if node.Kind != yaml.ScalarNode || node.Line > len(d.source) {
		return false
	}
	column := 0
	for _, r := range d.source[node.Line-1] {
		if column++; column == node.Column {
			return r == '!'
		}
	}
	return false
}

var standardTags = map[string]bool{"!!str": true, "!!int": true, "!!float": true, "!!bool": true, "!!map": true, "!!seq": true}

// cutAtComma reports whether an unquoted value in a flow mapping ends inside a bracket or a string.
func cutAtComma(node *yaml.Node) bool {
	text := node.Value
	return node.Kind == yaml.ScalarNode && node.Style == 0 &&
		(strings.Count(text, "(") > strings.Count(text, ")") || strings.HasSuffix(text, `"`) && strings.Count(text, `"`)%2 == 1)
}

func describeNode(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	case yaml.AliasNode:
		return "an alias"
	default:
		return quote(node.Value)
	}
}

// decodeBool takes the spellings that kubectl does.
func decodeBool(at path, node *yaml.Node, into reflect.Value) error {
	word := yamlBoolean(node.Value)
	if node.Kind != yaml.ScalarNode || node.Style != 0 || word == "" {
		return at.errorf("must be true or false, with no quotes, and is %s", describeNode(node))
	}
	into.SetBool(word == "true")
	return nil
}

func decodeIntOrString(at path, node *yaml.Node, into *intstr.IntOrString) error {
	if node.Kind != yaml.ScalarNode {
		return at.errorf("must be a number or a percentage, and is %s", describeNode(node))
	}
	if node.Tag != "!!int" || node.Decode(&into.IntVal) != nil {
		*into = intstr.FromString(node.Value)
	}
	return nil
}
