package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// Stuck is a held run that could not be freed.
type Stuck struct {
	Run *run.Run
	Err error
}

const (
	// quietRounds outlast the requests that were in admission when holding stopped.
	quietRounds = 6
	maxTries    = 5
	batchSize   = 500
	eventBudget = 5 * time.Second
)

// FreeAll gives the command to every held run in the cluster, until no more turn up. It stops at the first error from proceed.
func FreeAll(
	ctx context.Context, c *kube.Client, command Command, proceed func(context.Context) error,
) (freed []*run.Run, stuck []Stuck, err error) {
	tries, quiet := map[types.UID]int{}, 0
	// Finding the runs at their gates takes a list of all runs, which is repeated only while it finds some.
	mayBeGated := true
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		held, err := heldAsPending(ctx, c, "")
		var gated []*run.Run
		if err == nil && (mayBeGated || quiet == quietRounds-1) {
			gated, err = heldAtGates(ctx, c, "")
			mayBeGated = len(gated) > 0
		}
		if err != nil {
			return false, err
		}
		held = slices.DeleteFunc(oldestFirst(held, gated), func(r *run.Run) bool { return tries[r.UID] >= maxTries })
		if quiet++; len(held) > 0 {
			quiet = 0
		}
		for batch := range slices.Chunk(held, batchSize) {
			if err := proceed(ctx); err != nil {
				return false, err
			}
			for r, err := range concurrently(batch, func(r *run.Run) error { return command.write(ctx, c, r) }) {
				switch tries[r.UID]++; {
				case err == nil:
					freed = append(freed, r)
				case !errors.Is(err, ErrNotHeld) && tries[r.UID] == maxTries:
					stuck = append(stuck, Stuck{r, err})
				}
			}
		}
		return quiet >= quietRounds, nil
	})
	return freed, stuck, err
}

// Tell writes the Events for what FreeAll has returned, for as long as there is time. The runs' stamps are the lasting record.
func Tell(ctx context.Context, c *kube.Client, command Command, freed []*run.Run, stuck []Stuck) {
	ctx, cancel := context.WithTimeout(ctx, eventBudget)
	defer cancel()
	for _, s := range stuck {
		message := "usher no longer governs this run, and could not free it: " + s.Err.Error()
		_ = events.Write(ctx, c, events.Event{About: events.AboutRun(s.Run), Warning: true, Reason: events.NotFreed, Message: message})
	}
	for range concurrently(freed, func(r *run.Run) error { return command.tell(ctx, c, r) }) {
		if ctx.Err() != nil {
			return
		}
	}
}
