package compat_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/history"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/run"
)

// releases are the commits whose stored state every later usher must read: one for each format version.
var releases = []string{"458a5be2c6a4eaf538ccdd24f5a4ac1eff66a33c", "3de9b9ec88c44c248a3383bd3b86dee627608650"}

// build returns a directory with a commit's source, and its binary as "usher".
func build(t *testing.T, commit string) string {
	t.Helper()
	root, err := sandbox.Root()
	Must(t, err)
	if exec.CommandContext(t.Context(), "git", "-C", root, "cat-file", "-e", commit+"^{commit}").Run() != nil {
		t.Skipf("the checkout lacks commit %s: run \"git fetch --unshallow\"", commit)
	}
	dir := t.TempDir()
	const script = `git -C "$1" archive "$2" | tar -x && go build -trimpath -buildvcs=false -o usher ./cmd/usher`
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script, "sh", root, commit)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", commit, err, output)
	}
	return dir
}

// queue is runs under a limit of 1, in the order in which they must start.
type queue struct {
	name   string
	spaces []*Space
	runs   []string
	// ended counts the runs that are over. The next is running, and the rest are held.
	ended int
}

func (q *queue) spaceOf(i int) *Space { return q.spaces[i%len(q.spaces)] }

func (q *queue) add(n int) {
	for range n {
		i := len(q.runs)
		q.runs = append(q.runs, q.spaceOf(i).Submit(PipelineRun(fmt.Sprint(q.name, "-", i)).Long().Label("queue="+q.name)).Name)
	}
}

// advance checks that only the head runs, and then ends it.
func (q *queue) advance(t *testing.T) {
	t.Helper()
	q.spaceOf(q.ended).AwaitPod(q.runs[q.ended])
	for i := q.ended + 1; i < len(q.runs); i++ {
		Same(t, "whether "+q.runs[i]+" is held", q.spaceOf(i).Get(q.runs[i]).Held(), true)
	}
	q.spaceOf(q.ended).EndPod(q.runs[q.ended])
	q.spaceOf(q.ended).Await(q.runs[q.ended], Succeeded)
	q.ended++
}

// fetch is a run whose origin is down.
type fetch struct {
	*Space

	from Origin
}

func startFetch(t *testing.T, env *Cluster) fetch {
	t.Helper()
	f := fetch{env.Space(t), env.AnyOrigin(t)}
	Must(t, f.from.Set(t.Context(), origin.Refuse))
	f.Submit(PipelineRun("fetch").RemoteTask(f.from.Ref("task")))
	f.AwaitEvent("fetch", "ResolutionRetried")
	return f
}

// finish has the installed release record a failure of its own on top of the stored ones, and then heals the origin.
func (f fetch) finish(t *testing.T) {
	t.Helper()
	stored, _ := List(f.Space, resolutionapi.Requests)[0].Record()
	Eventually(t, func() error {
		record, _ := List(f.Space, resolutionapi.Requests)[0].Record()
		return Unless(record.Attempt > stored.Attempt && record.First.Equal(stored.First), "the record went from %v to %v", stored, record)
	})
	Must(t, f.from.Set(t.Context(), origin.Healthy))
	f.Await("fetch", Succeeded)
}

func TestUpgradeFromTheRelease(t *testing.T) {
	for _, commit := range releases {
		t.Run(commit[:7], func(t *testing.T) { upgradeAndRollBack(t, build(t, commit)) })
	}
}

func upgradeAndRollBack(t *testing.T, released string) {
	t.Helper()
	const ns = sandbox.UsherNamespace
	env := Own(t, sandbox.Options{})
	env.AddImage("usher:released", filepath.Join(released, "usher"))
	Must(t, env.InstallChart(t.Context(), filepath.Join(released, sandbox.Chart), "--set", "image.tag=released"))
	recorder, err := history.Record(t.Context(), env.Client, "")
	Must(t, err)
	authority := func() string {
		return env.Exec(t, "kubectl", "-n", ns, "get", "secret", "usher-tls", "-o", `jsonpath={.data.ca\.crt} {.data.ca\.key}`).Stdout
	}
	runsProgram := func(program string) {
		env.AwaitRollout(t)
		for _, pod := range append(env.Pods(t, "webhook"), env.Pods(t, "controller")...) {
			running, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", env.PodProcess(ns, pod.Name).PID()))
			Must(t, err)
			Contains(t, running, program)
		}
	}

	own := &queue{name: "own", spaces: []*Space{env.Space(t, Strict)}}
	own.spaces[0].Control("own", "strategy: Queue, groupBy: [queue]")
	shared := &queue{name: "shared", spaces: []*Space{env.Space(t, Strict, "team=a"), env.Space(t, Strict, "team=a")}}
	shared.spaces[0].Create(strings.Replace(ControlManifest("shared",
		"namespaceSelector: {matchLabels: {team: a}}, strategy: Queue, scope: Cluster"), "kind: ", "kind: Cluster", 1))
	env.AwaitStatus(t, "", "shared", "observed", func(v1alpha1.ControlStatus) bool { return true })
	Eventually(t, func() error {
		examined, err := env.Run(t.Context(), "", "usher", "doctor")
		return Unless(err == nil, "today's doctor says of that release:\n%s", examined.Stdout)
	})
	queues, ca := []*queue{own, shared}, authority()

	stop := env.Traffic(t)
	for _, step := range []struct {
		helm    []string
		program string
	}{
		// With --reuse-values the chart gets none of the defaults that were added since.
		{[]string{"upgrade", "usher", sandbox.Chart, "--reuse-values", "--set", "image.tag=dev"}, env.Program("usher")},
		{[]string{"rollback", "usher"}, released},
	} {
		for _, q := range queues {
			q.add(4)
			q.spaceOf(q.ended).AwaitPod(q.runs[q.ended])
		}
		retrying := startFetch(t, env)
		t.Log(step.helm[0])
		env.Exec(t, "helm", append(step.helm, "--namespace", ns, "--wait")...)
		runsProgram(step.program)
		Same(t, "whether the CA is the same", authority() == ca, true)
		for _, q := range queues {
			q.advance(t)
			q.advance(t)
		}
		retrying.finish(t)
	}
	stop()

	for _, q := range queues {
		for q.ended < len(q.runs) {
			q.advance(t)
		}
		peaks, order := recorder.History().Peaks(ByLabel(run.PipelineRun, "queue"))
		Same(t, "the peak of "+q.name, peaks[q.name], 1)
		Same(t, "the order of "+q.name, fmt.Sprint(order[q.name]), fmt.Sprint(q.runs))
	}
}
