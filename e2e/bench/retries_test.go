package bench_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/run"
)

// These have Tekton at its defaults: 20 requests a second, and two workers for each controller and resolver. An outage is a length of time.

func submitMany(s *Space, n int, build func(*Builder) *Builder) {
	for i := range n {
		s.Submit(build(PipelineRun(fmt.Sprint("run-", i))))
	}
}

// awaitFetched returns how long it took until n requests had their data.
func awaitFetched(b *testing.B, s *Space, n int) time.Duration {
	b.Helper()
	began := time.Now()
	Eventually(b, func() error {
		fetched := 0
		for _, r := range List(s, resolutionapi.Requests) {
			if r.Fetched {
				fetched++
			}
		}
		return Unless(fetched >= n, "%d of %d are fetched", fetched, n)
	})
	return time.Since(began)
}

func BenchmarkRetryOutage(b *testing.B) {
	const runs = 40
	env := start(b)
	for _, fault := range []origin.Fault{origin.Drop, http.StatusTooManyRequests} {
		s, from := env.Space(b), env.StartOrigin(b, "http")
		s.Await(s.Submit(PipelineRun("before").RemoteTask(from.Ref("task"))).Name, Succeeded)
		before, outage := from.Requests(), time.After(time.Minute)
		Must(b, from.Set(b.Context(), fault))
		submitMany(s, runs, func(run *Builder) *Builder { return run.RemoteTask(from.Ref("task")) })
		<-outage
		requests, returned := float64(from.Requests()-before)/runs, time.Now()
		Must(b, from.Set(b.Context(), origin.Healthy))
		fetched := awaitFetched(b, s, runs+1)
		for i := range runs {
			s.Await(fmt.Sprint("run-", i), Succeeded)
		}
		took, what := time.Since(returned), fmt.Sprintf("%d runs in an outage of a minute (%s)", runs, fault)
		judge(what+": requests a run", fmt.Sprintf("%.2f", requests), "at most 4: three, and the probes", requests <= 4)
		judge(what+": all have succeeded after", fmt.Sprintf("%s, fetched after %s", short(took), short(fetched)), "30s", took <= 30*time.Second)
	}
}

func BenchmarkRetryHang(b *testing.B) {
	var took []time.Duration
	for _, labels := range [][]string{nil, {PlainTekton}} {
		b.Run(fmt.Sprint(labels), func(b *testing.B) {
			env := start(b)
			careless, other, hanging := env.Space(b, labels...), env.Space(b, labels...), env.StartOrigin(b, "http")
			Must(b, hanging.Set(b.Context(), origin.Hang))
			later := time.After(75 * time.Second)
			submitMany(careless, 48, func(run *Builder) *Builder { return run.RemoteTask(hanging.Ref("task")) })
			<-later
			other.Submit(PipelineRun("healthy").RemoteTask(env.StartOrigin(b, "http").Ref("task")))
			took = append(took, awaitFetched(b, other, 1))
		})
	}
	if len(took) == 2 {
		within("A healthy fetch 75 s after 48 runs began to hang, beside plain Tekton", samples{took[0]}, samples{took[1]}, 1.05)
	}
}

func BenchmarkRetryNeighbour(b *testing.B) {
	const runs, fetchedTasks = 20, 5
	env := start(b)
	own, up, down := env.Space(b), env.StartOrigin(b, "http"), env.StartOrigin(b, "http")
	timed := func(name string) (taken samples) {
		for i := range 5 {
			began := time.Now()
			own.Await(own.Submit(PipelineRun(fmt.Sprint(name, i)).Then("second", "work").Then("third", "second")).Name, Succeeded)
			taken = append(taken, time.Since(began))
		}
		return taken
	}
	alone, neighbour := timed("alone-"), env.Space(b)
	Must(b, down.Set(b.Context(), origin.Refuse))
	submitMany(neighbour, runs, func(run *Builder) *Builder {
		run.Spec.PipelineSpec.Tasks = nil
		for i := range fetchedTasks + 1 {
			from := map[bool]Origin{true: up, false: down}[i < fetchedTasks]
			run.Spec.PipelineSpec.Tasks = append(run.Spec.PipelineSpec.Tasks,
				pipelinev1.PipelineTask{Name: fmt.Sprint("task-", i), TaskRef: &pipelinev1.TaskRef{ResolverRef: from.Ref("task")}})
		}
		return run
	})
	Eventually(b, func() error {
		settled := 0
		for _, r := range List(neighbour, resolutionapi.Requests) {
			if record, found := r.Record(); found && r.Outcome() == run.Unfinished && time.Since(record.First) > 10*time.Second {
				settled++
			}
		}
		return Unless(settled == runs, "%d runs have been in retry for 10 s", settled)
	})
	compare(fmt.Sprintf("A run of 3 tasks beside %d runs in retry that have %d Tasks each, and alone", runs, fetchedTasks),
		timed("beside-"), alone, 1.5)
}
