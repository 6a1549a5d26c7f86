package e2e_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/cases"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cli/explain"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/workload"
)

// sharedClaim rewrites the case in the ways that people write it.
func sharedClaim(version string, named, byRef bool) string {
	manifests := cases.SharedClaim
	if byRef {
		rest, spec, _ := strings.Cut(manifests, "  pipelineSpec:\n")
		manifests = "apiVersion: tekton.dev/v1\nkind: Pipeline\nmetadata: {name: function}\nspec:\n" +
			spec + "---\n" + rest + "  pipelineRef: {name: function}\n"
	}
	if named {
		manifests = strings.Replace(manifests, "generateName: function-", "name: function", 1)
	}
	return strings.ReplaceAll(manifests, "tekton.dev/v1\n", "tekton.dev/"+version+"\n")
}

func TestSharedClaimHangsOnPlainTektonUntilUsherRepairsIt(t *testing.T) {
	env.Needs(t, AssistantPerClaim)
	s := space(t, PlainTekton)
	name := s.CreateOne(cases.SharedClaim)
	s.AwaitUnschedulable(name)
	Contains(t, s.Usher("doctor").Stdout, "FOUND affinity", name+"-publish")

	letUsherIn(s)
	s.Await(name, Succeeded)
	Contains(t, s.AwaitEvent(name+"-publish", "AffinityRepaired"), tekton.AssistantName("layers", name))
}

func TestSharedClaimSucceeds(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"v1", "v1beta1"} {
		for _, named := range []bool{true, false} {
			for _, byRef := range []bool{true, false} {
				t.Run(fmt.Sprintf("%s,named=%t,ref=%t", version, named, byRef), func(t *testing.T) {
					if version == "v1" {
						env.Needs(t, APIv1)
					}
					s := space(t)
					name := s.CreateOne(sharedClaim(version, named, byRef))
					s.Await(name, Succeeded)
					assistants := assistantsOfTasks(s)
					Same(t, "compile's assistant", assistants["compile"], tekton.AssistantName("layers", name))
					Same(t, "publish's assistant", assistants["publish"], tekton.AssistantName("layers", name))
					Same(t, "the number of repairs", len(s.Events(name+"-publish", "AffinityRepaired")), 0)
				})
			}
		}
	}
}

func TestClaimNamedThroughAParameterIsShared(t *testing.T) {
	env.Needs(t, ParamsInClaimNames)
	s := space(t)
	manifests := strings.Replace(cases.SharedClaim, "layers, persistentVolumeClaim: {claimName: scratch}",
		"layers, persistentVolumeClaim: {claimName: $(params.claim)}", 1)
	name := s.CreateOne(manifests + "  params: [{name: claim, value: scratch}]\n")
	s.Await(name, Succeeded)
	Same(t, "the number of repairs", len(s.Events(name+"-publish", "AffinityRepaired")), 0)
}

func TestOptingOutFreesTasksFromTheAssistant(t *testing.T) {
	s := space(t)
	name := s.CreateOne(strings.Replace(cases.SharedClaim, "generateName: function-",
		"name: free, annotations: {usher.tekton.dev/affinity: none}", 1))
	s.Await(name, Succeeded)
	pods := s.PodsOf(name)
	Same(t, "the number of pods", len(pods), 2)
	for _, pod := range pods {
		Same(t, pod.Name+"'s affinity", pod.Spec.Affinity, nil)
	}
}

func TestDeletedAssistantStrandsNoTaskAndCostsNoScheduledPod(t *testing.T) {
	s := space(t)
	name := s.CreateOne(strings.Replace(cases.SharedClaim, "generateName: function-",
		`name: lost, annotations: {sandbox.usher.tekton.dev/seconds: "3000"}`, 1))
	scheduled := s.AwaitPod(name)
	s.Kubectl("delete", "statefulset", tekton.AssistantName("layers", name), "--cascade=foreground")

	s.EndPod(name)
	repair := "without an assistant"
	if env.Lacks(t, AssistantPerClaim) {
		repair = tekton.AssistantName("sources", name) // The claim has a second one.
	}
	Contains(t, s.AwaitEvent(name+"-publish", "AffinityRepaired"), repair)
	s.EndPod(name)
	s.Await(name, Succeeded)
	Same(t, "the scheduled pod's UID", s.Kubectl("get", "pod", scheduled.Name, "-o", "jsonpath={.metadata.uid}").Stdout, string(scheduled.UID))
}

// checkAffinityIsTektons is called in each of the other coschedule modes.
func checkAffinityIsTektons(t *testing.T, mode tekton.Coschedule) {
	t.Helper()
	s := env.Space(t)
	name := s.CreateOne(strings.Replace(cases.SharedClaim, "generateName: function-",
		"name: function, annotations: {usher.tekton.dev/affinity: none}", 1))
	s.Await(name, Succeeded)
	want := ""
	if mode.PerRun() {
		want = tekton.RunAssistantName(name)
	}
	Same(t, "the number of tasks", len(List(s, cluster.TaskRuns)), 2)
	for task, assistant := range assistantsOfTasks(s) {
		Same(t, task+"'s assistant", assistant, want)
	}
}

