package clustertest

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
)

// While the scheduler is being moved, each test's decisions are written to the file that USHER_RECORDING names, to be compared.

var recordingLock sync.Mutex

type recording struct {
	isOn  bool
	lines []string
}

func (c *Cluster) note(format string, args ...any) {
	if c.recording.isOn {
		c.locked(func() {
			c.recording.lines = append(c.recording.lines, c.Now().Format("15:04:05.000000 ")+fmt.Sprintf(format, args...))
		})
	}
}

func (c *Cluster) record(tb testing.TB) {
	tb.Helper()
	path := os.Getenv("USHER_RECORDING")
	if path == "" {
		return
	}
	c.recording.isOn = true
	tb.Cleanup(func() {
		recordingLock.Lock()
		defer recordingLock.Unlock()
		file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600) //nolint:gosec // The developer names it.
		if err != nil || c.Lanes != nil {
			return
		}
		defer file.Close()
		slices.Sort(c.recording.lines)
		fmt.Fprintln(file, "==", tb.Name())
		for _, line := range slices.Compact(c.recording.lines) {
			fmt.Fprintln(file, line)
		}
	})
}
