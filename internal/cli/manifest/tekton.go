package manifest

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"
)

// A file that cannot be read has only its text to say whether it matters.

const (
	tektonField = `(?:(?i:apiVersion)"?\s*:\s*["']?(?:triggers\.)?tekton\.dev/|` +
		`kind"?\s*:\s*["']?(?:PipelineRun|TaskRun|TriggerTemplate|\w*ConcurrencyControl)\b)`
	// atTop is the start of a document's own field, in YAML or in JSON.
	atTop = `(?m)(?:^|^[ \t]{1,4}"|^\{\s*"?)`
)

var (
	anyTektonField = regexp.MustCompile(tektonField)
	ownTektonField = regexp.MustCompile(atTop + tektonField)
	ownListKind    = regexp.MustCompile(atTop + `kind"?\s*:\s*["']?\w*List\b`)
)

// isMeantForTekton is false of a well-formed file that only mentions Tekton's objects, as a playbook or a Kustomize patch does.
func isMeantForTekton(text []byte, err error) bool {
	if _, isWellFormed := errors.AsType[notAnObjectError](err); isWellFormed && !ownListKind.Match(text) {
		return ownTektonField.Match(text)
	}
	return anyTektonField.Match(text)
}

// tektonDirectoryOf is the directory of Pipelines-as-Code that the path is, or is in. It is empty if there is none.
func tektonDirectoryOf(path string) string {
	absolute, _ := filepath.Abs(path) // Without a working directory, no relative path could have been read.
	if parent, _, found := strings.Cut(filepath.ToSlash(absolute)+"/", "/.tekton/"); found {
		return parent + "/.tekton"
	}
	return ""
}
