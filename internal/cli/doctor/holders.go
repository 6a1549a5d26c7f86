package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/waiting"
)

// idlePatience is how long a run may go without a running pod, as for an image pull or a new node, before others are said to wait for it.
const idlePatience = 2 * time.Minute

// maxIdleFindings keeps a cluster without nodes from filling the screen.
const maxIdleFindings = 10

// idleHolders finds the runs that keep a slot from others, and do nothing with it.
func (d *Doctor) idleHolders(queues *queue.Queues) (findings []Finding) {
	blocked, named := map[*waiting.Group]int{}, sets.New[types.UID]()
	for _, w := range queues.Waits {
		if w.Reason() == scheduler.Full || w.Reason() == scheduler.OutOfOrder || w.Reason() == scheduler.Reserved {
			blocked[w.Blocker]++
		}
	}
	for _, g := range queues.Groups {
		for _, info := range g.Running {
			r, activity := info.Run, queues.ActivityOf(info.Run)
			idle := d.Now.Sub(activity.IdleSince)
			if blocked[g] == 0 || activity.IdleSince.IsZero() || idle < idlePatience || !d.examines(r) || named.Has(r.UID) {
				continue
			}
			if named.Insert(r.UID); len(named) > maxIdleFindings {
				continue
			}
			name := strings.ToLower(string(r.Kind)) + "/" + r.Name
			finding := Finding{
				Object: string(r.Kind) + " " + r.Key().String(),
				Problem: fmt.Sprintf("it has a slot in %s, for which %s, and has had no running pod for %s: %s",
					g, waitOrWaits(blocked[g]), duration.HumanDuration(idle), activity.Reason),
				Remedy:  "mend that cause, or cancel the run",
				Command: fmt.Sprintf("usher cancel -n %s %s --started", r.Namespace, name),
			}
			if activity.Pod != "" {
				finding.Remedy = fmt.Sprintf("see why with kubectl -n %s describe pod %s, or cancel the run", r.Namespace, activity.Pod)
			}
			findings = append(findings, finding)
		}
	}
	if more := len(named) - len(findings); more > 0 {
		findings = append(findings, Finding{
			Problem: fmt.Sprintf("%d more runs have a slot and no running pod", more), Remedy: "list them", Command: "usher queue -A --waiting",
		})
	}
	return findings
}

func waitOrWaits(runs int) string {
	if runs == 1 {
		return "1 run waits"
	}
	return fmt.Sprintf("%d runs wait", runs)
}

// keptQuotas finds the namespaces in which runs wait for quota that the claims of finished runs hold.
func (d *Doctor) keptQuotas(queues *queue.Queues) (findings []Finding) {
	var namespaces []string
	held := map[string][]waiting.Wait{}
	for _, w := range queues.Waits {
		if namespace := w.Run.Namespace; w.Shortage() != nil && w.Shortage().Kept > 0 && d.examines(w.Run) {
			if held[namespace] = append(held[namespace], w); len(held[namespace]) == 1 {
				namespaces = append(namespaces, namespace)
			}
		}
	}
	for _, namespace := range slices.Sorted(slices.Values(namespaces)) {
		shortage := held[namespace][0].Shortage()
		findings = append(findings, Finding{
			Object: "ResourceQuota " + namespace + "/" + shortage.Quota,
			Problem: fmt.Sprintf("%s for %s, and the claims of finished runs hold %s of it. Nothing is going to delete those",
				waitOrWaits(len(held[namespace])), shortage.Resource, shortage.Kept),
			Remedy:  "delete the finished runs, or turn on cleanup, which deletes their claims' data",
			Command: fmt.Sprintf("kubectl annotate namespace %s %s=OnCompletion", namespace, v1alpha1.AnnotationCleanup),
		})
	}
	return findings
}
