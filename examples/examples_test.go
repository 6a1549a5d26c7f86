// Package examples_test sets each recipe against every way in which its runs can be started.
//
// Pipelines-as-Code v0.50 and Tekton's Dashboard are played from their source. The scenarios in e2e run the recipes on real Tekton.
package examples_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

const pac = "pipelinesascode.tekton.dev/"

var controlInPage = regexp.MustCompile("(?s)```yaml\n(apiVersion: tekton.dev/v1alpha1.*?)```")

// recipe reads a file in this directory, or the first control on a page. One in Audit mode is taken to be enforced.
func recipe(t *testing.T, file string) *concurrency.Control {
	t.Helper()
	manifest, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if filepath.Ext(file) == ".md" {
		manifest = controlInPage.FindSubmatch(manifest)[1]
	}
	manifest, _, _ = bytes.Cut(manifest, []byte("\n---\n"))
	var resource concurrency.Resource
	if err := yaml.UnmarshalStrict(manifest, &resource); err != nil {
		t.Fatal(err)
	}
	resource.Namespace, resource.Spec.Mode = Namespace, ""
	control := concurrency.Compile(&resource, At(0))
	if control.Problem != nil {
		t.Fatal(control.Problem)
	}
	return control
}

// started is a run as it is created, with the Pipeline or Task that it refers to.
type started struct {
	*run.Run

	refersTo *definition.Definition
}

func (s started) facts() concurrency.Facts {
	namespace := Pairs("example.com/tier=shared", "example.com/team=payments")
	return concurrency.Facts{Tekton: concurrencytest.Current.Tekton, Definition: definition.Found(s.refersTo), NamespaceLabels: namespace}
}

// groupUnder is empty if the control does not select the run.
func (s started) groupUnder(c *concurrency.Control) string {
	for _, membership := range concurrency.Assign(s.Run, s.facts(), concurrency.NewIndex(c)).Memberships {
		return membership.Describe()
	}
	return ""
}

// event is what Pipelines-as-Code knows when it creates a run.
type event struct{ kind, branch, source, repository, pullRequest string }

var (
	ofMain = map[string]event{
		"a push":                       {"push", "refs/heads/main", "refs/heads/main", "upstream", ""},
		"the push of a merged commit":  {"push", "refs/heads/main", "refs/heads/main", "upstream", "17"},
		"GitHub's Re-run of a push":    {"push", "main", "main", "upstream", ""},
		"a /retest of a merged commit": {"retest-comment", "main", "main", "upstream", "17"},
		"an incoming webhook":          {"incoming", "main", "main", "upstream", ""},
	}
	// The pull request is from a fork's main branch, which is the hardest to tell from the repository's own.
	ofPullRequest = map[string]event{
		"a push to a pull request, or its Re-run": {"pull_request", "main", "main", "fork", "17"},
		"a /retest of a pull request":             {"retest-all-comment", "main", "main", "fork", "17"},
		"a /retest of one of its runs":            {"retest-comment", "main", "main", "fork", "17"},
		"an /ok-to-test":                          {"ok-to-test-comment", "main", "main", "fork", "17"},
	}
)

// create inlines the Pipeline, and fills in the annotation that deploy-per-branch.yaml asks for.
func (e event) create(b Builder) started {
	b = b.Label(pac+"event-type="+e.kind, pac+"original-prname="+b.Name, pac+"repository=shop").Annotate(pac+"branch="+e.branch,
		pac+"source-branch="+e.source, pac+"source-repo-url="+e.repository, "example.com/branch="+strings.TrimPrefix(e.branch, "refs/heads/"))
	if e.pullRequest != "" {
		b = b.Label(pac + "pull-request=" + e.pullRequest)
	}
	b.GenerateName, b.Name = b.Name+"-", ""
	return started{Run: b.Run}
}

// withReruns adds what the Dashboard's Rerun makes of each run, once Tekton has merged the Pipeline's labels into it.
func withReruns(ways map[string]started) map[string]started {
	all := maps.Clone(ways)
	for way, s := range ways {
		rerun := s.Clone()
		rerun.Labels, rerun.Name, rerun.GenerateName = concurrency.FutureLabels(s.Run, s.facts()), "", s.Name+s.GenerateName+"x7k2p-r-"
		maps.DeleteFunc(rerun.Labels, func(key, _ string) bool { return strings.HasPrefix(key, "tekton.dev/") })
		all["the Dashboard's Rerun of "+way] = started{rerun, s.refersTo}
	}
	return all
}

func byEvents(events map[string]event, written func() Builder) map[string]started {
	ways := map[string]started{}
	for way, e := range events {
		ways[way] = e.create(written())
	}
	return withReruns(ways)
}

