package intake

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// runState is what is remembered of one run. Each stage is made again only when something before it has changed.
//
//	run, definition, controls ──► assignment ──► evaluations ──► info ──► ticket
//	                                  │               ▲           ▲         ▲
//	                                  │          rule answers   record   conditions: writes in flight,
//	                                  ▼                           ▲      tasks and pods, assistant, quota
//	                                doubt ◄── live read           │         ▲
//	                                  └───────────────────────────┼─────────┘
//	                                                    the scheduler's verdicts
//
// A run is met when a view first lists it, and forgotten when one no longer does and its grace has ended.
// Only the record cannot be worked out again. A new leader reads that from the run's annotation,
// which lacks only Paused. Without that, an alert on long waits comes late.
type runState struct {
	// lastView is the number of the namespace's last view that has met the run.
	lastView int

	// definition is the one that the run was assigned with. It has only the state and the revision.
	definition  definition.Result
	evaluations []*evaluation
	ranks       ranks
	doubt       doubt
	record      assume.Record
	writes      assume.Status
	grace       occupancy.Grace

	// parent is that of the last view, or nil, and above are the groups of the runs above a child PipelineRun.
	parent *runState
	above  []concurrency.Membership
	// lookahead and openers are a started root's, under slotPer PipelineRun.
	lookahead *lookahead
	openers   map[types.UID]*opener

	info *RunInfo
	// isStale is true if the record, the writes or a rule's answer have changed since the info was made.
	isStale bool
	// note is what the run's stamps lack.
	note note

	ticket *scheduler.Ticket
	// conditions are those that the ticket was made under.
	conditions conditions

	// hadPod is true once one of the run's pods has been seen on a node.
	hadPod bool
	// isReportedUnheld is true once the run has been reported for having started without its turn.
	isReportedUnheld bool
	// isReportedLate is true once the runs above a held child have been warned of their timeouts.
	isReportedLate bool
}

// doubt is about a held run whose groups the informers may have wrong. See Confirmation.
type doubt struct {
	isRaised, isConfirmed bool
	keepsTurnUntil        time.Time
}

func (d doubt) lasts() bool { return d.isRaised && !d.isConfirmed }

// observeWrites takes the status that goes with the version of the run that is being looked at.
func (s *runState) observeWrites(status assume.Status) {
	s.isStale = s.isStale || status.MayHaveStarted != s.writes.MayHaveStarted || status.WasRefused != s.writes.WasRefused ||
		status.GivesWay != s.writes.GivesWay
	s.writes = status
}
