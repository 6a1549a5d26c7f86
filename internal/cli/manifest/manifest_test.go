package manifest_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tekton-usher/usher/internal/cli/manifest"
)

const (
	first, second = "apiVersion: v1\nkind: A\nmetadata: {name: é}\n", "apiVersion: v1\nkind: B\n"
	firstJSON     = `{"apiVersion": "v1", "kind": "A", "metadata": {"name": "é"}}`
	secondJSON    = `{"apiVersion": "v1", "kind": "B"}`
	clean         = first + "---\n" + second
)

func utf16(s string, order unicode.Endianness) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
	return encoded
}

func TestVariationsReadTheSame(t *testing.T) {
	for name, input := range map[string]string{
		"clean":                   clean,
		"empty documents":         "---\n# a comment\n---\n\n" + first + "--- # why\n---\nnull\n---  \n" + second + "---",
		"CRLF":                    strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                      strings.ReplaceAll(clean, "\n", "\r"),
		"a byte-order mark":       "\uFEFF" + clean,
		"UTF-16":                  utf16(strings.ReplaceAll(clean, "\n", "\r\n"), unicode.LittleEndian),
		"big-endian UTF-16 JSON":  utf16(firstJSON+secondJSON, unicode.BigEndian),
		"a stream of JSON":        "\n\t" + firstJSON + "\n" + secondJSON,
		"JSON between separators": firstJSON + "\n---\n" + secondJSON,
		"flow style":              "{apiVersion: v1, kind: A, metadata: {name: é}}\n---\n" + second,
		"a List":                  "apiVersion: v1\nkind: List\nitems: [" + firstJSON + ", " + secondJSON + "]",
		"a typed list": "apiVersion: v1\nkind: AList\nitems: [{metadata: {name: é}}]\n---\n{apiVersion: v1, kind: List, items: " +
			"null}\n---\n" + second,
		"anchors": "apiVersion: v1\nkind: List\nitems:\n- &a {apiVersion: v1, kind: A, metadata: {name: é}}\n- {<<: *a, " +
			"kind: B}",
		"a separator in a script":  first + "script: |\n  ---\n---\n" + second,
		"an explicit document end": first + "...\n---\n" + second,
	} {
		objects, err := new(manifest.Reader).Read("f", strings.NewReader(input))
		if err != nil || len(objects) != 2 || objects[0].Kind != "A" || objects[1].Kind != "B" ||
			!strings.Contains(string(objects[0].JSON), "é") {
			t.Errorf("%s: got %d objects, %v", name, len(objects), err)
		}
	}
}

type spaces struct{}

func (spaces) Read(p []byte) (int, error) { return copy(p, strings.Repeat(" ", len(p))), nil }

func TestBadInputNamesFileLineAndCause(t *testing.T) {
	text := strings.NewReader
	for want, input := range map[string]io.Reader{
		"f:7: invalid YAML: this line has a tab": text(clean + "\tx: y"),
		"f:2: invalid JSON":                      text(firstJSON + "\n{\"kind\": }"),
		"f:1: invalid JSON":                      text(`{"kind": "A"`),
		"f:8: not a Kubernetes object: api":      text(clean + "---\nreplicas: 2"),
		"f:1: not a Kubernetes object: a m":      text("- a\n- b"),
		"f:5: not a Kubernetes object":           text("apiVersion: v1\nkind: List\nitems:\n- " + firstJSON + "\n- {}"),
		"f:2: kind must be a string":             text("apiVersion: v1\nkind: 7"),
		"f:4: only a comment may follow":         text(first + "--- " + secondJSON),
		"invalid YAML":                           text(utf16(clean, unicode.LittleEndian)[2:]),
		"f: larger than the limit":               spaces{},
		"f:1: items must be a list":              text("{apiVersion: v1, kind: List, items: 7}"),
		"f:1: the document is larger after its aliases": text("s: &s " + strings.Repeat("x", 100<<10) +
			"\nl: [" + strings.Repeat("*s,", 2000) + "]"),
		"f:1: the document has more keys": text("[" + strings.Repeat(",", 1_000_000) + "]"),
		"f: the input has more documents": text(strings.Repeat("---\n", manifest.MaxObjects)),
		"f:1: the input has more documents": text(`{"apiVersion":"v1","kind":"List","items":[` +
			strings.Repeat("null,", manifest.MaxObjects) + "null]}"),
	} {
		if _, err := new(manifest.Reader).Read("f", input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %s", err, want)
		}
	}
}

func TestDirectory(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"a.yaml": first, "b.json": secondJSON, "README.md": "# Hello: [", "below/c.yml": first, "empty/.keep": "",
	} {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o750) != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	for recursive, want := range map[bool]int{false: 2, true: 3} {
		if objects, err := new(manifest.Reader).ReadPath(dir, recursive, nil); err != nil || len(objects) != want {
			t.Errorf("recursive %t: got %d objects, %v", recursive, len(objects), err)
		}
	}
	for name, want := range map[string]string{"empty": "no .yaml", "missing": "no such file"} {
		if _, err := new(manifest.Reader).ReadPath(filepath.Join(dir, name), false, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
