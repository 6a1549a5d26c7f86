package sandbox

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

func (s *Sandbox) startStandIns(ctx context.Context) error {
	apiServer, err := s.intercepted(ctx, s.options.Intercept)
	if err != nil {
		return err
	}
	s.kubelet = &kubelet{sandbox: s, apiServer: apiServer}
	if err := s.runStandIns(ctx, s.kubelet.start, s.startProxy, s.startProvisioner); err != nil {
		return err
	}
	return s.AddNodes(ctx, 3)
}

func (s *Sandbox) runStandIns(ctx context.Context, standIns ...func(context.Context, informers.SharedInformerFactory) error) error {
	factory := informers.NewSharedInformerFactory(s.Kube, 0)
	for _, start := range standIns {
		if err := start(ctx, factory); err != nil {
			return err
		}
	}
	factory.Start(ctx.Done())
	s.standIns.Go(func() {
		<-ctx.Done()
		factory.Shutdown()
	})
	return nil
}

// intercepted returns an address at which the API server is reached through wrap, if that is set.
func (s *Sandbox) intercepted(ctx context.Context, wrap func(http.Handler) http.Handler) (string, error) {
	if wrap == nil {
		return s.Config.Host, nil
	}
	target, err := url.Parse(s.Config.Host)
	if err != nil {
		return "", err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(s.Config))
	if err != nil {
		return "", err
	}
	port, err := s.serveTLS(ctx, wrap(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
		}, Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}))
	return fmt.Sprintf("https://127.0.0.1:%d", port), err
}

// serveTLS serves on loopback, with the API server's certificate, until ctx ends.
func (s *Sandbox) serveTLS(ctx context.Context, handler http.Handler) (int, error) {
	port, err := FreePort(ctx)
	if err != nil {
		return 0, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return 0, err
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12},
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	s.standIns.Go(func() { _ = server.ServeTLS(listener, s.file("tls.crt"), s.file("tls.key")) })
	return port, nil
}

// watch calls changed with each new version of an object, and gone with the last.
func watch[T any](informer cache.SharedIndexInformer, changed, gone func(*T)) error {
	call := func(handler func(*T), object any) {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if typed, ok := object.(*T); ok && handler != nil {
			handler(typed)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { call(changed, object) },
		UpdateFunc: func(_, object any) { call(changed, object) },
		DeleteFunc: func(object any) { call(gone, object) },
	})
	return err
}

// persist repeats a write through an outage of the API server, until it is done or has no point any more.
func persist(ctx context.Context, write func() error) {
	// The only error is the end of ctx.
	_ = wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(context.Context) (bool, error) {
		err := write()
		return err == nil || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) ||
			apierrors.IsConflict(err) || apierrors.IsInvalid(err), nil
	})
}
