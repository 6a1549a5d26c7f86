// Package events tells users what usher did, in Kubernetes Events.
//
// client-go's recorder drops Events in a burst and repeats them after a restart.
// Here an Event's name follows from its subject and what it says, so each is
// written once, however often a reconciler comes to the same conclusion.
package events

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

const (
	component  = "usher"
	maxMessage = 1024
	maxTries   = 12
	// memory matches how long the API server keeps an Event, so that a lasting finding is made again.
	memory = time.Hour
)

// Event is one thing to tell.
type Event struct {
	About   corev1.ObjectReference
	Warning bool
	Reason  Reason
	Message string

	// recordedAt keeps an Event that is written late in its place among the others.
	recordedAt time.Time
}

// AboutRun refers to a run.
func AboutRun(r *run.Run) corev1.ObjectReference { return AboutOwner(r.Namespace, r.AsOwner()) }

// AboutOwner refers to a run that is known only as an owner. Write adds the API version that the cluster serves.
func AboutOwner(namespace string, owner run.Owner) corev1.ObjectReference {
	return corev1.ObjectReference{Kind: string(owner.Kind), Namespace: namespace, Name: owner.Name, UID: owner.UID}
}

func (e Event) name() string {
	return fmt.Sprintf("%s.%.16x", component, sha256.Sum256([]byte(string(e.About.UID)+string(e.Reason)+e.Message)))
}

// Write stores the Event now, unless it is already there.
func Write(ctx context.Context, c *kube.Client, e Event) (err error) {
	if e.About.APIVersion == "" {
		if e.About.APIVersion, err = c.APIVersion(ctx, cluster.Tekton); err != nil {
			return err
		}
	}
	at := metav1.NewTime(cmp.Or(e.recordedAt, time.Now()))
	event := &corev1.Event{
		ObjectMeta:          metav1.ObjectMeta{Namespace: e.About.Namespace, Name: e.name()},
		InvolvedObject:      e.About,
		Type:                corev1.EventTypeNormal,
		Reason:              string(e.Reason),
		Message:             display.Truncate(display.Printable(e.Message), maxMessage),
		Source:              corev1.EventSource{Component: component},
		ReportingController: component,
		FirstTimestamp:      at,
		LastTimestamp:       at,
		Count:               1,
	}
	if e.Warning {
		event.Type = corev1.EventTypeWarning
	}
	var options metav1.CreateOptions
	if c.IsDryRun() {
		options.DryRun = []string{metav1.DryRunAll}
	}
	_, err = c.Core.Events(event.Namespace).Create(ctx, event, options)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// Recorder writes Events in the background, so that no decision waits for one.
type Recorder struct {
	client *kube.Client
	queue  workqueue.TypedRateLimitingInterface[Event]
	told   *cache.Expiring
	pace   pace
}

// NewRecorder returns a recorder, which writes once it is started.
func NewRecorder(c *kube.Client) *Recorder {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[Event](100*time.Millisecond, 30*time.Second)
	fair := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[Event]{Queue: newFairQueue()})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[Event]{Queue: fair})
	queue := workqueue.NewTypedRateLimitingQueueWithConfig(backoff, workqueue.TypedRateLimitingQueueConfig[Event]{DelayingQueue: delaying})
	return &Recorder{client: c, queue: queue, told: cache.NewExpiring(), pace: pace{limiters: lru.New(pacedNamespaces)}}
}

// Record queues an Event, unless it was recorded lately.
func (r *Recorder) Record(e Event) {
	if _, told := r.told.Get(e.name()); told {
		return
	}
	r.told.Set(e.name(), struct{}{}, memory)
	e.Message, e.recordedAt = display.Truncate(e.Message, maxMessage), time.Now()
	r.queue.AddAfter(e, r.pace.delayOf(e))
}

// Start writes until ctx ends.
func (r *Recorder) Start(ctx context.Context) error {
	context.AfterFunc(ctx, r.queue.ShutDown)
	// What was decided just before a shutdown is still worth telling.
	writing, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(2*time.Second, stop) })
	for {
		e, closed := r.queue.Get()
		if closed {
			return nil
		}
		r.write(writing, e)
		r.queue.Done(e)
	}
}

func (r *Recorder) write(ctx context.Context, e Event) {
	err := Write(ctx, r.client, e)
	// A namespace that is being deleted refuses every create.
	hopeless := apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err)
	if err != nil && !hopeless && r.queue.NumRequeues(e) < maxTries {
		r.queue.AddRateLimited(e)
		return
	}
	r.queue.Forget(e)
	if err != nil && ctx.Err() == nil {
		slog.Warn("dropped an Event", "reason", e.Reason, "namespace", e.About.Namespace, "name", e.About.Name, "error", err)
	}
}
