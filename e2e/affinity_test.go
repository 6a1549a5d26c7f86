package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/cases"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/tekton"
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

	s.Kubectl("label", "namespace", s.Name, v1alpha1.LabelIgnore+"-")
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
