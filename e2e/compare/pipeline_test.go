package compare_test

import (
	"encoding/json"
	"maps"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
)

const (
	shards      = 3
	sharedClaim = "cache"
)

// pipeline is a run of the case's pipeline, and how many TaskRuns it asks for under each task's name.
// Its first task lasts long enough for something to happen meanwhile, and its second needs a node that is not full.
func (c testCase) pipeline(name, pool string, from Origin) (b *Builder, tasks map[string]int) {
	b = PipelineRun(name).Seconds(firstTaskSeconds).InPool(pool).Annotate(v1alpha1.AnnotationRequestPrefix + "builders=2")
	tasks = map[string]int{"work": 1, "next": 1}
	switch c["storage"] {
	case "template":
		b.Template("data").Class(sandbox.DiskStorage)
	case "shared":
		b.Claim("data", sharedClaim)
	}
	if c.has("matrix") {
		b.Matrix(shards)
		tasks["work"] = shards
	}
	next := b.Then("next", "work").WithCPUs("1").LastTask()
	if c.has("retries") {
		next.Retries, next.TaskSpec.Metadata.Annotations[sandbox.Fail] = 1, "once"
	}
	if c.has("when") {
		next.When = pipelinev1.WhenExpressions{{Input: "a", Operator: selection.In, Values: []string{"a"}}}
		b.Then("skipped", "work").LastTask().When = pipelinev1.WhenExpressions{{Input: "a", Operator: selection.In, Values: []string{"b"}}}
	}
	spec := b.Spec.PipelineSpec
	if c.has("child") {
		child := PipelineRun("").Then("nested").Spec.PipelineSpec
		child.Tasks, tasks["nested"] = child.Tasks[1:], 1
		spec.Tasks = append(spec.Tasks, pipelinev1.PipelineTask{Name: "child", RunAfter: []string{"work"}, PipelineSpec: child})
	}
	if c["remote"] == "task" {
		spec.Tasks = append(spec.Tasks, pipelinev1.PipelineTask{Name: "fetched", TaskRef: &pipelinev1.TaskRef{ResolverRef: from.Ref("task")}})
		tasks["fetched"] = 1
	}
	if c.has("finally") {
		b.Finally()
		tasks["report"] = 1
	}
	if c["remote"] == "pipeline" {
		b.RemotePipeline(from.Ref("pipeline"))
	}
	return b, tasks
}

// files are what the case's origin serves.
func (c testCase) files() (origin.Files, error) {
	inline := maps.Clone(c)
	inline["remote"] = "none"
	b, _ := inline.pipeline("", "", Origin{})
	pipeline := pipelinev1.Pipeline{Spec: *b.Spec.PipelineSpec}
	pipeline.APIVersion, pipeline.Kind, pipeline.Name = "tekton.dev/v1", "Pipeline", "remote"
	encoded, err := json.Marshal(pipeline)
	files := origin.FilesIn(pipeline.APIVersion)
	files["pipeline"] = string(encoded)
	return files, err
}

// controls are the specs by the value of the dimension "control".
var controls = map[string]string{
	"Queue":            "strategy: Queue",
	"Cancel":           "strategy: Cancel",
	"GracefullyCancel": "strategy: GracefullyCancel",
	"GracefullyStop":   "strategy: GracefullyStop",
	"section": "strategy: Queue, runKind: TaskRun, slotPer: PipelineRun, queue: {reserveAfter: 0s}, " +
		"selector: {matchExpressions: [{key: tekton.dev/pipelineTask, operator: In, values: [work, nested, skipped, report]}]}",
	"slots":    "strategy: Queue, runKind: TaskRun, slots: [qa1, qa2]",
	"lend":     "strategy: Queue, queue: {lend: true}",
	"pauses":   `strategy: Queue, pauses: [{schedule: "* * * * *", duration: 30s}]`,
	"child":    "strategy: Queue, selector: {matchLabels: {tekton.dev/pipelineTask: child}}",
	"tasks":    "strategy: Queue, runKind: TaskRun",
	"peak":     "strategy: Queue, capacity: {pods: 3}, requests: peak",
	"capacity": "strategy: Queue, capacity: {builders: 3}",
	"quota":    "strategy: Queue, limit: 5, queue: {waitForQuota: true}",
}

func (c testCase) supersedes() bool {
	return c["control"] == "Cancel" || c["control"] == "GracefullyCancel" || c["control"] == "GracefullyStop"
}
