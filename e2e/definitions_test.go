package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/run"
)

// readmeLock is the README's first control.
const readmeLock = "selector: {matchLabels: {example.com/pipeline: deploy}}, groupByParams: [environment], " +
	"strategy: Queue, queue: {reserveAfter: 0s}"

const (
	deployLabel = "labels: {example.com/pipeline: deploy}"
	steps       = "steps: [{name: work, image: busybox, command: ['true']}]"
)

// remotePipeline is named "remote", and deploys to prod by default. metadata is the inside of a YAML flow mapping.
func remotePipeline(metadata string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: Pipeline\nmetadata: {name: remote, %s}\n"+
		"spec: {params: [{name: environment, default: prod}], tasks: [{name: work, taskSpec: {%s}}]}\n", env.APIVersion(), metadata, steps)
}

// inGit returns a repository that has remotePipeline.
func inGit(t *testing.T, metadata string) Origin {
	t.Helper()
	return env.Serve(t, "git", origin.Files{"pipeline": remotePipeline(metadata)})
}

// awaitSlotWait waits until usher has said that a run waits for a slot, which it can only know from the run's groups.
func awaitSlotWait(t *testing.T, s *Space, name string) {
	t.Helper()
	Eventually(t, func() error {
		if len(s.PodsOf(name)) > 0 {
			t.Fatalf("%s has a pod", name)
		}
		waits := func(why string) bool { return strings.Contains(why, "waiting for a slot") }
		return Unless(slices.ContainsFunc(s.Events(strings.TrimPrefix(name, "taskrun/"), "Held"), waits), "%s does not wait for a slot", name)
	})
}

// runInTurn ends each run once it has a pod, and fails if a later one has a pod by then.
func runInTurn(t *testing.T, s *Space, names ...string) {
	t.Helper()
	for i, name := range names {
		s.AwaitPod(name)
		for _, later := range names[i+1:] {
			awaitSlotWait(t, s, later)
		}
		s.EndPod(name)
		s.Await(name, Succeeded)
	}
}

func TestReadmesControlLocksARemotePipeline(t *testing.T) {
	t.Parallel()
	for _, resolver := range append(env.Resolvers(t), "cluster") {
		t.Run(resolver, func(t *testing.T) {
			s := space(t)
			ref := Remote("cluster", "kind=pipeline", "name=remote", "namespace="+s.Name)
			if resolver == "cluster" {
				s.Create(remotePipeline(deployLabel))
			} else {
				ref = env.Serve(t, resolver, origin.Files{"pipeline": remotePipeline(deployLabel)}).Ref("pipeline")
			}
			s.Control("deploy", readmeLock)
			deploy := func(name string) *Builder { return PipelineRun(name).Long().RemotePipeline(ref) }
			s.Submit(deploy("first"), deploy("second").Label("example.com/pipeline=deploy"), deploy("third").Param("environment=prod"),
				deploy("staging").Param("environment=staging"))
			s.AwaitPod("staging")
			awaitSlotWait(t, s, "third")
			Contains(t, s.Usher("queue").Stdout, "environment=prod", "1 of 1 running")
			runInTurn(t, s, "first", "second", "third")
			Same(t, "the number of requests", len(List(s, resolutionapi.Requests)), 4)
		})
	}
}

func TestPausedControlHoldsARemotePipelineAndNoOther(t *testing.T) {
	s := space(t)
	s.Control("deploy", readmeLock+", mode: Paused")
	deploy, other := inGit(t, deployLabel), inGit(t, "")
	s.Submit(PipelineRun("deploy").RemotePipeline(deploy.Ref("pipeline")), PipelineRun("other").RemotePipeline(other.Ref("pipeline")))
	s.Await("other", Succeeded)
	Eventually(t, func() error {
		return Unless(strings.Contains(strings.Join(s.Events("deploy", "Held"), ""), "is paused"), "the run is not paused")
	})
	Same(t, "whether a run that its own label rules out is held",
		s.Submit(PipelineRun("ruled-out").Label("example.com/pipeline=build").RemotePipeline(deploy.Ref("pipeline"))).Held(), false)

	t.Log("the held run has its Pipeline's name")
	Eventually(t, func() error {
		name := s.Get("deploy").Labels[v1alpha1.LabelPipeline]
		return Unless(name == "remote", "its label is %q", name)
	})
}

func TestEarlyFetchCostsTheOriginNothing(t *testing.T) {
	governed, plain := space(t), env.Space(t, PlainTekton)
	governed.Control("deploy", readmeLock)
	for _, s := range []*Space{governed, plain} {
		server := inGit(t, deployLabel)
		s.Await(s.Submit(PipelineRun("deploy").RemotePipeline(server.Ref("pipeline"))).Name, Succeeded)
		Same(t, "the number of ResolutionRequests", len(List(s, resolutionapi.Requests)), 1)
	}
}

