package rule

import (
	"encoding/gob"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// This file is the process that compiles and evaluates rules. It ends itself when a job passes a limit, since Go cannot stop a goroutine.

const (
	timeLimit   = time.Second
	memoryLimit = 48 << 20
	// tick is how often a job is looked at. Its time is counted in the ticks that were seen, so a process that gets no CPU is not blamed.
	tick = 2 * time.Millisecond

	// Go itself exits with 2 when a stack overflows, or the kernel refuses it memory.
	exitMemory, exitTime = 2, 3
)

// serve answers jobs until its input is closed.
func serve() {
	runtime.GOMAXPROCS(2) // The job must not keep its limits from being checked.
	debug.SetMemoryLimit(memoryLimit * 3 / 4)
	debug.SetMaxStack(memoryLimit / 4)
	_ = limitGrowth(memoryLimit * 4 / 3) // Without it, withinLimits is the only check.
	jobs, answers := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for {
		var j job
		if jobs.Decode(&j) != nil || answers.Encode(withinLimits(j)) != nil {
			return
		}
	}
}

func withinLimits(j job) answer {
	done, ticks := make(chan answer), time.Tick(tick)
	go func() { done <- j.carryOut() }()
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for took := time.Duration(0); ; took += tick {
		select {
		case a := <-done:
			a.Took = took
			return a
		case <-ticks:
		}
		switch metrics.Read(heap); {
		case heap[0].Value.Uint64() > memoryLimit:
			os.Exit(exitMemory)
		case took > timeLimit:
			os.Exit(exitTime)
		}
	}
}
