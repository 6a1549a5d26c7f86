// Package compare_test plays the same cases on plain Tekton and with usher, and fails where usher leaves one worse off.
package compare_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/run"
)

var (
	seeds = flag.String("seeds", "", "generate the cases from these seeds, with commas between them, and play Tekton's examples too")
	only  = flag.String("case", "", "play just this case, as a failure has printed it")

	env *Cluster
)

func TestMain(m *testing.M) {
	os.Exit(Main(m, &env, sandbox.Options{FastTekton: true}, func(ctx context.Context, c *Cluster) error {
		if err := c.Configure(ctx, sandbox.TektonNamespace, "feature-flags", "enable-api-fields", "alpha"); err != nil {
			return err
		}
		return c.InstallUsher(ctx)
	}))
}

// fixedCases are played without seeds. The first three have each gone wrong.
var fixedCases = []string{
	"matrix=yes,event=recreate",
	"storage=shared,control=tasks,nodes=idle",
	"storage=template,event=cordon,nodes=full",
	"finally=yes,retries=yes,when=yes,remote=pipeline,storage=template,control=GracefullyCancel,event=origin",
	"outage=webhook,matrix=yes,child=yes,remote=task,storage=shared,control=Queue",
}

// drawn is a case, and where it is from.
type drawn struct {
	testCase

	from string
}

func chooseCases(t *testing.T) (cases []drawn) {
	t.Helper()
	add := func(from string, generated ...testCase) {
		covered, all := coverage(generated)
		fmt.Printf("%s: %d cases cover %d of the %d pairs\n", from, len(generated), covered, all)
		for _, c := range generated {
			cases = append(cases, drawn{c, from})
		}
	}
	if *seeds != "" && *only == "" {
		for text := range strings.SplitSeq(*seeds, ",") {
			seed, err := strconv.ParseUint(text, 10, 64)
			Must(t, err)
			add("seed "+text, generate(seed)...)
		}
		return cases
	}
	texts := fixedCases
	if *only != "" {
		texts = []string{*only}
	}
	var parsed []testCase
	for _, text := range texts {
		c, err := parseCase(text)
		Must(t, err)
		parsed = append(parsed, c)
	}
	add("the selection", parsed...)
	return cases
}

// tally shows that the comparison has had something to compare.
var tally struct{ runs, plainSucceeded, governedSucceeded atomic.Int64 }

// casesAtOnce is what two cores can play without a standstill of their own making.
const casesAtOnce = 9

func TestUsherIsNeverWorseThanPlainTekton(t *testing.T) {
	env.Needs(t, PendingTaskRuns)
	rounds := map[string][]drawn{}
	for _, c := range chooseCases(t) {
		key := c.testCase["mode"] + "," + c.testCase["outage"]
		rounds[key] = append(rounds[key], c)
	}
	env.AwaitGate(t)
	for _, key := range slices.Sorted(maps.Keys(rounds)) {
		Must(t, env.SetCoschedule(t.Context(), rounds[key][0].testCase["mode"]))
		for round := range slices.Chunk(rounds[key], casesAtOnce) {
			began := time.Now()
			t.Run(key, func(t *testing.T) { playRound(t, round) })
			fmt.Printf("played %d cases of %s in %.0f s\n", len(round), key, time.Since(began).Seconds())
		}
	}
	Must(t, env.SetCoschedule(t.Context(), "workspaces"))
	fmt.Printf("of %d runs, %d have succeeded on plain Tekton and %d with usher, whose controls supersede some\n",
		tally.runs.Load(), tally.plainSucceeded.Load(), tally.governedSucceeded.Load())
}

// playRound plays cases side by side that have the same mode and outage.
func playRound(t *testing.T, round []drawn) {
	t.Helper()
	var areSetUp, haveEnded sync.WaitGroup
	begin := make(chan struct{})
	for _, c := range round {
		areSetUp.Add(1)
		haveEnded.Go(func() {
			isSetUp := sync.OnceFunc(areSetUp.Done)
			defer isSetUp()
			t.Run(c.String(), func(t *testing.T) {
				compare(t, c, func() {
					isSetUp()
					<-begin
				})
			})
		})
	}
	defer haveEnded.Wait()
	start := sync.OnceFunc(func() { close(begin) })
	defer start()
	areSetUp.Wait()
	goThroughOutage(t, round[0].testCase["outage"], start)
}

// goThroughOutage calls start when the runs are to arrive.
func goThroughOutage(t *testing.T, outage string, start func()) {
	t.Helper()
	switch outage {
	case "webhook":
		up := env.Down(t, "webhook")
		start()
		time.Sleep(eventLength)
		up()
		// Then it blips, while Tekton is busy with what has waited.
		for _, pod := range env.Pods(t, "webhook") {
			env.PodProcess(pod.Namespace, pod.Name).Kill()
		}
	case "leader":
		start()
		time.Sleep(firstTaskSeconds * time.Second)
		leader, err := env.Leader(t.Context())
		Must(t, err)
		env.PodProcess(sandbox.UsherNamespace, leader).Kill()
	}
}

func compare(t *testing.T, c drawn, awaitRound func()) {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			fmt.Println("failed:", c.testCase)
			t.Logf("this case is from %s. To play it again: make test-compare CASE=%s", c.from, c.testCase)
		}
	})
	var labels []string
	if c.has("strict") {
		labels = []string{Strict}
	}
	plain, governed := setUp(t, c.testCase, PlainTekton), setUp(t, c.testCase, labels...)
	if spec, found := controls[c.testCase["control"]]; found {
		governed.Control("it", spec)
	}
	awaitRound()
	var plays sync.WaitGroup
	plays.Go(plain.play)
	plays.Go(governed.play)
	if plays.Wait(); t.Failed() {
		return
	}
	governed.awaitUnlessStill(governed.haveAllEnded)
	// Plain Tekton hangs in many cases. Whether it ends after all matters only if usher's side would otherwise be at fault.
	with := governed.result()
	awaitUnlessStillFor(plain.Space, eventLength, plain.haveAllEnded)
	if ideal := (result{"a": idealOf(governed), "b": idealOf(governed)}); len(faults(c.testCase, governed.want, ideal, with)) > 0 {
		plain.awaitUnlessStill(plain.haveAllEnded)
	}
	without := plain.result()
	for _, fault := range faults(c.testCase, governed.want, without, governed.result()) {
		t.Error(fault)
	}
	for _, name := range runNames {
		tally.runs.Add(1)
		countSuccess(&tally.plainSucceeded, without[name])
		countSuccess(&tally.governedSucceeded, with[name])
	}
}

// idealOf is a run that has succeeded, and has left no claim.
func idealOf(s *side) outcome { return outcome{Run: &run.Run{Outcome: run.Succeeded}, tasks: s.want} }

func countSuccess(counter *atomic.Int64, o outcome) {
	if o.Outcome == run.Succeeded {
		counter.Add(1)
	}
}
