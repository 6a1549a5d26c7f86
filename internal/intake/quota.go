package intake

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/workload"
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

func (p pass) hasComputeQuota(namespace string) bool {
	return slices.ContainsFunc(p.source.QuotasIn(namespace), func(q *quota.Quota) bool { return q.CountsCompute })
}

// addHeadroom keeps room for each started run's largest pod. Otherwise the assistants of many runs could take all that their tasks need.
func (b *builder) addHeadroom() {
	if len(b.out.quota) == 0 {
		return
	}
	pods := map[types.UID][]*workload.Pod{}
	for _, pod := range b.source.PodsIn(b.namespace.Name) {
		if task := b.source.Find(pod.Namespace, pod.Owner); task != nil {
			for _, r := range append(occupancy.Ancestors(task, b.source.Find), task) {
				pods[r.UID] = append(pods[r.UID], pod)
			}
		}
	}
	for uid, state := range b.state.runs {
		if t := state.ticket; b.met(uid) != nil && t != nil && t.Quota.Needs != nil && t.State == scheduler.Running && !t.Quota.IsUncounted {
			b.amend(state).Quota.Headroom = headroomOf(state.info.largestPod(), pods[uid])
		}
	}
}

func (b *builder) addQuota() {
	if !slices.ContainsFunc(b.out.tickets, func(t *scheduler.Ticket) bool { return t.Quota.Needs != nil }) {
		return
	}
	b.out.quota = quota.Join(b.source.QuotasIn(b.namespace.Name))
	b.addHeadroom()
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
