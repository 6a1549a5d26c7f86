// Package quota decides whether a namespace's ResourceQuotas have room for a run to begin:
// for its template claims, its affinity assistants and one pod.
package quota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/units"
)

// Quota is usher's view of a ResourceQuota.
type Quota struct {
	Namespace string
	Room      Room
}

// Room is what quotas allow, by resource.
type Room map[corev1.ResourceName]Allowance

// Allowance is what one quota allows of one resource.
type Allowance struct {
	// Quota is the name of the one that has the least Free.
	Quota      string
	Hard, Free units.Amount
	// Attainable is what will be Free once the namespace's started runs have ended, if an Outlook has worked that out.
	Attainable units.Amount
}

// Tekton gives every task's pod a deadline, and no assistant's.
const ofTasks, ofAssistants = corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating

// within names a resource as the quotas of one scope count it, such as "pods (Terminating)".
func within(scope corev1.ResourceQuotaScope, name corev1.ResourceName) corev1.ResourceName {
	if scope == "" {
		return name
	}
	return corev1.ResourceName(fmt.Sprintf("%s (%s)", name, scope))
}

// Of returns the view of a quota. One has no Room if its scopes do not tell which pods it counts before those exist.
func Of(quota *corev1.ResourceQuota) *Quota {
	view := &Quota{Namespace: quota.Namespace, Room: Room{}}
	scopes := sets.New(quota.Spec.Scopes...)
	for _, requirement := range ptr.Deref(quota.Spec.ScopeSelector, corev1.ScopeSelector{}).MatchExpressions {
		scopes.Insert(requirement.ScopeName)
	}
	scope, _ := scopes.PopAny()
	if isKnown := scope == "" || scope == ofTasks || scope == ofAssistants; !isKnown || len(scopes) > 0 {
		return view
	}
	// The API server enforces the status, and not the spec.
	for name, quantity := range quota.Status.Hard {
		hard := units.AmountOf(quantity)
		view.Room[within(scope, name)] = Allowance{Quota: quota.Name, Hard: hard, Free: hard - units.AmountOf(quota.Status.Used[name])}
	}
	return view
}

// Join returns the room that all of the quotas leave.
func Join(quotas []*Quota) Room {
	room := Room{}
	for _, quota := range quotas {
		for name, own := range quota.Room {
			if other, found := room[name]; found {
				hard := min(own.Hard, other.Hard)
				if cmp.Or(cmp.Compare(other.Free, own.Free), cmp.Compare(other.Quota, own.Quota)) < 0 {
					own = other
				}
				own.Hard = hard
			}
			room[name] = own
		}
	}
	return room
}

// Need is how much of one of a quota's resources a run takes as it begins.
type Need struct {
	Resource corev1.ResourceName
	Amount   units.Amount
}

// What Tekton gives an affinity assistant, as its requests and its limits.
const assistantCPU, assistantMemory = 50 * units.One / 1000, 100 * units.One << 20

