package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	resolutionv1beta1 "github.com/tektoncd/pipeline/pkg/apis/resolution/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/cases"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
)

// server is an origin for one type of resolver.
type server struct {
	*origin.Origin

	resolver string
}

func startOrigin(t *testing.T, resolver string) server {
	t.Helper()
	handler := map[string]http.Handler{"http": origin.HTTP(), "hub": origin.Hub(), "bundles": origin.Registry()}[resolver]
	if resolver == "git" {
		var err error
		handler, err = origin.Git(t.Context(), t.TempDir())
		Must(t, err)
	}
	o, err := origin.Start(t.Context(), handler)
	Must(t, err)
	t.Cleanup(o.Close)
	if resolver == "bundles" {
		Must(t, o.PushBundle(t.Context()))
	}
	return server{o, resolver}
}

// ref refers to the origin's task, pipeline or stepaction. Overrides replace parameters.
func (s server) ref(kind string, overrides ...string) pipelinev1.ResolverRef {
	params := map[string][]string{
		"http":    {"url=" + s.URL() + "/" + kind + ".yaml"},
		"git":     {"url=" + s.URL() + "/repo", "revision=main", "pathInRepo=" + kind + ".yaml"},
		"bundles": {"bundle=" + s.Address + "/bundle:v1", "name=remote", "kind=" + kind},
		"hub":     {"url=" + s.URL(), "name=remote", "kind=" + kind, "version=0.1.0", "catalog=any"},
	}[s.resolver]
	for _, override := range overrides {
		name, _, _ := strings.Cut(override, "=")
		params = append(slices.DeleteFunc(params, func(p string) bool { return strings.HasPrefix(p, name+"=") }), override)
	}
	return Remote(s.resolver, params...)
}

// referrers are the places in which a run can refer to something remote. Each returns the run's name for Await.
var referrers = []func(s *Space, name string, from server) string{
	func(s *Space, name string, from server) string {
		return s.Submit(PipelineRun(name + "-pipeline").RemotePipeline(from.ref("pipeline"))).Name
	},
	func(s *Space, name string, from server) string {
		return s.Submit(PipelineRun(name + "-task").RemoteTask(from.ref("task"))).Name
	},
	func(s *Space, name string, from server) string {
		return s.Submit(PipelineRun(name + "-step").RemoteStep(from.ref("stepaction"))).Name
	},
	func(s *Space, name string, from server) string {
		return "taskrun/" + s.Submit(TaskRun(name+"-alone").RemoteTask(from.ref("task"))).Name
	},
}

func TestFlakyOriginFailsARunOnlyOnPlainTekton(t *testing.T) {
	s := space(t)
	plain, from := env.Space(t, PlainTekton), startOrigin(t, "http")
	Must(t, from.Set(t.Context(), origin.Refuse))
	manifest := strings.Replace(cases.FlakyOrigin, cases.FlakyOriginURL, from.URL(), 1)
	lost, saved := createOne(plain, manifest), createOne(s, manifest)
	same(t, "the reason", plain.Await(lost, Failed).Reason, "CouldntGetTask")
	Contains(t, plain.Usher("doctor").Stdout, "FOUND resolution", lost, "connection refused")

	Contains(t, s.AwaitEvent(saved, "ResolutionRetried"), "attempt 2", "connection refused")
	Must(t, from.Set(t.Context(), origin.Healthy))
	s.Await(saved, Succeeded)
	same(t, "the number of Events", len(s.Events(saved, "ResolutionRetried")), List(s, cluster.Requests)[0].Attempt()-1)
}

