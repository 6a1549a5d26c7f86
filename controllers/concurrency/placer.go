package concurrency

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// lookupBudget bounds the live reads of one plan. The runs that it cuts off are placed by the next.
const lookupBudget = 5 * time.Second

// assignmentCache finds the runs' groups, and remembers them until the run, a control or their surroundings change.
type assignmentCache struct {
	controllers.Deps

	controlCache *cluster.ControlCache
	requests     *kube.Informer[resolution.Request]
	creations    creations

	index    *concurrency.Index
	revision int64
	pass     int64
	known    map[types.UID]*placing
	// absent remembers, for one pass, the controls that a live read did not find.
	absent map[types.NamespacedName]bool
}

// placing is what is known of one run.
type placing struct {
	info *scheduler.RunInfo
	// current is false once placed has to be worked out again.
	current bool
	// catalog is the last one under which placed was found to hold.
	index  *concurrency.Index
	remote remote
	// creation is what placed was last told of the run's creation.
	creation scheduler.Creation
	pass     int64
	// toldWhy is true once an Event has said why the run waits.
	toldWhy bool
}

func newPlacer(deps controllers.Deps, controlCache *cluster.ControlCache, requests *kube.Informer[resolution.Request]) *assignmentCache {
	return &assignmentCache{Deps: deps, controlCache: controlCache, requests: requests, known: map[types.UID]*placing{}}
}

// place fills in the world's catalog and runs. A run that cannot be placed for now is deferred.
func (p *assignmentCache) place(ctx context.Context, snapshot *scheduler.Snapshot, revision int64, runs, tombstone []*run.Run) {
	ctx, cancel := context.WithTimeout(ctx, lookupBudget)
	defer cancel()
	p.begin(revision)
	snapshot.Index = p.index
	snapshot.Runs = make([]*scheduler.RunInfo, 0, len(runs)+len(tombstone))
	for _, r := range runs {
		if !r.Held() && !r.Cancelling() && !p.index.Covers(r.Namespace, r.Kind) {
			continue
		}
		known := p.known[r.UID]
		if known == nil {
			known = &placing{}
			p.known[r.UID] = known
		}
		if known.pass == p.pass {
			continue // It finished between two looks at the cache.
		}
		known.current = known.current && p.index.SameFor(known.index, r.Namespace)
		known.pass, known.index = p.pass, p.index
		// The watch may report a creation only after a plan has seen the run.
		creation := known.creation
		if creation.Sequence == 0 {
			creation = p.creations.of(r.UID)
		}
		if !known.current || known.info.Run != r || creation != known.creation {
			if err := p.placeAnew(ctx, r, known); err != nil {
				log.FromContext(ctx).V(1).Info("cannot place a run yet", "run", r.Key(), "error", err)
				snapshot.Backoff.Insert(r.UID)
			}
			known.creation = creation
			known.info.SetCreation(creation)
		}
		snapshot.Runs = append(snapshot.Runs, known.info)
	}
	for _, r := range tombstone {
		if ns := p.Namespaces.Get("", r.Namespace); ns != nil && p.Config.Scope.For(r.Kind).Covers(ns.Labels, r.Labels) {
			facts := concurrency.Facts{NamespaceLabels: ns.Labels, Tekton: p.Tekton()}
			snapshot.Runs = append(snapshot.Runs, scheduler.NewRunInfo(r, concurrency.AssignTombstone(r, facts, p.index)))
		}
	}
	for uid, known := range p.known {
		if known.pass != p.pass {
			delete(p.known, uid)
		}
	}
}

func (p *assignmentCache) begin(revision int64) {
	p.pass++
	p.absent = map[types.NamespacedName]bool{}
	p.index = p.controlCache.Index()
	if revision == p.revision {
		return
	}
	p.revision = revision
	for _, known := range p.known {
		known.current = false
	}
}

// placeAnew always leaves a placement, so that a started run keeps its slots through a failed look-up.
func (p *assignmentCache) placeAnew(ctx context.Context, r *run.Run, known *placing) error {
	inScope, err := p.InScope(ctx, r)
	if !inScope && err == nil {
		known.info, known.current = scheduler.NewRunInfo(r, concurrency.Assignment{}), true
		return nil
	}
	facts, factsErr := p.controlCache.Facts(ctx, r)
	known.remote.inform(r, &facts)
	assignment := concurrency.Assign(r, facts, p.index)
	err = errors.Join(err, factsErr)
	if r.Held() && err == nil {
		err = p.confirmControls(ctx, r)
	}
	if r.Held() && err == nil && len(assignment.Undecided) > 0 {
		err = known.remote.fetch(ctx, p.ClusterCache, p.requests, r)
		known.remote.inform(r, &facts)
		assignment = concurrency.Assign(r, facts, p.index)
	}
	known.info, known.current = scheduler.NewRunInfo(r, assignment), err == nil && len(assignment.Undecided) == 0
	return err
}

var errControlUnseen = errors.New("the cache has not shown a control that admission saw")

// confirmControls keeps a run from being released as ungoverned just because
// the webhook, reading live, knew of its control before this cache did.
func (p *assignmentCache) confirmControls(ctx context.Context, r *run.Run) error {
	for _, key := range p.index.Unknown(r) {
		absent, asked := p.absent[key]
		if !asked {
			control, err := kube.Optional(cluster.ControlsIn(key.Namespace).Get(ctx, p.Client, key.Namespace, key.Name))
			if err != nil {
				return err
			}
			absent = control == nil
			p.absent[key] = absent
		}
		if !absent {
			return errControlUnseen
		}
	}
	return nil
}
