package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tekton-usher/usher/e2e/cases"
	"github.com/tekton-usher/usher/e2e/history"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// outcome is what the cluster showed, and whether that is the right result.
type outcome struct {
	text  string
	right bool
}

// grace is how long a claim is given to go, and a pod to be scheduled.
const grace = 12 * time.Second

var plays = []struct {
	name string
	// perRun needs coschedule: pipelineruns.
	perRun bool
	play   func(context.Context, *stage) outcome
}{
	{"Two workspaces, one claim", false, sharedClaim},
	{"A node is cordoned mid-run", false, cordonedNode},
	{"A newer run arrives", false, supersededRun},
	{"Four deploys at once", false, queue},
	{"Two runs deploy and test", false, lockOverTasks},
	{"One team floods the queue", false, flood},
	{"A running run is deleted", true, deletedRun},
	{"A claim is deleted", false, deletedClaim},
	{"Origin down for 20 s", false, flakyOrigin},
}

func sharedClaim(ctx context.Context, s *stage) outcome {
	stuck := func() bool {
		assistants := list(ctx, s, cluster.Assistants)
		return slices.ContainsFunc(list(ctx, s, cluster.TaskPods), func(pod *workload.Pod) bool {
			return pod.AwaitsAssistant() && !slices.ContainsFunc(assistants, func(a *workload.Assistant) bool { return a.Name == pod.Assistant })
		})
	}
	r := s.await(ctx, s.create(ctx, cases.SharedClaim), stuck)
	if stuck() {
		return outcome{text: "Pending, no such assistant"}
	}
	return outcome{r.Reason, r.Outcome == run.Succeeded}
}

func cordonedNode(ctx context.Context, s *stage) outcome {
	for _, name := range []string{"a", "b"} {
		s.err = errors.Join(s.err, s.AddNode(ctx, sandbox.Node{Name: name}.InPool(s.namespace)))
	}
	name, node := s.create(ctx, strings.ReplaceAll(cases.CordonedNode, "POOL", s.namespace)), ""
	s.await(ctx, name, func() bool {
		for _, pod := range list(ctx, s, cluster.TaskPods) {
			node = pod.Node
		}
		return node != ""
	})
	s.kubectl(ctx, "", "cordon", node)
	r := s.await(ctx, name, func() bool {
		return slices.ContainsFunc(list(ctx, s, cluster.TaskPods), func(pod *workload.Pod) bool {
			return pod.Refusal != "" && time.Since(pod.Created) > grace
		})
	})
	if !r.Finished() {
		return outcome{text: "Pending, beside a cordon"}
	}
	return outcome{r.Reason + " on another node", r.Outcome == run.Succeeded}
}

func supersededRun(ctx context.Context, s *stage) outcome {
	s.create(ctx, cases.SupersededRun)
	first, second := s.await(ctx, "first", nil), s.await(ctx, "second", nil)
	return outcome{fmt.Sprintf("old %s, new %s", first.Reason, second.Reason), first.Reason == "Cancelled" && second.Outcome == run.Succeeded}
}

func queue(ctx context.Context, s *stage) outcome {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	recorder, err := history.Record(ctx, s.client, s.namespace)
	s.err = errors.Join(s.err, err)
	last := s.await(ctx, s.create(ctx, cases.Queue), nil)
	peaks, order := recorder.History().Peaks(func(r *run.Run) string { return string(r.Kind) })
	peak, starts := peaks[string(run.PipelineRun)], order[string(run.PipelineRun)]
	if peak == 1 && slices.IsSorted(starts) {
		return outcome{"1 at a time, in order", len(starts) == 4 && last.Outcome == run.Succeeded}
	}
	return outcome{text: fmt.Sprint(peak, " at a time")}
}

func lockOverTasks(ctx context.Context, s *stage) outcome {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	recorder, err := history.Record(ctx, s.client, s.namespace)
	s.err = errors.Join(s.err, err)
	s.create(ctx, cases.LockOverTasks)
	a, b := s.await(ctx, "a", nil), s.await(ctx, "b", nil)
	_, order := recorder.History().Peaks(func(r *run.Run) string { return string(r.Kind) })
	if starts := order[string(run.TaskRun)]; slices.Index(starts, "b-deploy") < slices.Index(starts, "a-test") {
		return outcome{text: "b deploys before a has tested"}
	}
	return outcome{"a deploys and tests, then b", a.Outcome == run.Succeeded && b.Outcome == run.Succeeded}
}

