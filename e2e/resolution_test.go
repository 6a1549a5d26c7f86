package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"syscall"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	resolutionv1beta1 "github.com/tektoncd/pipeline/pkg/apis/resolution/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
)

// referrers are the places in which a run can refer to something remote. Each returns the run's name for Await.
var referrers = []func(s *Space, name string, from Origin) string{
	func(s *Space, name string, from Origin) string {
		return s.Submit(PipelineRun(name + "-pipeline").RemotePipeline(from.Ref("pipeline"))).Name
	},
	func(s *Space, name string, from Origin) string {
		return s.Submit(PipelineRun(name + "-task").RemoteTask(from.Ref("task"))).Name
	},
	func(s *Space, name string, from Origin) string {
		return "taskrun/" + s.Submit(TaskRun(name+"-alone").RemoteTask(from.Ref("task"))).Name
	},
	func(s *Space, name string, from Origin) string {
		return s.Submit(PipelineRun(name + "-step").RemoteStep(from.Ref("stepaction"))).Name
	},
}

func TestFlakyOriginFailsARunOnlyOnPlainTekton(t *testing.T) {
	s := space(t)
	plain, from := env.Space(t, PlainTekton), env.AnyOrigin(t)
	Must(t, from.Set(t.Context(), origin.Refuse))
	b := PipelineRun("remote-task").RemoteTask(from.Ref("task"))
	lost, saved := plain.Submit(b).Name, s.Submit(b).Name
	Same(t, "the reason", plain.Await(lost, Failed).Reason, "CouldntGetTask")
	Contains(t, plain.Usher("doctor").Stdout, "FOUND resolution", lost, "connection refused")

	Contains(t, s.AwaitEvent(saved, "ResolutionRetried"), "attempt 2", "connection refused")
	Must(t, from.Set(t.Context(), origin.Healthy))
	s.Await(saved, Succeeded)
	Same(t, "the number of Events", len(s.Events(saved, "ResolutionRetried")), List(s, resolutionapi.Requests)[0].Attempt()-1)
}

func TestRunOutlivesAnOutageOfItsOrigin(t *testing.T) {
	s := space(t)
	type outage struct {
		Origin

		run     string
		fetches chan int
	}
	var outages []outage
	referrers := referrers
	if env.Lacks(t, StepActions) {
		referrers = referrers[:len(referrers)-1]
	}
	begin := func(resolver string, fault origin.Fault, lasts time.Duration, referrer int) {
		o := outage{Origin: env.StartOrigin(t, resolver), fetches: make(chan int, 1)}
		Must(t, o.Set(t.Context(), fault))
		o.run = referrers[referrer%len(referrers)](s, fmt.Sprint(resolver, "-", fault), o.Origin)
		timer := time.AfterFunc(lasts, func() {
			o.fetches <- o.Requests()
			if err := o.Set(context.Background(), origin.Healthy); err != nil {
				t.Error(err)
			}
		})
		t.Cleanup(func() { timer.Stop() })
		outages = append(outages, o)
	}
	// Every resolver meets every fault, and every fault every place of reference.
	for i, resolver := range env.Resolvers(t) {
		for j, fault := range []origin.Fault{origin.Refuse, origin.Drop, origin.Hang} {
			begin(resolver, fault, 80*time.Second, i+j)
		}
		for j := range referrers {
			if resolver == "git" || resolver == "bundles" {
				begin(resolver, []origin.Fault{503, 429, 500, 502}[j], 80*time.Second, i+j)
			} else {
				begin(resolver, http.StatusServiceUnavailable, 20*time.Second, j)
			}
		}
	}
	for _, o := range outages {
		fetches := <-o.fetches
		s.Await(o.run, Succeeded)
		t.Logf("%s: %d requests reached the origin while it failed", o.run, fetches)
		most := 30
		if o.Resolver == "bundles" && env.Lacks(t, SingleRegistryRequests) {
			most *= 3
		}
		if fetches > most {
			t.Errorf("%s made %d fetches; want at most %d", o.run, fetches, most)
		}
	}
	// A closed port counts nothing. An attempt is two fetches, as recording its failure wakes the resolver once more.
	for _, request := range List(s, resolutionapi.Requests) {
		if request.Attempt() > 15 {
			t.Errorf("%s took %d attempts; want at most 15", request.Owner.Name, request.Attempt())
		}
	}
}

// In Tekton v1.16, each resolver that starts fails the unfinished requests of all the others.
func TestRetriedRunOutlivesARestartOfTheResolvers(t *testing.T) {
	s, resolvers := env.Space(t), env.Process("tekton-resolvers")
	resolvers.Signal(syscall.SIGTERM)
	<-resolvers.Exited()
	origins := map[string]Origin{}
	for _, resolver := range env.Resolvers(t) {
		origins[resolver] = env.StartOrigin(t, resolver)
		Must(t, origins[resolver].Set(t.Context(), origin.Refuse))
		s.Submit(PipelineRun(resolver).RemoteTask(origins[resolver].Ref("task")))
	}
	Eventually(t, func() error {
		return Unless(len(List(s, resolutionapi.Requests)) == len(origins), "not every run has asked")
	})
	Must(t, resolvers.Start())
	for name, from := range origins {
		s.Await(name, State{Name: "been retried", Reached: func(*run.Run) bool { return len(s.Events(name, "ResolutionRetried")) > 0 }})
		Must(t, from.Set(t.Context(), origin.Healthy))
	}
	for name := range origins {
		s.Await(name, Succeeded)
	}
}

