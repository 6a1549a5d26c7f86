package queue

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/waiting"
)

// Command is something that a person, or an uninstall, does to a held run.
type Command struct {
	// Done is the command's past participle.
	Done    string
	change  func(*run.Run) run.Change
	reason  events.Reason
	message string
	// request, if set, is written to a PipelineRun in place of the change.
	request run.Change
	// starts is true if the run goes as soon as the change is stored.
	starts bool
	// takesStarted is true if the command is also for a run that has started.
	takesStarted bool
}

// Release starts a run past its limits, and records who did.
func Release(who string) Command {
	release := func(r *run.Run) run.Change {
		change := concurrency.Release(r)
		change.SetAnnotation(v1alpha1.AnnotationReleasedBy, who)
		waiting.NoteWaited(&change, r, time.Now())
		return change
	}
	return Command{
		Done: "released", change: release, starts: true, reason: events.ReleasedByHand, message: "started past its limits by " + who,
	}
}

// ReleasePast lets a run through some controls, given by their short names. It still waits for its others.
func ReleasePast(who string, controls []string) Command {
	release := func(r *run.Run) run.Change {
		change := concurrency.ReleasePast(r, controls)
		change.SetAnnotation(v1alpha1.AnnotationReleasedBy, who)
		return change
	}
	done := "released past " + strings.Join(controls, " and ")
	return Command{Done: done, change: release, reason: events.ReleasedByHand, message: done + " by " + who}
}

// PutFirst has a run go next, or else its tasks. It still waits for its slots.
func PutFirst(who string) Command {
	return Command{
		Done: "put first", takesStarted: true, reason: events.PutFirst, message: "put first in its queues by " + who,
		change: func(r *run.Run) run.Change { return concurrency.PutFirst(r, time.Now(), who) },
	}
}

// CancelStarted is Cancel for a run that may have started. Such a run still runs its finally tasks.
func CancelStarted(who string) Command {
	command := Cancel(who)
	ifHeld := command.change
	command.takesStarted, command.message = true, "cancelled by "+who
	command.change = func(r *run.Run) (change run.Change) {
		switch {
		case r.Held() || r.Cancelling():
			return ifHeld(r)
		case r.Kind == run.PipelineRun:
			change.SetStatus(run.CancelledRunFinally)
		default:
			change.SetStatus(run.TaskRunCancelled)
		}
		return change
	}
	return command
}

// Cancel cancels a run in a user's name.
func Cancel(who string) Command {
	return Command{
		Done: "cancelled", reason: events.CancelledByHand, message: concurrency.CancelledWhileWaitingBy(who),
		change:  func(r *run.Run) run.Change { return concurrency.CancelByUser(r, who) },
		request: concurrency.RequestCancel(who),
	}
}

// CancelFor cancels a run in usher's own name.
func CancelFor(why string) Command {
	return Command{
		Done: "cancelled", reason: events.CancelledByUsher, message: "cancelled by usher: " + why,
		change: func(r *run.Run) run.Change { return concurrency.CancelWaiting(r, why) },
	}
}

// ErrNotHeld means that the run has been started, cancelled or deleted meanwhile.
var ErrNotHeld = errors.New("it is no longer held")

// Give carries out the command on each run that is still held when the write arrives, and yields the results in the runs' order.
func (o Command) Give(ctx context.Context, c *kube.Client, runs []*run.Run) iter.Seq2[*run.Run, error] {
	return concurrently(runs, func(r *run.Run) error {
		err := o.write(ctx, c, r)
		if err == nil {
			_ = o.tell(ctx, c, r) // Few users may create Events, and the command stands without one.
		}
		return err
	})
}

func (o Command) write(ctx context.Context, c *kube.Client, r *run.Run) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client := cluster.Client{Kube: c}
	if r.Cancelling() {
		// No command undoes a cancel, and there may be no controller left to finish it.
		_, err := client.ChangeRun(ctx, r, concurrency.FinishCancel(r), time.Now())
		return cmp.Or(err, ErrNotHeld)
	}
	if o.starts && r.HasStarted() {
		r = restartTimeouts(ctx, client, r)
	}
	change := o.change(r)
	// A request counts only on a run that usher has seen.
	if r.Kind == run.PipelineRun && r.Held() && !o.request.IsZero() {
		change = o.request
	}
	stored, err := client.ChangeRun(ctx, r, change, time.Now())
	if err == nil {
		if stored.Cancelling() {
			// The role edit may not write the status. The controller finishes what is left.
			_, _ = client.ChangeRun(ctx, stored, o.change(stored), time.Now())
		}
		return nil
	}
	live, readErr := kube.Optional(client.GetRun(ctx, r.Namespace, r.AsOwner()))
	if readErr != nil {
		return err
	}
	if live == nil || live.UID != r.UID {
		return ErrNotHeld
	}
	// A write to a run at its gate fails if anything has changed, such as its waiting line.
	isStillAtGate := mayBeAtGate(r) && mayBeAtGate(live)
	isStillGoing := o.takesStarted && !live.Finished() && !live.SpecStatus.Cancels()
	if (isStillAtGate || isStillGoing) && live.ResourceVersion != r.ResourceVersion {
		return o.write(ctx, c, live)
	}
	if isHalfCancelled := live.CancelMark != nil && live.Cancelling(); live.Held() || isStillAtGate || isStillGoing || isHalfCancelled {
		return err
	}
	return ErrNotHeld
}

// restartTimeouts takes a run's wait at its gate off its timeouts, if the user may write its status. The role edit may not.
func restartTimeouts(ctx context.Context, client cluster.Client, r *run.Run) *run.Run {
	var restart run.Change
	restart.RestartTimeouts(time.Now())
	if stored, err := client.ChangeRun(ctx, r, restart, time.Now()); err == nil && !client.Kube.IsDryRun() {
		return stored
	}
	return r
}

func (o Command) tell(ctx context.Context, c *kube.Client, r *run.Run) error {
	return events.Write(ctx, c, events.Event{About: events.AboutRun(r), Reason: o.reason, Message: o.message})
}

// writers is how many runs are written to at once.
const writers = 32

// concurrently works on several runs at once, and yields each result in turn. Once the caller stops, no more work starts.
func concurrently(runs []*run.Run, work func(*run.Run) error) iter.Seq2[*run.Run, error] {
	return func(yield func(*run.Run, error) bool) {
		var started []chan error
		for i, r := range runs {
			for _, next := range runs[len(started):min(i+writers, len(runs))] {
				result := make(chan error, 1)
				started = append(started, result)
				go func() { result <- work(next) }()
			}
			if !yield(r, <-started[i]) {
				return
			}
		}
	}
}
