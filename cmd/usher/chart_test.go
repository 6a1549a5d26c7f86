package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/charts/charttest"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/metrics"
)

func TestChartCallsEveryRouteAndNoOtherPath(t *testing.T) {
	called, served := sets.New[string](), sets.New[string]()
	for _, values := range []string{"concurrency.mode=Enforce", "concurrency.mode=Disabled"} {
		for _, hook := range charttest.Hooks(t, values) {
			called.Insert(*hook.ClientConfig.Service.Path)
		}
	}
	for _, route := range routes(new(config.Config), nil, metrics.NewWebhook(prometheus.NewRegistry())) {
		served.Insert(route.Path)
	}
	if difference := called.SymmetricDifference(served); len(difference) > 0 {
		t.Errorf("these paths are only in the chart, or only in the server: %v", sets.List(difference))
	}
}

func TestChartsDefaultValuesAreTheFlagsDefaults(t *testing.T) {
	commands := map[string]*cobra.Command{"webhook": newWebhookCommand(), "controller": newControllerCommand()}
	for _, deployment := range charttest.Render[appsv1.Deployment](t, "image.tag=any", "Deployment") {
		args := deployment.Spec.Template.Spec.Containers[0].Args
		flags := commands[args[0]].Flags()
		if err := flags.Parse(args[1:]); err != nil {
			t.Fatal(err)
		}
		flags.Visit(func(flag *pflag.Flag) {
			if flag.Value.String() != flag.DefValue {
				t.Errorf("%s: the chart sets --%s=%s, and its default is %s", args[0], flag.Name, flag.Value, flag.DefValue)
			}
		})
	}
}

// The linter sees only direct imports.
func TestNoDecisionLinksAClient(t *testing.T) {
	for _, name := range []string{"affinity", "concurrency", "quota", "resolution", "scheduler", "volumes", "waiting"} {
		output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../internal/"+name).Output()
		if err != nil {
			t.Fatal(err)
		}
		linked := slices.DeleteFunc(strings.Fields(string(output)), func(path string) bool {
			return !strings.HasPrefix(path, "k8s.io/client-go/")
		})
		if len(linked) > 0 {
			t.Errorf("%s links %s", name, linked[0])
		}
	}
}
