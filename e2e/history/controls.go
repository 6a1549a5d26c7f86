package history

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// edition is what a control said from some time on. Its Resource is nil while there was no such control.
type edition struct {
	*concurrency.Resource

	// cluster has the runs above a child.
	cluster *state
	from    time.Time
	// deleted is true of the few seconds in which a deleted control still holds its runs.
	deleted bool
}

// replacementGap is less than the time for which a deleted control holds its runs.
const replacementGap = 4 * time.Second

// controls has each control's editions, oldest first.
type controls map[types.NamespacedName][]edition

func (cs controls) add(e Event, cluster *state) {
	key := types.NamespacedName{Namespace: e.Control.Namespace, Name: e.Control.Name}
	next := edition{Resource: e.Control, cluster: cluster, from: e.At}
	if len(cs[key]) == 0 {
		cs[key] = []edition{{}}
	}
	switch last := cs[key][len(cs[key])-1]; {
	case e.Deleted:
		cs[key] = append(cs[key], edition{Resource: last.Resource, cluster: cluster, from: e.At, deleted: true},
			edition{from: e.At.Add(replacementGap)})
		return
	case last.from.After(e.At):
		// It has been created again, so there never was a time without it.
		cs[key] = cs[key][:len(cs[key])-1]
	case last.Resource != nil && last.UID == next.UID && last.Generation == next.Generation:
		return
	case len(cluster.ever) == 0:
		cs[key] = nil
	}
	cs[key] = append(cs[key], next)
}

// recent returns the editions of a control that usher may be acting on now.
func (c *checker) recent(editions []edition) []edition {
	for len(editions) > 1 && editions[1].from.Before(c.event.At.Add(-c.Lag)) {
		editions = editions[1:]
	}
	if editions[len(editions)-1].from.After(c.event.At) {
		return editions[:len(editions)-1]
	}
	return editions
}

// groupOf is empty for a run that the edition does not act on, and for a child that uses the slot of a run above it.
func (e edition) groupOf(r *run.Run) string {
	group := e.selectedInto(r)
	for above := r; group != "" && r.Kind == run.PipelineRun && above.IsChild(); {
		if above = e.cluster.ever[above.Parent.UID]; above == nil || e.selectedInto(above) == group {
			return ""
		}
	}
	return group
}

// selectedInto knows what stands on the run, and no namespaceSelector.
func (e edition) selectedInto(r *run.Run) string {
	if e.Resource == nil || e.Spec.Mode == v1alpha1.ControlModeAudit {
		return ""
	}
	isElsewhere := e.Namespace != "" && e.Namespace != r.Namespace
	if r.Kind != cmp.Or(e.Spec.RunKind, run.PipelineRun) || isElsewhere {
		return ""
	}
	if selector, err := metav1.LabelSelectorAsSelector(&e.Spec.Selector); err != nil || !selector.Matches(labels.Set(r.Labels)) {
		return ""
	}
	group := e.Name
	if e.Spec.Scope != v1alpha1.ScopeCluster {
		group += " in " + r.Namespace
	}
	for _, key := range e.Spec.GroupBy {
		group += fmt.Sprintf(" %s=%q", key, r.Labels[key])
	}
	for _, name := range e.Spec.GroupByParams {
		params := slices.Concat(r.Params, r.Defaults, run.Params{{Name: name}})
		group += fmt.Sprintf(" $%s=%q", name, params[slices.IndexFunc(params, func(p run.Param) bool { return p.Name == name })].Value.Text)
	}
	return group
}

func (e edition) limit() int {
	if e.Spec.Slots != nil {
		return len(e.Spec.Slots)
	}
	if e.Spec.Limit == nil && (e.Spec.Capacity != nil || e.Spec.Pauses != nil) {
		return math.MaxInt
	}
	return int(ptr.Deref(e.Spec.Limit, 1))
}

// The checker knows whole numbers in annotations, and no rule. A test's rules must say what its runs' annotations do.
func (e edition) hasRules() bool { return e.Spec.Requests != "" || e.queue().Priority != "" }

func requestOf(r *run.Run, resource string) int {
	request, _ := strconv.Atoi(r.Annotations[v1alpha1.AnnotationRequestPrefix+resource])
	return request
}

// fullness is the largest part that the runs take of any resource.
func (e edition) fullness(runs []*run.Run) (fullness float64) {
	for resource, quantity := range e.Spec.Capacity {
		capacity, _ := strconv.Atoi(string(quantity))
		used := 0
		for _, r := range runs {
			used += requestOf(r, resource)
		}
		if used > 0 {
			fullness = max(fullness, float64(used)/float64(capacity))
		}
	}
	return fullness
}

// holds reports whether the capacity has room for the runs together, and admits whether the limit has too.
func (e edition) holds(runs ...*run.Run) bool { return e.fullness(runs) <= 1 }

func (e edition) admits(runs ...*run.Run) bool {
	return e.slotsOf(runs) <= e.limit() && e.holds(runs...)
}

func (e edition) asksForLess(a, b *run.Run) bool {
	for resource := range e.Spec.Capacity {
		if requestOf(a, resource) < requestOf(b, resource) {
			return true
		}
	}
	return false
}

func (e edition) priorityOf(r *run.Run) (priority int) {
	if e.order() == v1alpha1.OrderPriority {
		priority, _ = strconv.Atoi(r.Annotations[v1alpha1.AnnotationPriority])
	}
	return priority
}

// shareOf knows no namespaceLabel.
func (e edition) shareOf(r *run.Run) string {
	if e.queue().FairShare == nil {
		return ""
	}
	return cmp.Or(r.Labels[e.queue().FairShare.Label], r.Namespace)
}

func (e edition) loadOf(share string, running []*run.Run) float64 {
	own := slices.DeleteFunc(slices.Clone(running), func(r *run.Run) bool { return e.shareOf(r) != share })
	return max(float64(len(own))/float64(e.limit()), e.fullness(own)) / float64(max(e.queue().FairShare.Weights[share], 1))
}

func (e edition) reserveAfter() time.Duration {
	return ptr.Deref(e.queue().ReserveAfter, metav1.Duration{Duration: 5 * time.Minute}).Duration
}

// mayWaitForQuota knows only quotas on claims.
func (e edition) mayWaitForQuota(r *run.Run) bool { return e.queue().WaitForQuota && r.HasTemplate() }

func (e edition) paused() bool { return e.deleted || e.Spec.Mode == v1alpha1.ControlModePaused }
