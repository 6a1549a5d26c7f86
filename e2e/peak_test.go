package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/resource"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/units"
)

// stepsFor is the inside of a Task that asks for some CPUs.
func stepsFor(cpus string) string {
	field := map[bool]string{true: "computeResources", false: "resources"}[env.APIVersion() == "tekton.dev/v1"]
	return fmt.Sprintf(`steps: [{name: work, image: busybox, script: "true", %s: {requests: {cpu: %s}}}]`, field, cpus)
}

func TestRecipeCPUAndMemory(t *testing.T) {
	s, _ := sharedRecipe(t, "cpu-and-memory", "cpu: 64", "cpu: 400m")
	createPipeline(s, "build", "", "tasks: [{name: compile, taskSpec: {"+stepsFor("200m")+"}}, "+
		"{name: lint, taskSpec: {"+stepsFor("100m")+"}}, "+
		"{name: report, runAfter: [compile, lint], taskSpec: {"+stepsFor("100m")+"}}]")
	s.Submit(PipelineRun("first").Long().Pipeline("build"), PipelineRun("second").Long().Pipeline("build"))
	Contains(t, s.AwaitHeld("second"), "300m of cpu")
	s.EndPod("taskrun/first-lint")
	Eventually(t, func() error {
		got := s.Usher("queue", "-A").Stdout
		return Unless(strings.Contains(got, "cpu 200m of 400m"), "usher queue says %s", got)
	})
	Same(t, "whether the second is held", s.Get("second").Held(), true)
	s.EndPod("taskrun/first-compile")
	s.AwaitPod("taskrun/second-compile")
	s.AwaitPod("taskrun/first-report")
}

