package volumes

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// A claim is a run's own if its name comes from the run's UID, and the API server created it while that run was alive.
// A backup brings back a claim's name, labels, owners and managedFields, but it cannot bring back its creationTimestamp.

// recreationWindow is how long after a run's end its assistant's StatefulSet may still create a claim, from a stale cache.
const recreationWindow = time.Minute

// origin is the template that a claim's name points to.
type origin struct {
	run      *run.Run
	template *run.Template
	// viaAssistant is true in the per-run modes, where a StatefulSet creates the claim and gives it no owner.
	viaAssistant bool
}

// origins lists the names that the runs' template claims have in any mode,
// since the mode may have been another when they were made.
func origins(runs []*run.Run) map[string]origin {
	byName := map[string]origin{}
	for _, r := range runs {
		for _, w := range r.Workspaces {
			if w.Template == nil {
				continue
			}
			byName[tekton.ClaimName(w.Template.Name, w.Name, r.UID)] = origin{r, w.Template, false}
			if r.Kind == run.PipelineRun {
				byName[tekton.RunAssistantClaimName(w.Template.Name, w.Name, r.Name, r.UID)] = origin{r, w.Template, true}
			}
		}
	}
	return byName
}

// made tells the claim that Tekton made from a copy that someone restored under its name.
func (o origin) made(c *Claim, seen Sighting) bool {
	owned := slices.Contains(c.Owners, o.run.UID)
	switch ended := o.run.Completed; {
	case o.run.ManagedElsewhere || c.Source != o.template.Source:
		return false
	case o.run.Finished() && o.viaAssistant && seen.ofController(c):
		return c.Created.Before(ended.Add(recreationWindow))
	case o.run.Finished() && c.Created.After(ended):
		return false
	case o.run.Finished() && c.Created.Equal(ended):
		// Timestamps have whole seconds, so this one may have come after the end.
		return owned || c.Terminating()
	default:
		// In the default mode, removing the owner reference is how a user keeps a claim, until they delete it themselves.
		return o.viaAssistant || owned || c.Terminating()
	}
}

var assistantClaim = regexp.MustCompile(`-[0-9a-f]{10}-affinity-assistant-[0-9a-f]{10}-0$`)

// looksLeaked reports whether everything short of proof says that the claim is a template claim.
func (c *Claim) looksLeaked() bool {
	return len(c.Owners) == 0 && c.Source == "" && c.ByController &&
		assistantClaim.MatchString(c.Name) && strings.HasSuffix(c.Name, tekton.RunAssistantName(c.Labels[v1alpha1.LabelPipelineRun])+"-0")
}

// Sighting is what one who has watched a claim from its creation knows of it. The zero value knows nothing.
type Sighting struct {
	// creator is the field manager of the create. Any later write can replace managedFields, but the API server writes the first.
	creator string
	// everOwned tells a claim that lost its owner, to be kept, from one that never got it.
	everOwned bool
}

// Sight starts a Sighting from the first version that a watch delivers. After a gap in the watch, that may not be the claim's first.
func Sight(c *Claim) Sighting {
	if !c.Untouched {
		return Sighting{}
	}
	return Sighting{creator: c.Creator}.Next(c)
}

// Next adds a later version.
func (s Sighting) Next(c *Claim) Sighting {
	s.everOwned = s.everOwned || len(c.Owners) > 0
	return s
}

// ofController reports whether a Kubernetes controller was seen to create the claim.
func (s Sighting) ofController(c *Claim) bool {
	return s.creator != "" && s.creator == c.Creator && c.ByController
}