// NeedsOf lists a run's needs by name. What its first pod will ask for in CPU and memory is not known.
func NeedsOf(r *run.Run, settings tekton.Settings, defaultClass string) []Need {
	amounts := map[corev1.ResourceName]units.Amount{}
	add := func(amount units.Amount, names ...corev1.ResourceName) {
		for _, name := range names {
			amounts[name] = amounts[name].Plus(amount)
		}
	}
	addOfPod := func(scope corev1.ResourceQuotaScope, amount units.Amount, names ...corev1.ResourceName) {
		for _, name := range names {
			add(amount, name, within(scope, name))
		}
	}
	addOfPod(ofTasks, units.One, corev1.ResourcePods, "count/pods")
	for range assistantsOf(r, settings.Coschedule) {
		add(units.One, "count/statefulsets.apps")
		addOfPod(ofAssistants, units.One, corev1.ResourcePods, "count/pods")
		addOfPod(ofAssistants, assistantCPU, corev1.ResourceCPU, corev1.ResourceRequestsCPU, corev1.ResourceLimitsCPU)
		addOfPod(ofAssistants, assistantMemory, corev1.ResourceMemory, corev1.ResourceRequestsMemory, corev1.ResourceLimitsMemory)
	}
	for _, w := range r.Workspaces {
		if w.Template == nil {
			continue
		}
		add(units.One, corev1.ResourcePersistentVolumeClaims, "count/persistentvolumeclaims")
		add(w.Template.Storage, corev1.ResourceRequestsStorage)
		if class := ptr.Deref(w.Template.Class, defaultClass); class != "" {
			prefix := corev1.ResourceName(class + ".storageclass.storage.k8s.io/")
			add(units.One, prefix+corev1.ResourcePersistentVolumeClaims)
			add(w.Template.Storage, prefix+corev1.ResourceRequestsStorage)
		}
	}
	var needs []Need
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		needs = append(needs, Need{name, amounts[name]})
	}
	return needs
}

func assistantsOf(r *run.Run, mode tekton.Coschedule) int {
	switch {
	case r.Kind != run.PipelineRun || mode == tekton.CoscheduleDisabled:
		return 0
	case mode.PerRun():
		return 1
	}
	templates, claims := 0, sets.New[string]()
	for _, w := range r.Workspaces {
		if w.Template != nil {
			templates++
		} else {
			claims.Insert(w.Claim)
		}
	}
	return templates + len(claims)
}

// Shortage is a need that a quota has no room for just now. The zero value is none.
type Shortage struct {
	Quota string
	Need
}

func (s Shortage) String() string {
	return fmt.Sprintf("ResourceQuota %s, which has no room for %s more of %s", s.Quota, s.Amount, s.Resource)
}

// Lacks returns the first need that has to wait. A run that could never fit lacks nothing: it is for Tekton to report that.
// The run must leave room for the reserved needs of another.
func (r Room) Lacks(needs []Need, reserved ...Need) (shortage Shortage, found bool) {
	for _, need := range needs {
		allowance, isLimited := r[need.Resource]
		switch allowance.Free -= amountOf(need.Resource, reserved); {
		case !isLimited:
		case need.Amount > allowance.Hard:
			return Shortage{}, false
		case need.Amount > allowance.Free && !found:
			shortage, found = Shortage{Quota: allowance.Quota, Need: need}, true
		}
	}
	return shortage, found
}

func amountOf(resource corev1.ResourceName, needs []Need) units.Amount {
	if i := slices.IndexFunc(needs, func(need Need) bool { return need.Resource == resource }); i >= 0 {
		return needs[i].Amount
	}
	return 0
}

// IsShortOfAny reports whether one of the needs has no room, and is for a resource that the taken ones are for too.
func (r Room) IsShortOfAny(needs, taken []Need) bool {
	return slices.ContainsFunc(needs, func(need Need) bool {
		allowance, isLimited := r[need.Resource]
		return isLimited && need.Amount > allowance.Free && amountOf(need.Resource, taken) > 0
	})
}

// WillHave reports whether the needs fit once the namespace's started runs have ended.
func (r Room) WillHave(needs []Need) bool {
	return !slices.ContainsFunc(needs, func(need Need) bool {
		allowance, isLimited := r[need.Resource]
		return isLimited && need.Amount > allowance.Attainable
	})
}

// Take counts needs that the quotas do not show yet. What could never fit will not be created, so it takes nothing.
func (r Room) Take(needs []Need) {
	neverFits := func(need Need) bool {
		allowance, isLimited := r[need.Resource]
		return isLimited && need.Amount > allowance.Hard
	}
	if slices.ContainsFunc(needs, neverFits) {
		return
	}
	for _, need := range needs {
		if allowance, isLimited := r[need.Resource]; isLimited {
			allowance.Free = max(allowance.Free-need.Amount, 0)
			r[need.Resource] = allowance
		}
	}
}
