// Package quota decides whether a namespace's ResourceQuotas have room for a run to begin:
// for its template claims, its affinity assistants and its largest pod.
package quota

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/internal/units"
)

// Quota is usher's view of a ResourceQuota.
type Quota struct {
	Namespace string
	Room      Room
	// CountsCompute is true if the Room is for something that containers ask for.
	CountsCompute bool
}

// Room is what quotas allow, by resource.
type Room map[corev1.ResourceName]Allowance

// Allowance is what one quota allows of one resource.
type Allowance struct {
	// Quota is the name of the one that has the least Free.
	Quota      string
	Hard, Free units.Amount
	// Attainable is what will be Free once the namespace's started runs have ended, and the claims that are due have gone.
	// Kept is what the claims of finished runs hold that nothing is going to delete. An Outlook works both out.
	Attainable, Kept units.Amount
}

// The scopes that count each kind of pod. Tekton gives every task's pod a deadline, and no assistant's.
const (
	OfTasks      = corev1.ResourceQuotaScopeTerminating
	OfAssistants = corev1.ResourceQuotaScopeNotTerminating
)

// Within names a resource as the quotas of one scope count it, such as "pods (Terminating)".
func Within(scope corev1.ResourceQuotaScope, name corev1.ResourceName) corev1.ResourceName {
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
	if isKnown := scope == "" || scope == OfTasks || scope == OfAssistants; !isKnown || len(scopes) > 0 {
		return view
	}
	// The API server enforces the status, and not the spec.
	for name, quantity := range quota.Status.Hard {
		hard := units.AmountOf(quantity)
		view.Room[Within(scope, name)] = Allowance{Quota: quota.Name, Hard: hard, Free: hard - units.AmountOf(quota.Status.Used[name])}
		view.CountsCompute = view.CountsCompute || scope != OfAssistants && isCompute(name)
	}
	return view
}

func isCompute(name corev1.ResourceName) bool {
	isOfContainers := strings.HasPrefix(string(name), "requests.") || strings.HasPrefix(string(name), "limits.")
	return isOfContainers && name != corev1.ResourceRequestsStorage ||
		name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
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

// Need is how much of one of a quota's resources a run takes.
type Need struct {
	Resource corev1.ResourceName
	Amount   units.Amount
}

// Shortage is a need that a quota has no room for just now. The zero value is none.
type Shortage struct {
	Quota string
	Need
	// Kept is that of the Allowance.
	Kept units.Amount
}

func (s Shortage) String() string {
	return fmt.Sprintf("ResourceQuota %s, which has no room for %s more of %s", s.Quota, s.Amount, s.Resource)
}

// Lacks returns the first need that has to wait. A run that could never fit lacks nothing: it is for Tekton to report that.
// The run must leave room for the reserved needs of another.
func (r Room) Lacks(needs []Need, reserved ...Need) (shortage Shortage, found bool) {
	for _, need := range needs {
		allowance, isLimited := r[need.Resource]
		switch allowance.Free -= AmountOf(need.Resource, reserved); {
		case !isLimited:
		case need.Amount > allowance.Hard:
			return Shortage{}, false
		case need.Amount > allowance.Free && !found:
			shortage, found = Shortage{Quota: allowance.Quota, Need: need, Kept: allowance.Kept}, true
		}
	}
	return shortage, found
}

// AmountOf is how much of a resource the needs come to.
func AmountOf(resource corev1.ResourceName, needs []Need) (sum units.Amount) {
	for _, need := range needs {
		if need.Resource == resource {
			sum = sum.Plus(need.Amount)
		}
	}
	return sum
}

// IsShortOfAny reports whether one of the needs has no room, and is for a resource that the taken ones are for too.
func (r Room) IsShortOfAny(needs, taken []Need) bool {
	return slices.ContainsFunc(needs, func(need Need) bool {
		allowance, isLimited := r[need.Resource]
		return isLimited && need.Amount > allowance.Free && AmountOf(need.Resource, taken) > 0
	})
}

// WillHave reports whether the needs fit in what is Attainable.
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
