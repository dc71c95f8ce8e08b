package input

import (
	"strconv"
	"strings"

	"github.com/valyala/fastjson"
)

// find returns the value at a dotted path, or nil. A key may itself hold dots, so the path is matched
// against the keys that are there. The longest key wins, and of two equal keys the last.
func find(parent *fastjson.Value, path string) *fastjson.Value {
	if parent.Type() == fastjson.TypeArray {
		return findElement(parent.GetArray(), path)
	}
	var found *fastjson.Value
	longest := 0
	parent.GetObject().Visit(func(key []byte, child *fastjson.Value) {
		if len(key) < longest || len(key) > len(path) || path[:len(key)] != string(key) {
			return
		}
		if value := descend(child, path[len(key):]); value != nil {
			found, longest = value, len(key)
		}
	})
	return found
}

// findElement takes an index as in readings.0 or readings[0].
func findElement(elements []*fastjson.Value, path string) *fastjson.Value {
	path, bracketed := strings.CutPrefix(path, "[")
	rest := strings.TrimLeft(path, "0123456789")
	index, err := strconv.Atoi(path[:len(path)-len(rest)])
	rest, closed := strings.CutPrefix(rest, "]")
	if err != nil || bracketed != closed || index >= len(elements) {
		return nil
	}
	return descend(elements[index], rest)
}

// descend follows what is left of a path after one key or index.
func descend(value *fastjson.Value, rest string) *fastjson.Value {
	switch {
	case rest == "":
		return value
	case rest[0] == '.':
		return find(value, rest[1:])
	case rest[0] == '[':
		return findElement(value.GetArray(), rest)
	}
	return nil
}
