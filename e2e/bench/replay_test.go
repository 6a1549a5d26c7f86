package bench_test

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/tekton-usher/usher/e2e/harness"
)

const runsInAWeek = 50_000

// writeWeeks writes invented runs of 6 KB as kubectl lists them. They come from 200 namespaces, mostly on working days,
// and take 20 minutes on average. At noon about 260 would run at once.
func writeWeeks(w io.Writer, weeks int) error {
	out, rng, monday := bufio.NewWriter(w), rand.New(rand.NewPCG(1, 1)), time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)
	tasks := strings.Repeat(`{"name": "task", "taskRef": {"name": "build"}, "params": [{"name": "image", "value": "`+strings.Repeat("x",
		200)+`"}]},`, 19)
	fmt.Fprint(out, `{"apiVersion": "v1", "items": [`)
	for i := 0; i < weeks*runsInAWeek; {
		at := monday.Add(time.Duration(rng.Int64N(int64(weeks) * int64(7*24*time.Hour))))
		rate := 0.15 + 0.85*math.Exp(-math.Pow((float64(at.Hour())+float64(at.Minute())/60-13)/4.5, 2))
		if at.Weekday() == time.Saturday || at.Weekday() == time.Sunday {
			rate = 0.15
		}
		if rng.Float64() > rate {
			continue
		}
		takes := time.Duration(math.Exp(rng.NormFloat64()*0.6) * float64(1000*time.Second))
		fmt.Fprintf(out, `%s{"apiVersion": "tekton.dev/v1", "kind": "PipelineRun", "metadata": {"name": "run-%d", "uid": "%[2]d", `+
			`"namespace": "team-%d", "creationTimestamp": %q, "labels": {"event": %q, "tekton.dev/pipeline": "build"}}, "spec": {}, `+
			`"status": {"startTime": %[4]q, "completionTime": %[6]q, "conditions": [{"type": "Succeeded", "status": "True"}], `+
			`"pipelineSpec": {"tasks": [%s {}]}}}`+"\n", map[bool]string{true: ","}[i > 0], i, int(200*rng.Float64()*rng.Float64()),
			at.Format(time.RFC3339), []string{"push", "pull_request"}[min(rng.IntN(4), 1)], at.Add(takes).Format(time.RFC3339), tasks)
		i++
	}
	fmt.Fprint(out, `], "kind": "List"}`)
	return out.Flush()
}

const weekControl = `{apiVersion: tekton.dev/v1alpha1, kind: ClusterConcurrencyControl, metadata: {name: shared}, spec: {scope: Cluster,
  strategy: Queue, limit: 240, queue: {order: Priority, priority: "labels.event == 'push' ? 1 : 0", fairShare: {}}}}`

// replay runs usher simulate, and returns its time and its peak memory in MiB.
func replay(b *testing.B, weeks int, args ...string) (time.Duration, int64) {
	b.Helper()
	dir := b.TempDir()
	control, history, program := filepath.Join(dir, "control.yaml"), filepath.Join(dir, "runs.json"), filepath.Join(dir, "usher")
	Must(b, exec.CommandContext(b.Context(), "go", "build", "-o", program, "../../cmd/usher").Run())
	Must(b, os.WriteFile(control, []byte("---\n"+weekControl), 0o600))
	file, err := os.Create(history)
	Must(b, err)
	Must(b, errors.Join(writeWeeks(file, weeks), file.Close()))
	cmd := exec.CommandContext(b.Context(), program, append([]string{"simulate", "-f", control, "--history", history}, args...)...)
	began := time.Now()
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.HasPrefix(string(out), fmt.Sprint(weeks*runsInAWeek, " runs")) {
		b.Fatalf("%v: %s", err, out)
	}
	if len(args) > 0 {
		fmt.Print(string(out))
	}
	usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	return time.Since(began), usage.Maxrss >> 10
}

func BenchmarkReplay(b *testing.B) {
	week, memory := replay(b, 1)
	judge("usher simulate, 50,000 runs", fmt.Sprintf("%s, %d MiB", week.Round(time.Second/10), memory), "1m, 1024 MiB", week < time.Minute &&
		memory < 1024)
	ten, memory := replay(b, 10)
	ratio := ten.Seconds() / week.Seconds()
	judge("the same for ten weeks", fmt.Sprintf("%.1f times as long, %d MiB", ratio, memory), "12.5 times", ratio <= 12.5)
}

var plots = flag.String("plots", "", "directory in which BenchmarkGuidePlots draws those of docs/choosing-limits.md")

func BenchmarkGuidePlots(b *testing.B) {
	if *plots == "" {
		b.Skip("no -plots")
	}
	replay(b, 1, "--plot", filepath.Join(*plots, "week.svg"))
	replay(b, 1, "--vary", "limit=200,220,240,260,300", "--plot", filepath.Join(*plots, "waits.svg"))
}
