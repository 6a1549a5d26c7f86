package harness

import (
	"context"
	"fmt"
	"strings"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// Builder builds a PipelineRun with one inline task, or that task alone as a TaskRun.
type Builder struct {
	pipelinev1.PipelineRun

	standalone bool
}

func task(name string) pipelinev1.PipelineTask {
	return pipelinev1.PipelineTask{Name: name, TaskSpec: &pipelinev1.EmbeddedTask{TaskSpec: pipelinev1.TaskSpec{
		Steps: []pipelinev1.Step{{Name: name, Image: "busybox", Command: []string{"true"}}},
	}}}
}

// PipelineRun starts a run whose pod ends almost at once.
func PipelineRun(name string) *Builder {
	b := &Builder{}
	b.Name, b.Spec.PipelineSpec = name, &pipelinev1.PipelineSpec{Tasks: []pipelinev1.PipelineTask{task("work")}}
	return b.Seconds(0.1)
}

// TaskRun starts a standalone TaskRun.
func TaskRun(name string) *Builder {
	b := PipelineRun(name)
	b.standalone = true
	return b
}

// Label adds labels given as key=value.
func (b *Builder) Label(labels ...string) *Builder {
	b.Labels = pairs(b.Labels, labels)
	return b
}

// Annotate adds annotations given as key=value.
func (b *Builder) Annotate(annotations ...string) *Builder {
	b.Annotations = pairs(b.Annotations, annotations)
	return b
}

// Seconds sets how long each pod runs.
func (b *Builder) Seconds(seconds float64) *Builder {
	return b.Annotate(fmt.Sprint(sandbox.Seconds, "=", seconds))
}

// Long makes each pod run until Space.EndPod.
func (b *Builder) Long() *Builder { return b.Seconds(3000) }

// UserPending makes the run Pending by its creator's wish.
func (b *Builder) UserPending() *Builder {
	b.Spec.Status = pipelinev1.PipelineRunSpecStatusPending
	return b
}

// Finally adds a finally task named "report", which is quick even in a long run.
func (b *Builder) Finally() *Builder {
	report := task("report")
	report.TaskSpec.Metadata.Annotations = map[string]string{sandbox.TaskSeconds: "0.1"}
	b.Spec.PipelineSpec.Finally = []pipelinev1.PipelineTask{report}
	return b
}

// NeedsSecret gives the task's step a variable from a Secret.
func (b *Builder) NeedsSecret(name string) *Builder {
	key := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: "token"}
	b.Spec.PipelineSpec.Tasks[0].TaskSpec.Steps[0].Env = []corev1.EnvVar{{Name: "TOKEN", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: key}}}
	return b
}

func params(assignments []string) pipelinev1.Params {
	var list pipelinev1.Params
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(assignment, "=")
		list = append(list, pipelinev1.Param{Name: name, Value: *pipelinev1.NewStructuredValues(value)})
	}
	return list
}

// Param adds parameters given as name=value.
func (b *Builder) Param(assignments ...string) *Builder {
	b.Spec.Params = append(b.Spec.Params, params(assignments)...)
	return b
}

// Pipeline refers to a Pipeline in the namespace.
func (b *Builder) Pipeline(name string) *Builder {
	b.Spec.PipelineSpec, b.Spec.PipelineRef = nil, &pipelinev1.PipelineRef{Name: name}
	return b
}

// Remote refers to something through a resolver, with parameters given as name=value.
func Remote(resolver string, assignments ...string) pipelinev1.ResolverRef {
	return pipelinev1.ResolverRef{Resolver: pipelinev1.ResolverName(resolver), Params: params(assignments)}
}

// RemotePipeline fetches the Pipeline.
func (b *Builder) RemotePipeline(ref pipelinev1.ResolverRef) *Builder {
	b.Spec.PipelineSpec, b.Spec.PipelineRef = nil, &pipelinev1.PipelineRef{ResolverRef: ref}
	return b
}

// RemoteTask fetches the task.
func (b *Builder) RemoteTask(ref pipelinev1.ResolverRef) *Builder {
	first := &b.Spec.PipelineSpec.Tasks[0]
	first.TaskSpec, first.TaskRef = nil, &pipelinev1.TaskRef{ResolverRef: ref}
	return b
}

// RemoteStep fetches the task's step.
func (b *Builder) RemoteStep(ref pipelinev1.ResolverRef) *Builder {
	b.Spec.PipelineSpec.Tasks[0].TaskSpec.Steps = []pipelinev1.Step{{Name: "work", Ref: &pipelinev1.Ref{ResolverRef: ref}}}
	return b
}

// ClaimSpec asks for a small volume.
func ClaimSpec() corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("16Mi")}},
	}
}

// Template adds a workspace with a volumeClaimTemplate. The first workspace is the task's.
func (b *Builder) Template(workspace string) *Builder {
	return b.bind(pipelinev1.WorkspaceBinding{Name: workspace, VolumeClaimTemplate: &corev1.PersistentVolumeClaim{Spec: ClaimSpec()}})
}

