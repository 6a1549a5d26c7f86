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
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/yamljson"
)

// Limits on all that one Reader reads.
const (
	// MaxBytes holds before and after YAML's aliases.
	MaxBytes = 64 << 20
	// MaxObjects counts documents and the items of lists.
	MaxObjects = 100_000
	// These bound one YAML document, whose conversion takes up to 25 times its size. JSON needs no conversion.
	maxDocumentBytes   = 24 << 20
	maxDocumentEntries = 1_000_000
	maxListDepth       = 8
)

// Reader reads files within the limits. The zero value is ready to use.
type Reader struct {
	// Exclude has patterns for the files and directories to leave out of a directory.
	Exclude []string

	// PassedOver lists the files in directories that are not manifests.
	PassedOver []string
	// Empty lists the files that have no object.
	Empty []string

	counts
	trees treeCache
}

// counts are of what has been read so far.
type counts struct{ bytes, convertedBytes, objects int }

// notAnObjectError is that of a well-formed document which is something else.
type notAnObjectError struct{ error }

func (e notAnObjectError) Unwrap() error { return e.error }

func (o Object) notAnObject(why string) error {
	return notAnObjectError{o.Errorf("", "not a Kubernetes object: %s", why)}
}

var errTooManyObjects = fmt.Sprintf("the input has more documents and list items than the limit of %d", MaxObjects)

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

// File is the name of the file that the object is in.
func (o Object) File() string { return o.from.file }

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
func (r *Reader) Read(file string, input io.Reader) ([]Object, error) {
	data, err := load(file, input)
	if err != nil {
		return nil, err
	}
	return r.parse(file, data)
}

func load(file string, input io.Reader) ([]byte, error) {
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(input, MaxBytes+1), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, &Error{File: file, Cause: err.Error()}
	}
	return data, nil
}

func (r *Reader) parse(file string, data []byte) ([]Object, error) {
	if r.bytes += len(data); r.bytes > MaxBytes {
		return nil, &Error{File: file, Cause: fmt.Sprintf("larger than the limit of %d MiB for all files together", MaxBytes>>20)}
	}
	// YAML takes a lone CR for a line break too, and would read only the first of the documents behind it.
	documents, err := r.split(file, []byte(lineBreaks.Replace(string(data))))
	if err != nil {
		return nil, err
	}
	var objects []Object
	for _, d := range documents {
		if objects, err = r.flatten(objects, Object{JSON: d.json, from: d}, 0); err != nil {
			return nil, err
		}
	}
	if len(objects) == 0 && !slices.ContainsFunc(documents, func(d *document) bool { return jsontext.Value(d.json).Kind() == '{' }) {
		r.Empty = append(r.Empty, file)
	}
	return objects, nil
}

// split reads a stream that starts with a brace as JSON if it can, and anything else as YAML.
func (r *Reader) split(file string, data []byte) ([]*document, error) {
	if start := bytes.TrimSpace(data); !bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("{{")) {
		return r.splitYAML(file, data)
	}
	documents, jsonErr := r.splitJSON(file, data)
	if jsonErr == nil {
		return documents, nil
	}
	// YAML would read the first of several JSON values, and overlook the broken one.
	if len(documents) > 0 && !separator.Match(data) {
		return nil, jsonErr
	}
	if documents, err := r.splitYAML(file, data); err == nil {
		return documents, nil
	}
	return nil, jsonErr
}

func (r *Reader) splitJSON(file string, data []byte) ([]*document, error) {
	var documents []*document
	line, counted := 1, 0
	for decoder := jsontext.NewDecoder(bytes.NewReader(data), apijson.Options); ; {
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
		if len(documents) == MaxObjects {
			return documents, &Error{file, line, errTooManyObjects}
		}
		value = value.Clone()
		documents = append(documents, &document{file: file, line: line, source: value, json: value, trees: &r.trees})
	}
}

