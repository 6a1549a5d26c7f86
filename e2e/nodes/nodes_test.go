// The tests run in order, on one cluster. "make test-nodes" runs them.
package nodes_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/cases"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/nodes"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/workload"
)

var env *Cluster

const ns, installed, upgraded = sandbox.UsherNamespace, "v0.1.0", "v0.2.0"

func image(tag string) string {
	return "image.repository=" + nodes.Registry + "/usher,image.tag=" + tag
}

func TestMain(m *testing.M) {
	options, err := nodes.Prepare(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(Main(m, &env, options, func(ctx context.Context, c *Cluster) error {
		if err := nodes.ServeImages(ctx, c.Sandbox, installed, upgraded); err != nil {
			return err
		}
		if err := nodes.Join(ctx, c.Sandbox); err != nil {
			return err
		}
		if err := nodes.InstallTekton(ctx, c.Sandbox); err != nil {
			return err
		}
		return c.InstallUsher(ctx, "--set", image(installed))
	}))
}

func TestImageRunsUnderRestrictedPodSecurity(t *testing.T) {
	Contains(t, env.Exec(t, "kubectl", "get", "namespace", ns, "--show-labels").Stdout, "pod-security.kubernetes.io/enforce=restricted")
	env.Exec(t, "helm", "test", "usher", "-n", ns)
	Contains(t, env.Exec(t, "usher", "doctor").Stdout, "version "+installed+" admitted a dry run", "ok    leader")
	for _, pod := range append(env.Pods(t, "webhook"), env.Pods(t, "controller")...) {
		Contains(t, pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
	}
}

func TestTasksShareTheirDataOnANodeLocalClaim(t *testing.T) {
	plain, s := env.Space(t, PlainTekton), env.Space(t)
	manifests := strings.NewReplacer("echo compiled", "echo built > $(workspaces.src.path)/output", "echo published",
		"cat $(workspaces.src.path)/output").Replace(cases.SharedClaim)
	stuck, fixed := plain.CreateOne(manifests), s.CreateOne(manifests)
	s.Await(fixed, Succeeded)
	Same(t, "what the second task read", s.Kubectl("logs", fixed+"-publish-pod").Stdout, "built\n")
	plain.AwaitUnschedulable(stuck)

	t.Log("the controller repairs the task that hangs")
	plain.Kubectl("label", "namespace", plain.Name, v1alpha1.LabelIgnore+"-")
	plain.Await(stuck, Succeeded)
}

func TestSupersededRunsContainerStopsBeforeTheNextStarts(t *testing.T) {
	s := env.Space(t, Strict)
	recording := s.Record()
	manifests := strings.Split(cases.SupersededRun, "---\n")
	s.Create(strings.Join(manifests[:3], "---\n"))
	s.AwaitPod("first")
	s.Kubectl("patch", "pipeline", "lint", "--type=json", "-p", `[{"op":"add","path":"/spec/tasks/0/taskSpec/steps/0/script","value":"true"}]`)
	s.Create(manifests[3])
	s.Await("first", Cancelled)
	s.Await("second", Succeeded)
	Same(t, "what the older run's finally task wrote", s.Kubectl("logs", "first-report-pod").Stdout, "done\n")
	peaks, _ := recording.AwaitAllEnded(2).Peaks(ByLabel(run.PipelineRun, "tekton.dev/pr-number"))
	Same(t, "the peak", peaks["17"], 1)
}

func TestClaimsGoAndTheLogsStay(t *testing.T) {
	s := env.Space(t)
	cleaned := strings.NewReplacer("annotations: {", "annotations: {"+v1alpha1.AnnotationCleanup+": OnCompletion, ", "sleep 10", "echo kept").
		Replace(cases.TemplateClaims)
	// One assistant for both claims, so that their tasks have one node.
	env.SetMode(t, string(tekton.CoschedulePipelineRuns))
	plain := env.Space(t, PlainTekton)
	for _, space := range []*Space{plain, s} {
		name := space.CreateOne(strings.ReplaceAll(cases.TemplateClaims, "sleep 10", "sleep 3000"))
		space.AwaitPod(name)
		space.Kubectl("delete", "pipelinerun", name, "--cascade=foreground")
	}
	s.AwaitClaims(0)
	plain.AwaitClaims(2)

	env.SetMode(t, string(tekton.CoscheduleWorkspaces))
	name := s.CreateOne(cleaned)
	s.Await(name, Succeeded)
	s.AwaitEvent(name, "ClaimFreed")
	s.AwaitClaims(0)
	Same(t, "the log of a task whose claim is gone", s.Kubectl("logs", name+"-write-pod").Stdout, "kept\n")
}

func TestRunOutlivesAnOutageOfItsOrigin(t *testing.T) {
	plain, s, from := env.Space(t, PlainTekton), env.Space(t), env.StartOrigin(t, "http")
	Must(t, from.Set(t.Context(), origin.Refuse))
	b := PipelineRun("remote").RemoteTask(from.Ref("task"))
	plain.Await(plain.Submit(b).Name, Failed)
	Contains(t, s.AwaitEvent(s.Submit(b).Name, "ResolutionRetried"), "connection refused")
	Must(t, from.Set(t.Context(), origin.Healthy))
	s.Await("remote", Succeeded)
}

func TestStepReadsItsSlotAndCreatesARunWithItsOwnToken(t *testing.T) {
	s := env.Space(t, Strict)
	s.Control("envs", "strategy: Queue, slots: [qa1], queue: {lend: true}, "+
		"pauses: [{schedule: '0 0 29 2 *', duration: 1s, timeZone: Asia/Tokyo}]")
	s.Kubectl("create", "rolebinding", "steps", "--clusterrole=edit", "--serviceaccount="+s.Name+":default")
	withScript := func(b *Builder, script string) *Builder {
		step := &b.LastTask().TaskSpec.Steps[0]
		from := &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + v1alpha1.AnnotationSlotPrefix + "envs']"}
		step.Command, step.Script, step.Env = nil, script, []corev1.EnvVar{{Name: "SLOT", ValueFrom: &corev1.EnvVarSource{FieldRef: from}}}
		return b
	}
	created, err := json.Marshal(withScript(PipelineRun("sign"), "echo signs in $SLOT").Object(s.Name))
	Must(t, err)
	quoted := strings.ReplaceAll(string(created), "'", `'\''`)
	s.Submit(withScript(PipelineRun("release"), fmt.Sprintf(`echo releases in $SLOT
api() {
  wget -qO- --no-check-certificate --header "Authorization: Bearer $(cat /var/run/secrets/kubernetes.io/serviceaccount/token)" "$@"
}
runs=https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/apis/tekton.dev/v1/namespaces/%s/pipelineruns
api --header Content-Type:application/json --post-data '%s' $runs >/dev/null
until api $runs/sign | grep -q '"reason": *"Succeeded"'; do sleep 1; done`, s.Name, quoted)))
	s.Await("release", Succeeded)
	Same(t, "what the release wrote", s.Kubectl("logs", "release-work-pod").Stdout, "releases in qa1\n")
	Same(t, "what the run that it created wrote", s.Kubectl("logs", "sign-work-pod").Stdout, "signs in qa1\n")
	// The image has no zone files.
	s.AwaitControl("envs", "showing its pause", func(status v1alpha1.ControlStatus) bool {
		return status.Pause != nil && status.Pause.From.UTC().Hour() == 15
	})
}

// duringCreates fails the test if, while disturb runs, a strict namespace refuses a run or lets one start.
func duringCreates(t *testing.T, disturb func()) {
	t.Helper()
	s := env.Holding(t)
	ctx, stop := context.WithCancel(t.Context())
	var (
		creator sync.WaitGroup
		created int
	)
	creator.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-tick {
			if _, err := PipelineRun(fmt.Sprint("run-", created)).Create(t.Context(), env.Client, s.Name); err != nil {
				t.Errorf("create %d was refused: %v", created, err)
				return
			}
			created++
		}
	})
	defer creator.Wait()
	defer stop()
	disturb()
	stop()
	creator.Wait()
	held := slices.DeleteFunc(List(s, cluster.PipelineRuns), func(r *run.Run) bool { return !r.Held() })
	Same(t, "the number of held runs", len(held), created+1)
	t.Logf("%d creates, none refused", created)
	s.Kubectl("delete", "pipelineruns", "--all", "--wait=false")
}

