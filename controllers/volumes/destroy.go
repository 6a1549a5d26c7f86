package volumes

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// A step that cannot be undone is taken in a pass. The pass waits until the caches have every run that
// was stored before it began, reads the namespace and its other pods live, and takes the steps that are still due.

const (
	// passGap lets one pass serve all the claims that have come due meanwhile.
	passGap = 3 * time.Second
	// freshFor is how long a pass may act on what it has read.
	freshFor = time.Second
	// readTimeout keeps a namespace whose reads hang from holding a worker.
	readTimeout = 30 * time.Second
	// otherPodPoll is how soon usher looks again for a pod that is no task's. No watch reports its end.
	otherPodPoll = 30 * time.Second
)

// pass is what has been read for one namespace, and what is due by that.
type pass struct {
	namespace *cluster.Namespace
	otherPods []*workload.Pod
	readAt    time.Time
	// runs are the unfinished runs that due was decided with.
	runs sets.Set[types.UID]
	due  map[stepKey]volumes.Step
}

// destroy takes those of the steps that a pass bears out. It returns when to look again.
func (r *reconciler) destroy(ctx context.Context, namespace string, steps []volumes.Step) (time.Time, error) {
	if at := r.memory.nextPassAt(namespace); !at.IsZero() {
		return at, nil
	}
	p, err := kube.Optional(r.beginPass(ctx, namespace))
	if p == nil {
		return time.Time{}, err
	}
	var errs []error
	for i, wanted := range steps {
		if i > 0 && r.Clock.Since(p.readAt) > freshFor {
			return r.Clock.Now(), errors.Join(errs...)
		}
		r.lookAgain(p)
		step, isDue := p.due[keyOf(wanted)]
		switch {
		case isDue:
			errs = append(errs, r.take(ctx, step))
		case p.isMountedByOtherPod(wanted.Claim):
			r.memory.postpone(wanted, otherPodPoll)
		}
	}
	r.memory.endPass(namespace)
	return r.memory.nextPassAt(namespace), errors.Join(errs...)
}

func (r *reconciler) beginPass(ctx context.Context, namespace string) (*pass, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := r.caches.WaitForVolumeCaches(ctx); err != nil {
		return nil, err
	}
	if err := r.caches.CatchUpWithRuns(ctx); err != nil {
		return nil, err
	}
	ns, err := r.client.GetNamespace(ctx, namespace)
	if err != nil {
		return nil, err
	}
	otherPods, err := r.client.ListOtherPods(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return &pass{namespace: ns, otherPods: otherPods, readAt: r.Clock.Now()}, nil
}

// lookAgain decides anew if a run has been created since the last look. It may be a follow-up that binds the claim.
func (r *reconciler) lookAgain(p *pass) {
	unfinished := r.caches.UnfinishedIn(p.namespace.Name)
	isNew := func(candidate *run.Run) bool { return !p.runs.Has(candidate.UID) }
	if p.due != nil && !slices.ContainsFunc(unfinished, isNew) {
		return
	}
	p.runs, p.due = sets.New[types.UID](), map[stepKey]volumes.Step{}
	for _, known := range unfinished {
		p.runs.Insert(known.UID)
	}
	for _, step := range r.decide(p.namespace, p.otherPods).Steps {
		p.due[keyOf(step)] = step
	}
}

func (p *pass) isMountedByOtherPod(claim *volumes.Claim) bool {
	return claim != nil && slices.ContainsFunc(p.otherPods, func(pod *workload.Pod) bool { return slices.Contains(pod.Claims, claim.Name) })
}
