package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline/pod"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/cases"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
)

const (
	onCompletion = v1alpha1.AnnotationCleanup + "=OnCompletion"
	onSuccess    = v1alpha1.AnnotationCleanup + "=OnSuccess"
	never        = v1alpha1.AnnotationCleanup + "=Never"
)

func claimOf(r *run.Run, workspace string) string { return tekton.ClaimName("", workspace, r.UID) }

func claimNames(s *Space) []string {
	var names []string
	for _, claim := range List(s, volumeapi.Claims) {
		if !claim.Terminating() {
			names = append(names, claim.Name)
		}
	}
	return names
}

func awaitGone(t *testing.T, s *Space, claim string) {
	t.Helper()
	Eventually(t, func() error {
		found, err := kube.Optional(volumeapi.Claims.Get(t.Context(), env.Client, s.Name, claim))
		return Unless(found == nil && err == nil, "claim %s is still there (%v)", claim, err)
	})
}

// awaitSweep returns once usher has deleted a claim that became due after everything before this call.
func awaitSweep(t *testing.T, s *Space, name string) {
	t.Helper()
	marker := s.Submit(TaskRun(name).Template("data").Annotate(onCompletion, v1alpha1.AnnotationRetention+"=0s"))
	s.Await("taskrun/"+name, Succeeded)
	awaitGone(t, s, claimOf(marker, "data"))
}

func TestEveryEndingLeavesNoClaimInAnyMode(t *testing.T) {
	// With isolation, each run needs a node to itself.
	Must(t, env.AddNodes(t.Context(), 55))
	for _, mode := range []tekton.Coschedule{
		tekton.CoscheduleWorkspaces, tekton.CoscheduleDisabled, tekton.CoschedulePipelineRuns, tekton.CoscheduleIsolate,
	} {
		t.Run(string(mode), func(t *testing.T) {
			setCoschedule(t, mode)
			s := env.Space(t)
			// The per-run modes delete by themselves. In the others, a failed run is to keep its claims.
			kept := 0
			if !mode.PerRun() {
				s.Kubectl("annotate", "namespace", s.Name, onCompletion)
			}
			endings := map[string][]string{}
			for i := range 50 {
				ending := []string{"success", "failure", "cancel", "timeout", "delete", "unwatched"}[i%6]
				b := PipelineRun(fmt.Sprint(ending, "-", i)).Template("input").Template("output")
				switch ending {
				case "failure":
					if b.Annotate(sandbox.Fail + "=true"); !mode.PerRun() && i%12 == 1 {
						b.Annotate(onSuccess)
						kept += 2
					}
				case "timeout":
					b.Long().Spec.Timeouts = &pipelinev1.TimeoutFields{Pipeline: &metav1.Duration{Duration: 8 * time.Second}}
				case "cancel", "delete", "unwatched":
					b.Long()
				}
				s.Submit(b)
				endings[ending] = append(endings[ending], b.Name)
			}
			if mode != tekton.CoscheduleWorkspaces {
				checkAffinityIsTektons(t, mode)
			}
			for _, name := range slices.Concat(endings["cancel"], endings["delete"], endings["unwatched"]) {
				s.AwaitPod(name)
			}
			for _, name := range endings["cancel"] {
				_, err := cluster.PipelineRuns.Patch(t.Context(), env.Client, s.Name, name,
					[]patch.Op{patch.Add(run.StatusPath, string(run.Cancelled))})
				Must(t, err)
			}
			// A claim is safe from leaking once usher has seen it, which takes milliseconds.
			Eventually(t, func() error {
				return Unless(!slices.ContainsFunc(List(s, volumeapi.Claims), func(c *volumes.Claim) bool {
					return len(c.Owners) == 0 && !c.Terminating()
				}), "a claim has no owner")
			})
			s.Kubectl(append([]string{"delete", "pipelinerun"}, endings["delete"]...)...)
			up := env.Down(t, "controller")
			for _, name := range endings["unwatched"] {
				s.EndPod(name)
			}
			for _, r := range List(s, cluster.PipelineRuns) {
				s.Await(r.Name, Finished)
			}
			up()
			Within(t, time.Minute, func() error {
				claims := List(s, volumeapi.Claims)
				return Unless(len(claims) == kept &&
					!slices.ContainsFunc(claims, (*volumes.Claim).Terminating), "%d claims are left; want %d, none Terminating", len(claims), kept)
			})
		})
	}
}