// MountAll gives the task every workspace, and not only the first.
func (b *Builder) MountAll() *Builder {
	first := &b.Spec.PipelineSpec.Tasks[0]
	for _, w := range b.Spec.Workspaces[1:] {
		first.Workspaces = append(first.Workspaces, pipelinev1.WorkspacePipelineTaskBinding{Name: w.Name})
		first.TaskSpec.Workspaces = append(first.TaskSpec.Workspaces, pipelinev1.WorkspaceDeclaration{Name: w.Name})
	}
	return b
}

// Class sets the storage class of every template so far.
func (b *Builder) Class(name string) *Builder {
	for _, w := range b.Spec.Workspaces {
		if w.VolumeClaimTemplate != nil {
			w.VolumeClaimTemplate.Spec.StorageClassName = &name
		}
	}
	return b
}

// Claim adds a workspace with an existing claim.
func (b *Builder) Claim(workspace, claim string) *Builder {
	return b.bind(pipelinev1.WorkspaceBinding{
		Name: workspace, PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
	})
}

func (b *Builder) bind(binding pipelinev1.WorkspaceBinding) *Builder {
	spec := b.Spec.PipelineSpec
	b.Spec.Workspaces = append(b.Spec.Workspaces, binding)
	spec.Workspaces = append(spec.Workspaces, pipelinev1.PipelineWorkspaceDeclaration{Name: binding.Name})
	if first := &spec.Tasks[0]; len(spec.Workspaces) == 1 && first.TaskSpec != nil {
		first.Workspaces = []pipelinev1.WorkspacePipelineTaskBinding{{Name: binding.Name}}
		first.TaskSpec.Workspaces = []pipelinev1.WorkspaceDeclaration{{Name: binding.Name}}
	}
	return b
}

// Object is the run's manifest.
func (b *Builder) Object(namespace string) metav1.Object {
	meta := *b.ObjectMeta.DeepCopy()
	meta.Namespace = namespace
	if !b.standalone {
		return &pipelinev1.PipelineRun{
			TypeMeta: metav1.TypeMeta{APIVersion: "tekton.dev/v1", Kind: "PipelineRun"}, ObjectMeta: meta, Spec: b.Spec,
		}
	}
	only := b.Spec.PipelineSpec.Tasks[0]
	spec := pipelinev1.TaskRunSpec{TaskRef: only.TaskRef, Params: b.Spec.Params, Workspaces: b.Spec.Workspaces}
	if only.TaskSpec != nil {
		spec.TaskSpec = &only.TaskSpec.TaskSpec
	}
	return &pipelinev1.TaskRun{TypeMeta: metav1.TypeMeta{APIVersion: "tekton.dev/v1", Kind: "TaskRun"}, ObjectMeta: meta, Spec: spec}
}

// Create submits the run, and returns it as it was admitted.
func (b *Builder) Create(ctx context.Context, c *kube.Client, namespace string) (*run.Run, error) {
	object := b.Object(namespace)
	apiVersion, err := c.APIVersion(ctx, cluster.Tekton)
	if err == nil && apiVersion == cluster.TektonV1beta1 {
		object, err = asV1beta1(ctx, object)
	}
	if err != nil {
		return nil, err
	}
	if b.standalone {
		return cluster.TaskRuns.Create(ctx, c, object)
	}
	return cluster.PipelineRuns.Create(ctx, c, object)
}

//nolint:staticcheck // The oldest Tektons serve only the deprecated version.
func asV1beta1(ctx context.Context, object metav1.Object) (metav1.Object, error) {
	switch object := object.(type) {
	case *pipelinev1.PipelineRun:
		old := &pipelinev1beta1.PipelineRun{TypeMeta: metav1.TypeMeta{APIVersion: cluster.TektonV1beta1, Kind: object.Kind}}
		if err := old.ConvertFrom(ctx, object); err != nil {
			return nil, err
		}
		// Tekton's conversion fills these annotations from the labels.
		for i, spec := range object.Spec.TaskRunSpecs {
			if spec.Metadata != nil {
				old.Spec.TaskRunSpecs[i].Metadata.Annotations = spec.Metadata.Annotations
			}
		}
		return old, nil
	case *pipelinev1.TaskRun:
		old := &pipelinev1beta1.TaskRun{TypeMeta: metav1.TypeMeta{APIVersion: cluster.TektonV1beta1, Kind: object.Kind}}
		return old, old.ConvertFrom(ctx, object)
	default:
		return nil, fmt.Errorf("%T is not a run", object)
	}
}

// OwnedBy is the owner references of a run's child.
func (c *Cluster) OwnedBy(parent *run.Run) []metav1.OwnerReference {
	return []metav1.OwnerReference{
		{APIVersion: c.APIVersion(), Kind: string(parent.Kind), Name: parent.Name, UID: parent.UID, Controller: new(true)},
	}
}

// Matrix fans the task out to n TaskRuns.
func (b *Builder) Matrix(n int) *Builder {
	shards := pipelinev1.ParamValue{Type: pipelinev1.ParamTypeArray}
	for i := range n {
		shards.ArrayVal = append(shards.ArrayVal, fmt.Sprint(i))
	}
	first := &b.Spec.PipelineSpec.Tasks[0]
	first.Matrix = &pipelinev1.Matrix{Params: pipelinev1.Params{{Name: "shard", Value: shards}}}
	first.TaskSpec.Params = pipelinev1.ParamSpecs{{Name: "shard", Type: pipelinev1.ParamTypeString}}
	return b
}
