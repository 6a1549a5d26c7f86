package leader

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
)

// slowLease takes some time to store a record, and may fail to.
type slowLease struct {
	resourcelock.Interface

	clock *clocktesting.FakeClock
	err   error
}

func (*slowLease) Identity() string { return "me" }

func (l *slowLease) Update(context.Context, resourcelock.LeaderElectionRecord) error {
	l.clock.Step(2 * time.Second)
	return l.err
}

func TestEveryWriteEndsInsideTheLease(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Timeout", r.URL.Query().Get("timeout"))
	}))
	defer server.Close()
	lease := &slowLease{clock: clocktesting.NewFakeClock(time.Now())}
	lock := &Lock{Interface: lease, clock: lease.clock}
	expect := func(when, method, timeout string, want error) {
		t.Helper()
		request, _ := http.NewRequestWithContext(t.Context(), method, server.URL, nil)
		response, err := lock.Fence(http.DefaultTransport).RoundTrip(request)
		got := ""
		if err == nil {
			got = response.Header.Get("Timeout")
			_ = response.Body.Close()
		}
		if !errors.Is(err, want) || got != timeout {
			t.Errorf("%s: got timeout %q and %v; want %q and %v", when, got, err, timeout, want)
		}
	}
	record := func(holder string) {
		_ = lock.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: holder})
	}

	expect("a standby's read", http.MethodGet, "", nil)
	expect("a standby's write", http.MethodPatch, "", ErrNotLeading)
	record("me")
	expect("just after a renewal", http.MethodPatch, "5s", nil)
	lease.err = errors.New("unreachable")
	record("me")
	lease.clock.Step(4 * time.Second)
	expect("8 s after the last renewal was sent", http.MethodDelete, "3s", nil)
	lease.clock.Step(3 * time.Second)
	expect("after being frozen", http.MethodPatch, "", ErrNotLeading)
	lease.err = nil
	record("me")
	record("")
	expect("after giving up the lease", http.MethodPost, "", ErrNotLeading)
}

// takenLease goes to a successor behind its holder's back, as when the holder is frozen just after a renewal.
type takenLease struct {
	resourcelock.Interface

	record resourcelock.LeaderElectionRecord
	writes int
	// renewed is called after the first renewal.
	renewed func()
}

func (*takenLease) Identity() string   { return "me" }
func (*takenLease) Describe() string   { return "lease" }
func (*takenLease) RecordEvent(string) {}

func (l *takenLease) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return new(l.record), []byte(l.record.HolderIdentity), nil
}

func (l *takenLease) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	l.record = record
	if l.writes++; l.writes == 2 {
		l.renewed()
	}
	return nil
}

func TestLeaderGivesUpOnlyItsOwnLease(t *testing.T) {
	for holder, want := range map[string]string{"me": "", "successor": "successor"} {
		ctx, stop := context.WithCancel(t.Context())
		lease := &takenLease{}
		lease.renewed = func() {
			lease.record.HolderIdentity = holder
			stop()
		}
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock:          &Lock{Interface: lease, clock: clock.RealClock{}},
			LeaseDuration: LeaseDuration, RenewDeadline: RenewDeadline, RetryPeriod: RetryPeriod,
			ReleaseOnCancel: true,
			Callbacks:       leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
		})
		if got := lease.record.HolderIdentity; got != want {
			t.Errorf("the lease of %q went to %q; want %q", holder, got, want)
		}
	}
}
