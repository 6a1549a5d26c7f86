package concurrencyapi

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/waiting"
)

const (
	// previewTime is all that an edit of a control waits for its warnings.
	previewTime = 500 * time.Millisecond
	// maxPreviews at once, of at most maxPreviewRuns unfinished runs each, bound a replica's memory.
	maxPreviews, maxPreviewRuns = 2, 5000
)

// ErrNoPreview means that the effect of an edit cannot be counted at little cost.
var ErrNoPreview = errors.New("the runs could not be counted")

// Previewer works out what an edit of a control would do. The webhook watches no runs, so it lists them.
type Previewer struct {
	cache *ControlCache
	chart *config.Config
	turns *semaphore.Weighted
}

// NewPreviewer returns the one that a replica needs.
func NewPreviewer(cache *ControlCache, chart *config.Config) *Previewer {
	return &Previewer{cache: cache, chart: chart, turns: semaphore.NewWeighted(maxPreviews)}
}

// Preview takes nil for the old version of a new control.
func (p *Previewer) Preview(ctx context.Context, old, edited *concurrency.Control) (waiting.EditEffect, error) {
	// A tenant's rule may be written to be slow, and every run in the cluster waits for this process.
	hasRules := edited.HasRules() || old != nil && old.HasRules()
	// Who has a slot there depends on finished tasks, on their PipelineRuns and on pods, none of which is listed.
	sharesSlots := edited.SlotPerHolder || edited.Lends || old != nil && (old.SlotPerHolder || old.Lends)
	// An outline takes several reads for each run.
	needsOutline := func(c *concurrency.Control) bool { return c != nil && c.NeedsOutline(concurrency.Facts{}) }
	if hasRules && edited.Namespace != "" || sharesSlots || needsOutline(old) || needsOutline(edited) || !p.turns.TryAcquire(1) {
		return waiting.EditEffect{}, ErrNoPreview
	}
	ctx, cancel := context.WithTimeout(ctx, previewTime)
	defer cancel()
	type answer struct {
		effect waiting.EditEffect
		err    error
	}
	// Rules take no deadline, so the work goes on by itself if it is late.
	answered := make(chan answer, 1)
	go func() {
		defer p.turns.Release(1)
		effect, err := p.compare(ctx, old, edited)
		answered <- answer{effect, err}
	}()
	select {
	case a := <-answered:
		return a.effect, a.err
	case <-ctx.Done():
		return waiting.EditEffect{}, ErrNoPreview
	}
}

func (p *Previewer) compare(ctx context.Context, old, edited *concurrency.Control) (waiting.EditEffect, error) {
	runs, err := p.runsOf(ctx, old, edited)
	if err != nil {
		return waiting.EditEffect{}, err
	}
	before, now := concurrency.NewIndex(), time.Now()
	if old != nil {
		before = concurrency.NewIndex(old)
	}
	listed := NewListed(Client{Client: cluster.Client{Kube: p.cache.Client}}, p.cache, p.chart, p.cache.Tekton(), runs, nil)
	was, will := listed.View(ctx, before, now), listed.View(ctx, concurrency.NewIndex(edited), now)
	return waiting.CompareEdit(was, will, edited), ctx.Err()
}

// runsOf lists the unfinished runs that either version of the control may select.
func (p *Previewer) runsOf(ctx context.Context, old, edited *concurrency.Control) (runs []*run.Run, err error) {
	resources := []kube.Resource[run.Run]{cluster.Runs(edited.Kind)}
	switch {
	case old == nil:
	case old.Kind != edited.Kind:
		resources = append(resources, cluster.Runs(old.Kind))
	case !old.IsAudit() && old.Problem == nil && old.Selector() == edited.Selector() && edited.Namespace == "":
		resources[0] = resources[0].WithLabels(old.Label())
	}
	for _, resource := range resources {
		err := resource.Each(ctx, p.cache.Client, edited.Namespace, func(r *run.Run, _ []byte) {
			if r != nil && !r.Finished() && len(runs) <= maxPreviewRuns {
				runs = append(runs, r)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	if len(runs) > maxPreviewRuns {
		return nil, ErrNoPreview
	}
	return runs, nil
}
