package queue

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/calendar"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/units"
	"github.com/tekton-usher/usher/internal/waiting"
)

// Listing is the JSON output of "usher queue".
type Listing struct {
	Groups []Group `json:"groups"`
	// Unplaced are held runs that are in none of the groups.
	Unplaced []Entry `json:"unplaced"`
	// HeldTasks names the held TaskRuns of a single PipelineRun, and Retries are listed for a single run too.
	HeldTasks []string `json:"heldTasks,omitempty"`
	Retries   []Retry  `json:"retries,omitempty"`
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
	Message   string               `json:"message,omitempty"`
	// Limit is 0 where only a capacity limits the group.
	Limit     int        `json:"limit"`
	Resources []Resource `json:"resources,omitempty"`
	Running   []Entry    `json:"running"`
	Waiting   []Entry    `json:"waiting"`
	// Sharing use the slot of one that is Running. Expected are the PipelineRuns that keep their turns while they have yet to reach the group.
	Sharing  []Entry `json:"sharing,omitempty"`
	Expected []Entry `json:"expected,omitempty"`

	// These are there if the control has them. Pause is the current one, or the next.
	Slots   []string        `json:"slots,omitempty"`
	SlotPer run.Kind        `json:"slotPer,omitempty"`
	Lend    bool            `json:"lend,omitzero"`
	Pause   calendar.Window `json:"pause,omitzero"`

	// These count the group's runs in other namespaces than the one that was asked for. With Partial, they could not be read.
	RunningElsewhere int  `json:"runningElsewhere,omitzero"`
	WaitingElsewhere int  `json:"waitingElsewhere,omitzero"`
	Partial          bool `json:"partial,omitzero"`
}

// Resource is the use of one resource in a group's capacity.
type Resource struct {
	Name     string       `json:"name"`
	Used     units.Amount `json:"used"`
	Capacity units.Amount `json:"capacity"`
}

