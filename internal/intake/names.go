package intake

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/times"
)

// A started run's annotation is the only record of which named slot it has.
// The finished runs tell a new leader which has been free longest.

// maxNamedGroups are remembered. In a group that has been forgotten, names are given out in the order of the list.
const maxNamedGroups = 4096

// lastHeld has, by group, when each name was last in use. It has a lock of its own, since a watch waits for it.
type lastHeld struct {
	mu     sync.Mutex
	groups *lru.Cache
}

// of returns a map that is never changed.
func (l *lastHeld) of(group string) map[string]time.Time {
	kept, _ := l.groups.Get(group)
	byName, _ := kept.(map[string]time.Time)
	return byName
}

func (l *lastHeld) note(group string, at time.Time, names ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	byName := map[string]time.Time{}
	maps.Copy(byName, l.of(group))
	for _, name := range names {
		byName[name] = times.Latest(byName[name], at)
	}
	l.groups.Add(group, byName)
}

// namesInUse leaves out those of the starts that have yet to be stored. A start that is decided again must get the same name.
func namesInUse(group *scheduler.Group) (names []string) {
	for _, ticket := range group.Running {
		if name := group.Names[ticket.ID]; name != "" && (ticket.State == scheduler.Running || ticket.State == scheduler.Stopping) {
			names = append(names, name)
		}
	}
	return names
}

// ObserveFinished must be told of each run that has finished when it is first seen.
func (in *Intake) ObserveFinished(r *run.Run, index *concurrency.Index) {
	for key, name := range r.Annotations {
		if !run.IsSlotAnnotation(key) {
			continue
		}
		if c := index.ForStamp(r.Namespace, key); c != nil && c.Kind == r.Kind && slices.Contains(c.Slots, name) {
			in.lastHeld.note(groupID(concurrency.Membership{Control: c, Hash: r.Labels[c.Label()]}, r.Namespace), r.Completed, name)
		}
	}
}

// nameUnder returns the name of a started run's slot, or "".
func (p *RunInfo) nameUnder(c *concurrency.Control) string {
	if p.IsHeld() {
		return p.record.Queue.Names[c.ID] // Its release has yet to show.
	}
	return p.Run.Annotations[c.SlotAnnotation()]
}

// needsOfNamed leaves out the slot of a run whose name has been taken off the list, since that keeps none of the others from being free.
func needsOfNamed(c *concurrency.Control, needs []scheduler.Need, name string) []scheduler.Need {
	if c.Slots == nil || name == "" || slices.Contains(c.Slots, name) {
		return needs
	}
	return c.WithoutSlot(needs)
}

// stampNames gives the run its names, in place of any that it has brought or has had before.
func (p *RunInfo) stampNames(change *run.Change, names map[string]string) {
	for _, membership := range p.Memberships {
		if c := membership.Control; names[c.ID] != "" {
			change.SetAnnotation(c.SlotAnnotation(), names[c.ID])
		} else if p.Run.Annotations[c.SlotAnnotation()] != "" {
			change.DropAnnotation(c.SlotAnnotation())
		}
	}
}

// NameAtStart is the name of the slot that a verdict starts its run in, or "".
func (v *View) NameAtStart(start scheduler.Verdict, c *concurrency.Control) string {
	return cmp.Or(start.Record, &start.Ticket.Record).Names[c.ID]
}
