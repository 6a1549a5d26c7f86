// Package queue shows and steers waiting runs from outside the cluster. It needs no usher pod.
package queue

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/waiting"
)

// Reader reads the queues of a namespace, or of all if Namespace is empty.
// What a tenant may not read is left out, and Queues.Notes says so.
type Reader struct {
	Client          *kube.Client
	Namespace       string
	TektonNamespace string
	// Only, if set, is the run whose retried fetches are read too.
	Only *run.Run
	// Watches is set where runs that come later are shown too.
	Watches bool

	// shown is the namespace that a widened reader was asked for.
	shown string
}

// Queues is the scheduler's view of the queues at one moment.
type Queues struct {
	Groups []*waiting.Group
	Waits  []waiting.Wait

	Index *concurrency.Index
	Runs  []*run.Run
	Now   time.Time
	Notes []string

	retries []Retry
	// below is nil if the pods could not be read.
	below map[types.UID]*below
	find  occupancy.Finder
	// read and shown are the namespace whose runs were read, and the one whose runs are listed. Empty is all.
	read, shown string
	// lacksClusterControls is true for a user who may not list them.
	lacksClusterControls bool
}

// ReadWhole reads the queues. If one of their groups spans namespaces, it reads every namespace, as far as the user may,
// since a position or a count from a part of a group would be wrong. It also returns the reader that it has used.
func (r Reader) ReadWhole(ctx context.Context, now time.Time) (*Queues, Reader, error) {
	q, err := r.readNow(ctx, now)
	if err != nil {
		return nil, r, err
	}
	spans := func(c *concurrency.Control) bool { return c.SpansNamespaces }
	mayBecomePartial := r.Watches && r.Namespace != "" && slices.ContainsFunc(q.Index.All(), spans)
	if !mayBecomePartial && !slices.ContainsFunc(q.Groups, q.isPartial) {
		return q, r, nil
	}
	wide := r
	wide.Namespace, wide.shown = "", r.Namespace
	whole, err := wide.readNow(ctx, now)
	if apierrors.IsForbidden(err) {
		return q, r, nil
	}
	return whole, wide, err
}

func (r Reader) readNow(ctx context.Context, now time.Time) (*Queues, error) {
	runs, err := r.Runs(ctx)
	if err != nil {
		return nil, err
	}
	return r.Read(ctx, runs, now)
}

func (q *Queues) isPartial(g *waiting.Group) bool { return g.Control.SpansNamespaces && q.read != "" }

// Runs lists the runs of both kinds.
func (r Reader) Runs(ctx context.Context) ([]*run.Run, error) {
	pipelineRuns, err := cluster.PipelineRuns.List(ctx, r.Client, r.Namespace)
	if err != nil {
		return nil, err
	}
	taskRuns, err := cluster.TaskRuns.List(ctx, r.Client, r.Namespace)
	return append(pipelineRuns, taskRuns...), err
}

// Read sets the given runs against the current controls, by the very steps that the controller takes.
func (r Reader) Read(ctx context.Context, runs []*run.Run, now time.Time) (*Queues, error) {
	q := &Queues{Runs: runs, Now: now, read: r.Namespace, shown: r.shown}
	chart := chartOf(ctx, r.Client)
	if err := q.readControls(ctx, r, chart.Concurrency); err != nil {
		return nil, err
	}
	if err := q.readRetries(ctx, r); err != nil {
		return nil, err
	}
	pods, podsErr := cluster.TaskPods.List(ctx, r.Client, r.Namespace)
	if err := q.tolerate(podsErr, "you may not list pods, so a run whose pods are still stopping is not shown"); err != nil {
		return nil, err
	}
	settings, err := cluster.ReadTekton(ctx, r.Client, r.TektonNamespace)
	if err != nil || settings.Version == "" {
		settings.Version = tekton.Development
	}
	client := concurrencyapi.Client{Client: cluster.Client{Kube: r.Client}}
	listed := concurrencyapi.NewListed(client, client, chart, settings, runs, pods)
	observed := waiting.Observe(listed.View(ctx, q.Index, now))
	q.find, q.Groups, q.Waits = listed.Find, observed.Groups(), observed.Waits()
	if podsErr == nil {
		q.indexActivity(pods)
	}
	return q, ctx.Err()
}

func (q *Queues) readControls(ctx context.Context, r Reader, mode config.Mode) error {
	live, err := concurrencyapi.ReadControls(ctx, r.Client, r.Namespace)
	if err != nil {
		return err
	}
	if !live.Served {
		return fmt.Errorf("usher is not installed: the cluster has no %s resource", v1alpha1.KindConcurrencyControl)
	}
	controls := live.Compiled()
	if mode != config.Enforce {
		q.Notes = append(q.Notes, fmt.Sprintf("the chart has concurrency.mode %s, so no control holds a run", mode))
		for i, c := range controls {
			controls[i] = c.Audited()
		}
	}
	q.Index, q.lacksClusterControls = concurrency.NewIndex(controls...), live.ClusterErr != nil
	return q.tolerate(live.ClusterErr, "you may not list cluster controls, so what they hold is shown as usher last noted it on each run")
}

func (q *Queues) tolerate(err error, note string) error {
	if apierrors.IsForbidden(err) {
		q.Notes = append(q.Notes, note)
		return nil
	}
	return err
}

// Lineage returns the run, and then the runs above it.
func (q *Queues) Lineage(r *run.Run) []*run.Run {
	return append([]*run.Run{r}, occupancy.Ancestors(r, q.find)...)
}
