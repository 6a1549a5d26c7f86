package bench_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/tekton-usher/usher/e2e/harness"
)

// writes are what usher's processes have sent, apart from renewals of the lease and the waiting lines.
type writes struct{ runs, statuses, events, others int }

func (w writes) since(old writes) writes {
	return writes{w.runs - old.runs, w.statuses - old.statuses, w.events - old.events, w.others - old.others}
}

const linesMetric = "usher_waiting_line_writes_total"

func linesWritten(b *testing.B, env *Cluster) int {
	b.Helper()
	return int(env.Metric(b, "controller", linesMetric))
}

// settledLines returns the count once no run lacks its line.
func settledLines(b *testing.B, env *Cluster) int {
	b.Helper()
	return settled(func() int { return linesWritten(b, env) })
}

// sum adds up the series of a metric that have all the labels.
func sum(b *testing.B, page, metric string, labels ...string) (total int) {
	b.Helper()
lines:
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, metric+"{") && !strings.HasPrefix(line, metric+" ") {
			continue
		}
		for _, label := range labels {
			if !strings.Contains(line, label) {
				continue lines
			}
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		Must(b, err)
		total += int(value)
	}
	return total
}

// countWrites takes the methods from usher's own client, and tells statuses and leases apart by the API server's count.
func countWrites(b *testing.B, env *Cluster) writes {
	b.Helper()
	var clients string
	for _, pod := range append(env.Pods(b, "controller"), env.Pods(b, "webhook")...) {
		page, err := Scrape(b.Context(), &pod, "/metrics")
		Must(b, err)
		clients += page
	}
	sent := func(method string) int { return sum(b, clients, "rest_client_requests_total", `method="`+method+`"`) }
	server := env.Exec(b, "kubectl", "get", "--raw", "/metrics").Stdout
	statuses := sum(b, server, "apiserver_request_total", `concurrencycontrols"`, `subresource="status"`, `verb="PATCH"`)
	lines := sum(b, clients, linesMetric)
	return writes{runs: sent("PATCH") - statuses - lines, statuses: statuses, events: sent("POST"), others: sent("DELETE")}
}

func settledWrites(b *testing.B, env *Cluster) writes {
	b.Helper()
	return settled(func() writes { return countWrites(b, env) })
}

// settled returns a count once it has stood still for longer than a status or a line is put off.
func settled[T comparable](count func() T) T {
	for last, tick := count(), time.Tick(3*time.Second); ; {
		<-tick
		now := count()
		if now == last {
			return now
		}
		last = now
	}
}

func BenchmarkWrites(b *testing.B) {
	const runs, idle = 100, time.Minute
	env := start(b)
	s := env.Space(b)
	s.Control("five", "strategy: Queue, limit: 5")
	before, started := settledWrites(b, env), time.Now()
	for n := range runs {
		s.Submit(PipelineRun(fmt.Sprint("run-", n)))
	}
	for n := range runs {
		s.Await(fmt.Sprint("run-", n), Succeeded)
	}
	took, after := time.Since(started), settledWrites(b, env)
	busy := after.since(before)
	judge("writes: 100 queued runs", fmt.Sprintf("%d patches, %d Events", busy.runs, busy.events), "one patch each", busy.runs == runs &&
		busy.others == 0)
	const steps = 8 // Those from position 95 to 1.
	lines := settledLines(b, env)
	judge("writes: their waiting lines", strconv.Itoa(lines), "one a step", lines <= steps*runs)
	judge("writes: the control's status", fmt.Sprintf("%d in %s", busy.statuses, took.Round(time.Second)), "one in 2 s",
		busy.statuses <= int(took.Seconds()/2)+2)

	s.Control("five", "strategy: Queue, mode: Paused")
	s.Submit(PipelineRun("waits"))
	before, lines = settledWrites(b, env), settledLines(b, env)
	time.Sleep(idle)
	quiet := countWrites(b, env).since(before)
	quiet.runs += linesWritten(b, env) - lines
	judge("writes: an idle minute", strconv.Itoa(quiet.runs+quiet.statuses+quiet.events+quiet.others), "none", quiet == writes{})
}

// Each write stores the whole run again, and large installations are limited by etcd.
func BenchmarkLinesOfLargeRuns(b *testing.B) {
	const runs, size = 200, 100_000
	env := start(b)
	s := governedSpace(b, env)
	env.Process("tekton-controller").Freeze()
	r := newRelay(b, s, runs, func(name string) *Builder { return governed(b, name, size) })
	settledLines(b, env)
	stored := s.Get(relayRun(runs)).Size
	repeat(runs, r.handOver)
	each := float64(settledLines(b, env)) / runs
	measured := fmt.Sprintf("%.2f, which store %.0f KB", each, each*float64(stored)/1000)
	judge("waiting lines for each of 200 queued runs of 100 KB", measured, "at most 2", each <= 2)
}