func TestMovesInThePerRunModes(t *testing.T) {
	for _, mode := range []tekton.Coschedule{tekton.CoschedulePipelineRuns, tekton.CoscheduleIsolate} {
		t.Run(string(mode), func(t *testing.T) {
			setCoschedule(t, mode)
			checkMoveKeepsTheClaim(t, mode)
		})
	}
}

func TestRunCreatedAgainUnderItsNameGetsPodsOfItsOwn(t *testing.T) {
	t.Parallel()
	// It is too long for a pod's name, which Tekton then shortens.
	name := strings.Repeat("again", 12)
	for kind, tc := range map[string]struct {
		build func(string) *Builder
		id    string
	}{"pipelinerun": {PipelineRun, name}, "taskrun": {TaskRun, "taskrun/" + name}} {
		t.Run(kind, func(t *testing.T) {
			s := space(t)
			recreate := func(s *Space, stopSeconds string) (old corev1.Pod) {
				s.Submit(tc.build(name).Long().Template("data").Annotate(sandbox.StopSeconds + "=" + stopSeconds))
				old = s.AwaitPod(tc.id)
				s.Kubectl("delete", kind, name)
				s.Submit(tc.build(name).Template("data"))
				return old
			}
			plain := env.Space(t, PlainTekton)
			old := recreate(plain, "3000")
			Eventually(t, func() error {
				hasTakenItOver := func(task *run.Run) bool {
					isNew := task.UID != workload.PodOf(&old).Owner.UID
					return isNew && (task.Reason == "Running" || task.Outcome == run.Failed)
				}
				return Unless(slices.ContainsFunc(List(plain, cluster.TaskRuns), hasTakenItOver), "no new task has the old pod")
			})
			Same(t, "the pod on plain Tekton", plain.PodsOf(tc.id)[0].UID, old.UID)

			old = recreate(s, "10")
			task := s.Await(tc.id, Succeeded)
			pods := s.PodsOf(tc.id)
			Same(t, "whether it has one pod, and a new one", len(pods) == 1 && pods[0].UID != old.UID, true)
			if task.Kind == run.PipelineRun {
				task = List(s, cluster.TaskRuns)[0]
			}
			Same(t, "whether its task was created only once the old pod had stopped",
				task.Created.Sub(old.CreationTimestamp.Time) >= 9*time.Second, true)
		})
	}
}

func TestTaskWithTwoClaimsIsWarnedOfAndFails(t *testing.T) {
	s := space(t)
	twoClaims := strings.Replace(cases.SharedClaim, "subPath: layers, persistentVolumeClaim: {claimName: scratch}",
		"persistentVolumeClaim: {claimName: cache}", 1)
	rest, spec, _ := strings.Cut(twoClaims, "  pipelineSpec:\n")
	s.Create("apiVersion: tekton.dev/v1\nkind: Pipeline\nmetadata: {name: function}\nspec:\n" + spec)
	for _, manifests := range []string{twoClaims, rest + "  pipelineRef: {name: function}\n"} {
		warnings := s.Create(manifests, "--dry-run=server").Stderr
		Contains(t, warnings, "task compile will fail: it binds 2 claims (cache, scratch)", "coschedule: pipelineruns")
		Same(t, "the number of tasks that are warned of", strings.Count(warnings, "will fail"), 1)
	}
	name := s.CreateOne(twoClaims)
	s.Await(name, Failed)
	Contains(t, s.Get("taskrun/"+name+"-compile").Message, "more than one PersistentVolumeClaim")
}

func TestOneTaskOptsOutAsExplainSays(t *testing.T) {
	s := space(t)
	none := map[string]string{v1alpha1.AnnotationAffinity: v1alpha1.AffinityNone}
	b := PipelineRun("run").Template("data").Then("inline", "work")
	b.LastTask().TaskSpec.Metadata.Annotations = none
	b.Then("by-run", "work").Spec.TaskRunSpecs = []pipelinev1.PipelineTaskRunSpec{
		{PipelineTaskName: "by-run", Metadata: &pipelinev1.PipelineTaskMetadata{Annotations: none}},
	}
	s.Await(s.Submit(b).Name, Succeeded)
	want := map[string]string{"work": tekton.AssistantName("data", "run"), "inline": "", "by-run": ""}
	Same(t, "the tasks' assistants", fmt.Sprint(assistantsOfTasks(s)), fmt.Sprint(want))

	manifest, err := json.Marshal(b.Object(s.Name))
	Must(t, err)
	output, err := env.Run(t.Context(), string(manifest), "usher", "explain", "-f", "-", "-o", "json")
	Must(t, err)
	var report explain.Report
	Must(t, json.Unmarshal([]byte(output.Stdout), &report))
	explained := map[string]string{}
	for _, task := range report.Runs[0].Tasks {
		explained[task.Name] = task.Assistant
	}
	Same(t, "what explain says", fmt.Sprint(explained), fmt.Sprint(want))
}
