package bench_test

import (
	"encoding/base64"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

func numbered(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ",")
}

// growing are the inputs that a tenant can make large. Each prepares the work for some times a generous everyday size.
var growing = []struct {
	what    string
	prepare func(b *testing.B, times int) (work func())
}{
	{"selector of 50 values", func(b *testing.B, times int) func() {
		b.Helper()
		control := &concurrency.Resource{}
		control.Namespace, control.Name = "ci", "c"
		control.Spec.Selector.MatchExpressions = []metav1.LabelSelectorRequirement{
			{Key: "k", Operator: "In", Values: strings.Split(numbered(50*times, "v%d"), ",")},
		}
		return func() {
			covers := concurrency.NewIndex(concurrency.Compile(control, time.Time{})).Covers("ci", run.PipelineRun)
			Must(b, Unless(covers, "the control is invalid"))
		}
	}},
	{"30 workspaces over a 300-item array", func(b *testing.B, times int) func() {
		b.Helper()
		manifest := []byte(`{"kind":"PipelineRun","spec":{"params":[{"name":"l","value":[` + numbered(300*times, `"claim-%d"`) +
			`]}],"workspaces":[` +
			numbered(30*times, `{"name":"w%[1]d","persistentVolumeClaim":{"claimName":"$(params.l[%[1]d])"}}`) + `]}}`)
		return func() {
			r, err := run.Read(manifest)
			Must(b, err)
			affinity.Admit(r)
		}
	}},
	{"Pipeline with 50 defaults", func(b *testing.B, times int) func() {
		b.Helper()
		manifest := []byte(`{"spec":{"params":[` + numbered(50*times, `{"name":"p%d","default":"`+strings.Repeat("x", 100)+`"}`) + `]}}`)
		return func() {
			_, err := definition.Read(manifest)
			Must(b, err)
		}
	}},
	{"remote Pipeline with 50 aliases", func(b *testing.B, times int) func() {
		b.Helper()
		source := "step: &step {image: busybox, script: " + strings.Repeat("x", 400) + "}\nspec: {tasks: [" +
			numbered(50*times, "{name: t%d, steps: [*step]}") + "]}"
		data := base64.StdEncoding.EncodeToString([]byte(source))
		return func() {
			_, err := definition.ReadFetched(data)
			Must(b, err)
		}
	}},
}

func allocated(work func()) float64 {
	const calls = 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range calls {
		work()
	}
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc-before.TotalAlloc) / calls
}

func BenchmarkGrowth(b *testing.B) {
	for _, input := range growing {
		usual, tenfold := input.prepare(b, 1), input.prepare(b, 10)
		took := inTurns(tenfold, usual)
		note("ten times a "+input.what, "time %s / %s = %.1f, allocated bytes %.1f",
			short(took[0].median()), short(took[1].median()), float64(took[0].median())/float64(took[1].median()),
			allocated(tenfold)/allocated(usual))
	}
}

// BenchmarkUninstall leaves usher's controller and Tekton's at work, as they are in a real one.
func BenchmarkUninstall(b *testing.B) {
	const held, helmsTimeout = 10_000, 5 * time.Minute
	for _, fate := range []string{"Release", "Cancel"} {
		b.Run(fate, func(b *testing.B) {
			env := Own(b, sandbox.Options{})
			env.Install(b, "--set", "concurrency.onUninstall="+fate)
			s := env.Space(b)
			s.Control("all", "strategy: Queue, mode: Paused")
			storeCopies(b, env, s.Submit(PipelineRun("waits")), held-1, nil)
			s.AwaitControl("all", "counting them", func(status v1alpha1.ControlStatus) bool { return status.Waiting == held })

			start := time.Now()
			env.Exec(b, "helm", "uninstall", "usher", "-n", sandbox.UsherNamespace)
			took := time.Since(start)
			left, err := queue.Held(b.Context(), env.Client, "")
			Must(b, err)
			Same(b, "the number of runs that are still held", len(left), 0)
			within("uninstall with 10,000 held, "+fate+" / Helm's timeout", samples{took}, samples{helmsTimeout}, 0.67)
		})
	}
}
