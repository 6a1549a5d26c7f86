package scheduler_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/scheduler"
)

func TestReservationsKeepNoRunFromTheFront(t *testing.T) {
	const cpu, gpu = 0, 1
	now := time.Unix(10_000, 0)
	policy := &scheduler.Policy{
		ID: "p", Strategy: v1alpha1.StrategyQueue, Mode: v1alpha1.ControlModeEnforce, Order: v1alpha1.OrderPriority,
		MaxLength:    scheduler.Unbounded,
		ReserveAfter: time.Minute, SpansNamespaces: true, Capacity: []scheduler.Capacity{{Name: "cpu", Amount: 4}, {Name: "gpu", Amount: 4}},
	}
	ticket := func(name string, priority int64, sizing scheduler.Sizing, needs ...scheduler.Need) *scheduler.Ticket {
		return &scheduler.Ticket{
			ID: types.UID(name), Namespace: name[:1], State: scheduler.Waiting, Arrival: scheduler.Arrival{At: time.Unix(1, 0)},
			Requests: []scheduler.Request{{Policy: "p", Group: "g", Needs: needs, Priority: priority, Sizing: sizing}},
		}
	}
	passed := func(t *scheduler.Ticket) *scheduler.Ticket {
		t.Record.Passed = map[string]time.Time{"p": time.Unix(2, 0)}
		return t
	}
	holder := ticket("holder", 0, scheduler.Measured, scheduler.Need{Resource: gpu, Amount: 1})
	holder.State = scheduler.Running
	for name, tc := range map[string]struct {
		others []*scheduler.Ticket
		crowd  scheduler.Need
	}{
		"its own": {
			[]*scheduler.Ticket{passed(ticket("wanted", 0, scheduler.LowerBound, scheduler.Need{Resource: cpu, Amount: 3}))},
			scheduler.Need{Resource: cpu, Amount: 2},
		},
		"another's, of a rare resource": {
			[]*scheduler.Ticket{
				holder, passed(ticket("large", 2, scheduler.Measured, scheduler.Need{Resource: gpu, Amount: 4})),
				ticket("wanted", 0, scheduler.LowerBound),
			},
			scheduler.Need{Resource: gpu, Amount: 1},
		},
	} {
		snapshot := &scheduler.Snapshot{Now: now, Policies: map[string]*scheduler.Policy{"p": policy}, Tickets: tc.others}
		for i := range scheduler.FrontLength {
			snapshot.Tickets = append(snapshot.Tickets, ticket(fmt.Sprint("crowd", i), 1, scheduler.Measured, tc.crowd))
		}
		if !slices.ContainsFunc(scheduler.Schedule(snapshot).Front, func(t *scheduler.Ticket) bool { return t.ID == "wanted" }) {
			t.Errorf("beside %s, the run is not near the front", name)
		}
	}
}
