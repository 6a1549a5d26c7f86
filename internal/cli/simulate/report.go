package simulate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/simulation"
)

// Report is what would have happened.
type Report struct {
	// From and Until are the first arrival and the last.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// Varied names the field that each of the Plays has another value of.
	Varied string `json:"varied,omitempty"`
	Plays  []Play `json:"plays"`
	// Notes say what could not be used, and what is assumed.
	Notes []string `json:"notes"`
}

// Play is the history under one set of controls.
type Play struct {
	Value      string                    `json:"value,omitempty"`
	Overall    simulation.Summary        `json:"overall"`
	Shares     []simulation.Part[string] `json:"shares"`
	Priorities []simulation.Part[int64]  `json:"priorities"`
	// Runs are the cancelled and the stuck ones, or all of them if that was asked for. They are in the order of arrival.
	Runs []Run `json:"runs"`

	// Outcomes are kept only if nothing is varied.
	Outcomes []*simulation.Outcome `json:"-"`
}

// Run is what would have become of one.
type Run struct {
	Namespace string           `json:"namespace"`
	Name      string           `json:"name"`
	Arrived   time.Time        `json:"arrived"`
	Started   time.Time        `json:"started,omitzero"`
	Ended     time.Time        `json:"ended,omitzero"`
	Cancelled scheduler.Reason `json:"cancelled,omitempty"`
}

// Options say what to play.
type Options struct {
	Controls []*concurrency.Resource
	Vary     Vary
	ListsAll bool
	// Progress is told of the part of the work that is done.
	Progress func(part float64)
}

// Simulate plays the history once for each value.
func Simulate(ctx context.Context, h *History, options Options) (*Report, error) {
	if len(h.runs) == 0 {
		return nil, errors.New("the history has no run of a kind that the controls govern")
	}
	report, values := &Report{Varied: options.Vary.Field}, options.Vary.Values
	if values == nil {
		values = []string{""}
	}
	for i, value := range values {
		controls, err := options.Vary.Compile(options.Controls, value)
		if err != nil {
			return nil, err
		}
		jobs, notes := h.jobsUnder(ctx, controls)
		if len(jobs) == 0 && ctx.Err() == nil {
			return nil, fmt.Errorf("no run of the history can be played: %s", strings.Join(notes, "; "))
		}
		outcomes, err := simulation.Play(ctx, jobs, controls, func(ended int) {
			options.Progress((float64(i) + float64(ended)/float64(len(jobs))) / float64(len(values)))
		})
		if err != nil {
			return nil, err
		}
		play := describe(outcomes, controls, options.ListsAll)
		if play.Value = value; len(values) == 1 {
			play.Outcomes = outcomes
		}
		report.From, report.Until = outcomes[0].Arrived.UTC(), outcomes[len(outcomes)-1].Arrived.UTC()
		report.Plays, report.Notes = append(report.Plays, play), slices.Concat(notes, h.Gaps, assumptions(controls))
	}
	return report, nil
}

func describe(outcomes []*simulation.Outcome, controls *concurrency.Index, listsAll bool) Play {
	from, until := simulation.Span(outcomes)
	length := max(until.Sub(from), time.Second)
	play := Play{
		Overall:    simulation.Summarize(outcomes, controls, length),
		Shares:     simulation.SummarizeBy((*simulation.Job).Share, outcomes, controls, length),
		Priorities: simulation.SummarizeBy((*simulation.Job).Priority, outcomes, controls, length),
	}
	for _, o := range outcomes {
		if listsAll || o.Cancelled != "" || o.Ended.IsZero() {
			play.Runs = append(play.Runs, Run{o.Run.Namespace, o.Run.Name, o.Arrived.UTC(), o.Started.UTC(), o.Ended.UTC(), o.Cancelled})
		}
	}
	return play
}

// jobsUnder has a note for each cause for which runs are left out, or played with less than they need.
func (h *History) jobsUnder(ctx context.Context, controls *concurrency.Index) (jobs []*simulation.Job, notes []string) {
	counts, examples := map[string]int{}, map[string]string{}
	count := func(r *pastRun, what string) {
		if counts[what]++; examples[what] == "" {
			examples[what] = r.Key().String()
		}
	}
	needsLabels := slices.ContainsFunc(controls.All(), (*concurrency.Control).ReadsNamespaceLabels)
	for _, r := range h.runs {
		if why := r.whyUnusable(); why != "" || ctx.Err() != nil {
			count(r, "left out, since "+why)
			continue
		}
		facts, lacks := h.factsOf(r)
		if _, isKnown := h.namespaces[r.Namespace]; needsLabels && !isKnown {
			count(r, "taken to be in a namespace without labels, since its Namespace is not in the history")
		}
		job := simulation.NewJob(r.Run, r.Completed.Sub(r.Started), h.taskEnds(r), facts, controls)
		if job == nil {
			count(r, "left out, since no control selects them. A ConcurrencyControl is for its own namespace, or that of -n")
			continue
		}
		for _, lack := range lacks {
			count(r, "played without "+lack)
		}
		if jobs = append(jobs, job); len(job.Failures) > 0 {
			count(r, "played with a rule or a request that fails, which usher explain shows")
		}
	}
	if h.passedOver > 0 {
		notes = append(notes, fmt.Sprintf("%s of other kinds (such as %s) passed over", display.Count(h.passedOver, "object"), h.firstPassedOver))
	}
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		notes = append(notes, fmt.Sprintf("%s (such as %s) %s", display.Count(counts[what], "run"), examples[what], what))
	}
	return jobs, notes
}

func assumptions(controls *concurrency.Index) []string {
	notes := []string{"this assumes that a run takes as long under any limit as it did, and that a cancelled one ends at once"}
	for _, c := range controls.All() {
		if c.Kind == run.TaskRun {
			notes = append(notes, fmt.Sprintf("under %s each task arrives when it did, however long the tasks before it wait", c))
		}
		if c.WaitsForQuota || c.Lends || c.SlotPerHolder {
			notes = append(notes, fmt.Sprintf("%s is played without waitForQuota, lend and slotPer", c))
		}
	}
	return notes
}
