package queue

import (
	"cmp"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
)

// Total is one control's part of a listing.
type Total struct {
	ControlKind, Control string
	// Namespace is empty for a cluster control.
	Namespace                string
	Groups, Running, Waiting int
	LongestWaitSeconds       int64
}

// Totals count the listed runs, in the order of the groups.
func (l Listing) Totals() (totals []Total) {
	indexes := map[Total]int{}
	for _, g := range l.Groups {
		key := Total{ControlKind: g.ControlKind, Control: g.Control}
		if g.ControlKind == v1alpha1.KindConcurrencyControl {
			key.Namespace = g.Namespace
		}
		if _, isListed := indexes[key]; !isListed {
			indexes[key], totals = len(totals), append(totals, key)
		}
		total := &totals[indexes[key]]
		total.Groups, total.Running, total.Waiting = total.Groups+1, total.Running+len(g.Running), total.Waiting+len(g.Waiting)
		for _, e := range g.Waiting {
			total.LongestWaitSeconds = max(total.LongestWaitSeconds, e.WaitSeconds)
		}
	}
	return totals
}

// Filter says which groups to list. The zero value is all.
type Filter struct {
	// ControlKind is empty for either.
	ControlKind, Control string
	OnlyWaiting          bool
}

// Filtered takes an unplaced run to be under a cluster control if it has that one's label.
func (l Listing) Filtered(f Filter) Listing {
	l.Groups = slices.DeleteFunc(slices.Clone(l.Groups), func(g Group) bool {
		isAnother := cmp.Or(f.Control, g.Control) != g.Control || cmp.Or(f.ControlKind, g.ControlKind) != g.ControlKind
		return isAnother || f.OnlyWaiting && len(g.Waiting) == 0
	})
	l.Unplaced = slices.DeleteFunc(slices.Clone(l.Unplaced), func(e Entry) bool {
		return f.Control != "" && (f.ControlKind == v1alpha1.KindConcurrencyControl || e.labels[v1alpha1.LabelClusterGroupPrefix+f.Control] == "")
	})
	return l
}
