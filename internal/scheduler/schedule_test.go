package scheduler_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/run/runtest"
	. "github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/units"
)

// These tables are of tickets alone. The other files tell stories that take time, through a cluster.

// queue is the policy of a table's one group, which has some CPUs and no limit.
func queue(cpus units.Amount, edits ...func(*Policy)) *Policy {
	p := &Policy{
		ID: "q", Strategy: v1alpha1.StrategyQueue, Capacity: []Capacity{{Name: "cpu", Amount: cpus * units.One}},
		MaxLength: Unbounded, ReserveAfter: time.Minute,
	}
	for _, edit := range edits {
		edit(p)
	}
	return p
}

func strict(p *Policy)      { p.ReserveAfter = 0 }
func newestFirst(p *Policy) { p.Order = v1alpha1.OrderNewestFirst }
func fair(p *Policy)        { p.FairShare = &v1alpha1.FairShare{} }
func perHolder(p *Policy)   { p.SlotPerHolder, p.Capacity[0].Name = true, "" }
func timesOut(p *Policy)    { p.Timeout = time.Second }

type ticket struct{ *Ticket }

// held asks for one CPU.
func held(name string) ticket {
	request := Request{Policy: "q", Group: "q", Needs: []Need{{Amount: units.One}}, ArrivedHere: true}
	return ticket{&Ticket{ID: types.UID(name), State: Waiting, Requests: []Request{request}}}
}

func running(name string) ticket { return held(name).in(Running) }

func (t ticket) in(state State) ticket       { t.State = state; return t }
func (t ticket) cpus(n units.Amount) ticket  { t.Requests[0].Needs[0].Amount = n * units.One; return t }
func (t ticket) priority(n int64) ticket     { t.Requests[0].Priority = n; return t }
func (t ticket) share(name string) ticket    { t.Requests[0].Share = name; return t }
func (t ticket) holder(uid types.UID) ticket { t.Holder = &Holder{ID: uid}; return t }
func (t ticket) gated(gate Gate) ticket      { t.Gates = append(t.Gates, gate); return t }
func (t ticket) passedAt(at time.Time) ticket {
	t.Record.Passed = map[string]time.Time{"q": at}
	return t
}

// snapshotOf has the tickets arrive in their order, an hour ago.
func snapshotOf(policy *Policy, tickets ...ticket) *Snapshot {
	s := &Snapshot{Now: runtest.At(3600), Policies: map[string]*Policy{"q": policy}}
	for i, t := range tickets {
		t.Arrival = Arrival{At: runtest.At(float64(i)), IsStamped: true}
		s.Tickets = append(s.Tickets, t.Ticket)
	}
	return s
}

// outline has the starts, the cancels and the waits, each with its reason.
func outline(d Decision) string {
	var parts []string
	for i, verdicts := range [][]Verdict{d.Starts, d.Cancels, d.Waits} {
		for _, v := range verdicts {
			parts = append(parts, strings.TrimSpace(fmt.Sprint([]string{"start", "cancel", "wait"}[i], " ", v.Ticket.ID, " ", v.Reason)))
		}
	}
	return strings.Join(parts, ", ")
}

