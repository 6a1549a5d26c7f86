package volumes

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Leftover is a finished run's template claims that still exist, and so count against its namespace's quotas.
type Leftover struct {
	Workspaces []run.Workspace
	// DueAt is when they are to be deleted. It is zero if they stay until someone deletes the run.
	DueAt time.Time
}

// Leftovers looks only at the Runs and the Claims. Unless usher cleansUp, only Tekton deletes a claim.
func (ns Namespace) Leftovers(cleansUp bool) (leftovers []Leftover) {
	owners, names := sets.New[types.UID](), sets.New[string]()
	for _, claim := range ns.Claims {
		owners.Insert(claim.Owners...)
		names.Insert(claim.Name)
	}
	for _, r := range ns.Runs {
		if !r.Finished() || !owners.Has(r.UID) {
			continue
		}
		leftover := Leftover{Workspaces: slices.DeleteFunc(slices.Clone(r.Workspaces), func(w run.Workspace) bool {
			return w.Template == nil || !names.Has(tekton.ClaimName(w.Template.Name, w.Name, r.UID))
		})}
		switch policy, _ := ns.PolicyFor(r.Annotations); { // A misspelt policy keeps the claims.
		case ns.tektonDeletes(r, false):
			leftover.DueAt = r.Completed
		case cleansUp && ns.deletes(policy, r, false):
			leftover.DueAt = r.Completed.Add(policy.Retention)
		}
		leftovers = append(leftovers, leftover)
	}
	return leftovers
}
