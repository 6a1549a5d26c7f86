package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/version"
)

// server is what the webhook and the controller have in common.
type server struct {
	config.Config

	kubeconfig string
	logLevel   slog.Level
	rest       *rest.Config
	readiness  Readiness
}

func (s *server) command(name, short string, run func(context.Context) error) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			stop, err := s.start(cmd.Context())
			if err != nil {
				return err
			}
			defer stop()
			if err := run(cmd.Context()); cmd.Context().Err() == nil {
				return err
			}
			return nil
		},
	}
	s.AddFlags(cmd.Flags())
	cmd.Flags().StringVar(&s.kubeconfig, "kubeconfig", "", "kubeconfig file, for running outside the cluster")
	cmd.Flags().TextVar(&s.logLevel, "log-level", slog.LevelInfo, "debug, info, warn or error")
	return cmd
}

func (s *server) start(ctx context.Context) (stop func(), err error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	handler := slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: s.logLevel})
	slog.SetDefault(slog.New(handler))
	klog.SetLogger(logr.FromSlogHandler(handler))
	ctrllog.SetLogger(logr.FromSlogHandler(handler))
	slog.Info("starting", "version", version.String())

	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.kubeconfig
	if s.rest, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig(); err != nil {
		return nil, fmt.Errorf("finding the cluster: %w", err)
	}
	s.rest.WarningHandler = rest.NoWarnings{}
	return serveHealth(ctx, s.address(s.MetricsPort), newHealthHandler(&s.readiness, ctrlmetrics.Registry))
}

func (s *server) address(port int) string { return net.JoinHostPort(s.BindAddress, strconv.Itoa(port)) }

// await polls until check names nothing that it is waiting for.
func (s *server) await(ctx context.Context, check func(context.Context) (waitingFor string)) error {
	return wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		what := check(ctx)
		if what != "" {
			s.readiness.WaitingFor(what)
		}
		return what == "", nil
	})
}