func TestDrainRefusesNoCreate(t *testing.T) {
	const node = "node-2"
	hasWebhook := func() bool {
		return slices.ContainsFunc(env.Pods(t, "webhook"), func(pod corev1.Pod) bool { return pod.Spec.NodeName == node })
	}
	Same(t, "whether the node has a webhook replica before", hasWebhook(), true)
	duringCreates(t, func() {
		env.Exec(t, "kubectl", "drain", node, "--delete-emptydir-data", "--timeout=3m")
		env.AwaitRollout(t)
	})
	Same(t, "whether it has one afterwards", hasWebhook(), false)
	env.Exec(t, "kubectl", "uncordon", node)
}

func TestRunTakesItsDataAlongWhenItsNodeGoes(t *testing.T) {
	const from, to = "node-2", "node-1"
	for _, command := range [][]string{{"cordon", from}, {"drain", from, "--delete-emptydir-data", "--timeout=3m"}} {
		t.Run(command[0], func(t *testing.T) {
			s := env.Space(t)
			b := PipelineRun("run").Template("data").Class(sandbox.DiskStorage)
			script := func(script string) {
				step := &b.LastTask().TaskSpec.Steps[0]
				step.Command, step.Script = nil, script
			}
			script("echo written > $(workspaces.data.path)/file")
			// A drain ends the task that is running, as on plain Tekton.
			b.Then("wait", "work").LastTask().Retries = 1
			script("sleep 10")
			b.Then("read", "wait")
			script("cat $(workspaces.data.path)/file")

			env.Exec(t, "kubectl", "cordon", to)
			s.Submit(b)
			s.AwaitTaskPod("run", "wait", "running", func(pod *workload.Pod) bool { return !pod.Pending })
			env.Exec(t, "kubectl", "uncordon", to)
			env.Exec(t, "kubectl", command...)
			defer env.Exec(t, "kubectl", "uncordon", from)
			s.Await("run", Succeeded)
			Same(t, "the last task's node", s.NodeOf("run", "read"), to)
			Same(t, "what it read", s.Kubectl("logs", "run-read-pod").Stdout, "written\n")
			if command[0] == "cordon" {
				Contains(t, s.AwaitEvent("run", "AssistantMoved"), "is on node "+from)
			}
		})
	}
}

