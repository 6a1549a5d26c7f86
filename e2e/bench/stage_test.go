package bench_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/waiting"
)

// storeCopies stores n copies of a run. Each gets a name and a UID of its own, and arrives a microsecond after the last.
func storeCopies(b *testing.B, env *Cluster, original *run.Run, n int, edit func(i int, manifest string) string) {
	b.Helper()
	resource := cluster.Runs(original.Kind)
	manifest, err := resource.GetJSON(b.Context(), env.Client, original.Namespace, original.Name)
	Must(b, err)
	copies := make([]sandbox.StoredObject, n)
	for i := range copies {
		name := fmt.Sprint(original.Name, "-", i)
		replacements := []string{`"` + original.Name + `"`, `"` + name + `"`, string(original.UID), string(uuid.NewUUID())}
		if stamp := original.Annotations[v1alpha1.AnnotationArrived]; stamp != "" {
			replacements = append(replacements, stamp, run.ArrivalStamp(original.Arrived().Add(time.Duration(i+1)*time.Microsecond)))
		}
		copied := strings.NewReplacer(replacements...).Replace(string(manifest))
		if edit != nil {
			copied = edit(i, copied)
		}
		copies[i] = sandbox.StoredObject{
			Key: fmt.Appendf(nil, "/registry/tekton.dev/%s/%s/%s", resource.Plural, original.Namespace, name), Value: []byte(copied),
		}
	}
	Must(b, env.WriteToEtcd(b.Context(), copies))
}

// storeQueue puts n copies behind a held run that is at the given position.
// Each has its waiting line, which usher would take minutes to write.
func storeQueue(b *testing.B, s *Space, first *Builder, position, n int) {
	b.Helper()
	name := s.Submit(first).Name
	var told *run.Run
	Eventually(b, func() error {
		told = s.Get(name)
		step := waiting.LineOn(told).Position
		return Unless(step.From <= position && position <= step.To, "%s has the line %q", name, waiting.LineOn(told))
	})
	storeCopies(b, s.Cluster, told, n, func(i int, manifest string) string {
		line, copied := waiting.LineOn(told), told.Clone()
		line.Position = waiting.StepOf(position + 1 + i)
		line.Change().Apply(copied)
		for _, key := range []string{v1alpha1.AnnotationWaiting, v1alpha1.AnnotationWaitingDetails} {
			manifest = strings.Replace(manifest, string(patch.Quote(told.Annotations[key])), string(patch.Quote(copied.Annotations[key])), 1)
		}
		return manifest
	})
}

// addWork gives the cluster what a working one has besides waiting runs: 2,000 finished TaskRuns, and 20 runs with a task and a pod.
func addWork(b *testing.B, s *Space) {
	b.Helper()
	const running, finished = 20, 2000
	for n := range running {
		s.Submit(PipelineRun(fmt.Sprint("long-", n)).Long())
	}
	s.Submit(TaskRun("finished-task"))
	storeCopies(b, s.Cluster, s.Await("taskrun/finished-task", Succeeded), finished-1, nil)
	for n := range running {
		s.AwaitPod(fmt.Sprint("long-", n))
	}
}

func awaitHeld(b *testing.B, env *Cluster, atLeast int) {
	b.Helper()
	Eventually(b, func() error {
		held := env.Metric(b, "controller", `usher_runs_held{kind="PipelineRun"}`)
		return Unless(held >= float64(atLeast), "%v runs wait", held)
	})
}

func leaderProcess(b *testing.B, env *Cluster) *sandbox.Process {
	b.Helper()
	pod, err := env.Leader(b.Context())
	Must(b, err)
	return env.PodProcess(sandbox.UsherNamespace, pod)
}

func cpuTime(b *testing.B, process *sandbox.Process) (total time.Duration) {
	b.Helper()
	threads, err := procfs.AllThreads(process.PID())
	Must(b, err)
	for _, thread := range threads {
		stat, err := thread.Schedstat()
		Must(b, err)
		total += time.Duration(stat.RunningNanoseconds)
	}
	return total
}

// relay is a queue with one slot, whose runs the benchmark ends itself while Tekton's controller is stopped.
type relay struct {
	*Space

	b       *testing.B
	writes  chan write
	running int
}

// write is a watch event.
type write struct {
	run types.NamespacedName
	at  time.Time
}

func relayRun(n int) string { return fmt.Sprint("relay-", n) }

// newRelay submits enough runs for n handovers.
func newRelay(b *testing.B, s *Space, n int, build func(name string) *Builder) *relay {
	b.Helper()
	for i := range n + 1 {
		s.Submit(build(relayRun(i)).Label("relay=yes"))
	}
	Eventually(b, func() error { return Unless(!s.Get(relayRun(0)).Held(), "usher still holds the first run") })
	r := &relay{Space: s, b: b, writes: make(chan write, 4*n)}
	informer := kube.NewInformer(s.Client, cluster.PipelineRuns.WithLabels("relay=yes"), s.Name, nil)
	informer.OnChange(func(old, current *run.Run) {
		if old != nil && current != nil && (old.Finished() != current.Finished() || old.SpecStatus != current.SpecStatus) {
			r.writes <- write{current.Key(), time.Now()}
		}
	})
	Must(b, kube.Start(b.Context(), informer))
	return r
}

func (r *relay) await(name string) time.Time {
	r.b.Helper()
	select {
	case seen := <-r.writes:
		Must(r.b, Unless(seen.run.Name == name, "%s was written to; want %s", seen.run, name))
		return seen.at
	case <-time.After(*Patience):
		r.b.Fatalf("%s was not written to", name)
		return time.Time{}
	}
}

func (r *relay) patch(name string, op patch.Op, subresource ...string) {
	r.b.Helper()
	_, err := cluster.PipelineRuns.Patch(r.b.Context(), r.Client, r.Name, name, []patch.Op{op}, subresource...)
	Must(r.b, err)
}

// pause lets the cluster come to rest between two samples.
const pause = 100 * time.Millisecond

var succeeded = patch.AddJSON("/status",
	[]byte(`{"conditions":[{"type":"Succeeded","status":"True","lastTransitionTime":"2026-01-01T00:00:00Z"}]}`))

// handOver ends the running run. It returns the time from that watch event to the one of the next run's release.
func (r *relay) handOver() time.Duration {
	r.b.Helper()
	time.Sleep(pause)
	r.patch(relayRun(r.running), succeeded, "status")
	freed := r.await(relayRun(r.running))
	r.running++
	return r.await(relayRun(r.running)).Sub(freed)
}

// startByHand is what a handover costs at the least: one patch, from its request to its watch event.
func (r *relay) startByHand() time.Duration {
	r.b.Helper()
	time.Sleep(pause)
	sent := time.Now()
	r.patch(relayRun(r.running), patch.Remove(run.StatusPath))
	r.running++
	return r.await(relayRun(r.running - 1)).Sub(sent)
}

func repeat(n int, measure func() time.Duration) (taken samples) {
	for range n {
		taken = append(taken, measure())
	}
	return taken
}
