// Package volumes removes template claims in the right order.
package volumes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
)

const (
	// coalesce gathers a burst of changes into one look at the namespace.
	coalesce = 500 * time.Millisecond
	// Live reads list the whole namespace, so they are spaced out: more so when the last found nothing to do.
	liveGap, idleLiveGap = time.Second, 10 * time.Second
	// freshFor is how long a live read may be acted on.
	freshFor = time.Second
	// maxLooks is how often a step gives way to new runs before it is left for the next live read.
	maxLooks = 5
)

type reconciler struct {
	controllers.Deps

	claims     *kube.Informer[volumes.Claim]
	assistants *kube.Informer[run.Assistant]
	memory     *memory
	// nextLive holds, by namespace, the time before which it is not read live again.
	nextLive *cache.Expiring
}

// Setup adds the reconciler. Its keys are namespaces, so that one live read serves all the claims that are due.
func Setup(mgr manager.Manager, deps controllers.Deps, claims *kube.Informer[volumes.Claim], assistants *kube.Informer[run.Assistant]) error {
	r := &reconciler{Deps: deps, claims: claims, assistants: assistants, memory: newMemory(deps), nextLive: cache.NewExpiring()}
	// A standby remembers too, in case it takes over in the next minutes.
	r.memory.watchClaims(claims)
	deps.PipelineRuns.OnChange(func(old, current *run.Run) {
		if old != nil && old.HasTemplate() && (current == nil || current.UID != old.UID) {
			r.memory.bury(old)
		}
	})
	return controllers.Register(mgr, "volumes", 4, r, r.watch)
}

func (r *reconciler) watch(queue controllers.Queue) {
	soon := func(namespace string) { queue.AddAfter(controllers.Key("", namespace), coalesce) }
	r.claims.OnChange(func(old, current *volumes.Claim) {
		claim := cmp.Or(current, old)
		if current == nil {
			r.memory.gone(old)
		}
		if old == nil && len(claim.Owners) == 0 && volumes.MayBeFromTemplate(claim.Name) {
			queue.Add(controllers.Key("", claim.Namespace)) // Until it has an owner, deleting its run leaks it.
		} else {
			soon(claim.Namespace)
		}
	})
	r.OnRunChange(func(old, current *run.Run) {
		if changed := cmp.Or(current, old); old == nil && changed.HasTemplate() || old != nil && (current == nil || current.Finished()) {
			soon(changed.Namespace)
		}
	})
	r.Pods.OnChange(func(old, current *run.Pod) {
		if current == nil && len(old.Claims) > 0 {
			soon(old.Namespace)
		}
	})
	r.assistants.OnChange(func(old, current *run.Assistant) { soon(cmp.Or(current, old).Namespace) })
	r.Namespaces.OnChange(func(old, current *cluster.Namespace) { soon(cmp.Or(current, old).Name) })
}

func (r *reconciler) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	name := key.Name
	objects := volumes.Namespace{Claims: r.claims.In(name), Assistants: r.assistants.In(name)}
	ns := r.Namespaces.Get("", name)
	if ns == nil || len(objects.Assistants) == 0 && !slices.ContainsFunc(objects.Claims, func(c *volumes.Claim) bool { return volumes.MayBeFromTemplate(c.Name) }) {
		r.memory.countOrphans(name, 0)
		return reconcile.Result{}, nil
	}
	objects.Runs, objects.Pods = slices.Concat(r.PipelineRuns.In(name), r.TaskRuns.In(name)), r.Pods.In(name)
	decision := r.decide(ns, objects)

	var (
		errs     []error
		orphans  int
		destroys bool
	)
	for _, step := range decision.Steps {
		if step.Verb == volumes.ReportOrphan {
			orphans++
		}
		if step.Verb.Destroys() {
			destroys = true
			continue
		}
		errs = append(errs, r.take(ctx, step))
	}
	r.memory.countOrphans(name, orphans)
	if destroys {
		again, err := r.destroy(ctx, name)
		decision.Next, errs = run.Earliest(decision.Next, again), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return reconcile.Result{}, err
	}
	return r.WakeAt(decision.Next), nil
}

