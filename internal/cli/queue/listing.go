package queue

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Listing is the JSON output of "usher queue".
type Listing struct {
	Groups []Group `json:"groups"`
	// Unplaced are held runs that are in none of the groups.
	Unplaced []Entry `json:"unplaced"`
	// Retries are listed for a single run.
	Retries []Retry `json:"retries,omitempty"`
}

// Group is the runs that share a limit.
type Group struct {
	ControlKind string `json:"controlKind"`
	Control     string `json:"control"`
	// Namespace is empty for a group that spans namespaces.
	Namespace string               `json:"namespace,omitempty"`
	Key       string               `json:"key"`
	Hash      string               `json:"hash"`
	Strategy  v1alpha1.Strategy    `json:"strategy"`
	Mode      v1alpha1.ControlMode `json:"mode"`
	// Limit is 0 where only a capacity limits the group.
	Limit     int        `json:"limit"`
	Resources []Resource `json:"resources,omitempty"`
	Running   []Entry    `json:"running"`
	Waiting   []Entry    `json:"waiting"`
}

// Resource is the use of one resource in a group's capacity.
type Resource struct {
	Name     string     `json:"name"`
	Used     run.Amount `json:"used"`
	Capacity run.Amount `json:"capacity"`
}

// Entry is one run.
type Entry struct {
	Kind      run.Kind  `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	State     State     `json:"state"`
	Arrived   time.Time `json:"arrived,omitzero"`
	// Position counts from 1 among the group's waiting runs.
	Position int `json:"position,omitzero"`
	// WaitSeconds is how long the run has waited, or did wait.
	WaitSeconds int64  `json:"waitSeconds"`
	WaitingFor  string `json:"waitingFor,omitempty"`

	// These are there as far as the group's control has any use for them.
	Requests map[string]run.Amount `json:"requests,omitempty"`
	Priority *int64                `json:"priority,omitempty"`
	Share    string                `json:"share,omitempty"`
	// Reservation says why the run reserves room in this group, or when it will.
	Reservation string `json:"reservation,omitempty"`
}

// State is a run's part in its group.
type State string

// The states.
const (
	Running  State = "Running"
	Stopping State = "Stopping"
	Waiting  State = "Waiting"
)

// Listing describes the snapshot. Given a run, it keeps only that run's groups.
func (s *Queues) Listing(only *run.Run) Listing {
	why := make(map[types.UID]string, len(s.Waits))
	waits := make(map[types.UID]scheduler.Wait, len(s.Waits))
	listing := Listing{Retries: s.retries}
	for _, wait := range s.Waits {
		why[wait.Run.UID], waits[wait.Run.UID] = wait.Why(), wait
		for label := range wait.Run.Labels {
			name, isClusterLabel := strings.CutPrefix(label, v1alpha1.LabelClusterGroupPrefix)
			if isClusterLabel && wait.Blocker == nil && s.Index.ForLabel("", label) == nil {
				why[wait.Run.UID] = "waiting under " + v1alpha1.KindClusterConcurrencyControl + " " + name + ", which you cannot see"
			}
		}
		isInNoGroup := len(wait.Memberships) == 0 || len(wait.Undecided) > 0
		isAskedFor := only == nil || only.UID == wait.Run.UID
		if isInNoGroup && isAskedFor {
			listing.Unplaced = append(listing.Unplaced, s.entry(wait.RunInfo, 0, why))
		}
	}
	for _, g := range s.Groups {
		isOnly := func(p *scheduler.RunInfo) bool { return p.Run.UID == only.UID }
		if only != nil && !slices.ContainsFunc(slices.Concat(g.Running, g.Waiting), isOnly) {
			continue
		}
		c := g.Control
		group := Group{
			ControlKind: c.ResourceKind(), Control: c.Name, Namespace: g.Namespace, Key: g.Describe(),
			Hash: g.Hash, Strategy: c.Strategy, Mode: c.Mode, Limit: c.Limit,
		}
		for _, p := range g.Running {
			group.Running = append(group.Running, s.entry(p, 0, why).with(p.DemandUnder(c)))
		}
		for i, p := range g.Waiting {
			entry := s.entry(p, i+1, why).with(p.DemandUnder(c))
			entry.Reservation = s.describeReservation(waits[p.Run.UID], g)
			group.Waiting = append(group.Waiting, entry)
		}
		for _, use := range g.Uses() {
			group.Resources = append(group.Resources, Resource{Name: use.Name, Used: use.Used, Capacity: use.Amount})
		}
		listing.Groups = append(listing.Groups, group)
	}
	return listing
}

func (s *Queues) entry(p *scheduler.RunInfo, position int, why map[types.UID]string) Entry {
	r := p.Run
	entry := Entry{
		Kind: r.Kind, Namespace: r.Namespace, Name: r.Name, State: Running, Arrived: p.Arrived.UTC(), Position: position, WaitingFor: why[r.UID],
	}
	until := r.Started
	switch {
	case r.Held():
		entry.State, until = Waiting, s.Now
	case r.Finished() || r.Deleting || r.SpecStatus.Cancels() || r.Cancelling():
		entry.State = Stopping
	}
	if !p.Arrived.IsZero() && until.After(p.Arrived) {
		entry.WaitSeconds = int64(until.Sub(p.Arrived).Seconds())
	}
	return entry
}

func (e Entry) with(demand concurrency.Demand) Entry {
	e.Requests, e.Share = demand.Requests, demand.Share
	if demand.Control.Order == v1alpha1.OrderPriority {
		e.Priority = &demand.Priority
	}
	return e
}

func (s *Queues) describeReservation(wait scheduler.Wait, g *scheduler.Group) string {
	passed := wait.Passed(g)
	if passed.IsZero() || g.Control.KeepsStrictOrder() {
		return ""
	}
	why := "a run ranked below it took room that it needs at " + passed.UTC().Format(time.RFC3339)
	switch due := passed.Add(g.Control.ReserveAfter); {
	case wait.Reserves(g):
		return "reserves its request, since " + why
	case due.After(s.Now):
		return fmt.Sprintf("will reserve its request %s after %s", g.Control.ReserveAfter, why)
	default:
		return "will reserve its request once it is next in line, since " + why
	}
}
