package affinity_test

import (
	"testing"

	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/workload"
)

func TestPredecessorOf(t *testing.T) {
	parent := PipelineRun("build")
	task := TaskRun("build-task").ChildOf(parent).Run
	owned, earlier := &workload.Pod{Owner: task.AsOwner()}, run.Owner{Kind: run.PipelineRun, Name: "build", UID: "earlier"}
	for name, tc := range map[string]struct {
		stored affinity.Namesakes
		want   bool
	}{
		"nothing":                              {},
		"a pod that is stopping":               {affinity.Namesakes{Pod: &workload.Pod{GraceEnds: At(30)}}, true},
		"a pod that has yet to be collected":   {affinity.Namesakes{Pod: owned}, true},
		"a pod that was orphaned":              {affinity.Namesakes{Pod: &workload.Pod{}}, false},
		"a TaskRun that exists":                {affinity.Namesakes{Pod: owned, TaskRun: task}, false},
		"a later shard's pod that is stopping": {affinity.Namesakes{ShardPods: []*workload.Pod{{GraceEnds: At(30)}}}, true},
		"a later shard that was orphaned": {
			affinity.Namesakes{ShardPods: []*workload.Pod{owned}, Shards: []*run.Run{{UID: task.UID}}}, false,
		},
		"a later shard that has yet to be collected": {
			affinity.Namesakes{ShardPods: []*workload.Pod{owned}, Shards: []*run.Run{{UID: task.UID, Parent: earlier}}}, true,
		},
		"its own assistant":                  {affinity.Namesakes{Assistant: &workload.Assistant{Owner: parent.AsOwner()}}, false},
		"the earlier run's assistant":        {affinity.Namesakes{Assistant: &workload.Assistant{Owner: earlier}}, true},
		"another run's, by a clash of names": {affinity.Namesakes{Assistant: &workload.Assistant{Owner: PipelineRun("uild").AsOwner()}}, false},
	} {
		if got := affinity.PredecessorOf(task, tc.stored); (got != nil) != tc.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
