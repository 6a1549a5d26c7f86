package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/history"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// The mixed workload's queues are short, and its runs are in several groups at once, so the checker can seldom tell whose turn it is.
// Each backlog has one control to itself.

const claimQuota = 2

// backlogs are by their control's name.
var backlogs = map[string]struct {
	spec  string
	size  int
	build func(b *Builder, i int)
}{
	"fair": {"limit: 3, queue: {order: Priority, fairShare: {label: team, weights: {heavy: 2}}}", 12, func(b *Builder, i int) {
		b.Label("team=" + []string{"light", "heavy"}[i/6]).Annotate(fmt.Sprint(v1alpha1.AnnotationPriority, "=", i/11))
	}},
	"large": {"capacity: {cpu: 2}, queue: {reserveAfter: 1s}", 8, func(b *Builder, i int) {
		b.Annotate(v1alpha1.AnnotationRequestPrefix + "cpu=" + map[bool]string{true: "2", false: "1"}[i == 1])
	}},
	"quota": {"limit: 4, queue: {waitForQuota: true}", 4, func(b *Builder, _ int) {
		b.Template("data").Annotate(v1alpha1.AnnotationCleanup + "=OnCompletion")
	}},
}

func (s *soak) furnishBacklogs() {
	for name, backlog := range backlogs {
		s.backlogs.Control(name, "selector: {matchLabels: {control: "+name+"}}, strategy: Queue, "+backlog.spec)
	}
	s.backlogs.Kubectl("create", "quota", "tight", "--hard", fmt.Sprint("persistentvolumeclaims=", claimQuota))
	s.backlogs.Kubectl("wait", "quota/tight", "--for=jsonpath={.status.hard}")
}

// submitBacklogs fills the queues anew every few minutes. The runs' lengths differ, so that they end one by one.
func (s *soak) submitBacklogs(rng *rand.Rand, submitted <-chan struct{}) {
	for round := 0; ; round++ {
		for _, name := range []string{"large", "fair", "quota"} {
			for i := range backlogs[name].size {
				b := PipelineRun(fmt.Sprint(name, "-", round, "-", i)).Label("control=" + name).Seconds(3 + 3*rng.Float64())
				backlogs[name].build(b, i)
				s.create(s.backlogs, b)
				s.others.Add(1)
			}
		}
		select {
		case <-submitted:
			return
		case <-time.After(3 * time.Minute):
		}
	}
}

func (s *soak) checkQuota(h history.History) {
	peaks, _ := h.Peaks(func(r *run.Run) string {
		if r.Kind != run.PipelineRun || r.Namespace != s.backlogs.Name {
			return ""
		}
		return r.Labels["control"]
	})
	if peaks["quota"] > claimQuota {
		s.t.Errorf("%d runs with a claim each ran at once, under a quota of %d", peaks["quota"], claimQuota)
	}
}

// restoreClaim backs up a run's claim, and restores it once usher has deleted it. The checker then expects the copy to stay.
func (s *soak) restoreClaim(*rand.Rand) {
	name := fmt.Sprint("backed-up-", s.others.Add(1))
	s.create(s.backups, PipelineRun(name).Long().Template("data").Annotate(v1alpha1.AnnotationCleanup+"=OnCompletion"))
	claims := env.Kube.CoreV1().PersistentVolumeClaims(s.backups.Name)
	var saved *corev1.PersistentVolumeClaim
	s.insist("back up the claim of "+name, func(ctx context.Context) error {
		r, err := cluster.PipelineRuns.Get(ctx, env.Client, s.backups.Name, name)
		if err != nil || r.SpecStatus.Cancels() {
			return err
		}
		if !r.HasTasks {
			return errors.New("its status lists no task, so Tekton could cancel the run and leave the task running")
		}
		if saved, err = claims.Get(ctx, tekton.ClaimName("", "data", r.UID), metav1.GetOptions{}); err != nil {
			return err
		}
		return setStatus(ctx, r, run.Cancelled)
	})
	s.users.Go(func() {
		s.insist("see the claim of "+name+" go", func(ctx context.Context) error {
			_, err := claims.Get(ctx, saved.Name, metav1.GetOptions{})
			return Unless(apierrors.IsNotFound(err), "it is still there (%v)", err)
		})
		s.insist("restore the claim of "+name, func(ctx context.Context) error { return s.backups.Restore(ctx, saved) })
	})
}
