package explain

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/tekton-usher/usher/internal/concurrency"
)

// A value that only the event will tell stays in the run as its placeholder. Nothing may be concluded from that text.

// unknown stands for a value that a run's creator adds.
const unknown = "<unknown>"

// placeholder does without the closing brackets, which Tekton trims off a name that it makes into a label.
var placeholder = regexp.MustCompile(unknown + `|\$\((?:tt\.params\.|uid\b|tasks\.|context\.|params[.\[])[^)]*\)?|\{\{[^}]*\}{0,2}`)

func isUnknown(value string) bool { return placeholder.MatchString(value) }

// mayBecome reports whether filling in a template's placeholders can give the value.
func mayBecome(template, value string) bool {
	known := placeholder.Split(template, -1)
	rest, found := strings.CutPrefix(value, known[0])
	for _, part := range known[1 : len(known)-1] {
		if found {
			_, rest, found = strings.Cut(rest, part)
		}
	}
	return found && strings.HasSuffix(rest, known[len(known)-1])
}

// doubts are what is not known of a run's labels.
type doubts struct {
	// hasPlaceholders is false for a run that is created as it is written, in which they are only text.
	hasPlaceholders bool
	optionalLabel   string
	// lacksLabels is true where the run will get those of a Pipeline or Task that is not in the input.
	lacksLabels bool
}

func (d doubts) isUnknown(value string) bool { return d.hasPlaceholders && isUnknown(value) }

// labelInDoubt returns a label whose unknown value decides whether the control selects the run, or "" if that is certain either way.
func (d doubts) labelInDoubt(c *concurrency.Control, runLabels map[string]string) (key string) {
	for _, requirement := range c.Requirements() {
		value, hasLabel := runLabels[requirement.Key()]
		isTektons := strings.Contains(requirement.Key(), "tekton.dev/")
		asksForAValue := requirement.Operator() != selection.Exists && requirement.Operator() != selection.DoesNotExist
		mayMatch := func(wanted string) bool { return mayBecome(value, wanted) }
		switch {
		case requirement.Key() == d.optionalLabel,
			asksForAValue && d.isUnknown(value) && slices.ContainsFunc(requirement.ValuesUnsorted(), mayMatch):
			key = requirement.Key()
		case requirement.Matches(labels.Set(runLabels)):
		case d.lacksLabels && !hasLabel && !isTektons:
			key = requirement.Key()
		default:
			return ""
		}
	}
	return key
}
