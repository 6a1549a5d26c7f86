package clustertest_test

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run"
)

// checkWrite fails if usher overrides a user, starts a run that has no room, or cancels one without cause or in the wrong way.
func (m *model) checkWrite(w clustertest.Write) {
	before, after := w.Before, w.After
	known := m.view.rules[before.Namespace]
	isUsers := before.UserPending() && !before.CancelRequested()
	switch {
	case w.Verb() == "note":
	case isUsers || before.SpecStatus.Cancels():
		m.t.Fatalf("usher wrote to %s, whose spec.status was its user's %s", before.Name, before.SpecStatus)
	case after.SpecStatus == run.Cancelled && !after.HasStarted() && after.CancelMark == nil:
		m.t.Fatalf("%s is stored as Cancelled without its mark", after.Name)
	case !w.Cancels() && before.CancelRequested():
		m.t.Fatalf("%s is started after its user cancelled it", before.Name)
	case w.Starts():
		m.checkRoom(w.Seen, known)
		m.checkViewIsNoOlderThanAdmissions(before, known)
		m.startedUnder[before.Name] = known
	case !w.Cancels(), m.cancelled.Has(before.Name):
	case before.Held() && after.SpecStatus.Graceful(), !before.Held() && !before.HasStarted():
		m.t.Fatalf("%s is cancelled with %s before it has started", before.Name, after.SpecStatus)
	case after.CancelMark == nil && after.Annotations[v1alpha1.AnnotationCancelledBy] == "":
		m.t.Fatalf("%s is cancelled without a reason", before.Name)
	case !slices.ContainsFunc(slices.Collect(maps.Values(known)), func(rule rule) bool { return m.hasCauseToCancel(rule, before) }):
		m.t.Fatalf("no control has cause to cancel %s", before.Name)
	default:
		m.cancelled.Insert(before.Name)
	}
}

// noteRequest keeps the least that a run has asked for in any write. A release that is sent again keeps what it was first decided with.
func (m *model) noteRequest(r *run.Run) {
	size, _ := strconv.Atoi(r.Labels["size"])
	for _, rule := range m.view.rules[r.Namespace] {
		key := holder{r.Name, rule.counted}
		if before, isKnown := m.holds[key]; r.Held() && (!isKnown || rule.request(size) < before) {
			m.holds[key] = rule.request(size)
		}
	}
}

// checkRoom fails if a run is started past a limit or a quota, or under a paused control.
func (m *model) checkRoom(starting *run.Run, known rules) {
	for name, rule := range known {
		others := m.occupants(name, rule, starting).Delete(starting.Name)
		isFull := rule.mode == v1alpha1.ControlModeEnforce && len(others) >= rule.limit
		if isFull || rule.mode == v1alpha1.ControlModePaused {
			m.t.Fatalf("%s starts under %s, beside %v", starting.Name, rule.spec, sets.List(others))
		}
		if rule.mode != v1alpha1.ControlModeEnforce {
			continue
		}
		if rule.cpu > 0 {
			m.checkCapacity(starting, rule, others)
		}
		free, hasQuota := m.view.freeClaims[starting.Namespace]
		needsClaim := starting.HasTemplate() && starting.SpecStatus.Pending() && !m.hasFailed.Has(starting.Name)
		if strings.HasPrefix(rule.queue, "waitForQuota") && hasQuota && free == 0 && needsClaim {
			m.t.Fatalf("%s starts under %s, and its quota is full", starting.Name, rule.spec)
		}
	}
}

// checkCapacity counts what each run asked for when it was started, whatever has been edited since.
func (m *model) checkCapacity(starting *run.Run, rule rule, others sets.Set[string]) {
	used := m.holds[holder{starting.Name, rule.counted}]
	// An edit of the control can overdraw a group, which need not stop a run that asks for nothing.
	if used == 0 {
		return
	}
	for name := range others {
		// A new leader cannot know what a deleted run held, and a run that usher has not released may have started unheld.
		if r := m.Run(name); r != nil && r.Released() && m.startedUnder[name][rule.name()].counted == rule.counted {
			used += m.holds[holder{name, rule.counted}]
		}
	}
	if used > rule.cpu {
		m.t.Fatalf("with %s, %v hold %d cpu under %s", starting.Name, sets.List(others), used, rule.spec)
	}
}

func (r rule) name() string {
	name, _, _ := strings.Cut(r.spec, ":")
	return name
}

