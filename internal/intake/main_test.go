package intake_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/events"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func TestMain(m *testing.M) { SeededMain(m, 150, 150) }

const (
	shared = "cluster: strategy: Queue, scope: Cluster, "
	byKind = `order: Priority, priority: "labels[?'kind'].orValue('') == 'release' ? 1000 : 0"`
)

// found is a cluster as a new leader finds it, 100 seconds after its controls were created.
func found(t *testing.T, controls []string, runs ...Builder) *clustertest.Cluster {
	t.Helper()
	c := clustertest.New(t)
	c.Controls.Put(concurrencytest.Controls(controls...))
	for _, b := range runs {
		c.StoreUnwatched(b.Run)
	}
	c.Clock.SetTime(At(100))
	return c
}

// outline has the controller do what is due, while Tekton does nothing. It shows each start, and each cancel with its spec.status.
func outline(c *clustertest.Cluster) (lines []string) {
	for c.Work() {
		c.RunJobs()
	}
	for _, w := range c.TakeWrites() {
		switch {
		case w.Starts():
			lines = append(lines, "start "+w.After.Name)
		case w.Cancels():
			lines = append(lines, string(w.After.SpecStatus)+" "+w.After.Name)
		}
	}
	return lines
}

func problems(c *clustertest.Cluster) []string {
	return c.Told(events.RuleFailed, events.InvalidRequest, events.NotHeld)
}

// notes counts the writes since the last call that neither start nor cancel a run.
func notes(c *clustertest.Cluster) int {
	return len(slices.DeleteFunc(c.Requests.Take(), func(request string) bool { return !strings.HasPrefix(request, "note ") }))
}
