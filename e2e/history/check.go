package history

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/run"
)

// Invariant names a promise.
type Invariant string

// The promises that a history can break.
const (
	WithinLimit      Invariant = "no run starts past a limit or a capacity"
	InOrder          Invariant = "of two runs in the same groups, the one whose turn it is starts first"
	RoomIsReserved   Invariant = "no run takes the room that a passed run has reserved"
	DueCancelHappens Invariant = "a run that a control says to cancel is cancelled"
	RightCancel      Invariant = "usher cancels only what a control says, in the right way"
	UsersDecide      Invariant = "a run that its creator made Pending stays so, and a cancel is never undone"
	NoFalseSuccess   Invariant = "a held run is Cancelled only once its first condition is False"
	NothingSlipsBy   Invariant = "a run that was cancelled before its start runs no task"
	OneHolder        Invariant = "no run takes a lock, or a slot's name, between another's first and last use of it"
	NothingLeftGoing Invariant = "no task outlasts usher's cancel of its run"
	NoneStranded     Invariant = "every run ends"
	RightDeletion    Invariant = "only a template claim that nothing needs is deleted"
	NoLeak           Invariant = "no claim outlasts its policy"
	NoRunLost        Invariant = "no transient error fails a request while a webhook answers"
)

// Violation is one broken promise.
type Violation struct {
	Invariant Invariant
	// Event is zero for what is wrong at the end.
	Event Event
	What  string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s: %s (revision %d, %s)", v.Invariant, v.What, v.Event.Revision, v.Event.At.Format(time.StampMilli))
}

// Span is a stretch of time.
type Span struct{ From, To time.Time }

// Terms are what the checker must be told, since no object records it.
type Terms struct {
	// Lag is how long usher may take to act on what others did: an edit of a
	// control, or a run that got past admission. Its own writes get no allowance.
	Lag time.Duration
	// Strict are the strict namespaces.
	Strict []string
	// Unanswered is when a call to the webhook may have failed.
	Unanswered []Span
	// Stalled is when usher could store no cancel, oldest first. Several stalls in a row can outlast Lag,
	// so a cancel is overdue only once usher has also had WorkTime between them.
	Stalled  []Span
	WorkTime time.Duration
}

// checker knows the rules from the docs, and shares no decision with usher. It
// expects every fault of an origin to be a passing one, and no user to delete a claim.
type checker struct {
	*state
	Terms

	controls controls
	// passed has when a younger run first took room that a held one needs.
	passed map[types.UID]time.Time
	// sections has each PipelineRun's use of each group under slotPer PipelineRun.
	sections map[string][]*section
	event    Event
	found    []Violation
}

// Check replays the history. What it finds at the end may only need more time.
func (h History) Check(terms Terms) []Violation {
	c := &checker{state: newState(), Terms: terms, controls: controls{}, passed: map[types.UID]time.Time{}, sections: map[string][]*section{}}
	for _, c.event = range h {
		switch e := c.event; {
		case e.Control != nil:
			c.controls.add(e, c.state)
		case e.Claim != nil:
			c.checkClaim(c.claims[e.Claim.UID], e.Claim)
		case e.Request != nil:
			c.checkRequest()
		}
		if old := c.apply(c.event); c.event.Run != nil && !c.event.Deleted {
			c.checkRun(old, c.event.Run)
		}
	}
	c.event = Event{}
	for _, r := range c.runs {
		if !r.Finished() && !r.UserPending() {
			c.report(NoneStranded, "%s is unfinished, with spec.status %q and reason %q", r.Key(), r.SpecStatus, r.Reason)
		}
	}
	c.checkLeaks()
	c.checkSections()
	return c.found
}

func (c *checker) report(invariant Invariant, format string, args ...any) {
	c.found = append(c.found, Violation{invariant, c.event, fmt.Sprintf(format, args...)})
}

func (c *checker) webhookAnswered(at time.Time) bool {
	return !slices.ContainsFunc(c.Unanswered, func(s Span) bool { return !at.Before(s.From) && !at.After(s.To) })
}

func (c *checker) checkRun(old, r *run.Run) {
	if old == nil && r.IsChild() {
		c.checkNewChild(r)
	}
	if takesSlot(old, r) {
		c.checkStart(old, r)
	}
	c.followSections(old, r)
	if old == nil {
		return
	}
	c.checkMark(old, r)
	hasEnded, hasLeftTheQueue := isLive(old) && !isLive(r), old.Held() && !r.Held()
	if hasEnded || hasLeftTheQueue {
		c.checkNotOverdue(old)
	}
	if old.CancelRequested() && old.SpecStatus.Pending() && r.SpecStatus == run.StatusNone {
		c.report(UsersDecide, "%s was started after its user cancelled it", r.Key())
	}
	if old.SpecStatus.Cancels() && !r.SpecStatus.Cancels() {
		c.report(UsersDecide, "%s went from %s to %q", r.Key(), old.SpecStatus, r.SpecStatus)
	}
	// Where a cancel takes two writes, the first is the decision.
	isMarked := old.CancelMark == nil && r.CancelMark != nil && !old.SpecStatus.Cancels() && !r.CancelRequested()
	isStamped := old.CancelMark == nil && cancelledBy(old) == "" && cancelledBy(r) != "" && !old.SpecStatus.Cancels() && r.SpecStatus.Cancels()
	if isMarked || isStamped {
		c.checkCancel(old, r)
	}
	if !old.Finished() && r.Finished() {
		c.checkLeftGoing(r)
	}
}

func (c *checker) isCancelled(r *run.Run) bool {
	parent := c.runs[r.Parent.UID]
	return r.SpecStatus.Cancels() || r.CancelRequested() || r.Deleting || parent != nil && c.isCancelled(parent)
}

// checkRequest looks at requests and not at runs, since Tekton also fails a run when it cannot create one.
func (c *checker) checkRequest() {
	request := c.event.Request
	old := c.requests[request.UID]
	hadFailed := old != nil && old.Outcome() == run.Failed
	if request.Outcome() != run.Failed || c.event.Deleted || hadFailed {
		return
	}
	// Nothing retries for a run that has ended, or that is being cancelled.
	if owner := c.runs[request.Owner.UID]; owner == nil || owner.Finished() || c.isCancelled(owner) {
		return
	}
	if c.webhookAnswered(c.event.At) {
		c.report(NoRunLost, "the request of %s/%s failed: %s", request.Namespace, request.Owner.Name, request.Condition.Message)
	}
}
