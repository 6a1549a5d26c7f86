package resolution_test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/times"
)

const (
	hangs = "hangs"
	// dialTimeout is an answer that takes 30 seconds.
	dialTimeout = prefix + `error fetching URL: Get "http://x": dial tcp 10.0.0.1:80: i/o timeout`
	tick        = 500 * time.Millisecond
)

// simulation plays one resolver with its queue, and Tekton's timeout, around Judge and Plan. The scenarios have the real ones.
type simulation struct {
	t      interface{ Fatalf(string, ...any) }
	now    time.Time
	policy resolution.Policy
	runs   []*run.Run

	requests []*resolution.Request
	faults   map[string]fault
	fetches  int

	workers int
	queue   []*resolution.Request
	// working has when each hanging fetch times out.
	working map[*resolution.Request]time.Time

	controllerIsDown, tektonSkipsUnfetched bool
	// wakeAt is when each namespace is planned again. A change to a request clears its entry.
	wakeAt map[string]time.Time
}

type fault struct {
	answer string
	until  time.Time
}

func newSimulation(t interface{ Fatalf(string, ...any) }) *simulation {
	return &simulation{
		t: t, now: At(0), policy: policy, workers: 2,
		faults: map[string]fault{}, working: map[*resolution.Request]time.Time{}, wakeAt: map[string]time.Time{},
	}
}

// breaks makes a host, or one of its URLs, give an answer for some seconds.
func (s *simulation) breaks(what, answer string, seconds float64) {
	s.faults[what] = fault{answer, s.now.Add(time.Duration(seconds * float64(time.Second)))}
}

func (s *simulation) ask(namespace, url string) *resolution.Request {
	host, _, _ := strings.Cut(url, "/")
	digest := sha256.Sum256([]byte(url))
	r := &resolution.Request{
		Namespace: namespace, Name: url, UID: types.UID(fmt.Sprint(len(s.requests))), Created: s.now,
		Origin: resolution.Origin{Resolver: "http", Host: host}, Reference: resolution.Reference(digest[:]), ParamNames: []string{"url"},
		Labels: Pairs(v1alpha1.LabelResolverType + "=http"), Annotations: map[string]string{}, StatusAnnotations: map[string]string{},
	}
	s.requests = append(s.requests, r)
	s.wake(r)
	return r
}

func (s *simulation) unfetched() int {
	return len(slices.DeleteFunc(slices.Clone(s.requests), func(r *resolution.Request) bool { return r.Fetched }))
}

func (s *simulation) wake(r *resolution.Request) {
	if delete(s.wakeAt, r.Namespace); !slices.Contains(s.queue, r) {
		s.queue = append(s.queue, r)
	}
}

func (s *simulation) run(seconds float64) {
	for end := s.now.Add(time.Duration(seconds * float64(time.Second))); s.now.Before(end); s.now = s.now.Add(tick) {
		s.resolve()
		for _, r := range s.requests {
			if r.Outcome() == run.Unfinished && !r.Fetched && s.now.Sub(r.Created) >= time.Minute {
				s.fail(r, resolution.ReasonTimedOut, "resolution took longer than global timeout of 1m0s")
			}
		}
		for _, r := range s.requests {
			if at, isPlanned := s.wakeAt[r.Namespace]; !s.controllerIsDown && (!isPlanned || !at.After(s.now) || s.runs != nil) {
				s.plan(r.Namespace)
			}
		}
	}
}

func (s *simulation) resolve() {
	for _, r := range s.requests {
		if until, found := s.working[r]; found && !until.After(s.now) {
			delete(s.working, r)
			if s.faultOf(r).answer != dialTimeout {
				s.wake(r)
			} else if r.Outcome() == run.Unfinished {
				s.fail(r, failed, dialTimeout)
			}
		}
	}
	for len(s.working) < s.workers {
		i := slices.IndexFunc(s.queue, func(r *resolution.Request) bool { return s.working[r].IsZero() })
		if i < 0 {
			return
		}
		r := s.queue[i]
		if s.queue = slices.Delete(s.queue, i, i+1); r.Outcome() == run.Unfinished && !r.Fetched && !r.Paused {
			s.fetch(r)
		}
	}
}

