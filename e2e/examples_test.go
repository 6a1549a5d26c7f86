package e2e_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/run"
)

// tektonExamples returns the runs in Tekton's own examples, without their namespaces.
func tektonExamples(t *testing.T) (runs []*unstructured.Unstructured, positions []string) {
	t.Helper()
	dir, _, err := env.Module("tekton")
	Must(t, err)
	Must(t, filepath.WalkDir(filepath.Join(dir, "examples"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		objects, err := new(manifest.Reader).ReadPath(path, false, nil)
		for _, o := range objects {
			if object := new(unstructured.Unstructured); o.Kind == string(run.PipelineRun) || o.Kind == string(run.TaskRun) {
				Must(t, object.UnmarshalJSON(o.JSON))
				object.SetNamespace("")
				runs, positions = append(runs, object), append(positions, strings.TrimPrefix(o.Position(), dir))
			}
		}
		return err
	}))
	return runs, positions
}

func dryRun(t *testing.T, s *Space, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	t.Helper()
	body, err := object.MarshalJSON()
	Must(t, err)
	answer, err := env.Kube.Discovery().RESTClient().Post().
		AbsPath("/apis", object.GetAPIVersion(), "namespaces", s.Name, strings.ToLower(object.GetKind())+"s").
		Param("dryRun", "All").SetHeader("Content-Type", "application/json").Body(body).DoRaw(t.Context())
	if err != nil {
		return nil, err
	}
	admitted := new(unstructured.Unstructured)
	Must(t, admitted.UnmarshalJSON(answer))
	for _, field := range []string{"name", "namespace", "uid", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(admitted.Object, "metadata", field)
	}
	return admitted, nil
}

// takeStamps removes the documented stamps from an object, and returns them.
func takeStamps(object, original *unstructured.Unstructured) map[string]string {
	stamps := map[string]string{}
	take := func(path ...string) {
		_, users, _ := unstructured.NestedString(original.Object, path...)
		if value, found, _ := unstructured.NestedString(object.Object, path...); found && !users {
			stamps[path[len(path)-1]] = value
			unstructured.RemoveNestedField(object.Object, path...)
		}
	}
	take("spec", "status")
	for _, key := range []string{
		v1alpha1.LabelHeld, v1alpha1.LabelPipeline, v1alpha1.LabelGroupPrefix + "runs", v1alpha1.LabelGroupPrefix + "tasks",
	} {
		take("metadata", "labels", key)
	}
	take("metadata", "annotations", v1alpha1.AnnotationAffinityPlan)
	take("metadata", "annotations", v1alpha1.AnnotationCreatedBy)
	if take("metadata", "annotations", v1alpha1.AnnotationArrived); stamps[v1alpha1.AnnotationArrived] != "" {
		stamps[v1alpha1.AnnotationArrived] = "some time"
	}
	for _, field := range []string{"labels", "annotations"} {
		if left, _, _ := unstructured.NestedStringMap(object.Object, "metadata", field); len(left) == 0 {
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
	}
	return stamps
}

func TestTektonsExamplesGainOnlyTheStampsThatExplainPredicts(t *testing.T) {
	s := space(t, Strict)
	plain := env.Space(t, PlainTekton)
	controls := ControlManifest("runs", "strategy: Queue, groupBy: [tekton.dev/pipeline], groupByParams: [message]") + "---\n" +
		ControlManifest("tasks", "strategy: Queue, runKind: TaskRun, groupBy: [tekton.dev/task]")
	s.Create(controls)

	examples, positions := tektonExamples(t)
	var stream bytes.Buffer
	for _, example := range examples {
		Must(t, json.NewEncoder(&stream).Encode(example.Object))
	}
	explained, err := env.Run(t.Context(), stream.String(), "usher", "explain", "-f", "-", "-o", "yaml", "--cluster", "-n", s.Name)
	Must(t, err)
	predictions, err := new(manifest.Reader).Read("explain", strings.NewReader(explained.Stdout))
	if err != nil || len(predictions) != len(examples) {
		t.Fatalf("explain printed %d of %d runs: %v", len(predictions), len(examples), err)
	}

	accepted, holdsTasks := 0, !env.Lacks(t, PendingTaskRuns)
	for i, example := range examples {
		want, err := dryRun(t, plain, example)
		if err != nil {
			continue // It needs a feature that is off.
		}
		accepted++
		got, err := dryRun(t, s, example)
		if err != nil {
			t.Errorf("%s is refused only with usher: %v", positions[i], err)
			continue
		}
		predicted, stamps := new(unstructured.Unstructured), takeStamps(got, example)
		Must(t, predicted.UnmarshalJSON(predictions[i].JSON))
		governed := holdsTasks || example.GetKind() == string(run.PipelineRun)
		if diff := cmp.Diff(want.Object, got.Object); diff != "" || governed != (stamps[v1alpha1.AnnotationArrived] != "") {
			t.Errorf("%s, stamped %v, differs (-plain +usher):\n%s", positions[i], stamps, diff)
		}
		if diff := cmp.Diff(stamps, takeStamps(predicted, example), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-webhook +explain):\n%s", positions[i], diff)
		}
	}
	if t.Logf("plain Tekton accepts %d of %d runs", accepted, len(examples)); accepted < len(examples)/2 {
		t.Error("too few were accepted for the comparison to mean much")
	}
}
