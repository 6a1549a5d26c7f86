package sandbox

import (
	"fmt"

	"github.com/prometheus/procfs"
)

// passedMemoryLimit records a process whose peak is above its container's limit. A real node would have killed it.
func (w *worker) passedMemoryLimit(process *Process) bool {
	limit := w.pod.Spec.Containers[0].Resources.Limits.Memory()
	proc, err := procfs.NewProc(process.PID())
	if err != nil || limit.IsZero() {
		return false
	}
	status, err := proc.NewStatus()
	if err != nil || limit.CmpInt64(int64(status.VmHWM)) >= 0 { //nolint:gosec // A size in bytes.
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.oomKills = append(w.oomKills, fmt.Sprintf("pod %s took %dMi, and its limit is %s", w.pod.Name, status.VmHWM>>20, limit))
	return true
}

// TakeOOMKills describes each of usher's processes that has passed its memory limit since the last call.
func (s *Sandbox) TakeOOMKills() []string {
	if s.kubelet == nil {
		return nil // Real nodes see to that themselves.
	}
	s.kubelet.mu.Lock()
	defer s.kubelet.mu.Unlock()
	kills := s.kubelet.oomKills
	s.kubelet.oomKills = nil
	return kills
}
