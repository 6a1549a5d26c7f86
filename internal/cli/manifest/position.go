package manifest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/tekton-usher/usher/internal/yamljson"
)

// document is one YAML document or JSON value of a file.
type document struct {
	file         string
	line         int
	source, json []byte
	trees        *treeCache
}

// treeCache has the tree of the last document in which a line was asked for. A tree is many times the size of its text.
type treeCache struct {
	of   *document
	root yamlv3.Node
}

// lineOf finds the line of the value at pointer, or of its nearest ancestor.
func (d *document) lineOf(pointer jsontext.Pointer) int {
	// Without a tree, the document's first line will do.
	if d.trees.of != d {
		*d.trees = treeCache{of: d}
		if len(d.source) <= maxDocumentBytes && yamljson.MostEntries(d.source) <= maxDocumentEntries {
			_ = yamlv3.Unmarshal(d.source, &d.trees.root)
		}
	}
	if len(d.trees.root.Content) == 0 {
		return d.line
	}
	node := d.trees.root.Content[0]
	for token := range pointer.Tokens() {
		next := child(node, token)
		if next == nil {
			break
		}
		node = next
	}
	return d.line + node.Line - 1
}

func child(node *yamlv3.Node, token string) *yamlv3.Node {
	if index, err := strconv.Atoi(token); node.Kind == yamlv3.SequenceNode && err == nil && index >= 0 && index < len(node.Content) {
		return node.Content[index]
	}
	for i := 0; node.Kind == yamlv3.MappingNode && i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == token {
			return node.Content[i+1]
		}
	}
	return nil
}

// Position is the file and line at which the object starts.
func (o Object) Position() string { return fmt.Sprintf("%s:%d", o.from.file, o.from.lineOf(o.pointer)) }

// Errorf returns an *Error at a place inside the object.
func (o Object) Errorf(at jsontext.Pointer, format string, args ...any) error {
	return &Error{o.from.file, o.from.lineOf(o.pointer + at), fmt.Sprintf(format, args...)}
}

// Locate turns an error from decoding the object's JSON into an *Error.
func (o Object) Locate(err error) error {
	if err == nil {
		return nil
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return o.Errorf("", "%v", err)
	}
	field := strings.Join(slices.Collect(semantic.JSONPointer.Tokens()), ".")
	if semantic.Err != nil || semantic.GoType == nil {
		return o.Errorf(semantic.JSONPointer, "%s is invalid: %v", field, semantic.Err)
	}
	return o.Errorf(semantic.JSONPointer, "%s must be %s", field, describe(semantic.GoType.Kind()))
}

func describe(kind reflect.Kind) string {
	switch kind {
	case reflect.String:
		return "a string; a number, or a word such as true or no, needs quotes"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct, reflect.Pointer:
		return "a mapping"
	case reflect.Bool:
		return "true or false"
	default:
		return "a number"
	}
}
