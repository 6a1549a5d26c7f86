package harness

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
)

// reportedRun is what Pipelines-as-Code reads of a PipelineRun to post its final status.
type reportedRun struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Status string `json:"status"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// isCancelledAndPasses is true where Pipelines-as-Code v0.50 would post a success, or with no condition a neutral result, which
// passes a required check too.
func (r *reportedRun) isCancelledAndPasses() bool {
	conditions := r.Status.Conditions
	return r.Spec.Status == "Cancelled" && (len(conditions) == 0 || conditions[0].Status != metav1.ConditionFalse)
}

// crashesTheWatcher is true of a run that has conditions and no Succeeded, which Pipelines-as-Code v0.50 then reads unchecked.
func (r *reportedRun) crashesTheWatcher() bool {
	return len(r.Status.Conditions) > 0 && meta.FindStatusCondition(r.Status.Conditions, "Succeeded") == nil
}

// ReportStart is the arguments with which kubectl makes the patch that Pipelines-as-Code sends once a Pending run has started.
func ReportStart(name string) []string {
	const started = `{"metadata":{"labels":{"pipelinesascode.tekton.dev/state":"started"}},"spec":{"status":""}}`
	return []string{"patch", "pipelinerun", name, "--type=merge", "-p", started}
}

// ForbidFalseSuccess fails the test if any stored version of a cancelled PipelineRun in the namespace would pass a commit's check,
// or crash the watcher of Pipelines-as-Code.
func (s *Space) ForbidFalseSuccess() {
	s.tb.Helper()
	var (
		mu              sync.Mutex
		passed, crashed = sets.New[string](), sets.New[string]()
	)
	ctx, stop := context.WithCancel(context.Background())
	resource := kube.Whole[reportedRun]("/apis/"+s.APIVersion(), cluster.PipelineRuns.Plural)
	runs := kube.NewInformer(s.Client, resource, s.Name, nil)
	runs.OnChange(func(_, r *reportedRun) {
		mu.Lock()
		defer mu.Unlock()
		if r != nil && r.isCancelledAndPasses() {
			passed.Insert(r.Name)
		}
		if r != nil && r.crashesTheWatcher() {
			crashed.Insert(r.Name)
		}
	})
	s.tb.Cleanup(func() {
		stop()
		mu.Lock()
		defer mu.Unlock()
		if len(passed) > 0 {
			s.tb.Errorf("Pipelines-as-Code would have passed the commits of the cancelled runs %v", sets.List(passed))
		}
		if len(crashed) > 0 {
			s.tb.Errorf("the watcher of Pipelines-as-Code would have crashed on the runs %v", sets.List(crashed))
		}
	})
	Must(s.tb, kube.Start(ctx, runs))
}