func (s *simulation) faultOf(r *resolution.Request) fault {
	if found := s.faults[r.Name]; found.until.After(s.now) {
		return found
	}
	return s.faults[r.Origin.Host]
}

func (s *simulation) fetch(r *resolution.Request) {
	s.fetches++
	switch found := s.faultOf(r); {
	case !found.until.After(s.now):
		r.Fetched, r.Condition = true, run.Condition{Status: "True", LastTransitionTime: s.now.Truncate(time.Second)}
		delete(s.wakeAt, r.Namespace)
	case found.answer == hangs:
		s.working[r] = s.now.Add(time.Minute)
	case found.answer == dialTimeout:
		s.working[r] = s.now.Add(30 * time.Second)
	default:
		s.fail(r, failed, found.answer)
	}
}

func (s *simulation) fail(r *resolution.Request, reason, message string) {
	failure := run.Condition{Status: "False", Reason: reason, Message: message, LastTransitionTime: s.now}
	failed := &resolution.Request{Condition: failure, StatusAnnotations: r.StatusAnnotations}
	switch verdict := s.policy.Judge(r, failed, s.now); verdict.Ruling {
	case resolution.Refuse:
		return
	case resolution.Postpone:
		r.StatusAnnotations[v1alpha1.StatusAnnotationRetry] = verdict.Record.String()
		s.wake(r)
	case resolution.GiveUp:
		failure.Message = verdict.Message
		r.Condition = failure
	case resolution.Pass:
		r.Condition = failure
	}
	delete(s.wakeAt, r.Namespace)
}

func (s *simulation) outcomes() (all []run.Outcome) {
	for _, r := range s.requests {
		all = append(all, r.Outcome())
	}
	return all
}

func (s *simulation) plan(namespace string) {
	ns := resolution.Namespace{Now: s.now, TektonPolls: true, TektonSkipsUnfetched: s.tektonSkipsUnfetched}
	ns.Find = func(owner run.Owner) *run.Run {
		if i := slices.IndexFunc(s.runs, func(r *run.Run) bool { return r.UID == owner.UID }); i >= 0 {
			return s.runs[i]
		}
		return nil
	}
	for _, r := range s.requests {
		if r.Namespace == namespace {
			ns.Requests = append(ns.Requests, r)
		} else {
			ns.Elsewhere = append(ns.Elsewhere, r)
		}
	}
	plan := s.policy.Plan(ns)
	s.wakeAt[namespace] = times.Earliest(plan.Next, At(forever))
	for i, step := range plan.Steps {
		if slices.ContainsFunc(plan.Steps[:i], func(other resolution.Step) bool { return other.Request == step.Request }) {
			s.t.Fatalf("%s gets two steps at once", step.Request.Name)
		}
		s.take(step, step.Request)
	}
}

func (s *simulation) take(step resolution.Step, r *resolution.Request) {
	switch step.Verb {
	case resolution.Fail:
		r.StatusAnnotations[v1alpha1.StatusAnnotationRetriesEnded] = string(step.Ending)
		s.fail(r, step.Reason, step.Message)
	case resolution.Defer:
		r.Condition.Status, r.StatusAnnotations[v1alpha1.StatusAnnotationDeferredUntil] = "Unknown", step.Until.Format(time.RFC3339)
	case resolution.Deliver:
		r.Condition.Status = "True"
		delete(r.StatusAnnotations, v1alpha1.StatusAnnotationDeferredUntil)
	case resolution.Attempt:
		r.Annotations[v1alpha1.AnnotationAttempt] = strconv.Itoa(r.Attempt() + 1)
		r.Annotations[v1alpha1.AnnotationAttemptTime] = s.now.Format(time.RFC3339Nano)
		r.Paused = false
	default:
		if r.Paused = step.Edit.Paused; step.Edit.Precedent != resolution.NoPrecedent {
			r.Annotations[v1alpha1.AnnotationKnown] = string(step.Edit.Precedent)
		}
	}
	s.wake(r)
}
