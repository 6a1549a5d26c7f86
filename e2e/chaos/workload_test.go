package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
)

const (
	sized = "strategy: Queue, capacity: {cpu: 4}, queue: {reserveAfter: 2s, fairShare: {label: shared}, "
	// The rules say what the annotations do, which is all that the checker knows.
	cpuRule = "{'cpu': annotations['" + v1alpha1.AnnotationRequestPrefix + "cpu']}"
)

// specs are each namespace's controls, and what an edit may turn them into.
var specs = map[string][]string{
	"queue":   {"strategy: Queue", "strategy: Queue, limit: 2, queue: {order: NewestFirst}", "strategy: Queue, mode: Audit"},
	"cancel":  {"strategy: Cancel", "strategy: GracefullyCancel, limit: 2", "strategy: Queue"},
	"finally": {"strategy: GracefullyCancel", "strategy: GracefullyStop", "strategy: Cancel"},
	"short":   {"strategy: Queue, queue: {maxLength: 1, timeout: 20s}", "strategy: Queue, queue: {maxLength: 2}"},
	"sized": {
		sized + "waitForQuota: true}", sized + `order: Priority, priority: "labels.shared == 'yes' ? 1 : 0"}, requests: "` + cpuRule + `"`,
	},
	"task": {"strategy: Queue, runKind: TaskRun", "strategy: Queue, runKind: TaskRun, limit: 2"},
}

func selecting(name, spec string) string {
	return "selector: {matchLabels: {control: " + name + "}}, groupBy: [group], " + spec
}

func (s *soak) spaces() []*Space { return slices.Concat(s.steady, s.edited) }

func (s *soak) furnish() {
	manifests := []string{ControlManifest("overall", "strategy: Queue, limit: 5")}
	for name, spec := range specs {
		manifests = append(manifests, ControlManifest(name, selecting(name, spec[0])))
	}
	for _, space := range s.spaces() {
		space.Create(strings.Join(manifests, "---\n"))
		mine := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: space.Name, Name: "mine"}, Spec: ClaimSpec()}
		space.Kubectl("create", "quota", "roomy", "--hard", "persistentvolumeclaims=1000")
		_, err := volumeapi.Claims.Create(s.t.Context(), env.Client, mine)
		Must(s.t, err)
	}
	shared := ControlManifest("shared", "selector: {matchLabels: {shared: 'yes'}}, strategy: Queue, scope: Cluster, limit: 3, "+
		"capacity: {cpu: 6}, queue: {fairShare: {}, reserveAfter: 10s}")
	s.steady[0].Create(strings.Replace(shared, "kind: ", "kind: Cluster", 1))
	env.AwaitStatus(s.t, "", "shared", "observed", func(v1alpha1.ControlStatus) bool { return true })
}

// submit sends the runs in bursts to one group, as a series of pushes would, until each fault has met some. It returns their number.
func (s *soak) submit(rng *rand.Rand) (n int) {
	tick := time.Tick(max(pace, shortest/time.Duration(*runs)))
	for n < *runs || s.untriedFaults.Load() > 0 {
		space, control, group := pick(rng, s.spaces()...), pick(rng, "queue", "sized", "cancel", "finally", "short", "task", "sized", "queue"),
			pick(rng, "a", "b")
		burst := 1 + rng.IntN(3)
		var superseded []string
		for i := range burst {
			n++
			b := s.build(rng, fmt.Sprint("run-", n), control).Label("control="+control, "group="+group)
			if willBeSuperseded := control == "cancel" && i < burst-1 && slices.Contains(s.steady, space); willBeSuperseded {
				s.create(space, b.Long())
				superseded = append(superseded, b.Name)
			} else {
				s.submitOne(rng, space, b)
			}
		}
		for _, name := range superseded {
			s.users.Go(func() { s.cancelOnceOverdue(space, name) })
		}
		for range burst {
			<-tick
		}
	}
	return n
}

// cancelOnceOverdue ends a superseded run that usher has not. A missed cancel shows only on a run that outlasts the checker's allowance.
func (s *soak) cancelOnceOverdue(space *Space, name string) {
	const margin = 5 * time.Second
	superseded := time.Now()
	for range time.Tick(time.Second) {
		r, err := cluster.PipelineRuns.Get(s.t.Context(), env.Client, space.Name, name)
		switch {
		case s.t.Context().Err() != nil, err == nil && (r.Finished() || r.SpecStatus.Cancels()):
			return
		case err == nil && s.cancelTerms().LastNoticed(time.Now()).After(times.Latest(superseded, r.Started).Add(margin)):
			_ = setStatus(s.t.Context(), r, run.Cancelled) // The next tick tries again.
		}
	}
}

