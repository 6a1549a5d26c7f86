package scheduler

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/quota"
)

// Snapshot is everything that Schedule decides from. It can be written as JSON and read back, and no function here changes it.
type Snapshot struct {
	Now time.Time
	// Policies are by their IDs.
	Policies map[string]*Policy
	// Quotas has what the ResourceQuotas show, for the namespaces in which a run may wait for them.
	Quotas  map[string]quota.Room
	Tickets []*Ticket
	// LastHeld has, by group, when each of its named slots was last in use.
	LastHeld map[string]map[string]time.Time
}

// Ticket is a run that has room in some groups, or waits for it.
type Ticket struct {
	ID        types.UID
	Namespace string
	Arrival   Arrival
	State     State
	// Requests has one for each of the run's groups.
	Requests []Request
	// Gates are why the run may not start now, whatever room there is. The one that its user is told of comes first.
	Gates []Gate
	// Prospects are the groups that a run may join once its fetch has ended.
	Prospects []Prospect
	Quota     QuotaUse
	Record    Record

	// Holder is the root PipelineRun above a task or a child pipeline. Any other run has none, and is its own.
	Holder *Holder
	// CreatedBy names the pod that has created the holder through the API, if any.
	CreatedBy string
	// Turns are the groups that a started PipelineRun has yet to reach with one of its tasks.
	Turns []Turn
	// PutFirstAt is when someone said that the run goes before all others, or zero. The latest goes first.
	PutFirstAt time.Time

	// IsChild is true of a task or a child pipeline. It supersedes no run, and leaves no quota for another's reservation,
	// which may wait for the claims of this one's parent.
	IsChild bool
	// LacksDefinition is true while the run's Pipeline or Task is not known. Such a run causes no other's cancel.
	LacksDefinition bool
	// TasksAreOverdue is true of a run near the front whose remote Tasks have had their time. Younger runs no longer wait for them.
	TasksAreOverdue bool
	// Resumes is true of a run that has had its turn once, and waits again. No bound of a queue applies to it.
	Resumes bool
	// NeverFitted is true of a run that has asked for more than a whole capacity ever since it arrived.
	NeverFitted bool
	// FetchedAt is when the run's last fetch ended, and RulesAskedAt when its rules were last asked for its rank.
	FetchedAt, RulesAskedAt time.Time
}

// Holder is the run that a slot belongs to, under a policy with SlotPerHolder.
type Holder struct {
	ID      types.UID
	Arrival Arrival
}

func (t *Ticket) holder() Holder {
	if t.Holder != nil {
		return *t.Holder
	}
	return Holder{ID: t.ID, Arrival: t.Arrival}
}

// compare puts the older holder first.
func (h Holder) compare(other Holder) int {
	return cmp.Or(h.Arrival.Compare(other.Arrival), cmp.Compare(h.ID, other.ID))
}

// State is a run's part in its groups.
type State uint8

// The states. The zero value is that of a run which has no slot and wants none.
const (
	Waiting State = iota + 1
	// Starting is a run whose release is under way, or may have been stored. It has its slots.
	Starting
	Running
	// Stopping is a run that has ended or is being cancelled, and keeps its slots until its pods have stopped.
	Stopping
)

// HasSlot reports whether the run takes room in its groups.
func (s State) HasSlot() bool { return s >= Starting }

// isLive is true of a run that nobody has ended.
func (s State) isLive() bool { return s >= Waiting && s < Stopping }

// Request is what a run asks of one group.
type Request struct {
	// Policy is the ID of the group's, and Group is unique in the cluster.
	Policy, Group string
	// Values are what the group's runs have for the control's grouping keys, with nil for a key that they lack.
	Values []*string

	Needs    []Need
	Sizing   Sizing
	Priority int64
	Share    string

	// Kept is true of a group that the run was started in and no longer matches. It only keeps its room there.
	Kept bool
	// Exempt is true where someone has released the run past the control. It counts there, and does not wait.
	Exempt bool
	// ArrivedHere is true if the run had this group when it arrived. Only there can newer runs cause its cancel.
	// Otherwise a misspelt grouping key, which puts all runs into one group, would cancel all but the newest.
	ArrivedHere bool
	// Unranked is set while rules have yet to say what the run asks for, or how it ranks.
	Unranked *Ranking
	// Held is nil for most requests of a run that has started, and for all of one that waits.
	Held *Held
}

// Held is what there is to know of a started run's place in a group, besides its needs.
type Held struct {
	// Name is that of its slot, if that has one.
	Name string
	// Awaits are the waiting tasks and children that must start before the run can give the room back.
	Awaits []types.UID
	// Pods are those whose runs it lends its room to and waits for, under a policy that Lends.
	Pods []string
}

// QuotaUse is what a run takes of its namespace's ResourceQuotas as it begins.
type QuotaUse struct {
	// Needs is set under a control with waitForQuota.
	Needs []quota.Need
	// Headroom is what a started run's largest pod needs beyond the pods that it has now. Others must leave it that.
	Headroom []quota.Need
	// IsUncounted is true of a started run whose claims, assistants and first pod may not show in the quotas yet.
	IsUncounted bool
	// IsFirstLook is true if the run has never been set against the quotas, and Tekton has yet to create anything for it.
	IsFirstLook bool
	// HasBegun is true of a run that Tekton has started. What it would wait for may be its own claims, so it does not wait.
	HasBegun bool
}

// Record is what the scheduler has found out about a run, and could not work out again. Its caller keeps it.
type Record struct {
	// Passed has, by policy, when a run that was ranked below this one first took room that it needed. A change makes a copy.
	Passed map[string]time.Time
	// PassedForQuota is the same for its namespace's quota.
	PassedForQuota time.Time
	// Excused is the part of the run's wait that counts towards no timeout, and Paused the part of that which pauses have taken.
	Excused, Paused Stopwatch
	// StuckSince is when the run was first found to wait for a circle of runs, if it still does.
	StuckSince time.Time
	// Names has, by policy, the named slots that the run is started with.
	Names map[string]string
}

func (r *Record) isZero() bool {
	return len(r.Passed) == 0 && r.PassedForQuota.IsZero() && r.StuckSince.IsZero() && r.Excused == Stopwatch{} && r.Paused == Stopwatch{}
}

// Stopwatch adds up stretches of time.
type Stopwatch struct {
	Total time.Duration
	// Since is when the current stretch began, or zero.
	Since time.Time
}

func (s Stopwatch) at(now time.Time) time.Duration {
	if s.Since.IsZero() {
		return s.Total
	}
	return s.Total + now.Sub(s.Since)
}

// runningSince starts the stopwatch unless it is running, or stops it if since is zero.
func (s Stopwatch) runningSince(since, now time.Time) Stopwatch {
	if since.IsZero() == s.Since.IsZero() {
		return s
	}
	return Stopwatch{Total: s.at(now), Since: since.UTC()}
}
