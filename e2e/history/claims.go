package history

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
)

// sourceOf returns the run whose template the claim came from in the default coschedule mode, and whether that run is gone.
func (c *checker) sourceOf(claim *volumes.Claim) (source *run.Run, gone bool) {
	if isRestored := c.firstClaims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] != claim.UID; isRestored {
		return nil, false
	}
	for _, r := range c.ever {
		for _, w := range r.Workspaces {
			if w.Template != nil && claim.Name == tekton.ClaimName(w.Template.Name, w.Name, r.UID) {
				return r, r.Deleting || c.runs[r.UID] == nil
			}
		}
	}
	return nil, false
}

func policyDeletes(r *run.Run) bool {
	policy := volumes.Cleanup(r.Annotations[v1alpha1.AnnotationCleanup])
	onCompletion := r.Finished() && policy == volumes.OnCompletion
	onSuccess := r.Outcome == run.Succeeded && policy == volumes.OnSuccess
	return onCompletion || onSuccess
}

func (c *checker) checkClaim(old, claim *volumes.Claim) {
	isStillThere := !claim.Terminating() && !c.event.Deleted
	if old == nil || old.Terminating() || isStillThere {
		return
	}
	switch source, gone := c.sourceOf(claim); {
	case source == nil:
		c.report(RightDeletion, "%s/%s came from no template", claim.Namespace, claim.Name)
	case gone:
	case !policyDeletes(source):
		c.report(RightDeletion, "%s, finished: %t, was to keep %s", source.Key(), source.Finished(), claim.Name)
	case c.userOf(claim) != "":
		c.report(RightDeletion, "%s still names %s/%s", c.userOf(claim), claim.Namespace, claim.Name)
	}
}

// userOf names an unfinished pod or run that names the claim.
func (c *checker) userOf(claim *volumes.Claim) string {
	for _, pod := range c.pods {
		if pod.Namespace == claim.Namespace && slices.Contains(pod.Claims, claim.Name) {
			return "pod " + pod.Name
		}
	}
	for _, r := range c.runs {
		if r.Namespace == claim.Namespace && !r.Finished() &&
			slices.ContainsFunc(r.Workspaces, func(w run.Workspace) bool { return w.Claim == claim.Name }) {
			return "run " + r.Name
		}
	}
	return ""
}

func (c *checker) checkLeaks() {
	for _, claim := range c.claims {
		if source, gone := c.sourceOf(claim); source != nil && (gone || claim.Terminating() || policyDeletes(source)) {
			c.report(NoLeak, "%s of %s is still there, Terminating: %t", claim.Name, source.Key(), claim.Terminating())
		}
	}
}