func TestRunOutlivesAnOutageOfItsOrigin(t *testing.T) {
	s := space(t)
	type outage struct {
		server

		run     string
		fetches chan int
	}
	var outages []outage
	begin := func(resolver string, fault origin.Fault, lasts time.Duration, referrer int) {
		o := outage{server: startOrigin(t, resolver), fetches: make(chan int, 1)}
		Must(t, o.Set(t.Context(), fault))
		o.run = referrers[referrer%len(referrers)](s, fmt.Sprint(resolver, "-", fault), o.server)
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
	for i, resolver := range []string{"http", "git", "bundles", "hub"} {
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
		if fetches > 30 {
			t.Errorf("%s made %d fetches; want at most 30", o.run, fetches)
		}
	}
	// A closed port counts nothing. An attempt is two fetches, as recording its failure wakes the resolver once more.
	for _, request := range List(s, cluster.Requests) {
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
	origins := map[string]server{}
	for _, resolver := range []string{"http", "git", "bundles", "hub"} {
		origins[resolver] = startOrigin(t, resolver)
		Must(t, origins[resolver].Set(t.Context(), origin.Refuse))
		s.Submit(PipelineRun(resolver).RemoteTask(origins[resolver].ref("task")))
	}
	Eventually(t, func() error { return Unless(len(List(s, cluster.Requests)) == len(origins), "not every run has asked") })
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
	plain, git, registry, locked := env.Space(t, PlainTekton), startOrigin(t, "git"), startOrigin(t, "bundles"), startOrigin(t, "git")
	Must(t, locked.Set(t.Context(), http.StatusUnauthorized))
	refs := map[string]pipelinev1.ResolverRef{
		"missing-file":        git.ref("task", "pathInRepo=nothing.yaml"),
		"missing-branch":      git.ref("task", "revision=nothing"),
		"refused-credentials": locked.ref("task"),
		"unknown-tag":         registry.ref("task", "bundle="+registry.Address+"/bundle:nothing"),
	}
	for name, ref := range refs {
		s.Submit(PipelineRun(name).RemoteTask(ref))
		plain.Submit(PipelineRun(name).RemoteTask(ref))
	}
	for name := range refs {
		same(t, "the message", particulars.ReplaceAllString(s.Await(name, Failed).Message, ""), particulars.ReplaceAllString(plain.Await(name, Failed).Message, ""))
	}
	for _, request := range List(s, cluster.Requests) {
		_, retried := request.Record()
		same(t, "whether "+request.Owner.Name+" was held back", retried, false)
	}
}

func TestSpentBudgetFailsWithTheRealCause(t *testing.T) {
	s := space(t)
	from := startOrigin(t, "http")
	s.Submit(PipelineRun("mistyped").RemoteTask(from.ref("tsak")))
	s.Await("mistyped", Failed)
	request := List(s, cluster.Requests)[0]
	Contains(t, s.Kubectl("get", "pipelinerun", "mistyped", "-o", "jsonpath={.status.conditions[0].message}").Stdout,
		"tsak.yaml' is not found", fmt.Sprintf("usher gave up after %d attempts", request.Attempt()))
	same(t, "whether it was retried", request.Attempt() > 2, true)
}

func newRequest(s *Space, name string, ref pipelinev1.ResolverRef, owners []metav1.OwnerReference) *resolutionv1beta1.ResolutionRequest {
	return &resolutionv1beta1.ResolutionRequest{
		TypeMeta:   metav1.TypeMeta{APIVersion: "resolution.tekton.dev/v1beta1", Kind: "ResolutionRequest"},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Name, Name: name, Labels: map[string]string{v1alpha1.LabelResolverType: string(ref.Resolver)}, OwnerReferences: owners},
		Spec:       resolutionv1beta1.ResolutionRequestSpec{Params: ref.Params},
	}
}

func awaitOutcome(t *testing.T, s *Space, name string) (request *resolution.Request) {
	t.Helper()
	Eventually(t, func() (err error) {
		request, err = cluster.Requests.Get(t.Context(), env.Client, s.Name, name)
		return Unless(err == nil && request.Outcome() != run.Unfinished, "request %s is unfinished (%v)", name, err)
	})
	return request
}

// Tekton v0.46 cannot run here, so this names that version and makes its two creates.
func TestSecondCreateOfARequestSucceedsOnAnOldTekton(t *testing.T) {
	s, from := env.Space(t), startOrigin(t, "http")
	owner := s.Submit(PipelineRun("owner").Parked())
	owned, unowned := newRequest(s, "owned", from.ref("task"), OwnedBy(owner)), newRequest(s, "unowned", from.ref("task"), nil)
	create := func(c *cluster.Client, request *resolutionv1beta1.ResolutionRequest) error {
		_, err := cluster.Requests.Create(t.Context(), c, request)
		return err
	}
	for _, request := range []*resolutionv1beta1.ResolutionRequest{owned, unowned} {
		Must(t, create(env.Client, request))
		awaitOutcome(t, s, request.Name)
		same(t, "whether a second create exists already on today's Tekton", apierrors.IsAlreadyExists(create(env.Client, request)), true)
	}
	fetches := from.Requests()

	defer setTektonVersion(t, "v0.46.0")()
	Eventually(t, func() error { return create(env.Client, owned) })
	same(t, "whether a request without a run exists already", apierrors.IsAlreadyExists(create(env.Client, unowned)), true)
	Eventually(t, func() error { return Unless(len(List(s, cluster.Requests)) == 2, "the duplicate is still there") })
	same(t, "the number of fetches", from.Requests(), fetches)
}
