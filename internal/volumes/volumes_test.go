package volumes_test

import (
	"strings"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"github.com/tektoncd/pipeline/pkg/reconciler/volumeclaim"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

const (
	cleanup   = v1alpha1.AnnotationCleanup + "="
	retention = v1alpha1.AnnotationRetention + "="
)

// scene is a run that succeeded long ago and its claim, under a policy that deletes.
type scene struct {
	volumes.Namespace

	run   Builder
	claim *volumes.Claim
}

func newScene() *scene {
	s := &scene{run: PipelineRun("owner").Template("data").StartedAt(0).EndedAt(50, run.Succeeded)}
	s.claim = &volumes.Claim{
		Name: volumeclaim.GeneratePVCNameFromWorkspaceBinding("", pipelinev1.WorkspaceBinding{Name: "data"}, metav1.OwnerReference{UID: "owner"}),
		UID:  "claim", Created: At(1), Owners: []types.UID{"owner"}, Finalizers: []string{volumes.Protection},
		Labels: Pairs(v1alpha1.LabelPipelineRun + "=owner"),
	}
	s.Now, s.Runs, s.Claims = At(100), Runs(s.run), []*volumes.Claim{s.claim}
	s.Chart.Cleanup, s.Tekton = volumes.OnCompletion, tekton.ReadSettings(nil, nil)
	return s
}

func (s *scene) stickCancelling() *scene {
	s.run.Outcome, s.run.SpecStatus, s.run.Reason = run.Unfinished, run.Cancelled, "PipelineRunCouldntCancel"
	s.Assistants = []*workload.Assistant{{Owner: s.run.AsOwner(), Claims: []string{s.claim.Name}}}
	return s
}

func (s *scene) perRun() *scene {
	s.claim.Name, s.claim.ByController = tekton.RunAssistantClaimName("", "data", "owner", "owner"), true
	return s
}

func (s *scene) leaked() *scene {
	s.perRun().Runs, s.claim.Owners = nil, nil
	return s
}

// sighted has the controller see the claim as its creator stored it.
func (s *scene) sighted(creator string) *scene {
	s.claim.Creator = "kube-controller-manager"
	s.Sightings = map[types.UID]volumes.Sighting{s.claim.UID: volumes.Sight(&volumes.Claim{Creator: creator, Untouched: true})}
	return s
}

func (s *scene) add(b Builder) { s.Runs = append(s.Runs, b.Run) }

func TestControllerManagerIsKnownUnderAnyName(t *testing.T) {
	for name, tc := range map[string]struct {
		creator, binder string
		want            bool
	}{
		"upstream, before the claim is bound": {"kube-controller-manager", "", true},
		"k3s, before the claim is bound":      {"k3s", "", true},
		"MicroK8s":                            {"kubelite", "kubelite", true},
		"another distribution, once bound":    {"all-in-one", "all-in-one", true},
		"a user's claim":                      {"kubectl-create", "kube-controller-manager", false},
		"a claim with no managed fields":      {"", "", false},
	} {
		pvc := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{
			{Manager: tc.creator, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:accessModes":{}}}`)},
			{Manager: tc.binder, Subresource: "status", FieldsV1: metav1.NewFieldsV1(`{"f:status":{"f:accessModes":{},"f:phase":{}}}`)},
		}}}
		if got := volumes.ClaimOf(pvc).ByController; got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func (s *scene) abandonPod() *scene {
	task := TaskRun("task").ChildOf(s.run).EndedAt(9, run.Failed)
	s.add(task)
	s.Pods = []*workload.Pod{{Owner: task.AsOwner(), Claims: []string{s.claim.Name}, Pending: true}}
	return s
}

func mentioning(manifest string) Builder {
	return PipelineRun("other").With(func(r *run.Run) { r.Mentions = run.MentionsIn([]byte(manifest)) })
}

func TestDecide(t *testing.T) {
	const nothing = volumes.Verb("")
	for name, tc := range map[string]struct {
		arrange func(*scene)
		want    volumes.Verb
		next    time.Time
	}{
		"a finished run's claim goes": {arrange: func(*scene) {}, want: volumes.Delete},
		"not while the run is going":  {arrange: func(s *scene) { s.run.Outcome = run.Unfinished }},
		"not while a grandchild is": {arrange: func(s *scene) {
			s.add(PipelineRun("c").ChildOf(s.run).EndedAt(9, run.Failed))
			s.add(TaskRun("t").ChildOf(PipelineRun("c")))
		}},
		"not by default":               {arrange: func(s *scene) { s.Chart.Cleanup = volumes.AsTekton }},
		"by default in a per-run mode": {arrange: func(s *scene) { s.perRun().Chart.Cleanup = volumes.AsTekton }, want: volumes.Delete},
		"by default under Tekton's annotation": {arrange: func(s *scene) {
			s.Chart.Cleanup = volumes.AsTekton
			s.run.Annotate(v1alpha1.AnnotationAutoCleanup + "=true")
		}, want: volumes.Delete},
		"but not where Tekton ignores that": {arrange: func(s *scene) {
			s.Chart.Cleanup, s.Tekton.Coschedule = volumes.AsTekton, tekton.CoscheduleDisabled
			s.run.Annotate(v1alpha1.AnnotationAutoCleanup + "=true")
		}},
		"the namespace overrides the chart": {arrange: func(s *scene) { s.Surroundings.Namespace = Pairs(cleanup + "Never") }},
		"the run overrides the namespace": {arrange: func(s *scene) {
			s.Surroundings.Namespace = Pairs(cleanup + "Never")
			s.run.Annotate(cleanup + "OnSuccess")
		}, want: volumes.Delete},
		"a failure is kept under OnSuccess": {arrange: func(s *scene) { s.run.Annotate(cleanup + "OnSuccess").Outcome = run.Failed }},
		"a misspelt cleanup deletes nothing": {arrange: func(s *scene) {
			s.Surroundings.Namespace = Pairs(cleanup + "never")
		}, want: volumes.ReportPolicy},
		"nor does a misspelt retention": {arrange: func(s *scene) { s.run.Annotate(retention + "7d") }, want: volumes.ReportPolicy},
		"retention delays it":           {arrange: func(s *scene) { s.run.Annotate(retention + "1m") }, next: At(110)},

		"a claim of another name":            {arrange: func(s *scene) { s.claim.Name = "pvc-0123456789" }},
		"a new run under the same name":      {arrange: func(s *scene) { s.run.UID = "new" }},
		"a copy made after the run":          {arrange: func(s *scene) { s.claim.Created = At(51) }},
		"a copy from a snapshot":             {arrange: func(s *scene) { s.claim.Source = "snapshot" }},
		"a claim that its user has disowned": {arrange: func(s *scene) { s.claim.Owners = nil }},
		"a foreign run's claim":              {arrange: func(s *scene) { s.run.ManagedElsewhere = true }},
		"named by a held run": {arrange: func(s *scene) {
			s.add(PipelineRun("held").HeldAt(1).Claim("w", s.claim.Name))
		}},
		"cloned by an unfinished run": {arrange: func(s *scene) {
			s.add(PipelineRun("b").Template("w").With(func(r *run.Run) { r.Workspaces[0].Template.Source = s.claim.Name }))
		}},
		"being cloned": {arrange: func(s *scene) {
			s.Claims = append(s.Claims, &volumes.Claim{Name: "clone", Source: s.claim.Name})
		}},
		"mentioned in a manifest": {arrange: func(s *scene) {
			s.add(mentioning(`{"script":"cp ` + s.claim.Name + ` x"}`))
		}},
		"another claim is mentioned": {arrange: func(s *scene) {
			s.add(mentioning(`{"script":"cp pvc-0123456789 x"}`))
		}, want: volumes.Delete},
		"named by an unfinished pod": {arrange: func(s *scene) {
			s.Pods = []*workload.Pod{{Claims: []string{s.claim.Name}}}
		}},
		"a pod that its failed task has left Pending goes first": {arrange: func(s *scene) { s.abandonPod() }, want: volumes.RemovePod},
		"an abandoned pod stays where the claim does":            {arrange: func(s *scene) { s.abandonPod().Chart.Cleanup = volumes.Never }},
		"a finished task's pod stays while only a sidecar runs":  {arrange: func(s *scene) { s.abandonPod().Pods[0].Pending = false }},
		"named only by finished work": {arrange: func(s *scene) {
			s.Pods = []*workload.Pod{{Claims: []string{s.claim.Name}, Finished: true}}
			s.add(PipelineRun("b").Claim("w", s.claim.Name).EndedAt(9, run.Failed))
		}, want: volumes.Delete},

		"the assistant goes first": {arrange: func(s *scene) {
			s.Assistants = []*workload.Assistant{{Owner: s.run.AsOwner(), Claims: []string{s.claim.Name}}}
		}, want: volumes.RemoveAssistant},
		"so does that of a run which Tekton cannot finish cancelling": {arrange: func(s *scene) {
			s.stickCancelling().add(PipelineRun("child").ChildOf(s.run).Spec(run.Cancelled).With(func(r *run.Run) {
				r.Reason = s.run.Reason
			}))
		}, want: volumes.RemoveAssistant},
		"but not while a task of that run goes on": {arrange: func(s *scene) {
			s.stickCancelling().add(TaskRun("task").ChildOf(s.run))
		}},
		"a per-run claim gets its owner": {arrange: func(s *scene) {
			s.perRun().claim.Owners, s.run.Outcome = nil, run.Unfinished
		}, want: volumes.Adopt},
		"unless the run is orphaning it": {arrange: func(s *scene) {
			s.perRun().claim.Owners, s.run.Orphaning = nil, true
		}},
		"one made again by its StatefulSet": {arrange: func(s *scene) {
			s.perRun().sighted("kube-controller-manager").claim.Created = At(51)
		}, want: volumes.Delete},
		"but not one restored with its managedFields": {arrange: func(s *scene) {
			s.perRun().sighted("velero").claim.Created = At(51)
		}},
		"nor one whose creation nobody saw": {arrange: func(s *scene) { s.perRun().claim.Created = At(51) }},
		"nor one restored in the second of the end": {arrange: func(s *scene) {
			s.perRun().claim.Created, s.claim.Owners = At(50), nil
		}},
		"a claim that was orphaned behind a finalizer is not adopted again": {arrange: func(s *scene) {
			s.perRun().claim.Owners, s.run.Deleting = nil, true
		}},
		"but not one restored by a user": {arrange: func(s *scene) {
			s.perRun().claim.Created, s.claim.ByController = At(51), false
		}},
		"a deleted claim is freed": {arrange: func(s *scene) {
			s.claim.Deleted, s.Chart.Cleanup = At(90), volumes.Never
		}, want: volumes.Unprotect},
		"also one that was disowned": {arrange: func(s *scene) {
			s.claim.Deleted, s.claim.Owners = At(90), nil
		}, want: volumes.Unprotect},
		"or whose run was deleted just now": {arrange: func(s *scene) {
			s.claim.Deleted, s.Runs, s.Tombstones = At(90), nil, s.Runs
		}, want: volumes.Unprotect},
		"but not while its run is going": {arrange: func(s *scene) {
			s.claim.Deleted, s.run.Outcome = At(90), run.Unfinished
		}},
		"nor a deleted copy": {arrange: func(s *scene) {
			s.claim.Deleted, s.claim.Created = At(90), At(51)
		}},
		"after a grace": {arrange: func(s *scene) {
			s.claim.Deleted = At(99)
		}, next: At(104)},
		"but not from under a pod": {arrange: func(s *scene) {
			s.claim.Deleted, s.Pods = At(90), []*workload.Pod{{Claims: []string{s.claim.Name}}}
		}},
		"nor from another party's finalizer": {arrange: func(s *scene) {
			s.claim.Deleted, s.claim.Finalizers = At(90), []string{"example.com/backup"}
		}},

		"an orphan is reported":            {arrange: func(s *scene) { s.leaked() }, want: volumes.ReportOrphan},
		"and deleted if the admin says so": {arrange: func(s *scene) { s.leaked().DeleteOrphans = true }, want: volumes.Delete},
		"unless the namespace says Never": {arrange: func(s *scene) {
			s.leaked().DeleteOrphans, s.Surroundings.Namespace = true, Pairs(cleanup+"Never")
		}, want: volumes.ReportOrphan},
		"or a user made it": {arrange: func(s *scene) { s.leaked().DeleteOrphans, s.claim.ByController = true, false }},
		"or it is in use": {arrange: func(s *scene) {
			s.leaked().DeleteOrphans = true
			s.add(TaskRun("t").Claim("w", s.claim.Name))
		}},
		"a run deleted just now still proves": {arrange: func(s *scene) {
			s.leaked().sighted("kube-controller-manager").Tombstones = Runs(s.run)
		}, want: volumes.Delete},
		"but not a copy that was restored since": {arrange: func(s *scene) {
			s.leaked().sighted("velero").Tombstones, s.run.Outcome = Runs(s.run), run.Unfinished
		}},
		"a claim that was restored with its run is only reported": {arrange: func(s *scene) {
			s.leaked().DeleteOrphans, s.run.UID = true, "restored"
			s.add(s.run)
		}, want: volumes.ReportOrphan},
		"unless it left its claims on purpose": {arrange: func(s *scene) {
			s.leaked().sighted("kube-controller-manager").Tombstones, s.run.Deleting = Runs(s.run), true
		}, want: nothing},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			tc.arrange(s)
			decision := volumes.Decide(s.Namespace)
			var got volumes.Verb
			for _, step := range decision.Steps {
				got += step.Verb
			}
			if got != tc.want || !decision.Next.Equal(tc.next) {
				t.Errorf("got %q, next at %s; want %q, next at %s", got, decision.Next, tc.want, tc.next)
			}
		})
	}
}

