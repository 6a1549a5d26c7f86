package queue

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// source is a scheduler.Source that is made from lists, where the controller's is made from informers.
type source struct {
	byUID        map[types.UID]*run.Run
	unfinished   map[string][]*run.Run
	pods         map[string][]*run.Pod
	definitions  map[definitionKey]*run.Definition
	quotas       map[string][]*quota.Quota
	defaultClass string
}

type definitionKey struct {
	scheduler.DefinitionKey

	namespace string
}

func newSource(runs []*run.Run, pods []*run.Pod) *source {
	s := &source{
		byUID: make(map[types.UID]*run.Run, len(runs)), unfinished: map[string][]*run.Run{},
		pods: map[string][]*run.Pod{}, definitions: map[definitionKey]*run.Definition{},
	}
	for _, r := range runs {
		s.byUID[r.UID] = r
		if !r.Finished() {
			s.unfinished[r.Namespace] = append(s.unfinished[r.Namespace], r)
		}
	}
	for _, pod := range pods {
		s.pods[pod.Namespace] = append(s.pods[pod.Namespace], pod)
	}
	return s
}

// complete reads the Pipelines, Tasks and namespaces that the controls may depend on, and returns those namespaces.
// A read that fails leaves the runs to be assigned on what they have.
func (s *source) complete(ctx context.Context, c *kube.Client, index *concurrency.Index) []scheduler.Namespace {
	var namespaces []scheduler.Namespace
	for _, name := range slices.Sorted(maps.Keys(sets.KeySet(s.unfinished).Union(sets.KeySet(s.pods)))) {
		namespace := scheduler.Namespace{Name: name}
		if index.Covers(name, run.PipelineRun) || index.Covers(name, run.TaskRun) {
			if ns, err := cluster.Namespaces.Get(ctx, c, "", name); err == nil {
				namespace.Labels = ns.Labels
			}
		}
		namespaces = append(namespaces, namespace)
		for _, r := range s.unfinished[name] {
			key := definitionKey{scheduler.DefinitionKeyOf(r), name}
			if _, read := s.definitions[key]; !read && index.Covers(name, r.Kind) {
				s.definitions[key], _ = cluster.ReadDefinition(ctx, c, r)
			}
		}
	}
	return namespaces
}

// readQuotas leaves out what the user may not read.
func (s *source) readQuotas(ctx context.Context, c *kube.Client, namespace string) {
	quotas, _ := cluster.Quotas.List(ctx, c, namespace)
	classes, _ := cluster.StorageClasses.List(ctx, c, "")
	s.quotas, s.defaultClass = map[string][]*quota.Quota{}, cluster.DefaultClass(classes)
	for _, q := range quotas {
		s.quotas[q.Namespace] = append(s.quotas[q.Namespace], q)
	}
}

func (s *source) QuotasIn(namespace string) []*quota.Quota { return s.quotas[namespace] }

func (s *source) DefaultStorageClass() string { return s.defaultClass }

func (s *source) UnfinishedIn(namespace string) []*run.Run {
	return slices.Clone(s.unfinished[namespace])
}

func (s *source) PodsIn(namespace string) []*run.Pod { return slices.Clone(s.pods[namespace]) }

func (s *source) Find(_ string, owner run.Owner) *run.Run { return s.byUID[owner.UID] }

func (s *source) Definition(r *run.Run) *run.Definition {
	return s.definitions[definitionKey{scheduler.DefinitionKeyOf(r), r.Namespace}]
}

func (*source) RequestOutcome(_, _ string) (outcome run.Outcome, found bool) {
	return run.Unfinished, false
}