func setStatus(ctx context.Context, r *run.Run, status run.Status) error {
	_, err := cluster.PipelineRuns.Patch(ctx, env.Client, r.Namespace, r.Name, []patch.Op{
		patch.IfUnchanged(r.ResourceVersion), patch.Add(run.StatusPath, string(status)),
	})
	return err
}

func (s *soak) create(space *Space, b *Builder) {
	s.insist("create "+b.Name, func(ctx context.Context) error {
		_, err := b.Create(ctx, env.Client, space.Name)
		return client.IgnoreAlreadyExists(err)
	})
}

func (s *soak) build(rng *rand.Rand, name, control string) *Builder {
	b := PipelineRun(name)
	switch control {
	case "task":
		b = TaskRun(name)
	case "finally":
		b.Finally()
	}
	seconds, shared := pick(rng, 0.1, 0.5, 1, 3), pick(rng, "yes", "no", "no", "no", "no")
	if shared == "yes" {
		b.Annotate(v1alpha1.AnnotationPriority + "=1")
	}
	b.Seconds(seconds).Label("shared="+shared).
		Annotate(sandbox.StopSeconds+"="+pick(rng, "0", "3"), sandbox.Fail+"="+pick(rng, "true", "false", "false", "false"))
	b.Annotate(v1alpha1.AnnotationRequestPrefix + "cpu=" + pick(rng, "1", "2", "3", "4", "1", "2", "3", "5"))
	switch rng.IntN(8) {
	case 0, 1:
		b.Template("data").Annotate(v1alpha1.AnnotationCleanup + "=" + pick(rng, "OnCompletion", "OnCompletion", "OnSuccess", "Never"))
		if control != "task" {
			b.Class(sandbox.DiskStorage).Then("next", "work")
		}
	case 2, 3:
		b.RemoteTask(Remote("http", "url="+s.origin.URL()+"/task.yaml"))
	case 4:
		if control != "task" {
			b.Claim("source", "mine").Claim("cache", "mine").Annotate(v1alpha1.AnnotationCleanup + "=OnCompletion")
		}
	case 5:
		if rng.IntN(2) == 0 {
			b.NeedsSecret("missing").Template("data").Annotate(v1alpha1.AnnotationCleanup + "=OnCompletion")
		}
	}
	return b
}

// submitOne creates a run, and now and then has its user come back to it.
func (s *soak) submitOne(rng *rand.Rand, space *Space, b *Builder) {
	resource, later := cluster.PipelineRuns, time.Duration(rng.IntN(4000))*time.Millisecond
	var change func(context.Context, *run.Run) error
	switch action := rng.IntN(16); {
	case b.Labels["control"] == "task":
	case action == 0:
		b.UserPending()
		change = func(ctx context.Context, r *run.Run) error {
			if !r.UserPending() {
				return nil
			}
			return setStatus(ctx, r, run.StatusNone)
		}
	case action == 1:
		cancel := pick(rng, run.Cancelled, run.CancelledRunFinally)
		change = func(ctx context.Context, r *run.Run) error {
			if r.Finished() || r.SpecStatus.Cancels() {
				return nil
			}
			return setStatus(ctx, r, cancel)
		}
	case action == 2:
		change = func(ctx context.Context, r *run.Run) error {
			return resource.Delete(ctx, env.Client, r.Namespace, r.Name, metav1.Preconditions{})
		}
	case action == 3:
		change = func(_ context.Context, r *run.Run) error {
			if len(r.Workspaces) > 0 {
				return nil // An orphaned claim would stay, as its user wishes.
			}
			_, err := space.Try("", "delete", "pipelinerun", r.Name, "--cascade=orphan", "--wait=false", "--ignore-not-found")
			return err
		}
	case action == 4 && b.Labels["control"] == "finally":
		b.Spec.Status = pipelinev1.PipelineRunSpecStatusCancelledRunFinally
	}
	s.create(space, b)
	if change == nil {
		return
	}
	s.users.Go(func() {
		time.Sleep(later)
		s.insist("change "+b.Name, func(ctx context.Context) error {
			r, err := resource.Get(ctx, env.Client, space.Name, b.Name)
			if err == nil {
				err = change(ctx, r)
			}
			return client.IgnoreNotFound(err)
		})
	})
}

// cancelOversized ends the runs that ask for more than the whole capacity. Usher would wait five minutes for a correction of the control.
func (s *soak) cancelOversized() {
	for _, space := range s.spaces() {
		s.insist("cancel the oversized runs of "+space.Name, func(ctx context.Context) error {
			for _, r := range List(space, cluster.PipelineRuns) {
				isOversized := r.Labels["control"] == "sized" && r.Annotations[v1alpha1.AnnotationRequestPrefix+"cpu"] == "5"
				if !isOversized || !r.Held() {
					continue
				}
				if err := setStatus(ctx, r, run.Cancelled); err != nil {
					return err
				}
			}
			return nil
		})
	}
}
