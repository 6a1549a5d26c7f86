package volumes

import (
	"testing"
	"time"

	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/controllers/controllerstest"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// countingClock counts the looks at a tombstone's age.
type countingClock struct {
	clock.Clock

	looks int
}

func (c *countingClock) Since(t time.Time) time.Duration {
	c.looks++
	return c.Clock.Since(t)
}

func TestDeletedRunCostsNoLookAtTheOtherTombstones(t *testing.T) {
	const deleted = 1000
	f := controllerstest.New(t)
	counting := &countingClock{Clock: f.Clock}
	f.Env.Clock = counting
	m := newMemory(f.Env)
	for range deleted {
		m.bury(PipelineRun("old").Run)
	}
	f.Clock.Step(tombstoneLife)
	m.bury(PipelineRun("new").Run)
	m.bury(PipelineRun("elsewhere").In("other").Run)
	f.Clock.Step(time.Second)
	if left := m.tombstonesIn(Namespace); len(left) != 1 || left[0].Name != "new" || counting.looks > 3*deleted {
		t.Errorf("%d tombstones are left, after %d looks", len(left), counting.looks)
	}
}
