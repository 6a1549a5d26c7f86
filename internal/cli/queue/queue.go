// Package queue shows and steers waiting runs from outside the cluster. It needs no usher pod.
package queue

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Reader reads the queues of a namespace, or of all if Namespace is empty.
// What a tenant may not read is left out, and Snapshot.Notes says so.
type Reader struct {
	Client          *kube.Client
	Namespace       string
	TektonNamespace string
}

// Queues is the planner's view of the queues at one moment.
type Queues struct {
	scheduler.Decision

	Index *concurrency.Index
	Runs  []*run.Run
	Now   time.Time
	Notes []string
}

// Runs lists the runs of both kinds.
func (r Reader) Runs(ctx context.Context) ([]*run.Run, error) {
	pipelineRuns, err := cluster.PipelineRuns.List(ctx, r.Client, r.Namespace)
	if err != nil {
		return nil, err
	}
	taskRuns, err := cluster.TaskRuns.List(ctx, r.Client, r.Namespace)
	return append(pipelineRuns, taskRuns...), err
}

// reading is one Read in progress.
type reading struct {
	Reader
	*Queues

	settings    tekton.Settings
	namespaces  map[string]map[string]string
	definitions map[string]*run.Definition
}

// Read places the given runs under the current controls.
func (r Reader) Read(ctx context.Context, runs []*run.Run, now time.Time) (*Queues, error) {
	s := &reading{Reader: r, Queues: &Queues{Runs: runs, Now: now}, namespaces: map[string]map[string]string{}, definitions: map[string]*run.Definition{}}
	if err := s.readControls(ctx); err != nil {
		return nil, err
	}
	pods, err := cluster.TaskPods.List(ctx, r.Client, r.Namespace)
	if err = s.tolerate(err, "you may not list pods, so a run whose pods are still stopping is not shown"); err != nil {
		return nil, err
	}
	if s.settings, err = cluster.ReadTekton(ctx, r.Client, r.TektonNamespace); err != nil || s.settings.Version == "" {
		s.settings.Version = tekton.Development
	}

	byUID := make(map[types.UID]*run.Run, len(runs))
	var unfinished []*run.Run
	for _, candidate := range runs {
		if byUID[candidate.UID] = candidate; !candidate.Finished() {
			unfinished = append(unfinished, candidate)
		}
	}
	dependents := scheduler.FindDependents(unfinished, pods, func(_ string, owner run.Owner) *run.Run { return byUID[owner.UID] }, now)
	snapshot := scheduler.Snapshot{Now: now, Index: s.Index, HasActiveDependents: dependents.HasActiveDependents}
	for _, candidate := range append(unfinished, dependents.Finished...) {
		snapshot.Runs = append(snapshot.Runs, scheduler.NewRunInfo(candidate, s.place(ctx, candidate, concurrency.Assign)))
	}
	for _, tombstone := range dependents.Tombstones {
		snapshot.Runs = append(snapshot.Runs, scheduler.NewRunInfo(tombstone, s.place(ctx, tombstone, concurrency.AssignTombstone)))
	}
	s.Decision = scheduler.Observe(snapshot)
	return s.Queues, ctx.Err()
}

func (s *reading) tolerate(err error, note string) error {
	if apierrors.IsForbidden(err) {
		s.Notes = append(s.Notes, note)
		return nil
	}
	return err
}

func (s *reading) readControls(ctx context.Context) error {
	own, err := cluster.Controls.List(ctx, s.Client, s.Namespace)
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("usher is not installed: the cluster has no %s resource", v1alpha1.KindConcurrencyControl)
	}
	if err != nil {
		return err
	}
	shared, err := kube.Optional(cluster.ClusterControls.List(ctx, s.Client, ""))
	var controls []*concurrency.Control
	for _, c := range append(own, shared...) {
		controls = append(controls, c.Control)
	}
	s.Index = concurrency.NewIndex(controls...)
	return s.tolerate(err, "you may not list cluster controls, so their groups are not shown")
}

func (s *reading) place(ctx context.Context, r *run.Run, place func(*run.Run, concurrency.Facts, *concurrency.Index) concurrency.Assignment) concurrency.Assignment {
	if !s.Index.Covers(r.Namespace, r.Kind) {
		return concurrency.Assignment{}
	}
	// A look-up that fails leaves the run placed on what it has.
	if _, read := s.namespaces[r.Namespace]; !read {
		s.namespaces[r.Namespace] = nil
		if ns, err := cluster.Namespaces.Get(ctx, s.Client, "", r.Namespace); err == nil {
			s.namespaces[r.Namespace] = ns.Labels
		}
	}
	key := string(r.Kind) + "/" + r.Namespace + "/" + concurrency.LocalDefinition(r)
	if _, read := s.definitions[key]; !read {
		s.definitions[key], _ = cluster.ReadDefinition(ctx, s.Client, r)
	}
	facts := concurrency.Facts{NamespaceLabels: s.namespaces[r.Namespace], Tekton: s.settings, Definition: s.definitions[key]}
	assignment := place(r, facts, s.Index)
	if len(assignment.Undecided) > 0 {
		facts.Definition, facts.Unresolvable, _ = s.fetched(ctx, r)
		assignment = place(r, facts, s.Index)
	}
	return assignment
}

// fetched reads the answer to the request that the controller has made for the run's Pipeline.
func (s *reading) fetched(ctx context.Context, r *run.Run) (*run.Definition, bool, error) {
	manifest, err := cluster.PipelineRuns.GetJSON(ctx, s.Client, r.Namespace, r.Name)
	if err != nil {
		return nil, false, err
	}
	request, err := cluster.RequestForPipeline(manifest, s.settings)
	if err != nil {
		return nil, false, err
	}
	return cluster.ReadFetched(ctx, s.Client, r.Namespace, request.Name)
}
