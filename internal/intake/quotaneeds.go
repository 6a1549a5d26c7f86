package intake

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/units"
	"github.com/tekton-usher/usher/internal/workload"
)

// tally adds up needs.
type tally map[corev1.ResourceName]units.Amount

func (t tally) add(amount units.Amount, names ...corev1.ResourceName) {
	for _, name := range names {
		t[name] = t[name].Plus(amount)
	}
}

// addPod counts a pod under each name that a quota may have for its resources.
func (t tally) addPod(scope corev1.ResourceQuotaScope, pod peak.Resources) {
	add := func(amount units.Amount, names ...string) {
		for _, name := range names {
			t.add(amount, corev1.ResourceName(name), quota.Within(scope, corev1.ResourceName(name)))
		}
	}
	add(units.One, peak.Pods, "count/pods")
	for name, amount := range pod.Requests {
		if name != peak.Pods {
			add(amount, name, "requests."+name)
		}
	}
	for name, amount := range pod.Limits {
		if name != peak.Pods {
			add(amount, "limits."+name)
		}
	}
}

// needs are by name.
func (t tally) needs() (needs []quota.Need) {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		if t[name] > 0 {
			needs = append(needs, quota.Need{Resource: name, Amount: t[name]})
		}
	}
	return needs
}

// QuotaNeedsOf lists what a run needs to get through its tasks one at a time.
func QuotaNeedsOf(r *run.Run, largestPod peak.Resources, settings tekton.Settings, defaultClass string) []quota.Need {
	t := tally{}
	t.addPod(quota.OfTasks, largestPod)
	for range peak.AssistantsOf(r, settings.Coschedule) {
		t.add(units.One, "count/statefulsets.apps")
		t.addPod(quota.OfAssistants, peak.Resources{Requests: peak.Assistant, Limits: peak.Assistant})
	}
	for _, need := range claimNeeds(r.Workspaces, defaultClass) {
		t.add(need.Amount, need.Resource)
	}
	return t.needs()
}

// headroomOf is what the largest pod needs beyond the ones that a run has.
func headroomOf(largestPod peak.Resources, pods []*workload.Pod) []quota.Need {
	needed, used := tally{}, tally{}
	needed.addPod(quota.OfTasks, largestPod)
	for _, pod := range pods {
		used.addPod(quota.OfTasks, peak.Resources{Requests: amountsOf(pod.Requests), Limits: amountsOf(pod.Limits)})
	}
	for name := range needed {
		needed[name] -= used[name]
	}
	return needed.needs()
}

func amountsOf(list corev1.ResourceList) peak.Amounts {
	amounts := make(peak.Amounts, len(list))
	for name, quantity := range list {
		amounts[string(name)] = units.AmountOf(quantity)
	}
	return amounts
}

// largestPod is empty unless the namespace has a quota for what pods ask for.
func (p *RunInfo) largestPod() peak.Resources {
	for _, d := range p.demands {
		if d.Measured != nil && d.Control.WaitsForQuota {
			return d.Measured.LargestPod
		}
	}
	return peak.Resources{}
}

// claimNeeds lists a resource once for each template.
func claimNeeds(workspaces []run.Workspace, defaultClass string) (needs []quota.Need) {
	for _, w := range workspaces {
		if w.Template == nil {
			continue
		}
		prefixes := []corev1.ResourceName{""}
		if class := ptr.Deref(w.Template.Class, defaultClass); class != "" {
			prefixes = append(prefixes, corev1.ResourceName(class+".storageclass.storage.k8s.io/"))
		}
		needs = append(needs, quota.Need{Resource: "count/persistentvolumeclaims", Amount: units.One})
		for _, prefix := range prefixes {
			needs = append(needs, quota.Need{Resource: prefix + corev1.ResourcePersistentVolumeClaims, Amount: units.One},
				quota.Need{Resource: prefix + corev1.ResourceRequestsStorage, Amount: w.Template.Storage})
		}
	}
	return needs
}