// occupants have a slot in the starting run's group. A pod, or a run that started unheld, counts once the controller could have seen it.
func (m *model) occupants(name string, rule rule, starting *run.Run) sets.Set[string] {
	isInGroup := func(namespace, value string) bool {
		_, isSelected := m.view.rules[namespace][name]
		return isSelected && (rule.spans || namespace == starting.Namespace) && value == m.label(starting, rule.key)
	}
	names := sets.New[string]()
	for _, r := range m.Runs.All() {
		seen := m.view.runs[r.Name]
		// Until Tekton has given a run its Pipeline's labels, only its stamps may tell its group.
		hasKnownLabels := r.Ref == nil || seen != nil && seen.Resolved || m.startedUnder[r.Name][name] == rule
		isKnown := r.Released() || seen != nil && seen.SpecStatus == run.StatusNone && !seen.GateIsClosed()
		isRunning := !r.Finished() && !r.GateIsClosed() && (r.SpecStatus == run.StatusNone || r.HasStarted())
		if isKnown && hasKnownLabels && isRunning && isInGroup(r.Namespace, m.label(r, rule.key)) {
			names.Insert(r.Name)
		}
	}
	for _, pod := range m.Pods.All() {
		seen := m.view.runs[pod.Name]
		hasKnownLabels := seen == nil || seen.Ref == nil || seen.Resolved
		if m.view.pods.Has(pod.Name) && hasKnownLabels && isInGroup(pod.Namespace, pod.Labels[rule.key]) {
			names.Insert(pod.Name)
		}
	}
	return names
}

// checkViewIsNoOlderThanAdmissions fails if a run is started by a controller that has yet to see why the run was held.
// In a strict namespace it must have seen that very generation of the control, and elsewhere the run's group under it.
func (m *model) checkViewIsNoOlderThanAdmissions(starting *run.Run, known rules) {
	for name, holder := range m.admittedUnder[starting.Name] {
		isUnchanged := m.rules()[name] == holder && (name != "cluster" || !m.relabelled.Has(starting.Name))
		if !isUnchanged || holder.mode == v1alpha1.ControlModeAudit {
			continue
		}
		seen, exists := known[name]
		knowsGroup := exists && seen.mode != v1alpha1.ControlModeAudit && seen.key == holder.key
		if !knowsGroup || m.strict && seen != holder {
			m.t.Fatalf("%s was held for %s, and is started by a controller that has %q", starting.Name, holder.spec, seen.spec)
		}
	}
}

func (m *model) hasCauseToCancel(rule rule, r *run.Run) bool {
	newer := slices.DeleteFunc(slices.Clone(m.arrivals), func(other *run.Run) bool {
		isElsewhere := other.Namespace != r.Namespace && !rule.spans
		return isElsewhere || m.label(other, rule.key) != m.label(r, rule.key) || !other.Arrived().After(r.Arrived())
	})
	switch {
	case rule.mode != v1alpha1.ControlModeEnforce:
		return false
	case rule.strategy != v1alpha1.StrategyQueue:
		return len(newer) >= rule.limit && (r.Held() || !newer[len(newer)-1].Arrived().Before(rule.since))
	case rule.queue == "maxLength: 1":
		// A run whose Pipeline is not known is the first to go.
		return r.Held() && (len(newer) > 0 || r.Ref != nil)
	default:
		return r.Held() && rule.queue == "timeout: 30s" && m.Now().Sub(r.Arrived()) >= 30*time.Second
	}
}

// drain fails if a run stays held once the faults are over and nothing is paused. Only watches and timers ask for a pass.
func (m *model) drain() {
	all := maps.Clone(m.rules())
	maps.DeleteFunc(all, func(_ string, r rule) bool { return r.mode == v1alpha1.ControlModePaused })
	if len(all) < len(m.rules()) {
		m.storeRules(all)
	}
	m.Quotas.Clear()
	m.Faults = m.faultsOf("answered")
	waiting := func() []*run.Run {
		return slices.DeleteFunc(m.Runs.All(), func(r *run.Run) bool { return !r.Held() && !r.Cancelling() })
	}
	for round := 0; len(waiting()) > 0; round++ {
		if round > 4*len(m.Runs.All())+12 {
			m.t.Fatalf("a run is stranded: %+v", waiting()[0])
		}
		m.Pass(10 * time.Second)
		m.Pods.Clear()
		for _, watch := range m.watches() {
			watch.Deliver(clustertest.All)
		}
		m.reconcile()
		m.RunJobs()
		for _, r := range m.Runs.All() {
			if m.isBeingFetched(r) {
				m.Fetch(r.Name, m.pipelines[r.Name])
			}
			if isTektonsTurn(r) {
				m.advance(r.Clone())
			}
		}
	}
}
