// Package history records every version of the objects that usher's invariants
// speak of, and checks those invariants. Polling would miss a brief overshoot.
package history

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// Event is one version of one object.
type Event struct {
	// Revision is the resource version. One etcd gives all resources one order.
	Revision int64
	At       time.Time
	Deleted  bool

	Run     *run.Run
	Pod     *workload.Pod
	Claim   *volumes.Claim
	Request *resolution.Request
	Control *concurrency.Resource
}

// History is events in the order in which they were stored.
type History []Event

// Recorder watches a namespace, or all.
type Recorder struct {
	mu     sync.Mutex
	events History
}

// Record starts watching, until ctx ends.
func Record(ctx context.Context, c *kube.Client, namespace string) (*Recorder, error) {
	r, pods := &Recorder{}, cluster.TaskPods
	pods.Fields = "" // Finished pods too.
	ofRun := func(v *run.Run) (Event, string) { return Event{Run: v}, v.ResourceVersion }
	ofControl := func(v *concurrency.Resource) (Event, string) { return Event{Control: v}, v.ResourceVersion }
	asStored := func(api kube.API) kube.Resource[concurrency.Resource] {
		return kube.Whole[concurrency.Resource](api.Path, api.Plural)
	}
	return r, kube.Start(ctx,
		follow(r, kube.NewInformer(c, asStored(concurrencyapi.Controls.API), namespace, nil), ofControl),
		follow(r, kube.NewInformer(c, asStored(concurrencyapi.ClusterControls.API), "", nil), ofControl),
		follow(r, kube.NewInformer(c, resolutionapi.Requests, namespace, nil), func(v *resolution.Request) (Event, string) {
			return Event{Request: v}, v.ResourceVersion
		}),
		follow(r, kube.NewInformer(c, cluster.PipelineRuns, namespace, nil), ofRun),
		follow(r, kube.NewInformer(c, cluster.TaskRuns, namespace, nil), ofRun),
		follow(r, kube.NewInformer(c, pods, namespace, nil), func(v *workload.Pod) (Event, string) { return Event{Pod: v}, v.ResourceVersion }),
		follow(r, kube.NewInformer(c, volumeapi.Claims, namespace, nil), func(v *volumes.Claim) (Event, string) {
			return Event{Claim: v}, v.ResourceVersion
		}),
	)
}

func follow[V any](r *Recorder, store *kube.Informer[V], describe func(*V) (Event, string)) kube.Cache {
	store.OnChange(func(old, current *V) {
		event, version := describe(cmp.Or(current, old))
		event.Revision, _ = strconv.ParseInt(version, 10, 64) // etcd's are numbers.
		event.At, event.Deleted = time.Now(), current == nil
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, event)
	})
	return store
}

// History returns what has been seen so far.
func (r *Recorder) History() History {
	r.mu.Lock()
	defer r.mu.Unlock()
	events := slices.Clone(r.events)
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.Revision, b.Revision) })
	return events
}

// Unfinished counts the runs whose last version is neither finished nor deleted.
func (h History) Unfinished() int {
	s := newState()
	for _, event := range h {
		s.apply(event)
	}
	n := 0
	for _, r := range s.runs {
		if !r.Finished() {
			n++
		}
	}
	return n
}

// GroupOf names a run's group as the test understands it, or is empty. It must not use usher's stamps.
type GroupOf func(*run.Run) string

// Peaks returns the most slots that each group ever had occupied, and the order in which its runs took them.
func (h History) Peaks(groupOf GroupOf) (peaks map[string]int, order map[string][]string) {
	s, peaks, order := newState(), map[string]int{}, map[string][]string{}
	for _, event := range h {
		old := s.apply(event)
		if r := event.Run; r != nil && !event.Deleted && takesSlot(old, r) && groupOf(r) != "" {
			group := groupOf(r)
			order[group] = append(order[group], r.Name)
			peaks[group] = max(peaks[group], len(s.occupants(groupOf, group, event.At)))
		}
	}
	return peaks, order
}
