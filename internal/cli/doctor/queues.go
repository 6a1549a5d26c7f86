package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/waiting"
)

// releasePatience is how long a run that nothing holds back is watched. A deleted control holds its runs for half of that.
const releasePatience = 10 * time.Second

// queues goes by what has become of real runs, and so finds the faults that no other check knows of.
func (d *Doctor) queues(ctx context.Context) (string, []Finding, error) {
	reader := queue.Reader{Client: d.Client, Namespace: d.Namespace, TektonNamespace: d.TektonNamespace}
	queues, reader, err := reader.ReadWhole(ctx, d.Now)
	if err != nil {
		return "", nil, err
	}
	stranded, strandedErr := d.strandedRuns(ctx, reader, queues)
	blocked, blockedErr := d.blockedByQuota(ctx, queues)
	held := slices.DeleteFunc(slices.Clone(queues.Waits), func(w waiting.Wait) bool { return !d.examines(w.Run) })
	fact := display.Count(len(held), "held run") + ", none of which should have started"
	if unseen := slices.DeleteFunc(held, func(w waiting.Wait) bool { return w.HasCause() || queues.SeesAllOf(w) }); len(unseen) > 0 {
		fact = "no run is known to be stranded"
		d.skip("queues", "you may not see what holds back "+display.Count(len(unseen), "run")+": usher queue shows what usher has noted on each")
	}
	return fact, slices.Concat(stranded, blocked, d.idleHolders(queues), d.keptQuotas(queues), d.waitingForCreators(queues),
		d.missedRuns(queues)), cmp.Or(strandedErr, blockedErr)
}

func (d *Doctor) examines(r *run.Run) bool { return d.Namespace == "" || r.Namespace == d.Namespace }

// strandedRuns looks again for a while, since a slot may have come free a moment ago.
func (d *Doctor) strandedRuns(ctx context.Context, reader queue.Reader, queues *queue.Queues) ([]Finding, error) {
	dueIn := func(q *queue.Queues) map[types.UID]*run.Run {
		due := map[types.UID]*run.Run{}
		for _, w := range q.Waits {
			if !w.HasCause() && q.SeesAllOf(w) && d.examines(w.Run) {
				due[w.Run.UID] = w.Run
			}
		}
		return due
	}
	stranded := dueIn(queues)
	for deadline := time.Now().Add(releasePatience); len(stranded) > 0 && time.Now().Before(deadline); {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(releasePatience / 5):
		}
		later, _, err := reader.ReadWhole(ctx, time.Now())
		if err != nil {
			return nil, err
		}
		stillDue := dueIn(later)
		maps.DeleteFunc(stranded, func(uid types.UID, _ *run.Run) bool { return stillDue[uid] == nil })
	}
	if len(stranded) == 0 {
		return nil, nil
	}
	oldest := slices.MinFunc(slices.Collect(maps.Values(stranded)), func(a, b *run.Run) int { return a.Arrived().Compare(b.Arrived()) })
	return []Finding{{
		Object: string(oldest.Kind) + " " + oldest.Key().String(),
		Problem: fmt.Sprintf("it has room in all its groups, and the controller has not started it; that goes for %s",
			display.Count(len(stranded), "run")),
		Remedy:  "if no other finding explains that, a policy may refuse the start. The Event WriteRefused names it",
		Command: fmt.Sprintf("kubectl -n %s get events --field-selector reason=WriteRefused", oldest.Namespace),
	}}, nil
}

// missedRuns finds the running runs that a control should have held, and that admission never saw.
func (d *Doctor) missedRuns(queues *queue.Queues) (findings []Finding) {
	missed := map[*concurrency.Control][]*run.Run{}
	for _, g := range queues.Groups {
		for _, info := range g.Running {
			r := info.Run
			wasDueToWait := !g.Control.IsAudit() && g.Control.Kind == run.PipelineRun && r.Created.After(g.Control.Since)
			passedGate := r.Released() && r.GateIsOpen()
			if wasDueToWait && !wasSeen(r) && !passedGate && !r.Finished() && d.examines(r) {
				missed[g.Control] = append(missed[g.Control], r)
			}
		}
	}
	for _, c := range slices.SortedFunc(maps.Keys(missed), concurrency.CompareControls) {
		latest := slices.MaxFunc(missed[c], run.CompareCreation)
		problem := fmt.Sprintf("usher's webhook never saw %s that it selects, so no limit held. The latest is %s, created at %s",
			display.Count(len(missed[c]), "running run"), latest.Key(), latest.Created.UTC().Format(time.RFC3339))
		if !d.seesEveryRun {
			d.skip("queues", describe(c)+": "+problem+". The chart's rules may be meant to leave such runs out")
			continue
		}
		findings = append(findings, Finding{
			Object: describe(c), Problem: problem,
			Remedy: "the webhook was down then, or the chart did not enforce yet. A Queue control holds without the webhook " +
				"under concurrency.gateMissedRuns. To refuse runs while it is down, label the namespace " + v1alpha1.LabelStrict + "=true",
		})
	}
	return findings
}
