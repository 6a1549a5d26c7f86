package bench_test

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
)

const stored, handovers = 5000, 50

// BenchmarkScale stops Tekton's controller, whose work on 5,000 new runs would be measured too, and ends runs in its place.
func BenchmarkScale(b *testing.B) {
	env := start(b)
	s, plain := governedSpace(b, env), env.Space(b, PlainTekton)
	env.Process("tekton-controller").Kill()
	// Small runs go first: the quicker a patch is, the more usher's own part shows.
	for n := range handovers + 1 {
		s.Submit(governed(b, fmt.Sprint("front-", n), small))
		plain.Submit(governed(b, fmt.Sprint("front-", n), small).UserPending())
	}
	fill := func(from, to int) {
		var creators errgroup.Group
		creators.SetLimit(4)
		for n := from; n < to; n++ {
			builder := governed(b, fmt.Sprint("run-", n), medium)
			creators.Go(func() error {
				_, err := builder.Create(b.Context(), env.Client, s.Name)
				return err
			})
		}
		Must(b, creators.Wait())
	}
	fill(0, stored/10)
	warm := largest(b, env, "webhook")
	fill(stored/10, stored)
	Eventually(b, func() error {
		held := env.Metric(b, "controller", `usher_runs_held{kind="PipelineRun"}`)
		return Unless(held == stored+handovers, "%v runs wait", held)
	})
	measureHandovers(b, env, s, plain)

	hook := largest(b, env, "webhook")
	judge("memory: webhook at 500 and 5,000 runs", fmt.Sprintf("%s and %s resident", warm.resident, hook.resident), "no growth", hook.resident <= warm.resident+warm.resident/10)
	measureController(b, env)
}

func measureHandovers(b *testing.B, env *Cluster, s, plain *Space) {
	b.Helper()
	type sighting struct {
		run *run.Run
		at  time.Time
	}
	sightings, store := make(chan sighting, 4*handovers), kube.NewInformer(env.Client, cluster.PipelineRuns, "", nil)
	store.OnChange(func(old, current *run.Run) {
		if old != nil && current != nil {
			sightings <- sighting{current, time.Now()}
		}
	})
	Must(b, kube.Start(b.Context(), store))
	await := func(space *Space, name string) time.Time {
		select {
		case seen := <-sightings:
			Must(b, Unless(seen.run.Key() == types.NamespacedName{Namespace: space.Name, Name: name}, "%s was written to; want %s", seen.run.Key(), name))
			return seen.at
		case <-time.After(*Patience):
			b.Fatalf("%s was not written to", name)
			return time.Time{}
		}
	}
	write := func(space *Space, name string, op patch.Op, subresource ...string) {
		_, err := cluster.PipelineRuns.Patch(b.Context(), env.Client, space.Name, name, []patch.Op{op}, subresource...)
		Must(b, err)
	}
	var ours, floor samples
	before, pause := settledWrites(b, env), time.Tick(200*time.Millisecond)
	for n := range handovers {
		current, next := fmt.Sprint("front-", n), fmt.Sprint("front-", n+1)
		<-pause
		write(s, current, patch.AddJSON("/status", []byte(`{"conditions":[{"type":"Succeeded","status":"True","lastTransitionTime":"2026-01-01T00:00:00Z"}]}`)), "status")
		freed := await(s, current)
		ours = append(ours, await(s, next).Sub(freed))

		<-pause
		sent := time.Now()
		write(plain, current, patch.Remove(run.StatusPath))
		floor = append(floor, await(plain, current).Sub(sent))
	}
	within("free slot to release / one patch, median", ours.median(), floor.median(), 3)
	moved := settledWrites(b, env).since(before)
	judge("writes: 50 moves of that queue", fmt.Sprintf("%d patches, %d Events", moved.runs, moved.events), "one patch each", moved.runs == handovers)
}

type mebibytes int

func (m mebibytes) String() string { return fmt.Sprint(int(m), " MiB") }

// memory is what the kernel says of a process. own leaves out the program's file, whose pages can be dropped and are shared.
type memory struct{ resident, own, peak mebibytes }

func (m memory) String() string {
	return fmt.Sprintf("%s resident, %s without the binary, %s at the peak", m.resident, m.own, m.peak)
}

func memoryOf(b *testing.B, pid int) memory {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	Must(b, err)
	field := func(name string) mebibytes {
		kibibytes, err := strconv.Atoi(string(regexp.MustCompile(name + `:\s+(\d+) kB`).FindSubmatch(status)[1]))
		Must(b, err)
		return mebibytes(kibibytes >> 10)
	}
	return memory{resident: field("VmRSS"), own: field("RssAnon"), peak: field("VmHWM")}
}

// largest is the memory of the replica that has the most.
func largest(b *testing.B, env *Cluster, component string) (most memory) {
	b.Helper()
	for _, pod := range env.Pods(b, component) {
		if m := memoryOf(b, env.PodProcess(sandbox.UsherNamespace, pod.Name).PID()); m.resident > most.resident {
			most = m
		}
	}
	return most
}

func liveHeap() uint64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func measureController(b *testing.B, env *Cluster) {
	b.Helper()
	note("memory: webhook", "%s", largest(b, env, "webhook"))
	note("memory: controller that saw the runs arrive", "%s", largest(b, env, "controller"))
	// The informer starts with the runs already there, so the controller does too.
	env.Scale(b, "controller", 0)
	env.Scale(b, "controller", 1)
	Eventually(b, func() error {
		return Unless(env.Metric(b, "controller", `usher_runs_held{kind="PipelineRun"}`) == stored, "the controller has not planned yet")
	})
	settledWrites(b, env)
	ours, ourHeap := largest(b, env, "controller"), mebibytes(env.Metric(b, "controller", "go_gc_heap_live_bytes"))>>20

	pid, ready := startPeer(b, "informer", env.Kubeconfig)
	var cached, theirHeap int
	_, err := fmt.Sscan(ready, &cached, &theirHeap)
	Must(b, err)
	Must(b, Unless(cached >= stored, "the informer has %d runs", cached))
	theirs := memoryOf(b, pid)
	note("memory: controller", "%s, %s live heap", ours, ourHeap)
	note("memory: plain informer", "%s, %s live heap", theirs, mebibytes(theirHeap>>20))
	ratio := float64(ours.resident) / float64(theirs.resident)
	judge("memory: controller / plain informer, resident", fmt.Sprintf("%s / %s = %.2f", ours.resident, theirs.resident, ratio), "at most 0.2", ratio <= 0.2)
}
