package manifest

import (
	"bytes"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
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
func isMeantForTekton(data []byte, err error) bool {
	text := bytes.ReplaceAll(data, []byte{0}, nil) // It may be UTF-16 without its mark.
	if problem, ok := errors.AsType[*Error](err); ok && strings.HasPrefix(problem.Cause, notAnObject) && !ownListKind.Match(text) {
		return ownTektonField.Match(text)
	}
	return anyTektonField.Match(text)
}

func isInPipelinesAsCode(path string) bool {
	absolute, _ := filepath.Abs(path) // Without a working directory, no relative path could have been read.
	return slices.Contains(strings.Split(filepath.ToSlash(absolute), "/"), ".tekton")
}

// isForPipelinesAsCode reports whether the file's placeholders are filled in before anything parses it.
func isForPipelinesAsCode(file string, data []byte) bool {
	return bytes.Contains(data, []byte("pipelinesascode.tekton.dev/on-")) || (file != Name("-") && isInPipelinesAsCode(file))
}