var (
	separator = regexp.MustCompile(`(?m)^---[ \t]*(?:#.*)?$`)
	// A document that starts on its marker's line would be dropped in silence.
	crowdedSeparator = regexp.MustCompile(`(?m)^---[ \t]+[^#\s]`)
	yamlLine         = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s+)?line (\d+): `)
)

var documentLimits = yamljson.Limits{Bytes: maxDocumentBytes, Entries: maxDocumentEntries}

func (r *Reader) splitYAML(file string, data []byte) ([]*document, error) {
	if at := crowdedSeparator.FindIndex(data); at != nil {
		return nil, &Error{file, lineAt(data, at[0]), `only a comment may follow "---" on its line`}
	}
	var documents []*document
	line := 1
	sources := separator.Split(string(data), MaxObjects+1)
	if len(sources) > MaxObjects {
		return nil, &Error{File: file, Cause: errTooManyObjects}
	}
	for _, source := range sources {
		d := &document{file: file, line: line, source: []byte(source), trees: &r.trees}
		line += strings.Count(source, "\n")
		var err error
		d.json, err = yamljson.Convert(d.source, documentLimits)
		if limit, ok := errors.AsType[yamljson.LimitError](err); ok {
			return nil, &Error{file, d.line, limit.Error() + ": split it, or use JSON"}
		}
		if err != nil {
			return nil, d.whyInvalid(err)
		}
		if oddKey.Match(d.json) || !bytes.HasPrefix(d.json, []byte("{")) && bytes.ContainsRune(d.json, '\u00a0') {
			if err := d.oddSpace(d.line); err != nil {
				return nil, err
			}
		}
		if r.convertedBytes += len(d.json); r.convertedBytes > MaxBytes {
			return nil, &Error{file, d.line, fmt.Sprintf("as JSON, the input is larger than the limit of %d MiB", MaxBytes>>20)}
		}
		documents = append(documents, d)
	}
	return documents, nil
}

// invalid places an error of the YAML library in the file.
func (d *document) invalid(err error) error {
	cause, offset := err.Error(), 1
	if match := yamlLine.FindStringSubmatch(cause); match != nil {
		offset, _ = strconv.Atoi(match[1])
		cause = cause[len(match[0]):]
	}
	// A tab is at home in a script, so one counts only near the line at which the parser has stopped.
	if odd, isOdd := errors.AsType[*Error](d.oddSpace(d.line + offset - 2)); isOdd && odd.Line <= d.line+offset {
		return odd
	}
	if strings.HasPrefix(cause, "unsupported map key") || strings.Contains(cause, "invalid map key") {
		cause = "a mapping or a list stands where a key should" // The library's own words are a dump of Go types.
	}
	return &Error{d.file, d.line + offset - 1, "invalid YAML: " + strings.TrimPrefix(cause, "yaml: ")}
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:min(offset, len(data))], []byte("\n"))
}

// flatten appends o, or its items. Those of a typed list may leave out their kind, which o then brings.
func (r *Reader) flatten(objects []Object, o Object, depth int) ([]Object, error) {
	if r.objects++; r.objects > MaxObjects {
		return nil, &Error{o.from.file, o.from.line, errTooManyObjects}
	}
	switch jsontext.Value(o.JSON).Kind() {
	case 'n':
		return objects, nil
	case '{':
	default:
		return nil, o.notAnObject("a mapping with apiVersion and kind was expected")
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
		return nil, o.notAnObject("apiVersion or kind is missing")
	case !isList || head.Items == nil:
		return append(objects, o), nil
	case depth == maxListDepth:
		return nil, o.Errorf("", "lists are nested more than %d deep", maxListDepth)
	}
	// The items are taken one by one, since there may be more than the limit.
	items := jsontext.NewDecoder(bytes.NewBuffer(head.Items), apijson.Options)
	if start, _ := items.ReadToken(); start.Kind() == 'n' {
		return objects, nil
	} else if start.Kind() != '[' {
		return nil, o.Errorf("/items", "items must be a list")
	}
	for i := 0; items.PeekKind() != ']'; i++ {
		value, err := items.ReadValue()
		if err != nil {
			return nil, o.Locate(err)
		}
		item := Object{
			APIVersion: o.APIVersion, Kind: itemKind, JSON: value, from: o.from, pointer: o.pointer + "/items/" + jsontext.Pointer(strconv.Itoa(i)),
		}
		if objects, err = r.flatten(objects, item, depth+1); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// Embedded returns the object that o has at a place, such as a run in a TriggerTemplate.
func (o Object) Embedded(at jsontext.Pointer, value jsontext.Value) (Object, error) {
	embedded := Object{JSON: value, from: o.from, pointer: o.pointer + at}
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
	}
	if err := embedded.Decode(&head); err != nil {
		return embedded, err
	}
	if embedded.APIVersion, embedded.Kind = head.APIVersion, head.Kind; head.APIVersion == "" || head.Kind == "" {
		return embedded, embedded.notAnObject("apiVersion or kind is missing")
	}
	return embedded, nil
}

// TektonDirectory is the .tekton directory that the object is from, or empty.
func (o Object) TektonDirectory() string {
	if o.from.file == Name("-") {
		return ""
	}
	return tektonDirectoryOf(o.from.file)
}

// Decode reads the object into target. A mistake is an *Error that names its line and field.
func (o Object) Decode(target any) error {
	return o.Locate(json.Unmarshal(o.JSON, target, apijson.Options))
}
