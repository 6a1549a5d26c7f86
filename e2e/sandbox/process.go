package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Process is a program that the sandbox has started.
type Process struct {
	Name string
	// Log is the file that has its output.
	Log string

	path      string
	args, env []string

	mu     sync.Mutex
	cmd    *exec.Cmd
	exited chan struct{}
	frozen atomic.Bool
}

func (s *Sandbox) newProcess(name, path string, env []string, args ...string) *Process {
	return &Process{Name: name, Log: filepath.Join(s.Dir, name+".log"), path: path, args: args, env: s.environment(env...)}
}

// Spawn starts a process that lasts as long as the sandbox.
func (s *Sandbox) Spawn(name, path string, env []string, args ...string) error {
	return s.keep(s.newProcess(name, path, env, args...))
}

// spawn is Spawn for one of the sandbox's own programs.
func (s *Sandbox) spawn(program string, env []string, args ...string) error {
	return s.Spawn(program, s.Program(program), env, args...)
}

func (s *Sandbox) keep(p *Process) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = append(s.processes, p)
	return p.Start()
}

// Process returns a part of the cluster by its program's name, such as kube-apiserver or tekton-controller.
func (s *Sandbox) Process(name string) *Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.processes[slices.IndexFunc(s.processes, func(p *Process) bool { return p.Name == name })]
}

// Start starts the process, or starts it again after it has exited.
func (p *Process) Start() error {
	log, err := os.OpenFile(p.Log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	//nolint:gosec,noctx // The sandbox's own programs, ended by Kill.
	cmd, exited, started := exec.Command(p.path, p.args...), make(chan struct{}), make(chan error)
	cmd.Env, cmd.Stdout, cmd.Stderr = p.env, log, log
	// The kernel kills the child if this program dies, however it dies.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	go func() {
		// That signal is tied to the starting thread, which must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		started <- cmd.Start()
		_ = cmd.Wait() // ExitCode has the result.
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("starting %s: %w", p.Name, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cmd, p.exited = cmd, exited
	return nil
}

// Freeze stops the process. If it is a pod's, the pod stays ready, as it does behind a firewall that drops only the API server's calls.
func (p *Process) Freeze() {
	p.frozen.Store(true)
	p.Signal(syscall.SIGSTOP)
}

// Thaw undoes Freeze.
func (p *Process) Thaw() {
	p.Signal(syscall.SIGCONT)
	p.frozen.Store(false)
}

// Exited is closed once the latest start has ended.
func (p *Process) Exited() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.exited
}

// PID is that of the latest start.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cmd.Process.Pid
}

// exitCode is valid once the process has exited. A signal counts as it does in a container.
func (p *Process) exitCode() int32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int32(status.Signal()) //nolint:gosec // A signal's number.
	}
	return int32(p.cmd.ProcessState.ExitCode()) //nolint:gosec // An exit code.
}

func (p *Process) alive() bool {
	exited := p.Exited()
	select {
	case <-exited:
		return false
	default:
		return exited != nil
	}
}

// Signal signals the process and its children, if it is running.
func (p *Process) Signal(signal syscall.Signal) {
	if p.alive() {
		_ = syscall.Kill(-p.PID(), signal) // It may have just exited.
	}
}

// Kill ends the process at once.
func (p *Process) Kill() {
	if p.alive() {
		p.Signal(syscall.SIGKILL)
		<-p.Exited()
	}
}

// Await polls until ready returns no error. It gives up at once if a part of the cluster has died.
func (s *Sandbox) Await(ctx context.Context, what string, ready func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		last = ready(ctx)
		return last == nil, s.Died()
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w (last: %w)", what, err, last)
	}
	return nil
}

// Died reports a part of the cluster that is no longer running.
func (s *Sandbox) Died() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.processes {
		if !p.alive() {
			return fmt.Errorf("%s has exited: see %s", p.Name, p.Log)
		}
	}
	return nil
}
