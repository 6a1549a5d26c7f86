package clustertest

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers"
	controller "github.com/tekton-usher/usher/controllers/concurrency"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/waiting"
)

// leader is what a failover loses.
type leader struct {
	Controller *controller.Controller
	// Jobs are the background jobs that have yet to run, oldest first.
	Jobs []Job
	// Lanes is nil unless InBackground has been called.
	Lanes *controller.Lanes

	due    sets.Set[string]
	timers map[string]time.Time
}

// Job is a request of the controller's, with the recording of its result.
type Job struct {
	Lane controller.Lane
	Run  func()
}

// inSteps is the controller.Background that runs nothing by itself.
type inSteps struct{ *Cluster }

func (s inSteps) Add(lane controller.Lane, job func()) { s.Jobs = append(s.Jobs, Job{lane, job}) }

func (s inSteps) IsBusy(lane controller.Lane) bool {
	return slices.ContainsFunc(s.Jobs, func(job Job) bool { return job.Lane == lane })
}

// sleepless keeps a rule that is slow on this machine from moving the fake clock.
type sleepless struct{ clock.Clock }

func (sleepless) Sleep(time.Duration) {}

// InBackground brings a leader whose jobs run side by side, as the real one's do.
func (c *Cluster) InBackground() *Cluster {
	c.Lanes = &controller.Lanes{}
	c.FailOver()
	return c
}

// FailOver brings a leader that remembers nothing, and whose informers have just listed.
func (c *Cluster) FailOver() {
	for _, resource := range []interface{ restart() }{
		c.Namespaces, c.Controls, c.Runs, c.Pods, c.AssistantPods, c.Pipelines, c.Fetches, c.Quotas,
	} {
		resource.restart()
	}
	var background controller.Background = inSteps{c}
	if c.Lanes != nil {
		background = c.Lanes
	}
	c.leader = leader{Lanes: c.Lanes, due: sets.New[string](), timers: map[string]time.Time{}}
	c.Controller = controller.New(c.Env, api{c}, api{c}, background, flowcontrol.NewFakeAlwaysRateLimiter())
	inOrder := func(stored func(old, current *run.Run)) { c.Runs.onWatch = append(c.Runs.onWatch, stored) }
	c.Controller.FollowCreations(inOrder, c.Runs.watchChanges)
	c.Controller.Lead(controller.Watches{
		Namespaces: c.Namespaces.watchChanges, Runs: c.Runs.watchChanges, Pods: c.Pods.watchChanges, AssistantPods: c.AssistantPods.watchChanges,
		Definitions: c.Pipelines.watchChanges, Requests: c.Fetches.watchChanges, Quotas: c.Quotas.watchChanges,
		Controls: func(edited func(string)) { c.Controls.watchChanges(func(_, _ *concurrency.Index) { edited("") }) },
		Settings: func(func()) {},
	}, func(key string) { c.locked(func() { c.due.Insert(key) }) })
}

func (c *Cluster) context() context.Context { return logr.NewContext(c.T.Context(), logr.Discard()) }

// TakeDue empties the work queue, and returns the keys that a watch or a timer has put there.
func (c *Cluster) TakeDue() (keys []string) {
	c.locked(func() {
		for key, at := range c.timers {
			if !at.After(c.Now()) {
				c.due.Insert(key)
				delete(c.timers, key)
			}
		}
		keys, c.due = sets.List(c.due), sets.New[string]()
	})
	return keys
}

// Work reconciles the keys that are due, and waits for no job. It reports whether there were any.
func (c *Cluster) Work() bool {
	keys := c.TakeDue()
	for _, key := range keys {
		result, err := c.Controller.Reconcile(c.context(), controllers.Key("", key))
		if err != nil {
			c.T.Fatal(err)
		}
		if delete(c.timers, key); result.RequeueAfter > 0 {
			c.timers[key] = c.Now().Add(result.RequeueAfter)
		}
	}
	return len(keys) > 0
}

// Next is when the controller has asked for its next pass, or zero.
func (c *Cluster) Next() time.Time {
	if len(c.timers) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(slices.Collect(maps.Values(c.timers)), time.Time.Compare)
}

