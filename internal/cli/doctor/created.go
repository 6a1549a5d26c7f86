package doctor

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/run"
)

// creatorPatience is how long a task may go on after it has created a run, before it looks as if it waited for that run.
const creatorPatience = 10 * time.Second

// waitingForCreators finds the groups in which every slot is held by a run that has created one of those that wait.
// Usher cannot see whether a step waits for the run that it has created, so it cancels none of them.
func (d *Doctor) waitingForCreators(queues *queue.Queues) (findings []Finding) {
	tasks := map[run.Creator]*run.Run{}
	for _, r := range queues.Runs {
		if r.PodName != "" && !r.Finished() {
			tasks[run.ByPod(r.Namespace, r.PodName)] = r
		}
	}
	for _, g := range queues.Groups {
		creators, created := sets.New[types.UID](), 0
		for _, info := range g.Waiting {
			line := queues.Lineage(info.Run)
			if task := tasks[line[len(line)-1].CreatedBy]; task != nil && d.Now.Sub(info.Arrival.At) > creatorPatience && d.examines(info.Run) {
				created++
				for _, r := range queues.Lineage(task) {
					creators.Insert(r.UID)
				}
			}
		}
		canEnd := func(holder *intake.RunInfo) bool { return !creators.Has(holder.Run.UID) }
		c := g.Control
		if len(g.Running) == 0 || slices.ContainsFunc(g.Running, canEnd) || c.Lends || c.Cancels() || c.IsPaused() {
			continue
		}
		findings = append(findings, Finding{
			Object: describe(c),
			Problem: fmt.Sprintf("every slot of %s is held by a run whose running task has created one of %s that wait for it. "+
				"If those tasks wait for their runs, they will time out", g.Describe(), display.Count(created, "run")),
			Remedy:  "if they do, let them lend their slots",
			Command: patchOf(c, `{"spec":{"queue":{"lend":true}}}`),
		})
	}
	return findings
}