func TestSchedule(t *testing.T) {
	type tickets = []ticket
	backoff, unconfirmed := Gate{Reason: Backoff}, Gate{Reason: Unconfirmed, KeepsTurn: true}
	for name, tc := range map[string]struct {
		policy  *Policy
		tickets tickets
		want    string
	}{
		"the oldest goes first":    {queue(1), tickets{held("a"), held("b")}, "start a, wait b Full"},
		"or the newest":            {queue(1, newestFirst), tickets{held("a"), held("b")}, "start b, wait a Full"},
		"priority goes before age": {queue(1), tickets{held("a"), held("b").priority(1)}, "start b, wait a Full"},
		"so does a share's lower load": {
			queue(2, fair), tickets{running("x").share("x"), held("a").share("x"), held("b")}, "start b, wait a Full",
		},

		"a run that fits passes one that does not": {queue(2), tickets{running("x"), held("a").cpus(2), held("b")}, "start b, wait a Full"},
		"but not in strict order": {
			queue(2, strict), tickets{running("x"), held("a").cpus(2), held("b")}, "wait a Full, wait b OutOfOrder",
		},
		"nor once that one reserves": {
			queue(2), tickets{running("x"), held("a").cpus(2).passedAt(runtest.At(9)), held("b").priority(9)}, "wait a Full, wait b Reserved",
		},
		"a run that can never fit holds up no other": {queue(1, strict), tickets{held("a").cpus(2), held("b")}, "start b, wait a TooLarge"},

		"a stopping run keeps its room":               {queue(1), tickets{held("a").in(Stopping), held("b")}, "wait b Full"},
		"so does a release that may have been stored": {queue(1), tickets{held("a"), held("b").in(Starting).gated(backoff)}, "wait a Full"},
		"which is sent again after its backoff":       {queue(1), tickets{held("a"), held("b").in(Starting)}, "start b, wait a Full"},

		"a gated run is passed":    {queue(1), tickets{held("a").gated(Gate{Reason: NoAssistant}), held("b")}, "start b, wait a NoAssistant"},
		"unless it keeps its turn": {queue(1), tickets{held("a").gated(unconfirmed), held("b")}, "wait a InDoubt, wait b Full"},
		"no timeout cancels it": {
			queue(1, timesOut), tickets{running("x"), held("a").gated(backoff), held("b")}, "cancel b QueueTimeout, wait a Full",
		},

		"tickets of one holder take their room once": {
			queue(1, perHolder), tickets{held("a").holder("h"), held("b"), held("c").holder("h")}, "start a, start c, wait b Full",
		},
		"and use it whoever waits": {
			queue(1, strict, perHolder), tickets{running("a").holder("h"), held("b"), held("c").holder("h")}, "start c, wait b Full",
		},
		"and are counted once": {
			queue(2, perHolder),
			tickets{running("a").holder("h"), running("b").holder("h"), held("c").holder("other"), held("d")},
			"start c, wait d Full",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := outline(Schedule(snapshotOf(tc.policy, tc.tickets...))); got != tc.want {
				t.Errorf("got  %s\nwant %s", got, tc.want)
			}
		})
	}
}

func TestForecastPutsGatedRunsLastAndOversizedOnesBehindThem(t *testing.T) {
	paused := Gate{Reason: Paused, Group: "q"}
	snapshot := snapshotOf(queue(1), running("x"), held("huge").cpus(2),
		held("a").gated(paused), held("b").gated(paused).priority(1), held("c"))
	if got := fmt.Sprint(Forecast(snapshot)["q"]); got != "[c b a huge]" {
		t.Errorf("got %s", got)
	}
}

// The other side calls Schedule again and again, and ends the run that has been running longest.
func TestForecastIsTheOrderInWhichScheduleStartsRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := queue(4, rapid.SliceOf(rapid.SampledFrom([]func(*Policy){strict, newestFirst, fair})).Draw(t, "policy")...)
		tickets := []ticket{running("first").cpus(4)}
		for i := range rapid.IntRange(1, 12).Draw(t, "runs") {
			next := held(fmt.Sprint(i)).cpus(units.Amount(rapid.IntRange(1, 4).Draw(t, "cpus"))).priority(rapid.Int64Range(0, 1).Draw(t, "priority"))
			if policy.FairShare != nil {
				next.share(rapid.SampledFrom([]string{"a", "b"}).Draw(t, "share"))
			}
			if rapid.IntRange(0, 4).Draw(t, "passed") == 4 && !policy.KeepsStrictOrder() {
				next.passedAt(runtest.At(float64(100 - i)))
			}
			tickets = append(tickets, next)
		}
		snapshot := snapshotOf(policy, tickets...)
		forecast := Forecast(snapshot)["q"]

		var started []types.UID
		for going := []*Ticket{tickets[0].Ticket}; len(going) > 0; going = going[1:] {
			snapshot.Tickets = slices.DeleteFunc(snapshot.Tickets, func(t *Ticket) bool { return t == going[0] })
			decision := Schedule(snapshot)
			for _, start := range decision.Starts {
				start.Ticket.State, going, started = Running, append(going, start.Ticket), append(started, start.Ticket.ID)
			}
			for _, wait := range decision.Waits {
				if wait.Record != nil {
					wait.Ticket.Record = *wait.Record
				}
			}
		}
		if diff := cmp.Diff(started, forecast); diff != "" {
			t.Fatalf("(-started +forecast):\n%s", diff)
		}
	})
}

