package queue

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Listing is the JSON output of "usher queue".
type Listing struct {
	Groups []Group `json:"groups"`
	// Unplaced are held runs that are in none of the groups.
	Unplaced []Entry `json:"unplaced"`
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
	Limit     int                  `json:"limit"`
	Running   []Entry              `json:"running"`
	Waiting   []Entry              `json:"waiting"`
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
	var listing Listing
	for _, wait := range s.Waits {
		why[wait.Run.UID] = wait.Why()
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
			group.Running = append(group.Running, s.entry(p, 0, why))
		}
		for i, p := range g.Waiting {
			group.Waiting = append(group.Waiting, s.entry(p, i+1, why))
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