// everyWay starts a pipeline that has the label which the recipes ask for: on the Pipeline, and on a run that does not refer to that.
func everyWay(name string) map[string]started {
	label := "example.com/pipeline=" + name
	bare := func() Builder { return PipelineRun(name).Param("environment", "prod").Param("workspace", "prod") }
	labelled := func() Builder { return bare().Label(label) }
	ways := withReruns(map[string]started{
		"tkn pipeline start, or a reference": {
			bare().With(func(r *run.Run) { r.Ref = &run.Ref{Name: name} }).Run, &definition.Definition{Name: name, Labels: Pairs(label)},
		},
		"a reference to git": {
			bare().With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} }).Run, &definition.Definition{Name: name, Labels: Pairs(label)},
		},
		"an inline pipeline": {Run: labelled().Run},
		"a TriggerTemplate": {
			Run: labelled().Label("triggers.tekton.dev/trigger=push").With(func(r *run.Run) { r.Name, r.GenerateName = "", "run-" }).Run,
		},
	})
	maps.Copy(ways, byEvents(ofMain, labelled))
	maps.Copy(ways, byEvents(ofPullRequest, labelled))
	return ways
}

// oneGroup returns the group that all the runs must share.
func oneGroup(t *testing.T, c *concurrency.Control, ways map[string]started) (group string) {
	t.Helper()
	for way, s := range ways {
		got := s.groupUnder(c)
		if group == "" {
			group = got
		}
		if got == "" || got != group {
			t.Errorf("%s is in the group %q, and another way in %q", way, got, group)
		}
	}
	return group
}

func TestEveryWayTakesTheSameLock(t *testing.T) {
	for file, pipeline := range map[string]string{
		"../README.md": "deploy", "../docs/locks.md": "deploy", "newest-waits.yaml": "terraform-apply", "team-limit.yaml": "any",
		"fair-cluster-limit.yaml": "any", "priority-by-event.yaml": "any", "builders-by-platform.yaml": "any", "wait-for-quota.yaml": "any",
		"from-kueue.yaml": "any", "cpu-and-memory.yaml": "any",
	} {
		t.Run(file, func(t *testing.T) { oneGroup(t, recipe(t, file), everyWay(pipeline)) })
	}
}

func TestDeployPerBranch(t *testing.T) {
	c, deploy := recipe(t, "deploy-per-branch.yaml"), func() Builder { return PipelineRun("deploy") }
	main := oneGroup(t, c, byEvents(ofMain, deploy))
	if other := (event{kind: "push", branch: "refs/heads/release/1.x"}).create(deploy()).groupUnder(c); other == "" || other == main {
		t.Errorf("another branch is in the group %q", other)
	}
	forgetful := byEvents(ofMain, deploy)
	for _, s := range forgetful {
		delete(s.Annotations, "example.com/branch")
	}
	oneGroup(t, c, forgetful)
}

func TestCancelSuperseded(t *testing.T) {
	c, build := recipe(t, "cancel-superseded.yaml"), func() Builder { return PipelineRun("build") }
	pullRequest := oneGroup(t, c, byEvents(ofPullRequest, build))
	for way, s := range byEvents(ofMain, build) {
		isPush := s.Labels[pac+"event-type"] == "push"
		if group := s.groupUnder(c); group == pullRequest || (isPush && group != "") {
			t.Errorf("%s is in the group %q, where it can be cancelled", way, group)
		}
	}
}

func TestPriorityByEvent(t *testing.T) {
	c, build := recipe(t, "priority-by-event.yaml"), func() Builder { return PipelineRun("build") }
	for want, events := range map[int64]map[string]event{100: ofMain, 0: ofPullRequest} {
		for way, s := range byEvents(events, build) {
			if strings.Contains(way, "/retest of a merged commit") {
				continue // The recipe says that it ranks as a pull request's.
			}
			if got := c.Evaluate(s.Run, s.facts()); got.Priority != want || len(got.RuleFailures) > 0 {
				t.Errorf("%s has priority %d %v; want %d", way, got.Priority, got.RuleFailures, want)
			}
		}
	}
}

func taskOf(parent started, parentName string) Builder {
	task := TaskRun("task").ChildOf(Builder{Run: parent.Run})
	task.Labels = concurrency.FutureLabels(parent.Run, parent.facts())
	return task.Label("tekton.dev/pipelineRun=" + parentName)
}

func TestParallelTasks(t *testing.T) {
	c := recipe(t, "parallel-tasks.yaml")
	for way, parent := range everyWay("test-matrix") {
		if got := (started{Run: taskOf(parent, "it").Run}).groupUnder(c); got != "tekton.dev/pipelineRun=it" {
			t.Errorf("a task of %s is in the group %q", way, got)
		}
	}
}

func TestHeavyTask(t *testing.T) {
	const label = "example.com/task=build-image"
	task := &definition.Definition{Name: "build-image", Labels: Pairs(label)}
	refers := func(r *run.Run) { r.Ref = &run.Ref{Name: task.Name} }
	ways := withReruns(map[string]started{
		"tkn task start":    {TaskRun("alone").With(refers).Run, task},
		"an inline TaskRun": {Run: TaskRun("alone").Label(label).Run},
	})
	for way, parent := range everyWay("any") {
		ways[fmt.Sprint("a reference in ", way)] = started{taskOf(parent, "it").With(refers).Run, task}
		// Pipelines-as-Code copies a Task's labels into the taskSpec, from which Tekton gives them to the TaskRun.
		ways[fmt.Sprint("a task inlined into ", way)] = started{Run: taskOf(parent, "it").Label(label).Run}
	}
	oneGroup(t, recipe(t, "heavy-task.yaml"), ways)
}
