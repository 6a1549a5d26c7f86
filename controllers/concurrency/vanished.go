package concurrency

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// lastPodGrace is how long a run that was deleted while going keeps its slot
// with no pod in sight. Tekton may be creating one for it at that very moment.
const lastPodGrace = 2 * time.Second

// tombstones remembers the runs that were going at one plan and deleted at the next, whether or not a finalizer keeps them.
type tombstones struct {
	going []*run.Run
	gone  map[types.UID]departure
}

type departure struct {
	run   *run.Run
	until time.Time
}

// starting adds the runs that a plan releases, which may be gone before any plan has seen them going.
func (v *tombstones) starting(actions []scheduler.Action) {
	for _, action := range actions {
		if action.Starts() {
			released := action.Run.Clone()
			action.Change.Apply(released)
			v.going = append(v.going, released)
		}
	}
}

// inform adds them to the survey's lingering runs.
func (v *tombstones) inform(dependents *scheduler.Dependents, unfinished []*run.Run, find scheduler.Finder, now time.Time) {
	if v.gone == nil {
		v.gone = map[types.UID]departure{}
	}
	for _, r := range v.going {
		if found := find(r.Namespace, r.AsOwner()); found == nil || found.Deleting {
			last := r.Clone()
			last.Deleting = true
			v.gone[r.UID] = departure{last, now.Add(lastPodGrace)}
		}
	}
	v.going = nil
	for _, r := range unfinished {
		if !r.SpecStatus.Pending() && !r.Deleting {
			v.going = append(v.going, r)
		}
	}
	for uid, d := range v.gone {
		if !d.until.After(now) {
			delete(v.gone, uid)
			continue
		}
		dependents.Next = run.Earliest(dependents.Next, d.until)
		if !dependents.HasActiveDependents.Has(uid) {
			dependents.HasActiveDependents.Insert(uid)
			dependents.Finished = append(dependents.Finished, d.run)
		}
	}
}
