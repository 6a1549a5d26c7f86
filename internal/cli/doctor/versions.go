package doctor

import (
	"context"
	"fmt"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/version"
)

func (d *Doctor) versions(ctx context.Context) (hasTekton bool, err error) {
	kubernetes, err := d.Client.ServerVersion(ctx)
	if err != nil {
		return false, err
	}
	if hasTekton, err = d.Client.Serves(ctx, cluster.PipelineRuns.API); err != nil {
		return false, err
	}
	d.check(ctx, "versions", func(ctx context.Context) (string, []Finding, error) {
		if v, err := utilversion.ParseGeneric(kubernetes); err == nil && v.LessThan(utilversion.MajorMinor(1, 30)) {
			return "", []Finding{{Problem: "Kubernetes is " + kubernetes, Remedy: "upgrade to 1.30 or later, which usher's webhook rules need"}}, nil
		}
		if !hasTekton {
			return "", []Finding{{Problem: "the cluster does not serve Tekton's PipelineRuns", Remedy: "install Tekton Pipelines"}}, nil
		}
		// Every user may read Tekton's version, and few its flags.
		settings, err := cluster.ReadTekton(ctx, d.Client, d.TektonNamespace)
		if settings.Version == "" {
			return "", []Finding{{
				Problem: "Tekton's version is not known: there is no pipelines-info ConfigMap in " + d.TektonNamespace,
				Remedy:  "name Tekton's namespace with --tekton-namespace here, and with tekton.namespace in the chart",
			}}, err
		}
		apiVersion, err := d.Client.APIVersion(ctx, cluster.Tekton)
		return fmt.Sprintf("Kubernetes %s, Tekton %s (%s), this command %s", kubernetes, settings.Version, apiVersion, version.String()), nil, err
	})
	return hasTekton, nil
}
