package intake

import (
	"slices"

	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// isUncounted is true of a started run until one of its pods is on a node. By then its claims and its assistants exist too.
func (b *builder) isUncounted(state *runState) bool {
	r := state.info.Run
	if state.info.hasEnded {
		return false
	}
	state.hadPod = state.hadPod || b.tree.Scheduled.Has(r.UID)
	// Tekton creates nothing before it has fetched the run's Pipeline.
	hasBegun := r.HasStarted() && r.Resolved
	if !state.hadPod && (!hasBegun || b.awaitedUntil(r.Started.Add(quota.Lag)) != overdue) {
		return true
	}
	b.quotaInUse = append(b.quotaInUse, state.info.quotaNeeds...)
	return false
}

func (b *builder) addQuota() {
	if !slices.ContainsFunc(b.out.tickets, func(t *scheduler.Ticket) bool { return t.Quota.Needs != nil }) {
		return
	}
	b.out.quota = quota.Join(b.source.QuotasIn(b.namespace.Name))
	returning, kept := b.quotaInUse, []quota.Need(nil)
	// Only a run that waits is worth a look at all of the namespace's finished runs.
	if len(b.out.quota) > 0 && slices.ContainsFunc(b.out.tickets, func(t *scheduler.Ticket) bool { return t.State == scheduler.Waiting }) {
		for _, leftover := range b.source.LeftoversIn(b.namespace.Name) {
			// A claim that is overdue is in use elsewhere, or is stuck.
			if needs := claimNeeds(leftover.Workspaces, b.defaultClass); b.awaitedUntil(leftover.DueAt.Add(quota.Lag)) != overdue {
				returning = append(returning, needs...)
			} else {
				kept = append(kept, needs...)
			}
		}
	}
	b.wakeAt(b.state.outlook.Update(b.out.quota, returning, kept, b.now))
}