// RunJobs returns once no job is left.
func (c *Cluster) RunJobs() {
	if c.Lanes != nil {
		c.Lanes.Wait()
	}
	jobs := c.Jobs
	c.Jobs = nil
	for _, job := range jobs {
		job.Run()
	}
}

// Step is one round of passes and jobs. It returns the starts and cancels, which Tekton has then acted on.
func (c *Cluster) Step() (decided []Write, hasWorked bool) {
	hasWorked = c.Work()
	c.RunJobs()
	for _, write := range c.TakeWrites() {
		switch write.Verb() {
		case "note":
			continue
		case "start":
			c.Resolve(write.After.Name)
		case "cancel":
			if c.scriptOf(write.After.Name) == nil {
				c.Finish(write.After.Name)
			}
		}
		decided = append(decided, write)
	}
	return decided, hasWorked
}

// TakeWrites returns the writes since the last call.
func (c *Cluster) TakeWrites() (writes []Write) {
	c.locked(func() { writes, c.writes = c.writes, nil })
	return writes
}

// Settle takes steps until nothing more is due within a millisecond.
func (c *Cluster) Settle() (decided []Write) {
	for c.RunJobs(); ; {
		writes, hasWorked := c.Step()
		decided = append(decided, writes...)
		switch next := c.Next(); {
		case hasWorked, len(writes) > 0:
		case next.IsZero() || next.Sub(c.Now()) > time.Millisecond:
			return decided
		default:
			c.Clock.SetTime(next)
		}
	}
}

// Want plays, and takes the names of the runs that start. Any other decision has a minus before the name.
func (c *Cluster) Want(want ...string) {
	c.T.Helper()
	var got []string
	for _, write := range c.Play() {
		got = append(got, map[bool]string{false: "-"}[write.Starts()]+write.After.Name)
	}
	if !slices.Equal(got, want) {
		c.T.Fatalf("got %q; want %q", got, want)
	}
}

// Waits are those of the latest decisions.
func (c *Cluster) Waits() (waits []waiting.Wait) {
	for _, queues := range c.Controller.Queues() {
		waits = append(waits, queues.Waits()...)
	}
	return waits
}

// Groups are those of the latest decisions.
func (c *Cluster) Groups() (groups []*waiting.Group) {
	for _, queues := range c.Controller.Queues() {
		groups = append(groups, queues.Groups()...)
	}
	return groups
}

// WantWhy takes a part of what the run is said to wait for.
func (c *Cluster) WantWhy(name, part string) {
	c.T.Helper()
	for _, wait := range c.Waits() {
		if wait.Run.Name != name {
			continue
		}
		if !strings.Contains(wait.Why(), part) {
			c.T.Fatalf("%s is %s; want %q", name, wait.Why(), part)
		}
		return
	}
	c.T.Fatalf("%s does not wait", name)
}

// Announce is a round of the announcer. It returns the runs whose waiting lines it has written.
func (c *Cluster) Announce() (told []*run.Run) {
	c.Controller.Announce(c.context())
	c.RunJobs()
	for _, write := range c.TakeWrites() {
		told = append(told, write.After)
	}
	return told
}

// Line is the run's waiting annotation.
func (c *Cluster) Line(name string) string {
	return c.Run(name).Annotations[v1alpha1.AnnotationWaiting]
}

// Status is a control's, after a round of the reporter.
func (c *Cluster) Status(control string) v1alpha1.ControlStatus {
	c.Controller.Report(c.context())
	return c.storedStatus(control)
}

// LiveView sets the cluster's runs against some controls, as the command line and the webhook do.
func (c *Cluster) LiveView(controls *concurrency.Index) *intake.View {
	partition := intake.Partition{Index: controls.At(c.Now()), Tekton: api{c}.Tekton()}
	for _, ns := range c.Namespaces.All() {
		partition.Namespaces = append(partition.Namespaces, intake.Namespace{Name: ns.Name, Labels: ns.Labels})
	}
	return intake.New(intake.Options{Holds: c.Env.Config.Scope.Holds, SourceIsLive: true}).View(api{c}, partition, c.Now())
}
