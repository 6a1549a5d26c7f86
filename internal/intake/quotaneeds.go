package intake

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/units"
)

// What Tekton gives an affinity assistant, as its requests and its limits.
const assistantCPU, assistantMemory = 50 * units.One / 1000, 100 * units.One << 20

// QuotaNeedsOf lists a run's needs by name. What its first pod will ask for in CPU and memory is not known.
func QuotaNeedsOf(r *run.Run, settings tekton.Settings, defaultClass string) []quota.Need {
	amounts := map[corev1.ResourceName]units.Amount{}
	add := func(amount units.Amount, names ...corev1.ResourceName) {
		for _, name := range names {
			amounts[name] = amounts[name].Plus(amount)
		}
	}
	addOfPod := func(scope corev1.ResourceQuotaScope, amount units.Amount, names ...corev1.ResourceName) {
		for _, name := range names {
			add(amount, name, quota.Within(scope, name))
		}
	}
	addOfPod(quota.OfTasks, units.One, corev1.ResourcePods, "count/pods")
	for range assistantsOf(r, settings.Coschedule) {
		add(units.One, "count/statefulsets.apps")
		addOfPod(quota.OfAssistants, units.One, corev1.ResourcePods, "count/pods")
		addOfPod(quota.OfAssistants, assistantCPU, corev1.ResourceCPU, corev1.ResourceRequestsCPU, corev1.ResourceLimitsCPU)
		addOfPod(quota.OfAssistants, assistantMemory, corev1.ResourceMemory, corev1.ResourceRequestsMemory, corev1.ResourceLimitsMemory)
	}
	for _, need := range claimNeeds(r.Workspaces, defaultClass) {
		add(need.Amount, need.Resource)
	}
	var needs []quota.Need
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		needs = append(needs, quota.Need{Resource: name, Amount: amounts[name]})
	}
	return needs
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

func assistantsOf(r *run.Run, mode tekton.Coschedule) int {
	switch {
	case r.Kind != run.PipelineRun || mode == tekton.CoscheduleDisabled:
		return 0
	case mode.PerRun():
		return 1
	}
	templates, claims := 0, sets.New[string]()
	for _, w := range r.Workspaces {
		if w.Template != nil {
			templates++
		} else {
			claims.Insert(w.Claim)
		}
	}
	return templates + len(claims)
}