// Entry is one run.
type Entry struct {
	Kind      run.Kind  `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	State     State     `json:"state"`
	Arrived   time.Time `json:"arrived,omitzero"`
	// Task is the pipeline's name for a TaskRun.
	Task string `json:"task,omitempty"`
	// Slot is the name of a started run's slot.
	Slot string `json:"slot,omitempty"`
	// Position counts from 1 among the group's waiting runs. Where only a range is known, that is in PositionRange.
	Position      int            `json:"position,omitzero"`
	PositionRange waiting.Step   `json:"positionRange,omitzero"`
	LikelyStart   waiting.Window `json:"likelyStart,omitzero"`
	// WaitSeconds is how long the run has waited, or did wait.
	WaitSeconds int64  `json:"waitSeconds"`
	WaitingFor  string `json:"waitingFor,omitempty"`

	// These are a started run's. Its age counts from its start. See Activity for the other two.
	Started     time.Time `json:"started,omitzero"`
	AgeSeconds  int64     `json:"ageSeconds,omitzero"`
	IdleSeconds int64     `json:"idleSeconds,omitzero"`
	Reason      string    `json:"reason,omitempty"`

	// These are there as far as the group's control has any use for them.
	Requests map[string]units.Amount `json:"requests,omitempty"`
	Priority *int64                  `json:"priority,omitempty"`
	Share    string                  `json:"share,omitempty"`
	// Reservation says why the run reserves room in this group, or when it will.
	Reservation string `json:"reservation,omitempty"`

	labels map[string]string
}

// State is a run's part in its group.
type State string

// The states.
const (
	Running  State = "Running"
	Stopping State = "Stopping"
	Waiting  State = "Waiting"
	Expected State = "Expected"
)

// Listing describes the snapshot. Given a run, it keeps only that run's groups, and those of its held tasks.
func (s *Queues) Listing(only *run.Run) Listing {
	listing := Listing{Retries: s.retries}
	waits := make(map[types.UID]waiting.Wait, len(s.Waits))
	tasks := s.heldTasksOf(only)
	isAskedFor := func(p *intake.RunInfo) bool {
		return s.isShown(p) && (only == nil || p.Run.UID == only.UID || tasks.Has(p.Run.UID))
	}
	for _, wait := range s.Waits {
		waits[wait.Run.UID] = wait
		if tasks.Has(wait.Run.UID) {
			listing.HeldTasks = append(listing.HeldTasks, wait.Run.Name)
		}
		isInNoGroup := len(wait.Memberships) == 0
		if isInNoGroup && isAskedFor(wait.RunInfo) {
			listing.Unplaced = append(listing.Unplaced, s.waitingEntry(wait, nil, 0))
		}
	}
	for _, g := range s.Groups {
		if slices.ContainsFunc(slices.Concat(g.Running, g.Sharing, g.Expected, g.Waiting), isAskedFor) {
			listing.Groups = append(listing.Groups, s.group(g, waits))
		}
	}
	return listing
}

func (s *Queues) isShown(p *intake.RunInfo) bool {
	return s.shown == "" || p.Run.Namespace == s.shown
}

// heldTasksOf looks at any depth.
func (s *Queues) heldTasksOf(only *run.Run) sets.Set[types.UID] {
	tasks := sets.New[types.UID]()
	for _, wait := range s.Waits {
		if only != nil && slices.ContainsFunc(occupancy.Ancestors(wait.Run, s.find), func(r *run.Run) bool { return r.UID == only.UID }) {
			tasks.Insert(wait.Run.UID)
		}
	}
	return tasks
}

func (s *Queues) group(g *waiting.Group, waits map[types.UID]waiting.Wait) Group {
	c := g.Control
	group := Group{
		ControlKind: c.ResourceKind(), Control: c.Name, Namespace: g.Namespace, Key: g.Describe(), Hash: g.Hash, Strategy: c.Strategy,
		Mode: c.Mode, Message: c.Message, Limit: c.Limit, Partial: s.isPartial(g), Slots: c.Slots, SlotPer: c.SlotPer(), Lend: c.Lends,
		Pause:   c.Pause,
		Running: s.started(g, g.Running), Sharing: s.started(g, g.Sharing),
	}
	for _, p := range g.Expected {
		if entry := s.entry(p); s.isShown(p) {
			entry.State = Expected
			group.Expected = append(group.Expected, entry)
		}
	}
	for i, p := range g.Ranked() {
		if s.isShown(p) {
			entry := s.waitingEntry(waits[p.Run.UID], g, i+1).with(p.DemandUnder(c))
			entry.Reservation = waits[p.Run.UID].Reservation(g, s.Now)
			group.Waiting = append(group.Waiting, entry)
		}
	}
	group.RunningElsewhere, group.WaitingElsewhere = len(g.Running)-len(group.Running), len(g.Waiting)-len(group.Waiting)
	for _, use := range g.Uses() {
		group.Resources = append(group.Resources, Resource{Name: use.Name, Used: use.Used, Capacity: use.Amount})
	}
	return group
}

func (s *Queues) started(g *waiting.Group, runs []*intake.RunInfo) (entries []Entry) {
	for _, p := range runs {
		if entry := s.entry(p).with(p.DemandUnder(g.Control)); s.isShown(p) {
			activity := s.ActivityOf(p.Run)
			entry.Slot, entry.Reason, entry.Started = g.SlotOf(p), activity.Reason, p.Run.Started.UTC()
			if by := p.Run.Annotations[v1alpha1.AnnotationCancelledBy]; by != "" && entry.State == Stopping {
				entry.WaitingFor = "cancelled by " + by
			}
			entry.AgeSeconds, entry.IdleSeconds = s.secondsSince(p.Run.Started), s.secondsSince(activity.IdleSince)
			entries = append(entries, entry)
		}
	}
	return entries
}

func (s *Queues) secondsSince(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return int64(max(s.Now.Sub(t), 0).Seconds())
}

func (s *Queues) entry(p *intake.RunInfo) Entry {
	r := p.Run
	entry := Entry{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name, State: Running, Arrived: p.Arrival.At.UTC(), labels: r.Labels}
	if r.IsChild() {
		entry.Task = r.Labels[v1alpha1.LabelPipelineTask]
	}
	until := r.Started
	switch {
	case p.IsHeld():
		entry.State, until = Waiting, s.Now
	case r.Finished() || r.Deleting || r.SpecStatus.Cancels() || r.Cancelling():
		entry.State = Stopping
	}
	if !p.Arrival.At.IsZero() && until.After(p.Arrival.At) {
		entry.WaitSeconds = int64(until.Sub(p.Arrival.At).Seconds())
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