func TestTaskWhoseWorkspaceDoesNotMountSaysWhy(t *testing.T) {
	s := env.Space(t)
	b := PipelineRun("run").Claim("token", "")
	b.Spec.Workspaces[0].PersistentVolumeClaim, b.Spec.Workspaces[0].Secret = nil, &corev1.SecretVolumeSource{SecretName: "token"}
	s.Submit(b)
	Contains(t, s.AwaitEvent("run", "TaskBlocked"), "does not mount", `secret "token" not found`)
	Contains(t, s.Usher("doctor").Stdout, "FOUND placement", `secret "token" not found`)
	s.Kubectl("create", "secret", "generic", "token")
	s.Await("run", Succeeded)
}

func TestUpgradeRefusesNoCreate(t *testing.T) {
	Same(t, "the number of pods that have restarted", len(env.Restarts(t)), 0)
	duringCreates(t, func() { env.Install(t, "--set", image(upgraded)) })
	answer, err := cluster.Probe(t.Context(), env.Client, ns, nil)
	Must(t, err)
	Same(t, "the version that answers", answer.Version, upgraded)
}

func TestUninstallFreesHeldRuns(t *testing.T) {
	s := env.Holding(t)
	Contains(t, env.Uninstall(t), "released 1 held run")
	s.Await("held", Succeeded)
	s.Await(s.Submit(PipelineRun("afterwards")).Name, Succeeded)
}
