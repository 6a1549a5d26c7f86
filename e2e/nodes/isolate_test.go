package nodes_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/tekton-usher/usher/e2e/harness"
)

func TestIsolationChangesNothingAndLeavesNothingAfterCtrlC(t *testing.T) {
	leftovers := func() string {
		cgroups, _ := filepath.Glob("/sys/fs/cgroup/*/usher-isolated-*")
		files, _ := filepath.Glob(os.TempDir() + "/usher-isolated-*")
		mounts, err := os.ReadFile("/proc/self/mounts")
		Must(t, err)
		sleepers, _ := exec.CommandContext(t.Context(), "sh", "-c", `grep -l '31415[9]' /proc/[0-9]*/cmdline`).Output()
		return strings.Join(append(cgroups, files...), " ") + string(mounts) + string(sleepers)
	}
	before := leftovers()

	// As a node does: a mount, a frozen cgroup, and a process that has left its parent.
	cmd := exec.CommandContext(t.Context(), "./isolate.sh", "bash", "-ec", `
		mkdir /run/volume && mount -n -t tmpfs tmpfs /run/volume
		setsid sleep 314159 &
		pod=/sys/fs/cgroup/freezer/pod
		mkdir $pod && echo $! >$pod/cgroup.procs && echo FROZEN >$pod/freezer.state
		for file in /proc/sys/vm/swappiness /etc/passwd; do test -w $file && echo -n "can write $file, "; done
		echo "links: $(ls /sys/class/net | xargs)"
		wait`)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	stdout, err := cmd.StdoutPipe()
	Must(t, err)
	Must(t, cmd.Start())
	said, err := bufio.NewReader(stdout).ReadString('\n')
	Must(t, err)
	Same(t, "what it sees of the machine", said, "links: lo\n")
	Same(t, "whether its process and cgroups can be seen", leftovers() != before, true)

	Must(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
	_ = cmd.Wait() // It exits as an interrupted program does.
	Same(t, "what is left", leftovers(), before)
}
