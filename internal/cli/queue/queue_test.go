package queue_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/kube/kubetest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/waiting"
)

const (
	namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: ci, labels: {team: a}}}"
	lock      = "{apiVersion: tekton.dev/v1alpha1, kind: ConcurrencyControl, metadata: {namespace: ci, name: lock}, spec: {strategy: Queue}}"
	shared    = "{apiVersion: tekton.dev/v1alpha1, kind: ClusterConcurrencyControl, metadata: {name: shared}, spec: {strategy: Queue}}"
)

func pipelineRun(name string, arrived float64, labels, rest string) string {
	if labels == "" {
		labels = v1alpha1.LabelReleased + ": 'true'"
	}
	return fmt.Sprintf("{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {namespace: ci, name: %s, creationTimestamp: %q, "+
		"annotations: {%s: %[2]q}, labels: {%[4]s}}, %[5]s}", name, run.ArrivalStamp(At(arrived)), v1alpha1.AnnotationArrived, labels, rest)
}

func held(name string, arrived float64, labels ...string) string {
	return pipelineRun(name, arrived, strings.Join(append(labels, v1alpha1.LabelHeld+": 'true'"), ", "), "spec: {status: PipelineRunPending}")
}

// noted gives a run the line that the controller would, about a cluster control.
func noted(manifest, control string, position int, why string) string {
	line, r := waiting.Line{Position: waiting.StepOf(position), Control: control, Why: why}, &run.Run{}
	if control != "" {
		line.ControlKind = v1alpha1.KindClusterConcurrencyControl
	}
	line.Change().Apply(r)
	for key, value := range r.Annotations {
		manifest = strings.Replace(manifest, "annotations: {", fmt.Sprintf("annotations: {%s: %q, ", key, value), 1)
	}
	return manifest
}

func elsewhere(manifest string) string {
	return strings.Replace(manifest, "namespace: ci", "namespace: other", 1)
}

// outline has a line for each run in the listing, and for each note.
func outline(t *testing.T, server *kubetest.Server) []string {
	t.Helper()
	reader := queue.Reader{Client: server.Client, Namespace: Namespace, TektonNamespace: "tekton-pipelines"}
	queues, _, err := reader.ReadWhole(t.Context(), At(100))
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	listing := queues.Listing(nil)
	for _, g := range listing.Groups {
		for _, e := range slices.Concat(g.Running, g.Waiting) {
			lines = append(lines, fmt.Sprintf("%s: %s %s %d, %d s", g.Control, e.Name, e.State, e.Position, e.WaitSeconds))
			if g.Partial || len(queues.Notes) > 0 {
				lines = append(lines, e.WaitingFor)
			}
		}
		if g.RunningElsewhere+g.WaitingElsewhere > 0 {
			lines = append(lines, fmt.Sprintf("elsewhere: %d running, %d waiting", g.RunningElsewhere, g.WaitingElsewhere))
		}
	}
	for _, e := range listing.Unplaced {
		lines = append(lines, fmt.Sprintf("%s %d or %s: %s", e.Name, e.Position, e.PositionRange, e.WaitingFor))
	}
	return append(lines, queues.Notes...)
}

