package scheduler_test

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// checkRoom fails if a run is started past a limit, or under a paused control.
func (m *model) checkRoom(t *rapid.T, starting *run.Run, rules map[string]rule) {
	// Such a release cannot be stored.
	if stored := m.runs.stored()[starting.Name]; stored == nil || !stored.Held() {
		return
	}
	for name, rule := range rules {
		others := m.occupants(rule.key, starting.Labels[rule.key]).Delete(starting.Name)
		isFull := rule.mode == v1alpha1.ControlModeEnforce && len(others) >= rule.limit
		if isFull || rule.mode == v1alpha1.ControlModePaused {
			t.Fatalf("%s starts under control %s (%+v), beside %v", starting.Name, name, rule, sets.List(others))
		}
		if rule.cpu > 0 && rule.mode == v1alpha1.ControlModeEnforce {
			m.checkCapacity(t, starting, rule, others)
		}
	}
}

// checkCapacity counts what each run asked for when it was started, whatever has been edited since.
func (m *model) checkCapacity(t *rapid.T, starting *run.Run, rule rule, others sets.Set[string]) {
	size, _ := strconv.Atoi(starting.Labels["size"])
	used := rule.request(size)
	// A release that is sent again keeps what it was first decided with.
	if before, isRepeated := m.holds[holder{starting.Name, rule.counted}]; isRepeated {
		used = min(used, before)
	}
	m.holds[holder{starting.Name, rule.counted}] = used
	// An edit of the control can overdraw a group, which need not stop a run that asks for nothing.
	if used == 0 {
		return
	}
	for name := range others {
		// A new leader cannot know what a deleted run held, and a run whose release was never stored may have started unheld.
		if r := m.runs.stored()[name]; r != nil && (r.Released() || r.Held()) {
			used += m.holds[holder{name, rule.counted}]
		}
	}
	if used > rule.cpu {
		t.Fatalf("with %s, %v hold %d cpu under %+v", starting.Name, sets.List(others), used, rule)
	}
}

// occupants have a slot in a group. A pod, or a run that started unheld, counts once the controller could have seen it.
func (m *model) occupants(key, value string) sets.Set[string] {
	names := sets.New[string]()
	for _, r := range m.runs.stored() {
		cached := m.runs.cached()[r.Name]
		isKnown := r.Released() || cached != nil && cached.SpecStatus == run.StatusNone
		isRunning := !r.Finished() && (r.SpecStatus == run.StatusNone || r.HasStarted())
		isStarting := r.Held() && slices.ContainsFunc(m.writes, func(w write) bool { return w.Run.Name == r.Name && w.Starts() })
		hasSlot := isKnown && isRunning || isStarting
		if hasSlot && r.Labels[key] == value {
			names.Insert(r.Name)
		}
	}
	for owner, pod := range m.pods.stored() {
		if m.pods.cached()[owner] != nil && pod.Labels[key] == value {
			names.Insert(owner)
		}
	}
	return names
}

// checkViewIsNoOlderThanAdmissions fails if a run is started by a controller that has yet to see why the run was held.
// In a strict namespace it must have seen that very generation of the control, and elsewhere the run's group under it.
func (m *model) checkViewIsNoOlderThanAdmissions(t *rapid.T, starting *run.Run, known map[string]rule) {
	isStrict := m.namespace.stored()[v1alpha1.LabelStrict] == run.True
	namespaceHasSettled := !slices.ContainsFunc(m.namespace.versions[m.namespaceAtArrival[starting.Name]:],
		func(labels map[string]string) bool {
			return !maps.Equal(labels, m.namespace.stored())
		})
	for name, holder := range m.admittedUnder[starting.Name] {
		isUnchanged := m.controls.stored().rules[name] == holder && (name != "cluster" || namespaceHasSettled)
		if !isUnchanged || holder.mode == v1alpha1.ControlModeAudit {
			continue
		}
		seen, exists := known[name]
		knowsGroup := exists && seen.mode != v1alpha1.ControlModeAudit && seen.key == holder.key
		if !knowsGroup || isStrict && seen != holder {
			t.Fatalf("%s was held for control %s (%+v), and is started by a controller that has %+v", starting.Name, name, holder, seen)
		}
	}
}

// checkWrite fails if usher overrides a user, or cancels a run without cause or in the wrong way. It returns the run after the write.
func (m *model) checkWrite(t *rapid.T, w write, before *run.Run) *run.Run {
	after := before.Clone()
	w.Change.Apply(after)
	isUsers := before.UserPending() && !before.CancelRequested()
	switch {
	case isUsers || before.SpecStatus.Cancels():
		t.Fatalf("usher wrote to %s, whose spec.status was its user's %s", before.Name, before.SpecStatus)
	case w.Starts() && before.CancelRequested():
		t.Fatalf("%s is started after its user cancelled it", before.Name)
	case w.Starts(), m.cancelled.Has(before.Name):
	case before.Held() && after.SpecStatus != run.Cancelled, !before.Held() && !before.HasStarted():
		t.Fatalf("%s is cancelled with %s before it has started", before.Name, after.SpecStatus)
	case after.Annotations[v1alpha1.AnnotationCancelledBy] == "":
		t.Fatalf("%s is cancelled without a reason", before.Name)
	case !slices.ContainsFunc(sortedValues(w.rules), func(rule rule) bool { return m.hasCauseToCancel(rule, before) }):
		t.Fatalf("no control has cause to cancel %s: %s", before.Name, w.Message)
	}
	return after
}

func (m *model) hasCauseToCancel(rule rule, r *run.Run) bool {
	newer := slices.DeleteFunc(slices.Clone(m.arrivals), func(other *run.Run) bool {
		return other.Labels[rule.key] != r.Labels[rule.key] || !other.Arrived().After(r.Arrived())
	})
	switch {
	case rule.mode != v1alpha1.ControlModeEnforce:
		return false
	case rule.strategy != v1alpha1.StrategyQueue:
		return len(newer) >= rule.limit && (r.Held() || !newer[len(newer)-1].Arrived().Before(rule.since))
	case rule.queue == "maxLength: 1":
		return r.Held() && len(newer) > 0
	default:
		return r.Held() && rule.queue == "timeout: 30s" && m.now.Sub(r.Arrived()) >= 30*time.Second
	}
}

// drain fails if a run stays held once the faults are over and nothing is paused.
func (m *model) drain(t *rapid.T) {
	rules := maps.Clone(m.controls.stored().rules)
	maps.DeleteFunc(rules, func(_ string, r rule) bool { return r.mode == v1alpha1.ControlModePaused })
	m.storeRules(rules)
	isWaiting := func(r *run.Run) bool { return r.Held() || r.Cancelling() }
	for round := 0; slices.ContainsFunc(sortedValues(m.runs.stored()), isWaiting); round++ {
		if round > 3*len(m.runs.stored())+6 {
			t.Fatalf("a run is stranded: %+v", slices.DeleteFunc(sortedValues(m.runs.stored()), func(r *run.Run) bool { return !isWaiting(r) })[0])
		}
		m.now = m.now.Add(10 * time.Second)
		m.pods.store(map[string]*run.Pod{})
		m.watchesCatchUp()
		m.Reconcile(t)
		m.answer(t, len(m.writes), func() luck { return answered })
		for _, r := range sortedValues(m.runs.stored()) {
			if isTektonsTurn(r) {
				m.advance(r.Clone())
			}
		}
	}
}