func (r *reconciler) decide(ns *cluster.Namespace, objects volumes.Namespace) volumes.Decision {
	objects.Surroundings = volumes.Surroundings{Namespace: ns.Settings, Chart: r.Config.Claims, Tekton: r.Tekton()}
	objects.Now, objects.Tombstones, objects.DeleteOrphans = r.Clock.Now(), r.memory.tombstonesIn(ns.Name), r.Config.DeleteOrphans
	objects.Sightings = r.memory.sightingsOf(objects.Claims)
	decision := volumes.Decide(objects)
	decision.Steps = slices.DeleteFunc(decision.Steps, func(step volumes.Step) bool {
		switch {
		case r.memory.hasTaken(step):
			return true
		case step.Run == nil:
			return !r.Config.Scope.PipelineRuns.Covers(ns.Labels, step.Claim.Labels)
		default:
			return !r.Config.Scope.For(step.Run.Kind).Covers(ns.Labels, step.Run.Labels)
		}
	})
	return decision
}

// destroy decides again on live reads, and takes the steps that cannot be undone. It returns when to look again.
func (r *reconciler) destroy(ctx context.Context, name string) (time.Time, error) {
	if stored, waiting := r.nextLive.Get(name); waiting {
		next, _ := stored.(time.Time)
		return next, nil
	}
	ns, err := kube.Optional(cluster.Namespaces.Get(ctx, r.Client, "", name))
	if ns == nil {
		return time.Time{}, err
	}
	objects, err := cluster.ReadVolumes(ctx, r.Client, name)
	if err != nil {
		return time.Time{}, err
	}
	read, gap := r.Clock.Now(), idleLiveGap
	var errs []error
	for _, step := range r.decide(ns, objects).Steps {
		if !step.Verb.Destroys() {
			continue
		}
		if gap == liveGap && r.Clock.Since(read) > freshFor {
			break
		}
		gap = liveGap
		stands, err := r.stillStands(ctx, ns, &objects, step)
		if stands {
			err = r.take(ctx, step)
		}
		errs = append(errs, err)
	}
	next := r.Clock.Now().Add(gap)
	r.nextLive.Set(name, next, gap)
	return next, errors.Join(errs...)
}

// stillStands looks again just before a step. A live read of a large namespace takes seconds, and a run
// or a pod that was stored meanwhile is only in the caches. What it finds there it adds to objects.
func (r *reconciler) stillStands(ctx context.Context, ns *cluster.Namespace, objects *volumes.Namespace, step volumes.Step) (bool, error) {
	known := sets.New[types.UID]()
	for _, read := range objects.Runs {
		known.Insert(read.UID)
	}
	// Reading the newcomers takes a moment too, in which more may come.
	for range maxLooks {
		newcomers := slices.DeleteFunc(r.Unfinished(), func(c *run.Run) bool { return c.Namespace != ns.Name || known.Has(c.UID) })
		if len(newcomers) == 0 {
			latest := *objects
			latest.Pods = slices.Concat(objects.Pods, r.Pods.In(ns.Name))
			same := func(s volumes.Step) bool { return keyOf(s) == keyOf(step) }
			return r.Current() && slices.ContainsFunc(r.decide(ns, latest).Steps, same), nil
		}
		for _, newcomer := range newcomers {
			manifest, err := kube.Optional(cluster.Runs(newcomer.Kind).GetJSON(ctx, r.Client, ns.Name, newcomer.Name))
			if err != nil {
				return false, err
			}
			known.Insert(newcomer.UID)
			objects.Runs = append(objects.Runs, newcomer)
			objects.Mentioned = append(objects.Mentioned, volumes.Mentions(manifest, objects.Claims)...)
		}
	}
	return false, nil
}
