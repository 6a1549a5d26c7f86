package waiting_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/waiting"
)

func TestCompareEdit(t *testing.T) {
	const lock = "c: strategy: Queue, groupBy: [pr], capacity: {cpu: 2}"
	for edited, want := range map[string]waiting.EditEffect{
		lock + ", message: hello":                                  {},
		lock + ", mode: Paused":                                    {},
		lock + ", mode: Audit":                                     {Starts: 3},
		lock + ", selector: {matchLabels: {a: b}}":                 {Starts: 3, Runs: -4},
		lock + ", queue: {maxLength: 1}":                           {Cancels: 2},
		lock + ", queue: {timeout: 1s}":                            {Cancels: 3},
		"c: strategy: Cancel, groupBy: [pr]":                       {Cancels: 2},
		"c: strategy: Queue, groupBy: [pr], capacity: {cpu: 4}":    {Starts: 1},
		"c: strategy: Queue, groupBy: [pr], capacity: {cpus: 2}":   {Starts: 3},
		"c: strategy: Queue, groupBy: [pr], capacity: {cpu: 500m}": {Oversized: 3},
		"c: strategy: Queue, groupBy: [rp], capacity: {cpu: 2}":    {KeysNotFound: []string{"label rp"}},
	} {
		s := clustertest.New(t, lock)
		for i := range 4 {
			s.Submit(Asking(fmt.Sprint("run", i), "cpu=2").Label("pr=1"))
		}
		s.Want("run0")
		before, after := concurrencytest.Controls(lock), concurrencytest.Controls(edited)
		after.All()[0].Since = At(50)
		s.Clock.SetTime(At(100))
		want.Runs += 4
		if diff := cmp.Diff(want, waiting.CompareEdit(s.LiveView(before), s.LiveView(after), after.All()[0])); diff != "" {
			t.Errorf("%s (-want +got):\n%s", edited, diff)
		}
	}
}
