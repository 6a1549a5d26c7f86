// Package patch builds explicit JSON patches (RFC 6902).
//
// Usher never decodes an object, edits it and diffs the result: that would add
// empty fields which defeat Tekton's defaults, and drop fields of newer versions.
package patch

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Op is one operation.
type Op struct {
	Op, Path string
	// Value is nil in an operation that takes none.
	Value jsontext.Value
}

// Values for AddJSON and TestJSON.
var (
	EmptyObject = jsontext.Value("{}")
	// Null also tests that a member is absent.
	Null = jsontext.Value("null")
)

// Add sets the member at path to a string.
func Add(path, value string) Op { return AddJSON(path, Quote(value)) }

// AddJSON sets the member at path to any JSON value.
func AddJSON(path string, value jsontext.Value) Op { return Op{Op: "add", Path: path, Value: value} }

// ReplaceJSON replaces what is at path, which must exist. At an array's index, adding would insert.
func ReplaceJSON(path string, value jsontext.Value) Op {
	return Op{Op: "replace", Path: path, Value: value}
}

// IfUnchanged makes the whole patch fail with a conflict unless the object still has this version.
func IfUnchanged(resourceVersion string) Op { return Add("/metadata/resourceVersion", resourceVersion) }

// Remove deletes the member at path, which must exist.
func Remove(path string) Op { return Op{Op: "remove", Path: path} }

// Test makes the whole patch conditional on a string.
func Test(path, value string) Op { return TestJSON(path, Quote(value)) }

// TestJSON makes the whole patch conditional on any JSON value.
func TestJSON(path string, value jsontext.Value) Op { return Op{Op: "test", Path: path, Value: value} }

var keyEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// Member is the path of key in the object at parent.
func Member(parent, key string) string {
	// Each of usher's keys has one slash, and is escaped here in one allocation.
	if prefix, name, ok := strings.Cut(key, "/"); ok && !strings.Contains(key, "~") && !strings.Contains(name, "/") {
		return parent + "/" + prefix + "~1" + name
	}
	return parent + "/" + keyEscaper.Replace(key)
}

// Quote returns s as a JSON string.
func Quote(s string) jsontext.Value { return AppendQuoted(make([]byte, 0, len(s)+2), s) }

// AppendQuoted appends s as a JSON string.
func AppendQuoted(to []byte, s string) []byte {
	// The only error is invalid UTF-8, which AppendQuote has then replaced.
	to, _ = jsontext.AppendQuote(to, s)
	return to
}

// Encode returns the patch as the API server takes it. It is written by hand for the webhook's sake: see its BenchmarkAnswer.
func Encode(ops []Op) []byte {
	const typicalOp = 128
	encoded := append(make([]byte, 0, typicalOp*len(ops)), '[')
	for i, op := range ops {
		if i > 0 {
			encoded = append(encoded, ',')
		}
		encoded = AppendQuoted(append(encoded, `{"op":`...), op.Op)
		encoded = AppendQuoted(append(encoded, `,"path":`...), op.Path)
		if op.Value != nil {
			encoded = append(append(encoded, `,"value":`...), op.Value...)
		}
		encoded = append(encoded, '}')
	}
	return append(encoded, ']')
}
