package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/units"
)

func TestMain(m *testing.M) { runtest.SeededMain(m, 300, 30) }

func job(controls *concurrency.Index, name string, arrives, takes int, annotations ...string) *Job {
	r := runtest.PipelineRun(name).ArrivedAt(float64(arrives)).Annotate(annotations...).Run
	return NewJob(r, time.Duration(takes)*time.Second, nil, concurrencytest.Current, controls)
}

func told(outcomes []*Outcome) string {
	var parts []string
	for _, o := range outcomes {
		second := func(t time.Time) string {
			return map[bool]string{true: "never", false: fmt.Sprint(t.Sub(runtest.At(0)).Seconds())}[t.IsZero()]
		}
		parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s %s-%s %s", o.Run.Name, second(o.Started), second(o.Ended), o.Cancelled)))
	}
	return strings.Join(parts, ", ")
}

func play(t *testing.T, controls *concurrency.Index, jobs ...*Job) []*Outcome {
	t.Helper()
	outcomes, err := Play(t.Context(), jobs, controls, func(int) {})
	if err != nil {
		t.Fatal(err)
	}
	return outcomes
}

func TestPlay(t *testing.T) {
	from, until := runtest.At(5).Format(time.RFC3339), runtest.At(500).Format(time.RFC3339)
	for spec, want := range map[string]string{
		"strategy: Queue":                              "a 0-100, b 100-200, c 200-300",
		"strategy: Queue, limit: 2":                    "a 0-100, b 10-110, c 100-200",
		"strategy: Cancel":                             "a 0-10 Superseded, b 10-20 Superseded, c 20-120",
		"strategy: Queue, queue: {order: NewestFirst}": "a 0-100, b 200-300, c 100-200",
		"strategy: Queue, queue: {timeout: 150s}":      "a 0-100, b 100-200, c never-170 QueueTimeout",
		"strategy: Queue, capacity: {cpu: 0}, pauses: [{schedule: '@weekly', duration: 1h}]": "a 0-100, b 10-110, c never-never",
		"strategy: Queue, pauses: [{from: " + from + ", until: " + until + "}]":              "a 0-100, b 500-600, c 500-600",
	} {
		c := concurrencytest.Controls("c: " + spec)
		got := told(play(t, c, job(c, "c", 20, 100, v1alpha1.AnnotationRequestPrefix+"cpu=1"), job(c, "a", 0, 100), job(c, "b", 10, 100)))
		if got != want {
			t.Errorf("%s: got %s", spec, got)
		}
	}
}

func TestSummary(t *testing.T) {
	c := concurrencytest.Controls("c: strategy: Queue, queue: {timeout: 150s}")
	outcomes := play(t, c, job(c, "a", 0, 100), job(c, "b", 10, 50), job(c, "c", 20, 100), job(c, "d", 30, 70))
	const want = "{Runs:4 MedianWait:90 P95Wait:130 WorstWait:130 Stuck:0 Cancelled:1 Saved:70 " +
		"Uses:[{Control:cc/c Name:runs Peak:1 Mean:500m}]}"
	if got := fmt.Sprintf("%+v", Summarize(outcomes, c, 500*time.Second)); got != want {
		t.Errorf("got %s", got)
	}
	if running, waiting := Timeline(outcomes, 5); fmt.Sprint(running, waiting) != "[1 1 1 1 1] [3 3 3 2 0]" {
		t.Errorf("running %v, and waiting %v", running, waiting)
	}
}

func TestRunGivesBackAsItsTasksEnd(t *testing.T) {
	c, facts := concurrencytest.Controls("c: strategy: Queue, capacity: {cpu: 5}, requests: peak"), concurrencytest.Current
	pod := func(cpus units.Amount) peak.Resources {
		return peak.Resources{Requests: peak.Amounts{peak.CPU: cpus * units.One}}
	}
	facts.Outline = &peak.Outline{Tasks: []peak.Task{
		{Name: "build", Copies: 1, Pod: pod(4)}, {Name: "test", After: []string{"build"}, Copies: 1, Pod: pod(1)},
	}}
	of := func(name string) *Job {
		return NewJob(runtest.PipelineRun(name).ArrivedAt(0).Run, time.Minute, []TaskEnd{{"build", 20 * time.Second}}, facts, c)
	}
	if got := told(play(t, c, of("a"), of("b"))); got != "a 0-60, b 20-80" {
		t.Errorf("got %s", got)
	}
}

func TestShowingFewOfAKindChangesNothing(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		queue := rapid.SampledFrom([]string{"", "reserveAfter: 0s", "reserveAfter: 20s", "reserveAfter: 20s, order: Priority, fairShare: {}"})
		controls := concurrencytest.Controls("c: strategy: Queue, limit: 5, capacity: {cpu: 6}, queue: {" + queue.Draw(rt, "queue") + "}")
		var jobs []*Job
		for i := range rapid.IntRange(1, 60).Draw(rt, "jobs") {
			jobs = append(jobs, job(controls, fmt.Sprint(i), rapid.IntRange(0, 100).Draw(rt, "arrives"), rapid.IntRange(0, 40).Draw(rt, "takes"),
				fmt.Sprint(v1alpha1.AnnotationRequestPrefix, "cpu=", rapid.SampledFrom([]int{1, 1, 2, 5}).Draw(rt, "cpu")),
				fmt.Sprint(v1alpha1.AnnotationPriority, "=", rapid.IntRange(0, 1).Draw(rt, "priority"))))
		}
		whole, _ := newPlayer(jobs, controls, len(jobs)).play(t.Context(), func(int) {})
		if got := told(play(t, controls, jobs...)); got != told(whole) {
			rt.Fatalf("got  %s\nwant %s", got, told(whole))
		}
	})
}
