package controllers_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/controllers"
)

func TestLeaderGivesWayOnlyWhenOnePassIsStuck(t *testing.T) {
	for pass, wantsError := range map[time.Duration]bool{40 * time.Second: false, 2 * time.Minute: true} {
		synctest.Test(t, func(t *testing.T) {
			watchdog := controllers.NewWatchdog("test", reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
				time.Sleep(pass) // On the test's own clock.
				return reconcile.Result{}, nil
			}), clock.RealClock{})
			ctx, stop := context.WithCancel(t.Context())
			ended := make(chan error, 1)
			go func() { ended <- watchdog.Start(ctx) }()
			for range 5 {
				_, _ = watchdog.Reconcile(ctx, controllers.Key("", "ci"))
			}
			stop()
			if err := <-ended; (err != nil) != wantsError {
				t.Errorf("with passes of %s: got %v", pass, err)
			}
		})
	}
}