func TestListing(t *testing.T) {
	const failed = "status: {conditions: [{type: Succeeded, status: 'False', lastTransitionTime: '2026-01-01T00:01:39Z'}]}"
	const forSlot = "waiting for a slot in ClusterConcurrencyControl shared (all runs), whose limit is 1"
	const note = "you may not list cluster controls, so what they hold is shown as usher last noted it on each run"
	owned := func(kind, name, ownerKind, owner, rest string) string {
		return fmt.Sprintf("{kind: %s, metadata: {namespace: ci, name: %s, labels: {tekton.dev/taskRun: task}, "+
			"ownerReferences: [{apiVersion: tekton.dev/v1, kind: %s, name: %s, uid: %[4]s, controller: true}]}, %s}",
			kind, name, ownerKind, owner, rest)
	}
	for name, tc := range map[string]struct {
		objects   []string
		forbidden string
		want      []string
	}{
		"waiting runs are in the order of their arrival": {
			objects: []string{lock, pipelineRun("a", 1, "", "spec: {}"), held("b", 30), held("c", 20)},
			want:    []string{"lock: a Running 0, 0 s", "lock: c Waiting 1, 80 s", "lock: b Waiting 2, 70 s"},
		},
		"a finished run is shown while its pod stops": {
			objects: []string{
				lock, pipelineRun("a", 1, "", failed), pipelineRun("long-gone", 1, "", failed),
				owned("TaskRun", "task", "PipelineRun", "a", failed), owned("Pod", "pod", "TaskRun", "task", "status: {phase: Running}"),
			},
			want: []string{"lock: a Stopping 0, 0 s"},
		},
		"a namespace that usher ignores has no groups": {
			objects: []string{lock, strings.Replace(namespace, "team: a", v1alpha1.LabelIgnore+": 'true'", 1), pipelineRun("a", 1, "", "spec: {}")},
		},
		"a tenant is given the cluster control, the cause and the position from the run's line": {
			objects:   []string{shared, noted(held("a", 1), "shared", 101, forSlot), noted(held("b", 2), "shared", 2, forSlot)},
			forbidden: "clusterconcurrencycontrols",
			want:      []string{"a 0 or 101-200: " + forSlot, "b 2 or 0: " + forSlot, note},
		},
		"a tenant is not told that a run has a slot, while it has no line yet": {
			objects: []string{shared, held("a", 1, v1alpha1.LabelClusterGroupPrefix+"shared: x")}, forbidden: "clusterconcurrencycontrols",
			want: []string{"a 0 or 0: may be waiting for ClusterConcurrencyControl shared, but usher has not noted that on the run yet", note},
		},
		"a tenant is not sent after a cluster control, where the line names none": {
			objects: []string{lock, noted(held("a", 1), "", 0, "has a slot")}, forbidden: "clusterconcurrencycontrols",
			want: []string{"lock: a Waiting 1, 99 s", "as usher last noted: has a slot", note},
		},
		"a tenant is told of a freeze that began after the run arrived": {
			objects:   []string{lock, noted(held("a", 1), "freeze", 3, "waiting while ClusterConcurrencyControl freeze is paused")},
			forbidden: "clusterconcurrencycontrols",
			want:      []string{"lock: a Waiting 1, 99 s", "position 3: waiting while ClusterConcurrencyControl freeze is paused", note},
		},
		"a position in a group that spans namespaces counts the other namespaces' runs, and lists none": {
			objects: []string{
				strings.Replace(shared, "Queue", "Queue, scope: Cluster", 1), strings.Replace(namespace, "name: ci", "name: other", 1),
				elsewhere(pipelineRun("x", 1, "", "spec: {}")), elsewhere(held("w", 2)), elsewhere(held("z", 3)), held("a", 4),
			},
			want: []string{"shared: a Waiting 3, 96 s", "elsewhere: 1 running, 2 waiting"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := kubetest.Start(t)
			server.Store(append([]string{namespace}, tc.objects...)...)
			server.Fail(tc.forbidden, http.StatusForbidden)
			if diff := cmp.Diff(tc.want, outline(t, server)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestWatchOfAnIdleNamespaceWillCountTheWholeGroup(t *testing.T) {
	server := kubetest.Start(t)
	server.Store(namespace, strings.Replace(shared, "Queue", "Queue, scope: Cluster", 1))
	_, used, err := queue.Reader{Client: server.Client, Namespace: Namespace, Watches: true}.ReadWhole(t.Context(), At(100))
	if err != nil || used.Namespace != "" {
		t.Errorf("it watches namespace %q, %v", used.Namespace, err)
	}
}

func TestCommand(t *testing.T) {
	for name, tc := range map[string]struct {
		command queue.Command
		// meanwhile is stored between the list and the write.
		meanwhile []string
		want      run.Status
		wantErr   error
	}{
		"a release starts the run": {command: queue.Release("admin"), want: run.StatusNone},
		"a cancel ends the run":    {command: queue.Cancel("admin"), want: run.Cancelled},
		"a release does not undo a cancel that came first": {
			command: queue.Release("admin"), meanwhile: []string{pipelineRun("a", 1, "", "spec: {status: Cancelled}")},
			want: run.Cancelled, wantErr: queue.ErrNotHeld,
		},
		"a cancel spares a run that has just started": {
			command: queue.Cancel("admin"), meanwhile: []string{pipelineRun("a", 1, "", "spec: {}")},
			want: run.StatusNone, wantErr: queue.ErrNotHeld,
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := kubetest.Start(t)
			server.Store(held("a", 1))
			runs, err := queue.Held(t.Context(), server.Client, Namespace)
			if err != nil || len(runs) != 1 {
				t.Fatalf("the held runs are %v, %v", runs, err)
			}
			server.Store(tc.meanwhile...)
			for _, err := range tc.command.Give(t.Context(), server.Client, runs) {
				if !errors.Is(err, tc.wantErr) {
					t.Errorf("got %v; want %v", err, tc.wantErr)
				}
			}
			runs, err = queue.Reader{Client: server.Client}.Runs(t.Context())
			if err != nil || runs[0].SpecStatus != tc.want {
				t.Errorf("the run is %+v, %v; want spec.status %q", runs[0], err, tc.want)
			}
		})
	}
}

func TestReleaseAtTheGateGivesTheRunItsWholeTimeout(t *testing.T) {
	server := kubetest.Start(t)
	gated := pipelineRun("a", 1, "job: deploy", "spec: {}, status: {startTime: '2026-01-01T00:00:01Z'}")
	server.Store(strings.Replace(gated, "annotations: {", "annotations: {"+v1alpha1.AnnotationGate+": 'closed:a', ", 1))
	runs, _ := queue.Reader{Client: server.Client}.Runs(t.Context())
	for _, err := range queue.Release("admin").Give(t.Context(), server.Client, runs) {
		if err != nil {
			t.Error(err)
		}
	}
	runs, err := queue.Reader{Client: server.Client}.Runs(t.Context())
	if err != nil || !runs[0].GateIsOpen() || !runs[0].Started.After(At(1)) {
		t.Errorf("the run is %+v, %v", runs[0], err)
	}
}
