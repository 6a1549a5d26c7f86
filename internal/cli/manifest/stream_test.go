package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/internal/cli/manifest"
)

func TestStreamReadsALongFileAsReadDoesAShortOne(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	object := `{"apiVersion": "v1", "kind": "A", "script": "- a\n\n` + long + `\n"}`
	document := "apiVersion: v1\nkind: A\nscript: |\n  - a\n\n  " + long + "\n"
	item := "- " + strings.ReplaceAll(strings.TrimSpace(document), "\n", "\n  ") + "\n"
	list := func(items string) string {
		return "apiVersion: v1\nitems:\n" + items + "kind: List\nmetadata:\n  resourceVersion: ''\n"
	}
	for name, write := range map[string]func(n int) string{
		"a JSON list": func(n int) string {
			return `{"apiVersion": "v1", "items": [` + strings.Repeat(object+",", n-1) + object + `], "kind": "List"}`
		},
		"JSON objects": func(n int) string { return strings.Repeat(object+"\n", n) },
		"a YAML list":  func(n int) string { return list(strings.Repeat(item, n)) },
		"an indented list, with a BOM and CRLF": func(n int) string {
			indented := "  " + strings.ReplaceAll(strings.TrimSpace(item), "\n", "\n  ") + "\n# a comment\n"
			return "\ufeff" + strings.ReplaceAll(list(strings.Repeat(indented, n)), "\n", "\r\n")
		},
		"documents and lists": func(n int) string { return strings.Repeat(document+"---\n", n-1) + list(item) },
	} {
		for _, n := range []int{2, 6} {
			got := 0
			err := manifest.Stream("file", strings.NewReader(write(n)), func(o manifest.Object) error {
				var read struct {
					Script string `json:"script"`
				}
				if got++; o.Decode(&read) != nil || read.Script != "- a\n\n"+long+"\n" {
					return fmt.Errorf("object %d is %.80s", got, o.JSON)
				}
				return nil
			})
			if err != nil || got != n {
				t.Errorf("%s: got %d of %d objects: %v", name, got, n, err)
			}
		}
	}
	cut := `{"items": [` + strings.Repeat(object+",", 5) + `{"kind": `
	if err := manifest.Stream("file", strings.NewReader(cut), func(manifest.Object) error { return nil }); !strings.Contains(fmt.Sprint(err),
		"after 5") {
		t.Errorf("a file that was cut short: %v", err)
	}
}
