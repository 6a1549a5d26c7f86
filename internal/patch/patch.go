// Package patch builds explicit JSON patches (RFC 6902).
//
// Usher never decodes an object, edits it and diffs the result: that would add
// empty fields which defeat Tekton's defaults, and drop fields of newer versions.
package patch

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/internal/apijson"
)

// Op is one operation.
type Op struct {
	Op   string `json:"op"`
	Path string `json:"path"`
	// Value is nil in an operation that takes none.
	Value jsontext.Value `json:"value,omitzero"`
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
func Member(parent, key string) string { return parent + "/" + keyEscaper.Replace(key) }

// Quote returns s as a JSON string.
func Quote(s string) jsontext.Value {
	quoted, _ := jsontext.AppendQuote(nil, s) // The only error is invalid UTF-8, which has then been replaced.
	return quoted
}

// Encode returns the patch as the API server takes it.
func Encode(ops []Op) []byte {
	encoded, _ := json.Marshal(ops, apijson.Options) // Each value is JSON that usher has encoded or decoded.
	return encoded
}
