package doctor

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
)

var accessReviews = kube.Whole[authorizationv1.SubjectAccessReview]("/apis/authorization.k8s.io/v1", "subjectaccessreviews")

// permission is a verb on a resource in all namespaces.
type permission struct{ verb, group, resource, subresource string }

func (p permission) String() string {
	return strings.TrimSuffix(p.verb+" "+p.resource+"/"+p.subresource, "/")
}

func (i *installation) may(ctx context.Context, namespace, account string, p permission) (bool, error) {
	review, err := accessReviews.Create(ctx, i.Client, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               "system:serviceaccount:" + namespace + ":" + account,
		Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace, "system:authenticated"},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: p.verb, Group: p.group, Resource: p.resource, Subresource: p.subresource},
	}})
	return err == nil && review.Status.Allowed, err
}

// neededBy has the permissions without which a server goes on looking healthy and does nothing.
// The chart's tests check it against the chart.
func neededBy(part string, s *config.Config) []permission {
	const tekton = "tekton.dev"
	needed := []permission{{verb: "watch", resource: "namespaces"}}
	add := func(isNeeded bool, permissions ...permission) {
		if isNeeded {
			needed = append(needed, permissions...)
		}
	}
	holds, isController := s.Concurrency != config.Disabled, part == controllerPart
	add(holds, permission{"watch", tekton, "concurrencycontrols", ""}, permission{"watch", tekton, "clusterconcurrencycontrols", ""})
	add(isController, permission{"watch", tekton, "pipelineruns", ""}, permission{"watch", tekton, "taskruns", ""})
	add(isController && holds, permission{"patch", tekton, "pipelineruns", ""}, permission{"patch", tekton, "pipelineruns", "status"},
		permission{"patch", tekton, "taskruns", ""}, permission{verb: "watch", resource: "pods"})
	add(isController && s.Affinity == config.Enforce, permission{verb: "delete", resource: "pods"})
	add(isController && s.Volumes == config.Enforce, permission{verb: "delete", resource: "persistentvolumeclaims"})
	add(isController && s.Resolution == config.Enforce, permission{"patch", "resolution.tekton.dev", "resolutionrequests", ""})
	return needed
}

func (i *installation) permissions(ctx context.Context) (string, []Finding, error) {
	var findings []Finding
	for _, part := range []string{webhookPart, controllerPart} {
		var lacking []string
		for _, p := range neededBy(part, i.settings) {
			allowed, err := i.may(ctx, i.home, config.Name+"-"+part, p)
			if err != nil {
				return "", findings, err
			}
			if !allowed {
				lacking = append(lacking, p.String())
			}
		}
		if len(lacking) > 0 {
			object := fmt.Sprintf("ServiceAccount %s/%s-%s", i.home, config.Name, part)
			findings = append(findings, i.restorable(object, "it may not "+strings.Join(lacking, ", ")))
		}
	}
	return "both servers have the permissions that their work depends on", findings, nil
}

// tekton checks what the chart was told of Tekton, which need not be what this command was told.
func (i *installation) tekton(ctx context.Context) (string, []Finding, error) {
	namespace, account := i.settings.TektonNamespace, i.settings.TektonServiceAccount
	if settings, _ := cluster.ReadTekton(ctx, i.Client, namespace); settings.Version == "" {
		finding := Finding{
			Problem: "tekton.namespace is " + namespace + ", which has no pipelines-info ConfigMap. So usher holds no TaskRun, " +
				"and knows neither Tekton's flags nor its controller",
			Remedy: "set it to the namespace that Tekton runs in",
		}
		if found, _ := cluster.ReadTekton(ctx, i.Client, i.TektonNamespace); found.Version != "" {
			finding.Command = i.upgrade("--set tekton.namespace=" + i.TektonNamespace)
		}
		return "", []Finding{finding}, nil
	}
	isTekton, err := i.may(ctx, namespace, account, permission{"update", "tekton.dev", "pipelineruns", "status"})
	if err != nil || isTekton {
		return "the chart names Tekton's controller, " + namespace + "/" + account, nil, err
	}
	return "", []Finding{{
		Problem: "tekton.serviceAccount is " + account + ", which may not update runs. So usher takes Tekton's own writes for a user's",
		Remedy:  "set it to the ServiceAccount of Tekton's controller",
		Command: i.upgrade("--set tekton.serviceAccount=tekton-pipelines-controller"),
	}}, nil
}