func TestPerRunClaims(t *testing.T) {
	setCoschedule(t, "PipelineRuns") // Tekton reads it in any case.
	long := strings.Replace(cases.TemplateClaims, `"10"`, `"3000"`, 1)
	plain, s, changed := env.Space(t, PlainTekton), env.Space(t), env.Space(t)

	t.Log("deleting a running run leaks its claims on plain Tekton, and not with usher")
	for _, space := range []*Space{plain, s} {
		name := space.CreateOne(long)
		space.AwaitPod(name)
		space.Kubectl("delete", "pipelinerun", name, "--cascade=foreground")
	}
	s.AwaitClaims(0)
	leaked := plain.AwaitClaims(2)

	t.Log("a run that asks to keep its claims is warned")
	Contains(t, s.Create(strings.Replace(long, "annotations: {", "annotations: {usher.tekton.dev/pvc-cleanup: Never, ", 1),
		"--dry-run=server").Stderr, "cannot keep", "pipelineruns")

	t.Log("a new run under the deleted one's name proves nothing about the old claims")
	env.Down(t, "controller")() // A fresh controller, which never saw the old run.
	plain.Kubectl("label", "namespace", plain.Name, v1alpha1.LabelIgnore+"-")
	name := leaked[0].Labels[v1alpha1.LabelPipelineRun]
	plain.Create(strings.NewReplacer("generateName: two-volumes-", "name: "+name, `"10"`, `"0.1"`).Replace(cases.TemplateClaims))
	plain.Await(name, Succeeded)

	t.Log("a template's name that is too long for a volume is still recognised")
	if !env.Lacks(t, LongTemplateNames) {
		b := PipelineRun("long-name").Long().Template("data")
		b.Spec.Workspaces[0].VolumeClaimTemplate.Name = strings.Repeat("x", 60)
		s.Submit(b)
		s.AwaitPod("long-name")
		s.Kubectl("delete", "pipelinerun", "long-name")
		s.AwaitClaims(0)
	}

	t.Log("a mode changed while a run is going leaves neither claims nor assistant")
	changed.Submit(PipelineRun("going").Long().Template("data"))
	changed.AwaitPod("going")
	setCoschedule(t, tekton.CoscheduleWorkspaces)
	changed.EndPod("going")
	changed.AwaitEvent("going", "AssistantRemoved")
	changed.AwaitClaims(0)

	for _, claim := range leaked {
		Contains(t, plain.AwaitEvent(claim.Name, "ClaimOrphaned"), name)
	}
	for i, claim := range plain.AwaitClaims(2) {
		Same(t, "an orphan's version", claim.ResourceVersion, leaked[i].ResourceVersion)
	}
	Contains(t, plain.Usher("doctor").Stdout, "16Mi orphaned")
}

func TestClaimDeletedInTheWrongOrderIsFreed(t *testing.T) {
	s := space(t, PlainTekton)
	name := s.CreateOne(strings.Replace(cases.TemplateClaims, `"10"`, `"0.1"`, 1))
	claim := claimOf(s.Await(name, Succeeded), "output")
	s.Kubectl("patch", "pvc", claim, "--type=merge", "-p", `{"metadata":{"finalizers":["example.com/backup"]}}`)
	Eventually(t, func() error {
		return Unless(strings.Contains(s.Kubectl("get", "pvc", claim, "-o", "yaml").Stdout, volumes.Protection),
			"Kubernetes has not put its finalizer back")
	})
	s.Kubectl("delete", "pvc", claim, "--wait=false")
	Eventually(t, func() error {
		return Unless(strings.Contains(s.Usher("doctor").Stdout, "16Mi stuck Terminating"), "the claim is not stuck on plain Tekton")
	})

	s.Kubectl("label", "namespace", s.Name, v1alpha1.LabelIgnore+"-")
	s.AwaitEvent(name, "ClaimFreed")
	Same(t, "the finalizers", s.Kubectl("get", "pvc", claim, "-o", "jsonpath={.metadata.finalizers}").Stdout, `["example.com/backup"]`)
	Same(t, "the number of finished pods", len(s.PodsOf(name)), 2)
	Same(t, "the other claim", len(claimNames(s)), 1)
}

