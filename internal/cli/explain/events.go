package explain

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxEvents is more than Pipelines-as-Code has.
const maxEvents = 8

var eventInExpression = regexp.MustCompile(`\bevent\s*==\s*["'](\w+)["']`)

// eventsOf lists the events that a run names. An expression counts in place of on-event.
func eventsOf(annotations map[string]string) []string {
	events := listIn(annotations[pac+"on-event"])
	if expression := annotations[pac+"on-cel-expression"]; expression != "" {
		events = nil
		for _, match := range eventInExpression.FindAllStringSubmatch(expression, -1) {
			events = append(events, match[1])
		}
		if !asksForAnEvent(expression) {
			events = append(events, unknown)
		}
	}
	if annotations[pac+"on-comment"] != "" {
		events = append(events, "on-comment")
	}
	if len(events) == 0 {
		return []string{unknown} // A comment or an incoming webhook can still start it by its name.
	}
	events = slices.Compact(slices.Sorted(slices.Values(events)))
	return events[:min(len(events), maxEvents)]
}

// asksForAnEvent reports whether each of an expression's alternatives has a test of the event that is not negated.
func asksForAnEvent(expression string) bool {
	const test = '\x00'
	type brackets struct{ isNegated, hasTest, lacksOne bool }
	open, last := []brackets{{}}, ' '
	for _, r := range eventInExpression.ReplaceAllString(strings.ReplaceAll(expression, "||", "|"), string(test)) {
		switch inner := &open[len(open)-1]; {
		case r == test:
			inner.hasTest = true
		case r == '|':
			inner.hasTest, inner.lacksOne = false, inner.lacksOne || !inner.hasTest
		case r == '(':
			open = append(open, brackets{isNegated: last == '!'})
		case r == ')' && len(open) > 1:
			open = open[:len(open)-1]
			if inner.hasTest && !inner.lacksOne && !inner.isNegated {
				open[len(open)-1].hasTest = true
			}
		}
		if !unicode.IsSpace(r) {
			last = r
		}
	}
	return open[0].hasTest && !open[0].lacksOne
}

// listIn reads "a" or "[a, b]".
func listIn(annotation string) []string {
	return strings.FieldsFunc(annotation, func(r rune) bool { return strings.ContainsRune("[], \t\n", r) })
}
