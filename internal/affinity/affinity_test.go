package affinity_test

import (
	"fmt"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"github.com/tektoncd/pipeline/pkg/reconciler/pipelinerun"
	"github.com/tektoncd/pipeline/pkg/reconciler/pipelinerun/resources"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/workload"
)

func TestMain(m *testing.M) { SeededMain(m, 500, 1) }

func randomRun(t *rapid.T) *pipelinev1.PipelineRun {
	pr := &pipelinev1.PipelineRun{Spec: pipelinev1.PipelineRunSpec{Params: pipelinev1.Params{
		{Name: "one", Value: *pipelinev1.NewStructuredValues("a")},
		{Name: "list", Value: *pipelinev1.NewStructuredValues("a", "b")},
		{Name: "map", Value: *pipelinev1.NewObject(map[string]string{"key": "b"})},
	}}}
	pr.Kind = "PipelineRun"
	claims := []string{
		"a", "b", "c", "$(params.one)", "$(params['one'])", `$(params["one"])`, "$(params.list[1])", "$(params.map.key)", "$(params.unknown)",
	}
	for _, name := range rapid.SliceOfNDistinct(rapid.StringMatching(`[a-z"\\ ]{1,3}`), 1, 7, rapid.ID).Draw(t, "workspaces") {
		binding := pipelinev1.WorkspaceBinding{Name: name}
		switch rapid.IntRange(0, 4).Draw(t, "source") {
		case 4:
			binding.EmptyDir = &corev1.EmptyDirVolumeSource{}
		case 3:
			binding.VolumeClaimTemplate = &corev1.PersistentVolumeClaim{}
		default:
			binding.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: rapid.SampledFrom(claims).Draw(t, "claim")}
		}
		pr.Spec.Workspaces = append(pr.Spec.Workspaces, binding)
	}
	return pr
}

func TestEveryTaskGetsTheAssistantThatTektonMakesForItsClaim(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pr := randomRun(t)
		manifest, err := json.Marshal(pr)
		if err != nil {
			t.Fatal(err)
		}
		// The plan is made before the run has a name.
		parent, err := run.Read(manifest)
		if err != nil {
			t.Fatal(err)
		}
		affinity.Admit(parent).Apply(parent)
		name := rapid.StringMatching(`[a-z]{1,8}`).Draw(t, "name")

		resources.ApplyParametersToWorkspaceBindings(pr)
		volume := func(w pipelinev1.WorkspaceBinding) string {
			if w.PersistentVolumeClaim != nil {
				return w.PersistentVolumeClaim.ClaimName
			}
			return "template " + w.Name
		}
		made := map[string]string{}
		for _, w := range pr.Spec.Workspaces {
			made[volume(w)] = pipelinerun.GetAffinityAssistantName(w.Name, name)
		}
		for _, w := range pr.Spec.Workspaces {
			if w.EmptyDir != nil {
				continue
			}
			for given, want := range map[string]string{
				pipelinerun.GetAffinityAssistantName(w.Name, name): made[volume(w)],
				pipelinerun.GetAffinityAssistantName("", name):     pipelinerun.GetAffinityAssistantName("", name),
			} {
				task := TaskRun("task").ChildOf(PipelineRun(name)).Annotate(v1alpha1.AnnotationAssistant+"="+given,
					v1alpha1.AnnotationAffinityPlan+"="+parent.Annotations[v1alpha1.AnnotationAffinityPlan])
				affinity.Admit(task.Run).Apply(task.Run)
				if got := task.Annotations[v1alpha1.AnnotationAssistant]; got != want || len(affinity.Admit(task.Run).Apply(task.Run)) > 0 {
					t.Fatalf("workspace %q: got %s; want %s, and no change on a second pass", w.Name, got, want)
				}
			}
		}
	})
}

func TestCopiedPlanIsDecidedAfresh(t *testing.T) {
	const stale = v1alpha1.AnnotationAffinityPlan + `={"old":"old"}`
	for want, b := range map[string]Builder{
		`{"new":"new"}`: PipelineRun("child").ChildOf(PipelineRun("root")).Template("new").Annotate(stale),
		"":              TaskRun("rerun").Annotate(stale),
	} {
		affinity.Admit(b.Run).Apply(b.Run)
		if got := b.Annotations[v1alpha1.AnnotationAffinityPlan]; got != want {
			t.Errorf("%s has plan %q; want %q", b.Name, got, want)
		}
	}
}

func TestDiagnose(t *testing.T) {
	parent := PipelineRun("parent")
	assistant := func(name string, owner Builder, claims ...string) []*workload.Assistant {
		return []*workload.Assistant{{Name: name, Owner: owner.AsOwner(), Claims: claims}}
	}
	perRun := tekton.RunAssistantName("parent")
	for name, tc := range map[string]struct {
		assistants []*workload.Assistant
		node       string
		cancelled  bool
		want       string
	}{
		"its assistant exists":            {assistants: assistant("wanted", parent), want: "<nil>"},
		"another holds its claim":         {assistants: assistant("other", parent, "data"), want: "other"},
		"the run has one for all":         {assistants: assistant(perRun, parent), want: perRun},
		"only another run's holds it":     {assistants: assistant("other", PipelineRun("stranger"), "data")},
		"none holds it":                   {assistants: assistant("other", parent, "else")},
		"a scheduled pod needs none":      {node: "node", want: "<nil>"},
		"nor does a task that is stopped": {cancelled: true, want: "<nil>"},
	} {
		task := TaskRun("task").ChildOf(parent)
		if tc.cancelled {
			task.Spec(run.TaskRunCancelled)
		}
		repair := affinity.Diagnose(&workload.Pod{
			Owner: task.AsOwner(), Assistant: "wanted", Claims: []string{"data"}, Node: tc.node,
		}, task.Run, tc.assistants)
		got := fmt.Sprint(nil)
		if repair != nil {
			task.Annotate(v1alpha1.AnnotationAssistant + "=wanted")
			repair.Change.Apply(task.Run)
			got = task.Annotations[v1alpha1.AnnotationAssistant]
		}
		if got != tc.want {
			t.Errorf("%s: got %q; want %q", name, got, tc.want)
		}
	}
}

func FuzzPlan(f *testing.F) {
	f.Add(`{"a":"b"}`)
	f.Add(`{"a":null,"a":1}`)
	f.Fuzz(func(t *testing.T, stamp string) {
		task := TaskRun("task").ChildOf(PipelineRun("p")).
			Annotate(v1alpha1.AnnotationAssistant+"="+tekton.AssistantName("a", "p"), v1alpha1.AnnotationAffinityPlan+"="+stamp)
		affinity.Admit(task.Run).Apply(task.Run)
		if got := task.Annotations[v1alpha1.AnnotationAssistant]; len(got) != len(tekton.AssistantName("a", "p")) {
			t.Errorf("the assistant is %q", got)
		}
	})
}