func TestDeletedRunsClaimIsFreedFromAnotherRunsFinishedPod(t *testing.T) {
	s := space(t)
	s.Submit(PipelineRun("maker").Template("data"))
	s.Submit(PipelineRun("reader").Claim("data", claimOf(s.Await("maker", Succeeded), "data")))
	s.Await("reader", Succeeded)
	s.Kubectl("delete", "pipelinerun", "maker")
	s.AwaitClaims(0)
	Same(t, "the number of the reader's pods", len(s.PodsOf("reader")), 1)
}

func TestCleanupComesFromTheRunThenTheNamespace(t *testing.T) {
	s := space(t)
	s.Kubectl("annotate", "namespace", s.Name, onSuccess)
	const fails = sandbox.Fail + "=true"
	var want []string
	for b, kept := range map[*Builder]bool{
		PipelineRun("succeeds"):                                                false,
		PipelineRun("fails").Annotate(fails):                                   true,
		PipelineRun("fails-anyway").Annotate(fails, onCompletion):              false,
		PipelineRun("never").Annotate(never):                                   true,
		PipelineRun("retained").Annotate(v1alpha1.AnnotationRetention + "=1h"): true,
		PipelineRun("briefly").Annotate(v1alpha1.AnnotationRetention + "=3s"):  false,
		TaskRun("alone"):                       false,
		TaskRun("alone-fails").Annotate(fails): true,
	} {
		r := s.Submit(b.Template("data"))
		s.Await(strings.TrimPrefix(strings.ToLower(string(r.Kind))+"/", "pipelinerun/")+r.Name, Finished)
		if kept {
			want = append(want, claimOf(r, "data"))
		}
	}
	s.AwaitClaims(len(want))
	slices.Sort(want)
	Same(t, "the claims that are left", fmt.Sprint(claimNames(s)), fmt.Sprint(want))
	Contains(t, s.AwaitEvent("succeeds", "ClaimDeleted"), "OnSuccess")
}

func TestMisspeltCleanupDeletesNothing(t *testing.T) {
	s := space(t)
	for annotation, want := range map[string]string{
		v1alpha1.AnnotationCleanup + "=always": "OnCompletion, OnSuccess or Never", v1alpha1.AnnotationRetention + "=2d": "such as 30m",
	} {
		for _, b := range []*Builder{PipelineRun("bad"), TaskRun("bad")} {
			if _, err := b.Annotate(annotation).Create(t.Context(), env.Client, s.Name); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("creating a run with %s gave %v; want it refused with %q", annotation, err, want)
			}
		}
	}
	s.Kubectl("annotate", "namespace", s.Name, v1alpha1.AnnotationCleanup+"=OnCompletoin")
	r := s.Submit(PipelineRun("kept").Template("data"))
	Contains(t, s.AwaitEvent("kept", "InvalidCleanupPolicy"), "namespace", "OnCompletoin")
	awaitSweep(t, s, "sweep")
	Same(t, "the claims", fmt.Sprint(claimNames(s)), fmt.Sprint([]string{claimOf(r, "data")}))
}

