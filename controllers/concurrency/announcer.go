package concurrency

import (
	"context"
	"time"

	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/waiting"
)

type runWriter interface {
	ChangeRun(ctx context.Context, r *run.Run, change run.Change, now time.Time) (*run.Run, error)
}

// announcer keeps the held runs' waiting annotation true. It works from the latest decisions, off the path that starts runs.
type announcer struct {
	controllers.Env

	find    occupancy.Finder
	client  runWriter
	reports *reports

	board      *waiting.Board
	limiter    flowcontrol.RateLimiter
	background Background
}

// announce begins one round. The namespaces take turns at the limiter, and what a round has no time for is decided again in the next.
func (a *announcer) announce(ctx context.Context) {
	byNamespace := map[string][]waiting.Notice{}
	for _, notice := range a.board.Due(a.reports.latest().queues, a.find, a.Clock.Now()) {
		byNamespace[notice.Run.Namespace] = append(byNamespace[notice.Run.Namespace], notice)
	}
	ends := a.Clock.Now().Add(reportEvery)
	for namespace, notices := range byNamespace {
		if a.background.IsBusy(Lane{namespace, announcements}) {
			continue
		}
		a.background.Add(Lane{namespace, announcements}, func() {
			for _, notice := range notices {
				if a.Clock.Now().After(ends) || a.limiter.Wait(ctx) != nil {
					return
				}
				a.write(ctx, a.board.Begin(notice, a.Clock.Now()))
			}
		})
	}
}

func (a *announcer) write(ctx context.Context, notice waiting.Notice) {
	ctx, cancel := context.WithTimeout(ctx, errandTimeout)
	defer cancel()
	_, err := a.client.ChangeRun(ctx, notice.Run, notice.Line.Change(), a.Clock.Now())
	a.Metrics.WaitingLines.Inc()
	if err != nil {
		// Mostly the run has just started.
		log.FromContext(ctx).V(1).Info("cannot write the waiting annotation", "run", notice.Run.Key(), "error", err.Error())
	}
}