func TestRemotePipelinesLabelKeepsRunsOfOtherAppsApart(t *testing.T) {
	s := space(t)
	s.Control("newest", "groupBy: [example.com/app], strategy: GracefullyCancel")
	shop, cart := inGit(t, "labels: {example.com/app: shop}").Ref("pipeline"), inGit(t, "labels: {example.com/app: cart}").Ref("pipeline")
	s.Submit(PipelineRun("shop").Long().RemotePipeline(shop))
	s.AwaitPod("shop")
	s.Submit(PipelineRun("cart").RemotePipeline(cart))
	s.Await("cart", Succeeded)
	Same(t, "the spec.status of shop", s.Get("shop").SpecStatus, run.StatusNone)

	t.Log("a run whose Pipeline cannot be fetched cancels no other, and fails as on plain Tekton")
	missing := inGit(t, "").Ref("pipeline", "pathInRepo=missing.yaml")
	s.Submit(PipelineRun("broken").Label("example.com/app=shop").RemotePipeline(missing))
	Same(t, "the reason", s.Await("broken", Failed).Reason, "CouldntGetPipeline")
	Same(t, "the spec.status of shop", s.Get("shop").SpecStatus, run.StatusNone)

	s.Submit(PipelineRun("shop-again").RemotePipeline(shop))
	s.Await("shop", Cancelled)
	s.Await("shop-again", Succeeded)
}

func TestPriorityRuleReadsARemotePipelinesLabel(t *testing.T) {
	s := space(t)
	s.Control("one", `strategy: Queue, queue: {order: Priority, priority: "labels[?'kind'].orValue('') == 'release' ? 10 : 0"}`)
	release := inGit(t, "labels: {kind: release}").Ref("pipeline")
	s.Submit(PipelineRun("going").Long())
	s.AwaitPod("going")
	s.Submit(PipelineRun("build").Long(), PipelineRun("release").Long().RemotePipeline(release))
	runInTurn(t, s, "going", "release", "build")
}

func TestTaskLimitReadsARemoteTask(t *testing.T) {
	s := space(t)
	env.Needs(t, PendingTaskRuns)
	task := fmt.Sprintf("apiVersion: tekton.dev/v1\nkind: Task\nmetadata: {name: remote, labels: {heavy: 'yes'}}\n"+
		"spec: {params: [{name: file, default: task}], %s}\n", steps)
	server := env.Serve(t, "git", origin.Files{"task": task})
	s.Control("heavy", "runKind: TaskRun, strategy: Queue, selector: {matchLabels: {heavy: 'yes'}}")
	s.Submit(TaskRun("alone").Long().RemoteTask(server.Ref("$(params.file)")).Param("file=task"))
	s.AwaitPod("taskrun/alone")
	s.Submit(PipelineRun("pipeline").Long().RemoteTask(server.Ref("task")))
	runInTurn(t, s, "taskrun/alone", "taskrun/pipeline-work")
	Same(t, "the number of requests", len(List(s, resolutionapi.Requests)), 2)
}

// Usher cannot build the request for a reference of this size, and Tekton can.
func TestPipelineThatOnlyTektonCanFetchIsStillLocked(t *testing.T) {
	s := space(t)
	s.Control("deploy", readmeLock)
	ref := inGit(t, deployLabel).Ref("pipeline")
	large := ref
	large.Params = append(slices.Clone(ref.Params),
		pipelinev1.Param{Name: "padding", Value: *pipelinev1.NewStructuredValues(strings.Repeat("x", 20<<10))})
	s.Submit(PipelineRun("first").Long().RemotePipeline(ref), PipelineRun("second").Long().RemotePipeline(large))
	runInTurn(t, s, "first", "second")
}

func TestRunThatWaitsForARetryHoldsNoOnesSlot(t *testing.T) {
	t.Parallel()
	for name, refer := range map[string]func(*Builder, Origin) *Builder{
		"its Pipeline": func(b *Builder, o Origin) *Builder { return b.RemotePipeline(o.Ref("pipeline")) },
		"its Task":     func(b *Builder, o Origin) *Builder { return b.RemoteTask(o.Ref("task")) },
	} {
		t.Run(name, func(t *testing.T) {
			pool := "pool=" + strings.ReplaceAll(name, " ", "-")
			unlucky, other := space(t, pool), env.Space(t, pool)
			control := ControlManifest(unlucky.Name, fmt.Sprintf(
				"namespaceSelector: {matchLabels: {%s}}, strategy: Queue, scope: Cluster, queue: {fairShare: {}}", strings.Replace(pool, "=", ": ", 1)))
			unlucky.Create(strings.Replace(control, "kind: ", "kind: Cluster", 1))
			t.Cleanup(func() { unlucky.Kubectl("delete", "ccc", unlucky.Name) })
			env.AwaitStatus(t, "", unlucky.Name, "observed", func(v1alpha1.ControlStatus) bool { return true })

			server := failing(t, env.AnyOrigin(t), origin.Drop)
			unlucky.Submit(refer(PipelineRun("unreachable").Long(), server))
			unlucky.AwaitEvent("unreachable", "ResolutionWaiting")
			other.Submit(PipelineRun("healthy").Long())
			other.AwaitPod("healthy")

			Must(t, server.Set(t.Context(), origin.Healthy))
			awaitSlotWait(t, unlucky, "unreachable")
			other.EndPod("healthy")
			unlucky.EndPod("unreachable")
			unlucky.Await("unreachable", Succeeded)
		})
	}
}
