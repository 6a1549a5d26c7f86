package queue

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/run"
)

// StopHolding removes the mutating rules by which runs are held. The one for
// updates stays, since a release may need it to get past Tekton's defaults.
func StopHolding(ctx context.Context, c *cluster.Client) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		rules, err := cluster.Optional(cluster.MutatingWebhooks.Get(ctx, c, "", config.WebhookConfiguration))
		if rules == nil {
			return err
		}
		rules.Webhooks = slices.DeleteFunc(rules.Webhooks, func(hook admissionregistrationv1.MutatingWebhook) bool {
			return strings.HasPrefix(hook.Name, "arrival.") || strings.HasPrefix(hook.Name, "strict-arrival.")
		})
		_, err = cluster.MutatingWebhooks.Update(ctx, c, rules)
		return err
	})
}

// Stuck is a held run that could not be freed.
type Stuck struct {
	Run *run.Run
	Err error
}

const (
	// quietRounds outlast the requests that were in admission when holding stopped.
	quietRounds = 6
	maxTries    = 5
)

// FreeAll gives the order to every held run in the cluster, until no more turn up.
func FreeAll(ctx context.Context, c *cluster.Client, order Order) (freed int, stuck []Stuck, err error) {
	tries, quiet := map[types.UID]int{}, 0
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		held, err := Held(ctx, c, "")
		if err != nil {
			return false, err
		}
		quiet++
		for _, r := range held {
			if tries[r.UID]++; tries[r.UID] > maxTries {
				continue
			}
			quiet = 0
			switch err := order.Give(ctx, c, r); {
			case err == nil:
				freed++
			case !errors.Is(err, ErrNotHeld) && tries[r.UID] == maxTries:
				stuck = append(stuck, Stuck{r, err})
				// The caller lists it as well.
				_ = events.Write(ctx, c, events.Event{About: events.AboutRun(r), Warning: true, Reason: "NotFreed", Message: "usher no longer governs this run, and could not free it: " + err.Error()})
			}
		}
		return quiet >= quietRounds, nil
	})
	return freed, stuck, err
}
