package main

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/tekton-usher/usher/certs"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/metrics"
	"github.com/tekton-usher/usher/webhook"
)

type webhookServer struct {
	server

	port       int
	drainDelay time.Duration
}

func newWebhookCommand() *cobra.Command {
	s := &webhookServer{}
	cmd := s.command("webhook", "Serve admission requests", s.run)
	cmd.Flags().IntVar(&s.port, "port", 10250, "port for admission requests")
	cmd.Flags().DurationVar(&s.drainDelay, "drain-delay", 5*time.Second, "how long to go on answering after SIGTERM, while endpoints catch up")
	return cmd
}

func (s *webhookServer) run(ctx context.Context) error {
	client, err := kube.NewClient(s.rest)
	if err != nil {
		return err
	}
	if err := s.awaitTekton(ctx, client); err != nil {
		return err
	}
	measured := metrics.NewWebhook(ctrlmetrics.Registry)
	reloader := &certs.Reloader{
		Log: slog.Default(), Clock: clock.RealClock{}, Expiry: measured.CertificateExpiry, Invalid: measured.CertificateInvalid,
	}
	controlCache := concurrencyapi.NewControlCache(cluster.NewCache(client, s.TektonNamespace), false)
	s.readiness.WaitingFor("its caches to fill")
	if err := certs.WatchSecret(ctx, client.Core.Secrets(s.Namespace), s.TLSSecret, reloader.Load); err != nil {
		return err
	}
	if err := kube.Start(ctx, controlCache.ClusterInformers()...); err != nil {
		return err
	}
	// Until its caches start they are empty, which is true of a cluster that serves no controls.
	waiting, err := s.startServed(ctx, client, []concern{
		{name: "concurrency", enabled: s.Concurrency == config.Enforce, needs: controlAPIs, caches: controlCache.ControlInformers()},
	})
	if err != nil {
		return err
	}
	go func() { _ = startWhenServed(ctx, client, waiting) }() // With no setup, it fails only when ctx ends.
	if err := s.await(ctx, func(context.Context) string {
		if _, err := reloader.Certificate(nil); err != nil {
			return "a valid certificate and key in Secret " + s.TLSSecret
		}
		return ""
	}); err != nil {
		return err
	}

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.address(s.port))
	if err != nil {
		return err
	}
	observe := func(path string, outcome webhook.Outcome, took time.Duration) {
		measured.Observe(path, string(outcome), took)
	}
	https := &webhook.Server{
		Handler:     webhook.NewHandler(slog.Default(), observe, routes(&s.Config, controlCache, measured)...),
		Certificate: reloader.Certificate,
		DrainDelay:  s.drainDelay,
		Log:         slog.Default(),
	}
	s.readiness.Ready()
	context.AfterFunc(ctx, func() { s.readiness.WaitingFor("its connections to drain") })
	return https.Serve(ctx, listener)
}