func TestStartedRunsAreLeftRoomForTheirLargestPods(t *testing.T) {
	s := space(t, Strict)
	s.Create(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: cpu}, spec: {hard: {requests.cpu: 1}}}`)
	s.Create(`{apiVersion: v1, kind: LimitRange, metadata: {name: cpu}, spec: {limits: [{type: Container, defaultRequest: {cpu: 10m}}]}}`)
	s.Kubectl("wait", "resourcequota/cpu", `--for=jsonpath={.status.hard.requests\.cpu}=1`)
	s.Control("quota", "strategy: Queue, limit: 100, queue: {waitForQuota: true}")
	const bound = "workspaces: [{name: w}]"
	createPipeline(s, "build", "", bound+", tasks: [{name: clone, "+bound+", taskSpec: {"+bound+", "+stepsFor("10m")+"}}, "+
		"{name: build, runAfter: [clone], "+bound+", taskSpec: {"+bound+", "+stepsFor("850m")+"}}]")
	names := []string{"a", "b", "c", "d"}
	for _, name := range names {
		s.Submit(PipelineRun(name).Template("w").Pipeline("build"))
	}
	Contains(t, s.AwaitHeld("d"), "ResourceQuota cpu", "900m more of requests.cpu")
	for _, name := range names {
		s.Await(name, Succeeded)
	}
}

func TestRemoteTasksAreFetchedOnceAndOnlyNearTheFront(t *testing.T) {
	s := space(t, Strict)
	o := env.Serve(t, "http", origin.Files{
		"task": fmt.Sprintf("apiVersion: %s\nkind: Task\nmetadata: {name: remote}\nspec: {%s}", env.APIVersion(), stepsFor("300m")),
	})
	s.Control("compute", "strategy: Queue, capacity: {cpu: 400m}, requests: peak")
	createPipeline(s, "build", "", "params: [{name: file, default: task}], tasks: [{name: work, "+
		`taskRef: {resolver: http, params: [{name: url, value: "`+o.URL()+`/$(params.file).yaml"}]}}]`)
	const last = scheduler.FrontLength + 4
	for i := range last + 1 {
		s.Submit(PipelineRun(fmt.Sprint("r", i)).Long().Pipeline("build"))
	}
	s.AwaitPod("r0")
	Contains(t, s.AwaitHeld(fmt.Sprint("r", last)), "ahead of it")
	Eventually(t, func() error {
		line := s.Get(fmt.Sprint("r", scheduler.FrontLength)).Annotations[v1alpha1.AnnotationWaiting]
		return Unless(strings.Contains(line, "300m of cpu"), "the last run of the front is %s", line)
	})
	Eventually(t, func() error {
		line := s.Get("r1").Annotations[v1alpha1.AnnotationWaiting]
		return Unless(strings.HasPrefix(line, "position 1: waiting for 300m"), "the next run is at %s", line)
	})
	// Tekton has made none of its own for the started run.
	Same(t, "the number of requests", len(List(s, resolutionapi.Requests)), 1+scheduler.FrontLength)
	s.EndPod("r0")
	s.AwaitPod("r1")

	// A request that has failed is withdrawn, and the run is left to Tekton.
	s.Kubectl("delete", "pipelineruns", "--all")
	s.Submit(PipelineRun("lost").Pipeline("build").Param("file=absent"))
	Contains(t, s.AwaitEvent("lost", "PeakInDoubt"), "the Task of work has not been fetched")
	s.Await("lost", Failed)
}

// usableExample returns nothing for one that needs more than its namespace, such as a registry to tell a step's command.
func usableExample(t *testing.T, file string, taken sets.Set[string]) (objects []manifest.Object) {
	t.Helper()
	text, err := os.ReadFile(file)
	Must(t, err)
	objects, err = new(manifest.Reader).Read(file, strings.NewReader(string(text)))
	type step struct {
		Script  string   `json:"script"`
		Command []string `json:"command"`
	}
	for _, o := range objects {
		var head struct {
			Metadata struct{ Name, Namespace string } `json:"metadata"`
		}
		_ = json.Unmarshal(o.JSON, &head, json.MatchCaseInsensitiveNames(true))
		isForeign := o.Group() != "tekton.dev" || head.Metadata.Namespace != "" || strings.Contains(string(o.JSON), `"resolver"`)
		if key := o.Kind + head.Metadata.Name; isForeign || err != nil || head.Metadata.Name != "" && taken.Has(key) {
			return nil
		}
		taken.Insert(o.Kind + head.Metadata.Name)
		for _, rest := range strings.Split(string(o.JSON), `"steps":`)[1:] {
			var steps []step
			_ = json.UnmarshalDecode(jsontext.NewDecoder(strings.NewReader(rest)), &steps)
			if slices.ContainsFunc(steps, func(s step) bool { return s.Script == "" && s.Command == nil }) {
				return nil
			}
		}
	}
	return objects
}

func TestPeakAgreesWithThePodsOfTektonsOwnExamples(t *testing.T) {
	if env.APIVersion() != "tekton.dev/v1" {
		t.Skip("the examples are in v1")
	}
	s, taken := space(t), sets.New[string]()
	s.Create(`{apiVersion: v1, kind: LimitRange, metadata: {name: defaults},
  spec: {limits: [{type: Container, defaultRequest: {cpu: 10m, memory: 10Mi}, default: {memory: 1Gi}, min: {cpu: 2m}}]}}`)
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/tektoncd/pipeline").Output()
	Must(t, err)
	for _, pattern := range []string{
		"pipelineruns/*.yaml", "pipelineruns/beta/*matrix*.yaml", "taskruns/*sidecar*.yaml", "taskruns/*template*.yaml",
	} {
		files, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), "examples", "v1", pattern))
		for _, file := range files {
			var all []string
			for _, o := range usableExample(t, file, taken) {
				all = append(all, string(o.JSON))
			}
			if all != nil {
				_, _ = s.Try(strings.Join(all, "\n"), "create", "-f", "-") // Some need a feature that is off.
			}
		}
	}
	enough := 60
	if env.Lacks(t, Matrices) {
		enough = 50
	}
	var pods []*corev1.Pod
	Eventually(t, func() error {
		pods = List(s, kube.Whole[corev1.Pod](cluster.CorePath, "pods").WithLabels(v1alpha1.LabelTaskRun))
		return Unless(len(pods) >= enough, "there are only %d pods", len(pods))
	})
	reader := concurrencyapi.DefinitionClient{Client: concurrencyapi.Client{Client: cluster.Client{Kube: s.Client}}, ReadOnly: true}
	reader.Tekton = func() tekton.Settings { return tekton.Settings{} }
	outliner := concurrencyapi.NewOutliner(reader, "tekton-pipelines", func(_, _ string) *resolution.Request { return nil })
	made := map[string]int{}
	for _, pod := range pods {
		name, task := "taskrun/"+pod.Labels[v1alpha1.LabelTaskRun], "task"
		if parent := pod.Labels[v1alpha1.LabelPipelineRun]; parent != "" {
			name, task = parent, pod.Labels[v1alpha1.LabelPipelineTask]
		}
		_, outline, err := outliner.Read(t.Context(), s.Get(name), intake.ReadOnly)
		Must(t, err)
		want := peak.Amounts{peak.Pods: units.One}
		for name, quantity := range resource.PodRequests(pod, resource.PodResourcesOptions{}) {
			want[string(name)] = units.AmountOf(quantity)
		}
		i := slices.IndexFunc(outline.Tasks, func(own peak.Task) bool { return own.Name == task })
		Same(t, "the requests of "+pod.Name, concurrency.DescribeRequests(outline.Tasks[i].Pod.Requests), concurrency.DescribeRequests(want))
		if !strings.Contains(pod.Name, "-retry") && len(outline.Doubts) == 0 {
			if made[name+task]++; made[name+task] > outline.Tasks[i].Copies {
				t.Errorf("%s of %s has more than %d pods", task, name, outline.Tasks[i].Copies)
			}
		}
	}
	t.Logf("%d pods", len(pods))
	s.Kubectl("delete", "pipelineruns,taskruns", "--all", "--wait=false")
}
