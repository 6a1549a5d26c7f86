package explain

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tekton-usher/usher/internal/concurrency"
)

// gitLabEvents has what Pipelines-as-Code puts into event-type on GitLab, by the word that it uses on every other forge.
var gitLabEvents = map[string]string{"pull_request": "Merge_Request"}

var gitLabEventInAnyCase = regexp.MustCompile(`(?i)\b(merge|tag)[_ -](request|push)\b`)

// forgeWarnings are for a control that tells events apart by words that some forge does not use.
func forgeWarnings(c *concurrency.Control) (warnings []string) {
	for _, text := range []string{c.Selector(), c.RequestsRule(), c.PriorityRule()} {
		if !strings.Contains(text, pacEventType) {
			continue
		}
		for common, gitLabs := range gitLabEvents {
			if strings.Contains(text, common) && !strings.Contains(text, gitLabs) {
				warnings = append(warnings, fmt.Sprintf("it knows the event-type %s, and on GitLab that is %s: name both", common, gitLabs))
			}
		}
		for _, word := range gitLabEventInAnyCase.FindAllString(text, -1) {
			if word != "Merge_Request" && word != "Tag_Push" {
				warnings = append(warnings, fmt.Sprintf("no forge has the event-type %s: GitLab's are Merge_Request, Tag_Push and push", word))
			}
		}
	}
	return warnings
}
