package bench_test

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"testing"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
)

const stored, handovers = 5000, 100

// BenchmarkScale stops Tekton's controller, whose work on 5,000 new runs would be measured too.
func BenchmarkScale(b *testing.B) {
	env := start(b)
	s := governedSpace(b, env)
	addWork(b, env.Space(b))
	env.Process("tekton-controller").Freeze()
	// Small runs go first: the quicker a patch is, the more usher's own part shows.
	ours := newRelay(b, s, handovers, func(name string) *Builder { return governed(b, name, small) })
	plain := newRelay(b, env.Space(b, PlainTekton), handovers, func(name string) *Builder { return governed(b, name, small).UserPending() })
	storeQueue(b, s, governed(b, "waits", medium), handovers+1, stored-1)
	awaitHeld(b, env, stored+handovers)
	compareWithOnePatch(b, "handover with 5,000 waiting", ours, plain)
	measureController(b, env)
}

func compareWithOnePatch(b *testing.B, what string, ours, plain *relay) {
	b.Helper()
	var taken, floor samples
	before, linesBefore := settledWrites(b, ours.Cluster), linesWritten(b, ours.Cluster)
	for range handovers {
		taken, floor = append(taken, ours.handOver()), append(floor, plain.startByHand())
	}
	compare(what+" / one patch", taken, floor, 2.5)
	note(what+": waiting lines written meanwhile", "%d", linesWritten(b, ours.Cluster)-linesBefore)
	moved := settledWrites(b, ours.Cluster).since(before)
	judge(what+": writes for 100", fmt.Sprintf("%d patches, %d Events", moved.runs, moved.events), "one patch each", moved.runs == handovers)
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
	note("memory: controller that saw the runs arrive", "%s", largest(b, env, "controller"))
	// The informer starts with the runs already there, so the controller does too.
	env.Scale(b, "controller", 0)
	env.Scale(b, "controller", 1)
	awaitHeld(b, env, stored)
	settledWrites(b, env)
	ours, ourHeap := largest(b, env, "controller"), mebibytes(env.Metric(b, "controller", "go_gc_heap_live_bytes"))>>20

	note("memory: controller", "%s, %s live heap", ours, ourHeap)
	for _, kind := range []string{"plain", "transforming"} {
		pid, ready := startPeer(b, "informer", env.Kubeconfig, kind)
		var cached, theirHeap int
		_, err := fmt.Sscan(ready, &cached, &theirHeap)
		Must(b, err)
		Must(b, Unless(cached >= stored, "the informer has %d runs", cached))
		theirs := memoryOf(b, pid)
		note("memory: "+kind+" informer", "%s, %s live heap", theirs, mebibytes(theirHeap>>20))
		note("memory: controller / "+kind+" informer, resident", "%.2f", float64(ours.resident)/float64(theirs.resident))
	}
}
