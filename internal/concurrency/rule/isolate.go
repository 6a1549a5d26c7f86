package rule

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	// workerVariable tells a process that it was started to evaluate rules.
	workerVariable = "USHER_RULE_WORKER"
	// idleLife gives the worker's memory back where rules are rare, as in the webhook.
	idleLife = time.Minute
	// backstop ends a worker that is too stuck to end itself.
	backstop = 30 * time.Second
	// A rule that has passed a limit maxOverruns times in a row in one namespace fails there at once, for the time of a quarantine.
	maxOverruns, quarantine = 3, time.Minute
)

// isolated is nil in a program that has not called Isolate.
var isolated *supervisor

// Isolate has all rules compiled and evaluated in a second process of this program. It must come first in main,
// because in that second process it does the work and never returns.
func Isolate() {
	if os.Getenv(workerVariable) != "" {
		serve()
		os.Exit(0)
	}
	isolated = &supervisor{overruns: cache.NewExpiring()}
}

// supervisor starts the worker when there is a job, and gives it one at a time.
type supervisor struct {
	// overruns has a streak by overrunKey.
	overruns *cache.Expiring

	mu     sync.Mutex
	worker *worker
}

// overrunKey has the namespace, so that no tenant's run can turn off a cluster control's rule for others.
type overrunKey struct{ source, namespace string }

type streak struct {
	length  int
	failure string
}

type worker struct {
	process *exec.Cmd
	jobs    *gob.Encoder
	answers *gob.Decoder
	// deadline kills the process, when it is idle or stuck.
	deadline *time.Timer
}

func (s *supervisor) do(j job) answer {
	key := overrunKey{source: j.Source}
	if j.Input != nil {
		key.namespace = j.Input.NamespaceName
	}
	stored, _ := s.overruns.Get(key)
	before, _ := stored.(streak)
	if before.length >= maxOverruns {
		return answer{Failure: before.failure}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a, err := s.send(j)
	if err != nil && overrun(err) == "" {
		a, err = s.send(j) // The worker has mostly just been idle for too long.
	}
	switch failure := overrun(err); {
	case failure != "":
		s.overruns.Set(key, streak{before.length + 1, failure}, quarantine)
		return answer{Failure: failure, Result: Result{Cost: CostLimit, Took: timeLimit}}
	case err != nil:
		return answer{Failure: "the process that evaluates rules has failed: " + err.Error(), Result: Result{IsTransient: true}}
	default:
		s.overruns.Delete(key)
		return a
	}
}

// overrun names the limit for which a worker has ended itself, if it has.
func overrun(err error) string {
	switch exit, hasExited := errors.AsType[*exec.ExitError](err); {
	case hasExited && exit.ExitCode() == exitTime:
		return fmt.Sprintf("it takes longer than the limit of %s", timeLimit)
	case hasExited && exit.ExitCode() == exitMemory:
		return fmt.Sprintf("it needs more than the limit of %d MiB of memory", memoryLimit>>20)
	default:
		return ""
	}
}

func (s *supervisor) send(j job) (a answer, err error) {
	if s.worker == nil {
		if s.worker, err = startWorker(); err != nil {
			return answer{}, err
		}
	}
	w := s.worker
	w.deadline.Reset(backstop)
	if err = w.jobs.Encode(j); err == nil {
		err = w.answers.Decode(&a)
	}
	if err == nil {
		w.deadline.Reset(idleLife)
		return a, nil
	}
	s.worker = nil
	defer w.deadline.Stop()
	return answer{}, errors.Join(w.process.Wait(), err)
}

func startWorker() (*worker, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	life, kill := context.WithCancel(context.Background())
	process := exec.CommandContext(life, program) //nolint:gosec // This very program.
	process.Env = []string{workerVariable + "=true"}
	jobs, inErr := process.StdinPipe()
	answers, outErr := process.StdoutPipe()
	if err := errors.Join(inErr, outErr, process.Start()); err != nil {
		kill()
		return nil, err
	}
	return &worker{
		process: process, jobs: gob.NewEncoder(jobs), answers: gob.NewDecoder(answers), deadline: time.AfterFunc(backstop, kill),
	}, nil
}