func TestClaimThatIsNotProvenIsNeverTouched(t *testing.T) {
	s := space(t)
	s.Kubectl("annotate", "namespace", s.Name, onCompletion)
	claims := env.Kube.CoreV1().PersistentVolumeClaims(s.Name)
	r := s.Submit(PipelineRun("owner").Long().Template("data").Claim("own", "mine"))
	s.AwaitPod("owner")
	original, err := claims.Get(t.Context(), claimOf(r, "data"), metav1.GetOptions{})
	Must(t, err)
	lookalike := func(name string, source *corev1.TypedLocalObjectReference) {
		claim := &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: r.Labels, OwnerReferences: original.OwnerReferences}, Spec: ClaimSpec(),
		}
		claim.Spec.DataSource = source
		_, err := claims.Create(t.Context(), claim, metav1.CreateOptions{})
		Must(t, err)
	}
	lookalike("mine", nil)
	lookalike("pvc-0123456789", nil)
	lookalike("clone", &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: original.Name})
	s.EndPod("owner")
	awaitGone(t, s, original.Name)

	t.Log("a copy restored under the very name")
	lookalike(original.Name, nil)
	awaitSweep(t, s, "sweep")
	Same(t, "the claims", len(claimNames(s)), 4)
}

func TestClaimThatUnfinishedWorkNamesIsKeptUntilThatEnds(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(s *Space, claim string) (end []string){
		"a held run": func(s *Space, claim string) []string {
			s.Control("paused", "selector: {matchLabels: {held: 'yes'}}, strategy: Queue, mode: Paused")
			s.Submit(PipelineRun("user").Label("held=yes").Claim("data", "$(params.claim)").Param("claim=" + claim))
			return SetStatus("user", run.Cancelled)
		},
		"a parked run's pod template": func(s *Space, claim string) []string {
			b := PipelineRun("user").UserPending()
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
			b.Spec.TaskRunTemplate.PodTemplate = &pod.Template{Volumes: []corev1.Volume{{Name: "v", VolumeSource: source}}}
			s.Submit(b)
			return SetStatus("user", run.Cancelled)
		},
		"an unscheduled pod": func(s *Space, claim string) []string {
			s.Create("---\n{apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {nodeSelector: {a: b}, containers: [{name: c, image: " +
				"busybox}], " +
				"volumes: [{name: v, persistentVolumeClaim: {claimName: " + claim + "}}]}}")
			return []string{"delete", "pod", "user"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := space(t)
			claim := claimOf(s.Submit(PipelineRun("owner").Long().Template("data").Annotate(onCompletion)), "data")
			end := use(s, claim)
			s.EndPod("owner")
			s.Await("owner", Succeeded)
			awaitSweep(t, s, "sweep")
			Same(t, "the claims", fmt.Sprint(claimNames(s)), fmt.Sprint([]string{claim}))
			s.Kubectl(end...)
			awaitGone(t, s, claim)
		})
	}
}

// Without assistants Tekton ignores auto-cleanup-pvc, so usher must not carry it out either.
func TestNamespacesOwnCoscheduleCounts(t *testing.T) {
	env.Needs(t, OwnFlags)
	allow := func(value string) {
		Must(t, env.Configure(context.Background(), sandbox.TektonNamespace, "feature-flags", "per-namespace-configuration", value))
	}
	allow("true")
	t.Cleanup(func() { allow("") })
	s := env.Space(t)
	s.Create(`{"apiVersion": "v1", "kind": "ConfigMap", "data": {"coschedule": "disabled"}, "metadata": {"name": "tekton-feature-flags",
		"labels": {"tekton.dev/pipeline-config": "true", "app.kubernetes.io/part-of": "tekton-pipelines"}}}`)
	s.Await(s.Submit(PipelineRun("first")).Name, Succeeded)
	s.Await(s.Submit(PipelineRun("kept").Template("data").Annotate(v1alpha1.AnnotationAutoCleanup+"=true")).Name, Succeeded)
	kept := s.AwaitClaims(1)[0]

	t.Log("once a later run's claim has gone, usher has looked at this one too")
	s.Await(s.Submit(PipelineRun("marker").Template("data").Annotate(v1alpha1.AnnotationCleanup+"=OnCompletion")).Name, Succeeded)
	Same(t, "the claim that is left", s.AwaitClaims(1)[0].UID, kept.UID)
}
