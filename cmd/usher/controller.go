package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/tekton-usher/usher/certs"
	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/controllers/affinity"
	"github.com/tekton-usher/usher/controllers/concurrency"
	"github.com/tekton-usher/usher/controllers/leader"
	resolutioncontroller "github.com/tekton-usher/usher/controllers/resolution"
	"github.com/tekton-usher/usher/controllers/volumes"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/metrics"
)

// certificateDuty is what the controller does about certificates.
type certificateDuty string

const (
	issueCertificates  certificateDuty = "Issue"
	injectCertificates certificateDuty = "Inject"
	leaveCertificates  certificateDuty = "None"
)

type controllerServer struct {
	server

	duty      certificateDuty
	authority certs.Authority
}

func newControllerCommand() *cobra.Command {
	s := &controllerServer{}
	cmd := s.command("controller", "Run the companion controller", s.run)
	config.Choice(cmd.Flags(), &s.duty, "certificates", "fill the TLS Secret and inject its CA, only inject, or neither",
		issueCertificates, injectCertificates, leaveCertificates)
	cmd.Flags().DurationVar(&s.authority.Lifetime, "certificate-lifetime", 90*24*time.Hour, "life of an issued serving certificate")
	cmd.Flags().DurationVar(&s.authority.CALifetime, "ca-lifetime", 5*365*24*time.Hour, "life of an issued CA")
	return cmd
}

func (s *controllerServer) run(ctx context.Context) error {
	if s.authority.Lifetime < 10*time.Second || s.authority.CALifetime < s.authority.Lifetime {
		return errors.New("--certificate-lifetime must be at least 10s, and no longer than --ca-lifetime")
	}
	mgr, client, err := s.newManager()
	if err != nil {
		return err
	}
	if s.duty != leaveCertificates {
		rotator := &certs.Rotator{Client: client, Namespace: s.Namespace, Secret: s.TLSSecret, Log: slog.Default(), Clock: clock.RealClock{}}
		if s.duty == issueCertificates {
			s.authority.DNSName = config.Name + "-webhook." + s.Namespace + ".svc"
			rotator.Authority = &s.authority
		}
		if err := mgr.Add(rotator); err != nil {
			return err
		}
	}
	// The election does not wait for Tekton, so the certificates are ready when it comes.
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return mgr.Start(ctx) })
	tasks.Go(func() error { return s.addConcerns(ctx, mgr, client) })
	return tasks.Wait()
}

// newManager also returns the client, which can write only while this replica leads.
func (s *controllerServer) newManager() (manager.Manager, *kube.Client, error) {
	identity, err := config.Identity()
	if err != nil {
		return nil, nil, err
	}
	// A restarted container must not take its predecessor's lease for its own.
	lock, err := leader.NewLock(s.rest, s.Namespace, config.Name+"-controller", identity+"_"+rand.String(8))
	if err != nil {
		return nil, nil, err
	}
	fenced := rest.CopyConfig(s.rest)
	fenced.Wrap(lock.Fence)
	client, err := kube.NewClient(fenced)
	if err != nil {
		return nil, nil, err
	}
	mgr, err := manager.New(s.rest, manager.Options{
		Metrics:                             metricsserver.Options{BindAddress: "0"},
		LeaderElection:                      true,
		LeaderElectionID:                    config.Name + "-controller",
		LeaderElectionResourceLockInterface: lock,
		LeaderElectionReleaseOnCancel:       true,
		LeaseDuration:                       new(leader.LeaseDuration),
		RenewDeadline:                       new(leader.RenewDeadline),
		RetryPeriod:                         new(leader.RetryPeriod),
	})
	return mgr, client, err
}

// addConcerns fills the caches on every replica, so that a standby takes over at once. It returns when all concerns are on.
func (s *controllerServer) addConcerns(ctx context.Context, mgr manager.Manager, client *kube.Client) error {
	if err := s.awaitTekton(ctx, client); err != nil {
		return err
	}
	cache, recorder := controllers.NewCache(client, s.TektonNamespace, s.Concurrency == config.Audit), events.NewRecorder(client)
	deps := controllers.Deps{
		Env: controllers.Env{
			Config: &s.Config, Events: recorder, Clock: clock.RealClock{},
			Metrics: metrics.NewController(ctrlmetrics.Registry, s.MaxControlSeries),
		},
		Cache:  cache,
		Client: cluster.Client{Kube: client},
	}
	s.readiness.WaitingFor("its caches to fill")
	reportStalls(ctx, &s.readiness, deps.Metrics.StalledWatches, cache.Informers())
	if err := kube.Start(ctx, append(cache.ClusterInformers(), cache.PipelineRuns, cache.TaskRuns)...); err != nil {
		return err
	}
	markLeader := manager.RunnableFunc(func(context.Context) error {
		deps.Metrics.Leader.Set(1)
		return nil
	})
	if err := errors.Join(mgr.Add(recorder), mgr.Add(markLeader)); err != nil {
		return err
	}
	waiting, err := s.startServed(ctx, client, s.concerns(mgr, deps))
	if err != nil {
		return err
	}
	s.readiness.Ready()
	return startWhenServed(ctx, client, waiting)
}

func (s *controllerServer) concerns(mgr manager.Manager, deps controllers.Deps) []concern {
	cache := deps.Cache
	return []concern{
		{
			name: "affinity", enabled: s.Affinity != config.Disabled,
			caches: []kube.Cache{cache.Pods, cache.Assistants, cache.AssistantPods, cache.Claims, cache.Nodes},
			setup:  func() error { return affinity.Setup(mgr, deps) },
		},
		{
			name: "the early fetch of remote Pipelines", enabled: s.Concurrency != config.Disabled, needs: requestAPIs,
			caches: []kube.Cache{cache.Requests},
		},
		{
			name: "concurrency", enabled: s.Concurrency != config.Disabled, needs: controlAPIs,
			caches: append(cache.ControlInformers(), cache.Pods),
			extras: []kube.Cache{cache.Quotas, cache.Claims, cache.StorageClasses, cache.AssistantPods},
			setup:  func() error { return concurrency.Setup(mgr, deps) },
		},
		{
			name: "volumes", enabled: s.Volumes != config.Disabled,
			caches: []kube.Cache{cache.Pods, cache.Assistants, cache.Claims},
			setup:  func() error { return volumes.Setup(mgr, deps) },
		},
		{
			name: "resolution", enabled: s.Resolution != config.Disabled, needs: requestAPIs,
			caches: []kube.Cache{cache.Requests},
			setup:  func() error { return resolutioncontroller.Setup(mgr, deps) },
		},
	}
}
