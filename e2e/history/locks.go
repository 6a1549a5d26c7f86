package history

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

func (s *state) rootOf(r *run.Run) *run.Run {
	for s.ever[r.Parent.UID] != nil {
		r = s.ever[r.Parent.UID]
	}
	return r
}

// creatorOf returns the task whose pod has created the run's root through the API, or nil.
func (s *state) creatorOf(r *run.Run) *run.Run {
	if by := s.rootOf(r).CreatedBy; by.IsPod() {
		for _, task := range s.ever {
			if by == run.ByPod(task.Namespace, task.PodName) {
				return task
			}
		}
	}
	return nil
}

// ownerOf is the run whose slot this one has.
func (e edition) ownerOf(r *run.Run) types.UID {
	if e.Spec.SlotPer == run.PipelineRun {
		return e.cluster.rootOf(r).UID
	}
	return r.UID
}

// lenderOf is the owner of the slot that the run may borrow, or empty.
func (e edition) lenderOf(r *run.Run) types.UID {
	switch creator := e.cluster.creatorOf(r); {
	case !e.queue().Lend || creator == nil:
		return ""
	case e.Spec.RunKind == run.TaskRun:
		return e.ownerOf(creator)
	default:
		return e.cluster.rootOf(creator).UID
	}
}

// slotsOf counts a run's tasks once under slotPer PipelineRun, and leaves out each lender that has a borrower.
func (e edition) slotsOf(runs []*run.Run) int {
	owners, lenders := sets.New[types.UID](), sets.New[types.UID]()
	for _, r := range runs {
		owners.Insert(e.ownerOf(r))
		lenders.Insert(e.lenderOf(r))
	}
	return owners.Difference(lenders).Len()
}

// pausesAt knows only single pauses. It leaves out their edges, where clocks may disagree.
func (e edition) pausesAt(t time.Time) bool {
	return slices.ContainsFunc(e.Spec.Pauses, func(p v1alpha1.Pause) bool {
		return p.From != nil && t.After(p.From.Add(rounding)) && t.Before(p.Until.Add(-rounding))
	})
}

// mayJump reports whether the run needs no slot of its own, or someone has put it first.
func (c *checker) mayJump(e edition, r *run.Run) bool {
	isFirst := func(r *run.Run) bool { return r.Annotations[v1alpha1.AnnotationPutFirst] != "" }
	// The task of a run that holds a lock may pass those that wait for that lock.
	holdsALock := r.IsChild() && slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(c.sections))...), func(s *section) bool {
		return s.owner.UID == c.rootOf(r).UID
	})
	return isFirst(r) || isFirst(c.rootOf(r)) || e.lenderOf(r) != "" || holdsALock
}

func (e edition) nameOf(r *run.Run) string {
	if e.Namespace == "" {
		return r.Annotations[v1alpha1.AnnotationClusterSlotPrefix+e.Name]
	}
	return r.Annotations[v1alpha1.AnnotationSlotPrefix+e.Name]
}

// checkName looks at a run that usher has just started.
func (c *checker) checkName(r *run.Run) {
	for _, e := range c.steadyEditions(r) {
		if e.Spec.Slots == nil {
			continue
		}
		namesakes := slices.DeleteFunc(c.rivals(e, r), func(other *run.Run) bool { return e.nameOf(other) != e.nameOf(r) })
		isKept := c.hasSection(e, r) || e.lenderOf(r) != ""
		if e.slotsOf(append(namesakes, r)) > 1 || !slices.Contains(e.Spec.Slots, e.nameOf(r)) && !isKept {
			c.report(OneHolder, "%s started as %q in %s, beside %v", r.Key(), e.nameOf(r), e.groupOf(r), names(namesakes))
		}
	}
}

// section is a PipelineRun's use of a group: from the start of its first task there to the end of its last.
type section struct {
	edition

	owner, first *run.Run
	from, to     Event
	// isExcused is true if someone has released or put first one of its runs, or it is another's loan.
	isExcused bool
}

func (c *checker) sectionOf(e edition, r *run.Run) *section {
	for _, s := range c.sections[e.groupOf(r)] {
		if s.owner.UID == e.ownerOf(r) {
			return s
		}
	}
	return nil
}

func (c *checker) hasSection(e edition, r *run.Run) bool { return c.sectionOf(e, r) != nil }

func (c *checker) followSections(old, r *run.Run) {
	for _, e := range c.steadyEditions(r) {
		s := c.sectionOf(e, r)
		switch hasEnded := old != nil && !old.Finished() && r.Finished() && r.Released(); {
		case e.Spec.SlotPer != run.PipelineRun:
		case s == nil && takesSlot(old, r):
			isExcused := r.Annotations[v1alpha1.AnnotationReleasedBy] != "" || e.lenderOf(r) != ""
			s = &section{edition: e, owner: c.rootOf(r), first: r, from: c.event, to: c.event, isExcused: isExcused}
			c.sections[e.groupOf(r)] = append(c.sections[e.groupOf(r)], s)
		case s != nil && (hasEnded || takesSlot(old, r)):
			s.to = c.event
		}
	}
}

// checkSections judges in hindsight, when it is known which tasks each run was still going to have.
func (c *checker) checkSections() {
	for group, sections := range c.sections {
		for i, s := range sections {
			open := slices.DeleteFunc(slices.Clone(sections[:i]), func(before *section) bool { return before.to.Revision < s.from.Revision })
			hasItsName := func(other *section) bool { return s.Spec.Slots != nil && s.nameOf(other.first) == s.nameOf(s.first) }
			if !s.isExcused && (len(open) >= s.limit() || slices.ContainsFunc(open, hasItsName)) {
				c.report(OneHolder, "%s took %s in the middle of the section of %s", s.first.Key(), group, open[0].owner.Name)
			}
			for _, later := range sections[i+1:] {
				keptItsTurn := s.reserveAfter() == 0 && s.order() == v1alpha1.OrderOldestFirst && c.isOlder(later.owner, s.owner) &&
					later.owner.Started.Add(c.Lag).Before(s.from.At)
				if keptItsTurn && !s.isExcused && s.owner.Annotations[v1alpha1.AnnotationPutFirst] == "" {
					c.report(InOrder, "%s took %s while the older %s was still building", s.first.Key(), group, later.owner.Name)
				}
			}
		}
	}
}

// mayBeInDeadlock reports whether the run, or one below it, waits in one group while something of another run's waits in another.
// Both must be of the kind for which a run keeps a slot: a task under slotPer PipelineRun, a child pipeline or a borrower.
func (c *checker) mayBeInDeadlock(r *run.Run) bool {
	own, others := sets.New[string](), sets.New[string]()
	for _, held := range c.runs {
		for _, e := range c.steadyEditions(held) {
			isNested := e.Spec.SlotPer == run.PipelineRun || held.Kind == run.PipelineRun && held.IsChild() || e.lenderOf(held) != ""
			switch {
			// The run itself has just ceased to be held.
			case !isNested || !held.Held() && (held.UID != r.UID || !r.Held()):
			case c.rootOf(held).UID == r.UID:
				own.Insert(e.groupOf(held))
			default:
				others.Insert(e.groupOf(held))
			}
		}
	}
	return own.Len() > 0 && others.Len() > 0 && own.Union(others).Len() > 1
}
