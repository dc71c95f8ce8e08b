package plan

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A decoder fills API types from a YAML tree by their JSON tags. It takes the place of the usual
// conversion to JSON, which loses the lines, and the spellings that show YAML's traps.
type decoder struct {
	source []string
	lines  map[path]int
	values int
	// blocks has the line before the first of each value that is written after |, and so keeps its lines.
	blocks map[path]int
}

// ignored is the type of a key that may be present, and means nothing to the compiler.
type ignored struct{}

// lineOf returns the line of the field that an error names, or of the nearest that encloses it.
func (d *decoder) lineOf(err error) int {
	var at path
	if fault := new(fieldError); errors.As(err, &fault) {
		if at = fault.at; fault.line > 0 && d.blocks[at] > 0 {
			return d.blocks[at] + fault.line
		}
	}
	for d.lines[at] == 0 && at != "" {
		at = at[:max(0, strings.LastIndexAny(string(at), ".["))]
	}
	return d.lines[at]
}

// follow resolves an alias, and counts the value towards the file's limit.
func (d *decoder) follow(at path, node *yaml.Node) (*yaml.Node, error) {
	if d.values++; d.values > maxFileValues {
		return nil, at.errorf("the resource passes the limit of %d values, counting each use of an alias", maxFileValues)
	}
	if node.Kind == yaml.AliasNode {
		return node.Alias, nil
	}
	return node, nil
}

func (d *decoder) decode(at path, node *yaml.Node, into reflect.Value) error {
	if into.Type() == reflect.TypeFor[ignored]() {
		return nil
	}
	node, err := d.follow(at, node)
	if err != nil {
		return err
	}
	if d.tagged(node) {
		return at.errorf("%s", tagHint)
	}
	target := into.Type()
	if target.Kind() == reflect.Pointer {
		target = target.Elem()
	}
	if node.Tag == "!!null" && target.Kind() != reflect.String {
		return nil // the API server drops a key with no value
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(target))
		into = into.Elem()
	}

	if limit, ok := into.Addr().Interface().(*intstr.IntOrString); ok {
		return decodeIntOrString(at, node, limit)
	}
	switch into.Kind() {
	case reflect.Bool:
		return decodeBool(at, node, into)
	case reflect.Struct:
		return d.decodeStruct(at, node, into)
	case reflect.Map:
		return d.decodeMap(at, node, into)
	case reflect.Slice:
		return d.decodeList(at, node, into)
	case reflect.String:
		if node.Style&yaml.LiteralStyle != 0 {
			d.blocks[at] = node.Line
		}
		text, err := scalarText(at, node, into.Type())
		into.SetString(text)
		return err
	default:
		if node.Tag != "!!int" || node.Decode(into.Addr().Interface()) != nil {
			return at.errorf("must be a whole number that fits in 32 bits, with no quotes, and is %s", describeNode(node))
		}
		return nil
	}
}

func (d *decoder) decodeStruct(at path, node *yaml.Node, into reflect.Value) error {
	keys := make([]string, into.NumField())
	for i := range keys {
		keys[i], _, _ = strings.Cut(into.Type().Field(i).Tag.Get("json"), ",")
	}
	if node.Kind != yaml.MappingNode {
		return at.errorf("must be a mapping with keys from %s, and is %s", strings.Join(keys, ", "), describeNode(node))
	}
	return d.eachEntry(at, node, func(key, value *yaml.Node) error {
		i := slices.Index(keys, key.Value)
		if i < 0 {
			return at.key(key.Value).errorf("unknown key; %s", suggest(key.Value, keys))
		}
		return d.decode(at.key(key.Value), value, into.Field(i))
	})
}

func (d *decoder) decodeMap(at path, node *yaml.Node, into reflect.Value) error {
	if node.Kind != yaml.MappingNode {
		return at.errorf("must be a mapping, as in {name: value}, and is %s", describeNode(node))
	}
	into.Set(reflect.MakeMap(into.Type()))
	return d.eachEntry(at, node, func(key, value *yaml.Node) error {
		if key.Style == 0 && yamlBoolean(key.Value) != "" {
			return booleanTrap(at.key(key.Value), key.Value)
		}
		element := reflect.New(into.Type().Elem()).Elem()
		err := d.decode(at.key(key.Value), value, element)
		into.SetMapIndex(reflect.ValueOf(key.Value), element)
		return err
	})
}

func (d *decoder) decodeList(at path, node *yaml.Node, into reflect.Value) error {
	if node.Kind != yaml.SequenceNode {
		return at.errorf("must be a list, in [ ] or with a dash before each item, and is %s", describeNode(node))
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		d.lines[at.index(i)] = item.Line
		if err := d.decode(at.index(i), item, into.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

// eachEntry visits a mapping's own entries, and then those that it merges with << and does not override.
func (d *decoder) eachEntry(at path, mapping *yaml.Node, visit func(key, value *yaml.Node) error) error {
	seen := map[string]bool{}
	for pending := []*yaml.Node{mapping}; len(pending) > 0; {
		node, err := d.follow(at, pending[0])
		if err != nil {
			return err
		}
		pending = pending[1:]
		if d.values += len(node.Content); node.Kind == yaml.SequenceNode {
			pending = slices.Concat(node.Content, pending)
			continue
		}
		if node.Kind != yaml.MappingNode {
			return at.errorf("<< merges a mapping, and has %s", describeNode(node))
		}
		if err := d.checkKeys(at, node); err != nil {
			return err
		}
		for entry := range slices.Chunk(node.Content, 2) {
			switch key, value := entry[0], entry[1]; {
			case key.Tag == "!!merge":
				pending = slices.Insert(pending, 0, value)
			case !seen[key.Value]:
				seen[key.Value] = true
				d.lines[at.key(key.Value)] = key.Line
				if err := visit(key, value); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// checkKeys refuses a repeated key, and one that is the rest of an expression cut at a comma.
func (d *decoder) checkKeys(at path, mapping *yaml.Node) error {
	first := map[string]int{}
	for entry := range slices.Chunk(mapping.Content, 2) {
		key, value := entry[0], entry[1]
		var err error
		switch at := at.key(key.Value); {
		case key.Kind != yaml.ScalarNode:
			err = at.errorf("a key must be a name, and this is %s", describeNode(key))
		case first[key.Value] > 0:
			err = at.errorf("the key is already at line %d", first[key.Value])
		case mapping.Style&yaml.FlowStyle != 0 && cutAtComma(value):
			err = at.errorf("inside { }, YAML ends %s at the comma; quote the whole expression", quote(value.Value))
		}
		if err != nil {
			d.lines[at.key(key.Value)] = key.Line
			return err
		}
		first[key.Value] = key.Line
	}
	return nil
}
