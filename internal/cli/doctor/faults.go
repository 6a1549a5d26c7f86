package doctor

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

func (d *Doctor) stuckTasks(ctx context.Context) (string, []Finding, error) {
	pods, err := cluster.TaskPods.List(ctx, d.Client, d.Namespace)
	if err != nil {
		return "", nil, err
	}
	assistants, err := cluster.Assistants.List(ctx, d.Client, d.Namespace)
	if err != nil {
		return "", nil, err
	}
	byNamespace := map[string][]*workload.Assistant{}
	for _, a := range assistants {
		byNamespace[a.Namespace] = append(byNamespace[a.Namespace], a)
	}
	var findings []Finding
	for _, pod := range pods {
		if !pod.AwaitsAssistant() || pod.Owner.Kind != run.TaskRun {
			continue
		}
		task, err := kube.Optional(cluster.TaskRuns.Get(ctx, d.Client, pod.Namespace, pod.Owner.Name))
		if err != nil {
			return "", nil, err
		}
		if task == nil {
			continue
		}
		if repair := affinity.Diagnose(pod, task, byNamespace[pod.Namespace]); repair != nil {
			edit := "-"
			if repair.Assistant != "" {
				edit = "=" + repair.Assistant + " --overwrite"
			}
			byHand := fmt.Sprintf("kubectl -n %[1]s annotate taskrun %s %s%s && kubectl -n %[1]s delete pod %[5]s",
				pod.Namespace, task.Name, v1alpha1.AnnotationAssistant, edit, pod.Name)
			findings = append(findings, Finding{Object: "TaskRun " + task.Key().String(), Problem: repair.Why, Remedy: d.remedy("affinity", byHand)})
		}
	}
	return "no task waits for a missing assistant", findings, nil
}

// cleanupPatience is how long the controller is given to remove what is due.
const cleanupPatience = 10 * time.Second

// claims looks again for a while where usher is installed, since runs may be ending just now.
func (d *Doctor) claims(ctx context.Context) (string, []Finding, error) {
	left, err := d.claimSteps(ctx, true)
	isDue := func(s claimStep) bool { return s.Run != nil && s.Verb != volumes.ReportPolicy }
	for deadline := time.Now().Add(cleanupPatience); err == nil && d.installed && slices.ContainsFunc(left, isDue) &&
		time.Now().Before(deadline); {
		time.Sleep(cleanupPatience / 10)
		var later []claimStep
		later, err = d.claimSteps(ctx, false)
		remaining := sets.New[string]()
		for _, step := range later {
			remaining.Insert(step.key())
		}
		left = slices.DeleteFunc(left, func(s claimStep) bool { return !remaining.Has(s.key()) })
	}
	var findings []Finding
	for _, step := range left {
		findings = append(findings, d.claimFinding(step.namespace, step.Step))
	}
	return "no template claim is stuck or orphaned", findings, err
}

type claimStep struct {
	volumes.Step

	namespace string
}

func (s claimStep) key() string { return s.namespace + "/" + s.Name() }

func (d *Doctor) claimSteps(ctx context.Context, isFirstLook bool) (all []claimStep, _ error) {
	claims, err := volumeapi.Claims.List(ctx, d.Client, d.Namespace)
	if err != nil {
		return nil, err
	}
	namespaces := sets.New[string]()
	for _, c := range claims {
		if volumes.MayBeFromTemplate(c.Name) {
			namespaces.Insert(c.Namespace)
		}
	}
	if isFirstLook && d.installed && d.chartPolicy == nil && namespaces.Len() > 0 {
		d.skip("volumes", "the chart's cleanup policy cannot be read, so a claim that only that policy would delete is not reported")
	}
	settings, _ := cluster.ReadTekton(ctx, d.Client, d.TektonNamespace) // The version check reports this.
	for _, name := range sets.List(namespaces) {
		objects, err := volumeapi.ReadVolumes(ctx, d.Client, name)
		if err != nil {
			return nil, err
		}
		objects.Now, objects.Tekton = d.Now, settings.In(name)
		if d.installed {
			// A policy that cannot be read may be keeping any claim.
			objects.Chart = ptr.Deref(d.chartPolicy, volumes.Policy{Cleanup: volumes.Never, Retention: math.MaxInt64})
		}
		if ns, err := cluster.Namespaces.Get(ctx, d.Client, "", name); err == nil {
			objects.Namespace = ns.Settings
		}
		steps := volumes.Decide(objects).Steps
		for _, c := range volumes.Pinned(objects) {
			if !slices.ContainsFunc(steps, func(step volumes.Step) bool { return step.Claim == c }) {
				steps = append(steps, volumes.Step{Verb: volumes.Unprotect, Claim: c})
			}
		}
		for _, step := range steps {
			if step.Verb != volumes.Adopt || step.Run.Finished() {
				all = append(all, claimStep{step, name})
			}
		}
	}
	return all, nil
}

func (d *Doctor) claimFinding(namespace string, step volumes.Step) Finding {
	if step.Verb == volumes.RemoveAssistant {
		return Finding{
			Object: "StatefulSet " + namespace + "/" + step.Name(), Problem: "an assistant is left behind: " + step.Why,
			Remedy: d.remedy("volumes", fmt.Sprintf("kubectl -n %s delete statefulset %s", namespace, step.Name())),
		}
	}
	if step.Verb == volumes.RemovePod {
		return Finding{
			Object:  "Pod " + namespace + "/" + step.Name(),
			Problem: fmt.Sprintf("its task has ended, and it is still Pending, which keeps claim %s from being deleted", step.Claim.Name),
			Remedy:  d.remedy("volumes", fmt.Sprintf("kubectl -n %s delete pod %s", namespace, step.Name())),
		}
	}
	remove := fmt.Sprintf("kubectl -n %s delete pvc %s", namespace, step.Name())
	finding := Finding{Object: "PersistentVolumeClaim " + namespace + "/" + step.Name(), Bytes: step.Claim.Bytes}
	size := resource.NewQuantity(step.Claim.Bytes, resource.BinarySI)
	switch step.Verb {
	case volumes.Unprotect:
		finding.Problem, finding.Remedy = fmt.Sprintf("%s stuck Terminating behind finished pods", size), "delete the finished pods that name it"
		if step.Run != nil {
			finding.Remedy = d.remedy("volumes", finding.Remedy)
		}
	case volumes.ReportOrphan:
		finding.Problem, finding.Remedy = fmt.Sprintf("%s orphaned: %s", size, step.Why),
			"if its data is not needed: "+remove+"; or set volumes.deleteOrphans"
	case volumes.ReportPolicy:
		finding.Problem, finding.Remedy = fmt.Sprintf("%s kept: %s", size, step.Why), "correct that value"
	default:
		finding.Problem, finding.Remedy = fmt.Sprintf("%s left behind by %s %s, which has finished", size, step.Run.Kind, step.Run.Name),
			d.remedy("volumes", remove)
	}
	return finding
}
