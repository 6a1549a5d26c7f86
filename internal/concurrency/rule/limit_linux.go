package rule

import (
	"syscall"

	"github.com/prometheus/procfs"
)

// limitGrowth has the kernel refuse more memory than the process has now and extra. On a busy node, the worker's own check can come late.
func limitGrowth(extra uint64) error {
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	status, err := self.NewStatus()
	if err != nil {
		return err
	}
	limit := status.VmData + extra
	return syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit})
}
