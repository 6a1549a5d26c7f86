package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/waiting"
)

// quotaPatience is how long after its start a run is given to create its claims.
const quotaPatience = 5 * time.Second

// blockedByQuota finds the runs that hold a slot for which others wait, and can do nothing with it.
func (d *Doctor) blockedByQuota(ctx context.Context, queues *queue.Queues) ([]Finding, error) {
	var findings []Finding
	known := map[string]*namespaceQuota{}
	for _, g := range queues.Groups {
		isExamined := slices.ContainsFunc(slices.Concat(g.Running, g.Waiting), func(info *intake.RunInfo) bool { return d.examines(info.Run) })
		if !isExamined || len(g.Waiting) == 0 || g.Control.IsAudit() || g.Control.Cancels() {
			continue
		}
		idle, shortages := map[string][]string{}, map[string]quota.Shortage{}
		for _, info := range g.Running {
			r := info.Run
			if !r.HasTemplate() || !r.HasStarted() || r.Finished() || r.Deleting || d.Now.Sub(r.Started) < quotaPatience {
				continue
			}
			if known[r.Namespace] == nil {
				var err error
				if known[r.Namespace], err = d.readQuota(ctx, r.Namespace); err != nil {
					return findings, err
				}
			}
			if shortage, found := known[r.Namespace].lacks(r); found {
				idle[r.Namespace], shortages[r.Namespace] = append(idle[r.Namespace], strings.ToLower(string(r.Kind))+"/"+r.Name), shortage
			}
		}
		for _, namespace := range slices.Sorted(maps.Keys(idle)) {
			findings = append(findings, quotaFinding(g, namespace, idle[namespace], shortages[namespace]))
		}
	}
	return findings, nil
}

func quotaFinding(g *waiting.Group, namespace string, idle []string, shortage quota.Shortage) Finding {
	c := g.Control
	finding := Finding{
		Object: describe(c),
		Problem: fmt.Sprintf("%s of namespace %s cannot begin, because of %s. Meanwhile the slots stay taken, with %s waiting",
			display.Count(len(idle), "started run"), namespace, shortage, display.Count(len(g.Waiting), "run")),
		Remedy: "raise that quota, delete claims, or cancel " + display.Truncate(strings.Join(idle, ", "), maxCause),
	}
	if !c.WaitsForQuota {
		finding.Remedy += ". With queue.waitForQuota, such runs take no slot from now on"
		finding.Command = patchOf(c, `{"spec":{"queue":{"waitForQuota":true}}}`)
	}
	return finding
}

func patchOf(c *concurrency.Control, patch string) string {
	in := ""
	if c.Namespace != "" {
		in = " -n " + c.Namespace
	}
	return fmt.Sprintf("kubectl patch %s%s --type=merge -p '%s'", c.ShortName(), in, patch)
}

// namespaceQuota is what tells whether a namespace's runs can create their claims.
type namespaceQuota struct {
	room         quota.Room
	claims       sets.Set[string]
	defaultClass string
}

func (d *Doctor) readQuota(ctx context.Context, namespace string) (*namespaceQuota, error) {
	quotas, quotasErr := concurrencyapi.Quotas.List(ctx, d.Client, namespace)
	claims, claimsErr := volumeapi.Claims.List(ctx, d.Client, namespace)
	classes, _ := concurrencyapi.StorageClasses.List(ctx, d.Client, "") // Without them, only a quota on the default class is overlooked.
	q := &namespaceQuota{room: quota.Join(quotas), claims: sets.New[string](), defaultClass: concurrencyapi.DefaultClass(classes)}
	for _, claim := range claims {
		q.claims.Insert(claim.Name)
	}
	return q, cmp.Or(quotasErr, claimsErr)
}

// lacks sets the run's claims that do not exist yet against the quotas. Unlike the scheduler, it counts a claim that could never fit.
func (q *namespaceQuota) lacks(r *run.Run) (quota.Shortage, bool) {
	missing := r.Clone()
	missing.Workspaces = slices.DeleteFunc(slices.Clone(r.Workspaces), func(w run.Workspace) bool {
		return w.Template == nil ||
			q.claims.HasAny(tekton.ClaimName(w.Template.Name, w.Name, r.UID), tekton.RunAssistantClaimName(w.Template.Name, w.Name, r.Name, r.UID))
	})
	for _, need := range intake.QuotaNeedsOf(missing, peak.Resources{}, tekton.Settings{Coschedule: tekton.CoscheduleDisabled},
		q.defaultClass) {
		isOfAClaim := !strings.HasSuffix(string(need.Resource), string(corev1.ResourcePods))
		if allowance, isLimited := q.room[need.Resource]; isLimited && isOfAClaim && need.Amount > allowance.Free {
			return quota.Shortage{Quota: allowance.Quota, Need: need}, true
		}
	}
	return quota.Shortage{}, false
}
