package explain

import (
	"fmt"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// demand evaluates the control's rules as the controller will. Admission has already warned of a bad request annotation.
func (e *explainer) demand(out *Run, group *Group, r *run.Run, facts concurrency.Facts, c *concurrency.Control) {
	switch {
	case c.Cancels():
	case c.KeepsStrictOrder():
		group.Reservation = "no run that is ranked below it may pass it"
	case !c.TreatsRunsAlike():
		group.Reservation = fmt.Sprintf("if it is blocked and another run passes it, it reserves its request %s later", c.ReserveAfter)
	}
	if c.WaitsForQuota {
		out.Notes = append(out.Notes, fmt.Sprintf("under %s the run also waits for room in its namespace's ResourceQuotas", c))
	}
	if c.TreatsRunsAlike() {
		return
	}
	demand := c.Evaluate(r, facts)
	group.Requests, group.Share, group.Demand = demand.Requests, demand.Share, demand.Describe()
	if c.Order == v1alpha1.OrderPriority {
		group.Priority = &demand.Priority
	}
	out.Warnings = append(out.Warnings, demand.RuleFailures...)
	if excess := demand.Excess(); excess != "" {
		out.Warnings = append(out.Warnings, fmt.Sprintf("%s will cancel this run at once: %s", c, excess))
	}
	e.size.addLine(append(demand.RuleFailures, group.Demand, group.Reservation)...)
	e.size.addWork(int(demand.Cost) + lineBytes*(len(r.Params)+len(r.Labels)+len(r.Annotations))) //nolint:gosec // A cost has a small limit.
}
