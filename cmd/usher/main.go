// Command usher is the admission webhook, its companion controller, and the command line.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/tekton-usher/usher/certs"
	"github.com/tekton-usher/usher/internal/cli"
	"github.com/tekton-usher/usher/internal/concurrency/rule"
)

func main() {
	rule.Isolate()
	// A command says what went wrong in one line of its own. The servers replace this logger.
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	root := cli.NewRoot(os.Args[0], certs.Inspect, newWebhookCommand(), newControllerCommand())
	code := cli.Execute(ctx, root)
	stop()
	os.Exit(code)
}