func TestSnapshotThatIsReadFromJSONGivesTheSameDecision(t *testing.T) {
	c := clustertest.New(t, shared+"capacity: {cpu: 4}, queue: {waitForQuota: true, fairShare: {weights: {a: 2}}, timeout: 1h}",
		"newest: strategy: Cancel, groupBy: [pr], handoverTimeout: 1m, selector: {matchLabels: {ci: 'yes'}}")
	c.SetClaimQuota("a", 1, 0)
	c.Submit(runtest.Asking("old", "cpu=1").Label("ci=yes", "pr=1"), runtest.Asking("new", "cpu=1").Label("ci=yes", "pr=1"),
		runtest.Asking("claim", "cpu=1").In("a").Template("data"), runtest.Asking("large", "cpu=4").In("a"),
		runtest.Asking("remote", "cpu=1").With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} }))
	snapshot := c.LiveView(c.Controls.Get("", "")).Snapshot

	encoded, err := json.Marshal(snapshot)
	var decoded Snapshot
	if err := errors.Join(err, json.Unmarshal(encoded, &decoded)); err != nil {
		t.Fatal(err)
	}
	const want = "start new, cancel old Superseded, wait claim NoQuota, wait large Full, wait remote Fetching"
	if got := outline(Schedule(&decoded)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if diff := cmp.Diff(Schedule(snapshot), Schedule(&decoded)); diff != "" {
		t.Errorf("(-original +decoded):\n%s", diff)
	}
	if again, _ := json.Marshal(snapshot); string(again) != string(encoded) {
		t.Error("Schedule has changed its snapshot")
	}
}

// After a time without a leader, the large run's timeout must not take along the run that waits only for it.
func TestRunThatHasRoomExpiresLast(t *testing.T) {
	snapshot := snapshotOf(queue(2, strict, timesOut), running("x"), held("large").cpus(2), held("small"))
	if got := outline(Schedule(snapshot)); !strings.HasPrefix(got, "cancel large QueueTimeout, wait small") {
		t.Errorf("got %s", got)
	}
	snapshot.Tickets[1].Resumes = true
	if got := outline(Schedule(snapshot)); got != "cancel small QueueTimeout, wait large Full" {
		t.Errorf("behind a run that has no timeout, got %s", got)
	}
}

func TestRunThatWaitsForItsOwnNamespacesFetchHoldsUpNoOtherTenant(t *testing.T) {
	at := func(namespace string, t ticket) ticket { t.Namespace = namespace; return t }
	fetching, locked := at("a", held("fetching")).gated(Gate{Reason: Fetching, Since: runtest.At(3599)}), at("a", held("locked"))
	fetching.Requests, fetching.Prospects = nil, []Prospect{{Policy: "lock", Group: "lock"}}
	locked.Requests = append(locked.Requests, Request{Policy: "lock", Group: "lock", Needs: []Need{{Amount: units.One}}})
	snapshot := snapshotOf(queue(9, strict, func(p *Policy) { p.SpansNamespaces = true }), fetching, locked, at("b", held("other")))
	snapshot.Policies["lock"] = queue(1)
	if got := outline(Schedule(snapshot)); got != "start other, wait fetching Fetching, wait locked OlderFetch" {
		t.Errorf("got %s", got)
	}
}
