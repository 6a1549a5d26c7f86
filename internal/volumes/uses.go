package volumes

import (
	"bytes"
	"regexp"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/run"
)

// uses records what unfinished work needs.
type uses struct {
	runs map[types.UID]*run.Run
	// busy are the runs with an unfinished child, at any depth.
	busy  sets.Set[types.UID]
	named sets.Set[string]
	// abandoned has, by claim, the pods that their finished tasks have left behind. They are not in named.
	abandoned map[string][]*run.Pod
}

func usesOf(ns Namespace) *uses {
	u := &uses{
		runs: make(map[types.UID]*run.Run, len(ns.Runs)), busy: sets.New[types.UID](),
		named: sets.New(ns.Mentioned...), abandoned: map[string][]*run.Pod{},
	}
	for _, r := range ns.Runs {
		u.runs[r.UID] = r
	}
	for _, r := range ns.Runs {
		if !r.Finished() {
			u.addRun(r)
		}
	}
	for _, pod := range ns.Pods {
		if pod.AbandonedBy(u.runs[pod.Owner.UID]) {
			for _, claim := range pod.Claims {
				u.abandoned[claim] = append(u.abandoned[claim], pod)
			}
		} else if !pod.Finished {
			u.named.Insert(pod.Claims...)
		}
	}
	// An assistant's StatefulSet would create a deleted claim again.
	for _, a := range ns.Assistants {
		u.named.Insert(a.Claims...)
	}
	for _, c := range ns.Claims {
		if c.Source != "" && !c.Bound {
			u.named.Insert(c.Source)
		}
	}
	return u
}

func (u *uses) addRun(r *run.Run) {
	for _, w := range r.Workspaces {
		if w.Template != nil {
			u.named.Insert(w.Template.Source)
		} else {
			u.named.Insert(w.Claim)
		}
	}
	for r != nil && r.IsChild() && !u.busy.Has(r.Parent.UID) {
		u.busy.Insert(r.Parent.UID)
		r = u.runs[r.Parent.UID]
	}
}

func (u *uses) needs(c *Claim) bool { return u.named.Has(c.Name) || len(u.abandoned[c.Name]) > 0 }

// Mentions returns the template claims whose names occur anywhere in a run's
// manifest: in a pod template, a task's own volumes, a parameter or a script.
func Mentions(manifest []byte, claims []*Claim) []string {
	// Finding the hashes once keeps this from being a search for each of many claims.
	hashes := sets.New[string]()
	for _, hash := range nameHash.FindAll(manifest, -1) {
		hashes.Insert(string(hash))
	}
	var names []string
	for _, c := range claims {
		if len(hashes) > 0 && hashes.Has(nameHash.FindString(c.Name)) && bytes.Contains(manifest, []byte(c.Name)) {
			names = append(names, c.Name)
		}
	}
	return names
}

var nameHash = regexp.MustCompile(`-[0-9a-f]{10}`)