var particulars = regexp.MustCompile(`test-\d+|-[0-9a-f]{32}|/tmp/\S+`)

func TestPermanentFaultFailsAtOnceInTheSameWords(t *testing.T) {
	s := space(t)
	plain, git, registry, locked := env.Space(t, PlainTekton), env.StartOrigin(t, "git"),
		env.StartOrigin(t, "bundles"), env.StartOrigin(t, "git")
	Must(t, locked.Set(t.Context(), http.StatusUnauthorized))
	refs := map[string]pipelinev1.ResolverRef{
		"missing-file":        git.Ref("task", "pathInRepo=nothing.yaml"),
		"missing-branch":      git.Ref("task", "revision=nothing"),
		"refused-credentials": locked.Ref("task"),
		"unknown-tag":         registry.Ref("task", "bundle="+registry.Address+"/bundle:nothing"),
	}
	for name, ref := range refs {
		s.Submit(PipelineRun(name).RemoteTask(ref))
		plain.Submit(PipelineRun(name).RemoteTask(ref))
	}
	for name := range refs {
		Same(t, "the message", particulars.ReplaceAllString(s.Await(name, Failed).Message, ""),
			particulars.ReplaceAllString(plain.Await(name, Failed).Message, ""))
	}
	for _, request := range List(s, resolutionapi.Requests) {
		_, retried := request.Record()
		Same(t, "whether "+request.Owner.Name+" was held back", retried, false)
	}
}

func TestSpentBudgetFailsWithTheRealCause(t *testing.T) {
	s := space(t)
	from := env.StartOrigin(t, "http")
	s.Submit(PipelineRun("mistyped").RemoteTask(from.Ref("tsak")))
	s.Await("mistyped", Failed)
	request := List(s, resolutionapi.Requests)[0]
	Contains(t, messageOf(s, "mistyped"), "tsak.yaml' is not found", fmt.Sprintf("usher gave up after %d attempts", request.Attempt()))
	Same(t, "whether it was retried", request.Attempt() > 2, true)
}

func newRequest(s *Space, name string, ref pipelinev1.ResolverRef, owners []metav1.OwnerReference) *resolutionapi.NewRequest {
	return &resolutionapi.NewRequest{
		TypeMeta: metav1.TypeMeta{APIVersion: "resolution.tekton.dev/v1beta1", Kind: "ResolutionRequest"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Name, Name: name, Labels: map[string]string{v1alpha1.LabelResolverType: string(ref.Resolver)}, OwnerReferences: owners,
		},
		Spec: resolutionv1beta1.ResolutionRequestSpec{Params: ref.Params},
	}
}

func awaitOutcome(t *testing.T, s *Space, name string) (request *resolution.Request) {
	t.Helper()
	Eventually(t, func() (err error) {
		request, err = resolutionapi.Requests.Get(t.Context(), env.Client, s.Name, name)
		return Unless(err == nil && request.Outcome() != run.Unfinished, "request %s is unfinished (%v)", name, err)
	})
	return request
}

// This names an old version and makes its two creates. The compat suite has the real one.
func TestSecondCreateOfARequestSucceedsOnAnOldTekton(t *testing.T) {
	env.Needs(t, IgnoresDuplicates)
	s, from := env.Space(t), env.AnyOrigin(t)
	owner := s.Submit(PipelineRun("owner").UserPending())
	owned, unowned := newRequest(s, "owned", from.Ref("task"), env.OwnedBy(owner)), newRequest(s, "unowned", from.Ref("task"), nil)
	create := func(c *kube.Client, request *resolutionapi.NewRequest) error {
		_, err := resolutionapi.Requests.Create(t.Context(), c, request)
		return err
	}
	for _, request := range []*resolutionapi.NewRequest{owned, unowned} {
		Must(t, create(env.Client, request))
		awaitOutcome(t, s, request.Name)
		Same(t, "whether a second create exists already on today's Tekton", apierrors.IsAlreadyExists(create(env.Client, request)), true)
	}
	// A resolver may fetch the first request once more after it is answered, so the second gets an origin of its own.
	unused := env.AnyOrigin(t)
	again := newRequest(s, owned.Name, unused.Ref("task"), env.OwnedBy(owner))

	defer setTektonVersion(t, "v0.46.0")()
	Eventually(t, func() error { return create(env.Client, again) })
	Same(t, "whether a request without a run exists already", apierrors.IsAlreadyExists(create(env.Client, unowned)), true)
	Eventually(t, func() error { return Unless(len(List(s, resolutionapi.Requests)) == 2, "the duplicate is still there") })
	Same(t, "the number of fetches for the duplicate", unused.Requests(), 0)
}
