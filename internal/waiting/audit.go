package waiting

import (
	"fmt"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Audit is what a control in Audit mode would have done to a run.
type Audit struct {
	Run     *run.Run
	Control *concurrency.Control
	// Cancels is false where the run would have waited.
	Cancels bool
	Message string
}

// Audits are those of the decision.
func (q *Queues) Audits() (audits []Audit) {
	for _, verdict := range q.decision.Audits {
		info, g := q.view.Run(verdict.Ticket), q.groupsByID()[verdict.Group]
		cancels := verdict.Reason == scheduler.Superseded || verdict.Reason == scheduler.ExceedsCapacity
		audit := Audit{Run: info.Run, Control: g.Control, Cancels: cancels}
		if audit.Cancels {
			audit.Message = fmt.Sprintf("%s would cancel this run: %s", g.Control, causeOfCancel(q.view, g.Control, verdict))
		} else {
			audit.Message = fmt.Sprintf("%s would hold this run: %s", g, causeOfHold(info.DemandUnder(g.Control), verdict.Cause))
		}
		audits = append(audits, audit)
	}
	return audits
}

func causeOfHold(demand concurrency.Demand, cause scheduler.Cause) string {
	c := demand.Control
	why := fmt.Sprintf("its limit is %d", c.Limit)
	switch {
	case cause.Reason == scheduler.Paused:
		return "it would be paused " + Until(c.Pause)
	case cause.Reason == scheduler.OlderRun:
		return "a PipelineRun that is ahead has yet to reach its task there"
	case cause.Reason == scheduler.NoQuota:
		why = "it would wait for " + cause.Shortage.String()
	case c.Capacity[cause.Need.Resource].Name != "":
		why = fmt.Sprintf("its capacity of %s is %s", c.Capacity[cause.Need.Resource].Name, c.Capacity[cause.Need.Resource].Amount)
	}
	if rank := demand.Describe(); rank != "" {
		why += " (" + rank + ")"
	}
	return why
}
