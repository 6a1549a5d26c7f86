// Package docs_test checks what can be checked of the manual without a cluster. e2e/lifecycle follows its steps.
package docs_test

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Error(err)
	}
	return string(content)
}

func files(patterns ...string) (all []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(pattern)
		all = append(all, found...)
	}
	return all
}

var (
	link        = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^-\w ]`)
	// mention is a page as code, a comment or an alert names it.
	mention = regexp.MustCompile(`(?:docs|%s)/([\w/-]+\.md(?:#[\w-]+)?)`)
)

func checkLink(t *testing.T, from, dir, target string) {
	t.Helper()
	file, anchor, _ := strings.Cut(target, "#")
	path := filepath.Join(dir, file)
	if file == "" {
		path = from
	}
	if _, err := os.Stat(path); err != nil {
		t.Errorf("%s: %v", from, err)
	} else if anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(read(t, path), -1), func(match []string) bool {
		return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor
	}) {
		t.Errorf("%s: %s has no heading #%s", from, path, anchor)
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range files("../*.md", "*.md", "*/*.md") {
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			checkLink(t, page, filepath.Dir(page), match[1])
		}
	}
	for _, file := range files("../Makefile", "../charts/usher/*.yaml", "../charts/usher/templates/*", "../examples/*.yaml",
		"../[a-z]*/*.go", "../[a-z]*/*/*.go", "../[a-z]*/*/*/*.go") {
		if info, err := os.Stat(file); err != nil || info.IsDir() {
			continue
		}
		for _, match := range mention.FindAllStringSubmatch(read(t, file), -1) {
			checkLink(t, file, ".", match[1])
		}
	}
}

func TestReferenceHasEveryField(t *testing.T) {
	page := read(t, "reference/controls.md")
	for prefix, fields := range map[string]reflect.Type{
		"": reflect.TypeFor[v1alpha1.ClusterConcurrencyControlSpec](), "queue.": reflect.TypeFor[v1alpha1.QueueSpec](),
		"queue.fairShare.": reflect.TypeFor[v1alpha1.FairShare](),
	} {
		for _, field := range reflect.VisibleFields(fields) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "queue" &&
				!strings.Contains(page, "| `"+prefix+name+"` |") {
				t.Errorf("there is no row for %s%s", prefix, name)
			}
		}
	}
}
