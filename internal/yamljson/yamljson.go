// Package yamljson turns YAML from untrusted hands into JSON, within limits. The YAML libraries
// bound how many nodes aliases may add, but not how many bytes, nor how many nodes a document has.
package yamljson

import (
	"bytes"
	"fmt"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// Limits bound one document, after its aliases.
type Limits struct {
	// Bytes is the size of its keys and values.
	Bytes int
	// Entries is the number of keys and list items. Each takes several hundred bytes while it is converted.
	Entries int
}

// LimitError means that a document is past a limit.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// Convert is kubectl's conversion of one document.
func Convert(source []byte, limits Limits) ([]byte, error) {
	if err := limits.check(size{bytes: len(source), entries: MostEntries(source)}, ""); err != nil {
		return nil, err
	}
	if bytes.ContainsRune(source, '&') && bytes.ContainsRune(source, '*') {
		// In this form an alias is only a pointer.
		var tree yamlv3.Node
		if err := yamlv3.Unmarshal(source, &tree); err != nil {
			return nil, err
		}
		m := measurer{limits: limits, anchored: map[*yamlv3.Node]size{}}
		if _, err := m.measure(&tree); err != nil {
			return nil, err
		}
	}
	return yaml.YAMLToJSON(source)
}

// MostEntries estimates the keys and list items of a document without parsing it. Each comes with one of
// the marks that are counted, and so do some characters in text. An entry is at most two nodes.
func MostEntries(source []byte) int {
	n := 0
	for i, b := range source {
		switch b {
		case ',', '[', '{':
			n++
		case ':', '-', '?':
			// A byte beyond ASCII may begin one of YAML's other line breaks.
			if i+1 == len(source) || source[i+1] <= ' ' || source[i+1] > '~' {
				n++
			}
		}
	}
	return n
}

type size struct{ bytes, entries int }

func (l Limits) check(s size, when string) error {
	switch {
	case s.bytes > l.Bytes:
		return LimitError(fmt.Sprintf("the document is larger%s than the limit of %d MiB", when, l.Bytes>>20))
	case s.entries > l.Entries:
		return LimitError(fmt.Sprintf("the document has more keys and list items%s than the limit of %d", when, l.Entries))
	default:
		return nil
	}
}

type measurer struct {
	limits   Limits
	anchored map[*yamlv3.Node]size
}

// measure visits each node once. An anchor comes before its aliases, unless it contains one, which the conversion refuses.
func (m measurer) measure(node *yamlv3.Node) (size, error) {
	if node.Kind == yamlv3.AliasNode {
		return m.anchored[node.Alias], nil
	}
	total := size{bytes: len(node.Value), entries: len(node.Content)}
	if node.Kind == yamlv3.MappingNode {
		total.entries /= 2
	}
	for _, child := range node.Content {
		part, err := m.measure(child)
		if err != nil {
			return size{}, err
		}
		total = size{total.bytes + part.bytes, total.entries + part.entries}
		if err := m.limits.check(total, " after its aliases"); err != nil {
			return size{}, err
		}
	}
	if node.Anchor != "" {
		m.anchored[node] = total
	}
	return total, nil
}
