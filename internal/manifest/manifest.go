// Package manifest reads Kubernetes objects from files, as kubectl does, and
// remembers where each came from.
package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/internal/run"
)

// Limits on one file.
const (
	MaxBytes     = 64 << 20
	maxListDepth = 8
)

// Object is one Kubernetes object.
type Object struct {
	APIVersion, Kind string
	JSON             []byte

	from    *document
	pointer jsontext.Pointer
}

// Group is the object's API group.
func (o Object) Group() string {
	group, _, _ := strings.Cut(o.APIVersion, "/")
	return group
}

// Error is input that cannot be read.
type Error struct {
	File string
	// Line is zero when the fault is in the file as a whole.
	Line  int
	Cause string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Cause
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Cause)
}

var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Read returns the objects in a stream of YAML or JSON, with lists flattened.
func Read(file string, input io.Reader) ([]Object, error) {
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(input, MaxBytes+1), unicode.BOMOverride(transform.Nop)))
	switch {
	case err != nil:
		return nil, &Error{File: file, Cause: err.Error()}
	case len(data) > MaxBytes:
		return nil, &Error{File: file, Cause: fmt.Sprintf("larger than the limit of %d MiB", MaxBytes>>20)}
	case bytes.IndexByte(data, 0) >= 0:
		return nil, &Error{File: file, Line: lineAt(data, bytes.IndexByte(data, 0)), Cause: "not text: it has a NUL byte; UTF-16 needs a byte-order mark"}
	}
	// YAML takes a lone CR for a line break too, and would read only the first of the documents behind it.
	documents, err := split(file, []byte(lineBreaks.Replace(string(data))))
	if err != nil {
		return nil, err
	}
	var objects []Object
	for _, d := range documents {
		if objects, err = flatten(objects, Object{JSON: d.json, from: d}, 0); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// split reads a stream that starts with a brace as JSON if it can, and anything else as YAML.
func split(file string, data []byte) ([]*document, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return splitYAML(file, data)
	}
	documents, jsonErr := splitJSON(file, data)
	if jsonErr == nil {
		return documents, nil
	}
	// YAML would read the first of several JSON values, and overlook the broken one.
	if len(documents) > 0 && !separator.Match(data) {
		return nil, jsonErr
	}
	if documents, err := splitYAML(file, data); err == nil {
		return documents, nil
	}
	return nil, jsonErr
}

func splitJSON(file string, data []byte) ([]*document, error) {
	var documents []*document
	line, counted := 1, 0
	for decoder := jsontext.NewDecoder(bytes.NewReader(data), run.JSONOptions); ; {
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return documents, &Error{file, lineAt(data, int(syntax.ByteOffset)), "invalid JSON: " + syntax.Err.Error()}
		}
		if err != nil {
			return documents, &Error{File: file, Cause: err.Error()}
		}
		start := int(decoder.InputOffset()) - len(value)
		line, counted = line+bytes.Count(data[counted:start], []byte("\n")), start
		value = value.Clone()
		documents = append(documents, &document{file: file, line: line, source: value, json: value})
	}
}

var (
	separator = regexp.MustCompile(`(?m)^---[ \t]*(?:#.*)?$`)
	// A document that starts on its marker's line would be dropped in silence.
	crowdedSeparator = regexp.MustCompile(`(?m)^---[ \t]+[^#\s]`)
	yamlLine         = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s+)?line (\d+): `)
)

func splitYAML(file string, data []byte) ([]*document, error) {
	if at := crowdedSeparator.FindIndex(data); at != nil {
		return nil, &Error{file, lineAt(data, at[0]), `only a comment may follow "---" on its line`}
	}
	var documents []*document
	line := 1
	for _, source := range separator.Split(string(data), -1) {
		d := &document{file: file, line: line, source: []byte(source)}
		line += strings.Count(source, "\n")
		var err error
		if d.json, err = yaml.YAMLToJSON(d.source); err != nil {
			cause, offset := err.Error(), 1
			if match := yamlLine.FindStringSubmatch(cause); match != nil {
				offset, _ = strconv.Atoi(match[1])
				cause = cause[len(match[0]):]
			}
			return nil, &Error{file, d.line + offset - 1, "invalid YAML: " + strings.TrimPrefix(cause, "yaml: ")}
		}
		documents = append(documents, d)
	}
	return documents, nil
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:min(offset, len(data))], []byte("\n"))
}

// flatten appends o, or its items. Those of a typed list may leave out their kind, which o then brings.
func flatten(objects []Object, o Object, depth int) ([]Object, error) {
	switch jsontext.Value(o.JSON).Kind() {
	case 'n':
		return objects, nil
	case '{':
	default:
		return nil, o.Errorf("", "not a Kubernetes object: a mapping with apiVersion and kind was expected")
	}
	var head struct {
		APIVersion string         `json:"apiVersion"`
		Kind       string         `json:"kind"`
		Items      jsontext.Value `json:"items"`
	}
	if err := o.Decode(&head); err != nil {
		return nil, err
	}
	o.APIVersion, o.Kind = cmp.Or(head.APIVersion, o.APIVersion), cmp.Or(head.Kind, o.Kind)
	itemKind, isList := strings.CutSuffix(o.Kind, "List")
	switch {
	case o.APIVersion == "" || o.Kind == "":
		return nil, o.Errorf("", "not a Kubernetes object: apiVersion or kind is missing")
	case !isList || head.Items == nil:
		return append(objects, o), nil
	case depth == maxListDepth:
		return nil, o.Errorf("", "lists are nested more than %d deep", maxListDepth)
	}
	var list struct {
		Items []jsontext.Value `json:"items"`
	}
	err := o.Decode(&list)
	for i := 0; i < len(list.Items) && err == nil; i++ {
		item := Object{APIVersion: o.APIVersion, Kind: itemKind, JSON: list.Items[i], from: o.from, pointer: o.pointer + "/items/" + jsontext.Pointer(strconv.Itoa(i))}
		objects, err = flatten(objects, item, depth+1)
	}
	return objects, err
}

// Decode reads the object into target. A mistake is an *Error that names its line and field.
func (o Object) Decode(target any) error {
	return o.Locate(json.Unmarshal(o.JSON, target, run.JSONOptions))
}
