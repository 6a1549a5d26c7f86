package harness

import (
	"context"
	"sync"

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

// ForbidFalseSuccess fails the test if any stored version of a cancelled PipelineRun in the namespace would pass a commit's check.
func (s *Space) ForbidFalseSuccess() {
	s.tb.Helper()
	var (
		mu     sync.Mutex
		passed = sets.New[string]()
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
	})
	s.tb.Cleanup(func() {
		stop()
		mu.Lock()
		defer mu.Unlock()
		if len(passed) > 0 {
			s.tb.Errorf("Pipelines-as-Code would have passed the commits of the cancelled runs %v", sets.List(passed))
		}
	})
	Must(s.tb, kube.Start(ctx, runs))
}
