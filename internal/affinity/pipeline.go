package affinity

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// WorkspacesByName indexes a run's claim-backed workspaces. The first of a name counts.
func WorkspacesByName(r *run.Run) map[string]run.Workspace {
	workspaces := make(map[string]run.Workspace, len(r.Workspaces))
	for _, w := range slices.Backward(r.Workspaces) {
		workspaces[w.Name] = w
	}
	return workspaces
}

var workspaceVariable = regexp.MustCompile(`\$\(workspaces\.([^.)]+)\.`)

// ClaimBacked lists the run's workspaces that the task binds, in the task's
// order, and then those that its inline spec uses without binding them.
func ClaimBacked(t definition.Task, workspaces map[string]run.Workspace) []run.Workspace {
	var names []string
	own := sets.New[string]()
	for _, binding := range t.Workspaces {
		names = append(names, cmp.Or(binding.Workspace, binding.Name))
		own.Insert(binding.Name)
	}
	for _, match := range workspaceVariable.FindAllSubmatch(t.Spec, -1) {
		if name := string(match[1]); !own.Has(name) {
			names = append(names, name)
			own.Insert(name)
		}
	}
	var bound []run.Workspace
	for _, name := range names {
		if w, ok := workspaces[name]; ok {
			bound = append(bound, w)
		}
	}
	return bound
}

// ClaimsOf names the different claims behind some workspaces, for a person.
func ClaimsOf(workspaces []run.Workspace) []string {
	claims := sets.New[string]()
	for _, w := range workspaces {
		claims.Insert(cmp.Or(w.Claim, "the template of "+w.Name))
	}
	return sets.List(claims)
}

// HasTooManyClaims reports whether Tekton would fail a task that binds all of these workspaces.
func HasTooManyClaims(bound []run.Workspace, mode tekton.Coschedule) bool {
	return mode == tekton.CoscheduleWorkspaces && len(bound) > 1 && len(ClaimsOf(bound)) > 1
}

// TooManyClaims is the warning for such a task.
func TooManyClaims(subject string, bound []run.Workspace) string {
	claims := ClaimsOf(bound)
	return fmt.Sprintf("%s will fail: it binds %d claims (%s), and coschedule %s allows one. "+
		"Set coschedule: %s in Tekton's feature-flags, or use one claim with subPaths",
		subject, len(claims), display.Truncate(strings.Join(claims, ", "), maxListed), tekton.CoscheduleWorkspaces, tekton.CoschedulePipelineRuns)
}

// maxListed bounds the part of a warning that lists claims.
const maxListed = 200