func flood(ctx context.Context, s *stage) outcome {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	recorder, err := history.Record(ctx, s.client, s.namespace)
	s.err = errors.Join(s.err, err)
	newcomer := s.await(ctx, s.create(ctx, cases.Flood), nil).Name
	peaks, order := recorder.History().Peaks(func(r *run.Run) string { return string(r.Kind) })
	peak, turn := peaks[string(run.PipelineRun)], slices.Index(order[string(run.PipelineRun)], newcomer)+1
	return outcome{fmt.Sprintf("%d at a time, other team's is no. %d", peak, turn), peak == 2 && turn > 0 && turn <= 3}
}

func deletedRun(ctx context.Context, s *stage) outcome {
	name := s.create(ctx, cases.TemplateClaims)
	s.await(ctx, name, func() bool {
		return slices.ContainsFunc(list(ctx, s, cluster.TaskPods), (*workload.Pod).Scheduled)
	})
	made := len(list(ctx, s, volumeapi.Claims))
	s.kubectl(ctx, "", "delete", "pipelinerun", name)
	if s.within(ctx, grace, func() bool { return len(list(ctx, s, volumeapi.Claims)) == 0 }) {
		return outcome{display.Count(made, "claim") + " gone", made == 2}
	}
	return outcome{text: display.Count(len(list(ctx, s, volumeapi.Claims)), "claim") + " leaked"}
}

func deletedClaim(ctx context.Context, s *stage) outcome {
	s.await(ctx, s.create(ctx, cases.TemplateClaims), nil)
	s.within(ctx, grace, func() bool { return len(list(ctx, s, cluster.Assistants)) == 0 })
	claims := list(ctx, s, volumeapi.Claims)
	if len(claims) == 0 {
		return outcome{text: "no claim was made"}
	}
	name := claims[0].Name
	has := func(condition func(*volumes.Claim) bool) bool {
		return slices.ContainsFunc(list(ctx, s, volumeapi.Claims), func(c *volumes.Claim) bool { return c.Name == name && condition(c) })
	}
	// Kubernetes puts the finalizer back, which is why this order fails.
	s.kubectl(ctx, "", "patch", "pvc", name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	s.within(ctx, grace, func() bool { return has(func(c *volumes.Claim) bool { return len(c.Finalizers) > 0 }) })
	s.kubectl(ctx, "", "delete", "pvc", name, "--wait=false")
	if !s.within(ctx, grace, func() bool { return !has((*volumes.Claim).Terminating) }) {
		return outcome{text: "stuck Terminating"}
	}
	pods := len(strings.Fields(s.kubectl(ctx, "", "get", "pods", "-o", "name")))
	return outcome{"gone, " + display.Count(pods, "pod") + " kept", pods == 2}
}

func flakyOrigin(ctx context.Context, s *stage) outcome {
	server, err := origin.Start(ctx, origin.FilesIn(cluster.TektonV1).HTTP())
	if s.err = errors.Join(s.err, err); s.err != nil {
		return outcome{}
	}
	defer server.Close()
	s.err = server.Set(ctx, origin.Refuse)
	name := s.create(ctx, strings.Replace(cases.FlakyOrigin, cases.FlakyOriginURL, server.URL(), 1))
	back := time.Now().Add(20 * time.Second)
	s.await(ctx, name, func() bool { return time.Now().After(back) })
	s.err = errors.Join(s.err, server.Set(ctx, origin.Healthy))
	r, requests := s.await(ctx, name, nil), list(ctx, s, resolutionapi.Requests)
	if r.Outcome != run.Succeeded || len(requests) == 0 {
		return outcome{text: r.Reason}
	}
	return outcome{fmt.Sprintf("%s, attempt %d", r.Reason, requests[0].Attempt()), true}
}
