package volumes

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

// uses records what unfinished work needs.
type uses struct {
	runs map[types.UID]*run.Run
	// busy are the runs with an unfinished child, at any depth.
	busy      sets.Set[types.UID]
	named     sets.Set[string]
	mentioned run.MentionSet
	// abandoned has, by claim, the pods that their finished tasks have left behind. They are not in named.
	abandoned map[string][]*workload.Pod
}

func usesOf(ns Namespace) *uses {
	u := &uses{
		runs: make(map[types.UID]*run.Run, len(ns.Runs)), busy: sets.New[types.UID](),
		named: sets.New[string](), abandoned: map[string][]*workload.Pod{},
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
	u.mentioned.Add(r.Mentions)
	for _, w := range r.Workspaces {
		if w.Template != nil {
			u.named.Insert(w.Template.Source)
		} else {
			u.named.Insert(w.Claim)
		}
	}
	if r.StuckCancelling() {
		return
	}
	for r != nil && r.IsChild() && !u.busy.Has(r.Parent.UID) {
		u.busy.Insert(r.Parent.UID)
		r = u.runs[r.Parent.UID]
	}
}

func (u *uses) names(c *Claim) bool { return u.named.Has(c.Name) || u.mentioned.Has(c.Name) }

func (u *uses) needs(c *Claim) bool { return u.names(c) || len(u.abandoned[c.Name]) > 0 }
