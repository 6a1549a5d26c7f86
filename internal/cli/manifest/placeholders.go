package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/tekton-usher/usher/internal/yamljson"
)

// YAML takes a value that starts with "{{" for a mapping, and its error names neither the place nor the cause.
// With each placeholder masked as a word, the parser itself can tell those values from the ones in quotes or in scripts.

const maskStart, maskEnd = "\uE000", "\uE001"

var (
	placeholder = regexp.MustCompile(`\{\{[^}\n]{2,}\}\}`)
	mask        = regexp.MustCompile(maskStart + `\d+` + maskEnd)
	// directive is a line of a Helm or Go template, such as {{- if .Values.x }}.
	directive = regexp.MustCompile(`(?m)^[ \t]*\{\{(?:-|/\*| *(?:if|range|with|define|include|end)\b)`)
)

// masked is a document whose placeholders have been masked.
type masked struct {
	source       []byte
	placeholders [][]byte
}

func maskPlaceholders(source []byte) (m masked) {
	m.source = placeholder.ReplaceAllFunc(source, func(found []byte) []byte {
		m.placeholders = append(m.placeholders, found)
		return []byte(maskStart + strconv.Itoa(len(m.placeholders)-1) + maskEnd)
	})
	return m
}

// original is the placeholder behind a mask.
func (m masked) original(found []byte) []byte {
	i, err := strconv.Atoi(strings.Trim(string(found), maskStart+maskEnd))
	if err != nil || i >= len(m.placeholders) {
		return found
	}
	return m.placeholders[i]
}

// firstUnquoted returns the first placeholder that starts a value without quotes, and its line.
func (m masked) firstUnquoted(node *yamlv3.Node) (found []byte, line int) {
	if node.Kind == yamlv3.ScalarNode && node.Style == 0 && strings.HasPrefix(node.Value, maskStart) {
		return m.original(mask.Find([]byte(node.Value))), node.Line
	}
	for _, child := range node.Content {
		if found, line = m.firstUnquoted(child); line > 0 {
			break
		}
	}
	return found, line
}

// whyInvalid is for a document that has failed to convert with err. It returns a better error, if it has one.
// Pipelines-as-Code refuses such a file too, since it checks the YAML before it fills the placeholders in.
func (d *document) whyInvalid(err error) error {
	m := maskPlaceholders(d.source)
	if len(m.placeholders) == 0 {
		return d.invalid(err)
	}
	const hint = "render it first, or leave it out with --exclude"
	_, maskedErr := yamljson.Convert(m.source, documentLimits)
	var tree yamlv3.Node
	if maskedErr != nil || yamlv3.Unmarshal(m.source, &tree) != nil {
		if at := directive.FindIndex(d.source); at != nil {
			return &Error{d.file, d.line + lineAt(d.source, at[0]) - 1, "this is a template, not YAML: " + hint}
		}
		return d.invalid(cmp.Or(maskedErr, err))
	}
	found, line := m.firstUnquoted(&tree)
	if line == 0 {
		return d.invalid(err)
	}
	cause := fmt.Sprintf("%.60s needs quotes, since YAML takes a value that starts with { for a mapping", found)
	return &Error{d.file, d.line + line - 1, cause + ". If the file is a template, " + hint}
}