func TestPinnedNeedsNoProofButSparesAClaimInUse(t *testing.T) {
	s := newScene()
	s.Runs, s.claim.Deleted = nil, At(60)
	unused := volumes.Pinned(s.Namespace)
	s.Pods = []*workload.Pod{{Claims: []string{s.claim.Name}}}
	if used := volumes.Pinned(s.Namespace); len(unused) != 1 || len(used) != 0 {
		t.Errorf("%d pinned with no pod, and %d with one", len(unused), len(used))
	}
}

func TestCheck(t *testing.T) {
	templated := func(annotations ...string) Builder { return PipelineRun("a").Template("w").Annotate(annotations...) }
	for name, tc := range map[string]struct {
		run              Builder
		mode             tekton.Coschedule
		warning, refusal string
	}{
		"a good value":             {run: templated(cleanup+"OnSuccess", retention+"1h")},
		"a misspelt one":           {run: templated(cleanup + "onsuccess"), refusal: "OnCompletion, OnSuccess or Never"},
		"a negative retention":     {run: templated(retention + "-1h"), refusal: "must be a duration"},
		"a child is never refused": {run: templated(cleanup + "x").ChildOf(PipelineRun("p"))},
		"keeping, per run":         {run: templated(cleanup + "Never"), mode: tekton.CoscheduleIsolate, warning: "isolate-pipelinerun"},
		"keeping, auto-cleanup":    {run: templated(cleanup+"Never", v1alpha1.AnnotationAutoCleanup+"=true"), warning: "auto-cleanup-pvc"},
		"a TaskRun can keep":       {run: TaskRun("a").Template("w").Annotate(cleanup + "Never"), mode: tekton.CoscheduleIsolate},
		"retention alone":          {run: templated(retention + "1h"), warning: "no effect"},
	} {
		warnings, err := volumes.Surroundings{Tekton: tekton.Settings{Coschedule: tc.mode}}.Check(tc.run.Run)
		warning, refusal := strings.Join(warnings, ""), ""
		if err != nil {
			refusal = err.Error()
		}
		if (warning == "") != (tc.warning == "") || (refusal == "") != (tc.refusal == "") ||
			!strings.Contains(warning+refusal, tc.warning+tc.refusal) {
			t.Errorf("%s: warning %q, refusal %q", name, warning, refusal)
		}
	}
}
