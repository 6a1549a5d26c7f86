package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/version"
)

// clockSkew is how far this machine's clock may be ahead before a live leader looks dead.
const clockSkew = 10 * time.Second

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

func (d *Doctor) installation(ctx context.Context) {
	rules, err := kube.Optional(cluster.MutatingWebhooks.Get(ctx, d.Client, "", config.WebhookConfiguration))
	d.installed = rules != nil && len(rules.Webhooks) > 0 && rules.Webhooks[0].ClientConfig.Service != nil
	if !d.installed {
		d.check(ctx, "usher", func(ctx context.Context) (string, []Finding, error) {
			if apierrors.IsForbidden(err) && d.Namespace != "" {
				return "not checked: only a cluster admin can see usher's installation", nil, nil
			}
			held, heldErr := queue.Held(ctx, d.Client, d.Namespace)
			if err != nil || len(held) == 0 {
				return "not installed", nil, cmp.Or(err, heldErr)
			}
			return "", []Finding{
				{Problem: "usher is not installed, and has left " + run.Count(len(held), "run") + " held", Remedy: "usher release --all -A"},
			}, nil
		})
		return
	}
	service := rules.Webhooks[0].ClientConfig.Service
	site := installation{d, rules, service.Namespace, strings.TrimSuffix(service.Name, "-webhook")}
	d.check(ctx, "webhook", site.webhook)
	d.check(ctx, "certificate", site.certificate)
	d.check(ctx, "leader", site.leader)
	d.check(ctx, "pods", site.pods)
	d.check(ctx, "controls", d.controls)
}

type installation struct {
	*Doctor

	rules           *admissionregistrationv1.MutatingWebhookConfiguration
	namespace, name string
}

func (i installation) logs(part string) string {
	return fmt.Sprintf("kubectl -n %s logs deployment/%s-%s", i.namespace, i.name, part)
}

func (i installation) webhook(ctx context.Context) (string, []Finding, error) {
	answer, err := cluster.Probe(ctx, i.Client, cmp.Or(i.Namespace, i.namespace), nil)
	if err != nil && !apierrors.IsForbidden(err) {
		return "", []Finding{
			{
				Problem: "a dry run was not admitted: " + err.Error(),
				Remedy:  i.logs("webhook") + "; check that the API server can reach the pods' port",
			},
		}, nil
	}
	return "version " + answer.Version + " admitted a dry run", nil, err
}

func (i installation) certificate(ctx context.Context) (string, []Finding, error) {
	expires, problem, err := i.Inspect(ctx, i.Client, i.rules, i.Now)
	if problem != "" {
		return "", []Finding{
			{Problem: problem, Remedy: "look at whatever issues it: cert-manager, your own process, or " + i.logs("controller")},
		}, err
	}
	return "valid until " + expires.UTC().Format(time.RFC3339), nil, err
}

func (i installation) leader(ctx context.Context) (string, []Finding, error) {
	lease, err := kube.Optional(i.Client.Coordination.Leases(i.namespace).Get(ctx, i.name+"-controller", metav1.GetOptions{}))
	if lease != nil && ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil {
		valid := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second + clockSkew
		if pod, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_"); i.Now.Sub(lease.Spec.RenewTime.Time) < valid {
			return pod, nil, nil
		}
	}
	return "", []Finding{
		{
			Problem: "no controller holds the lease, so held runs do not start",
			Remedy:  i.logs("controller") + "; in an emergency, usher release --all -A",
		},
	}, err
}

func (i installation) pods(ctx context.Context) (string, []Finding, error) {
	var (
		findings []Finding
		images   []string
	)
	for _, part := range []string{"webhook", "controller"} {
		deployment, err := cluster.Deployments.Get(ctx, i.Client, i.namespace, i.name+"-"+part)
		if err != nil {
			return "", nil, err
		}
		container := deployment.Spec.Template.Spec.Containers[0]
		images = append(images, container.Image)
		if settings := settingsIn(container.Args); settings != nil {
			i.chartPolicy, i.patterns = &settings.Claims, settings.Retry.Classifier
		}
		if wanted := ptr.Deref(deployment.Spec.Replicas, 1); deployment.Status.ReadyReplicas < max(wanted, 1) {
			findings = append(findings, Finding{
				Object:  "Deployment " + i.namespace + "/" + deployment.Name,
				Problem: fmt.Sprintf("%d of %d replicas are ready", deployment.Status.ReadyReplicas, wanted), Remedy: i.logs(part),
			})
		}
	}
	if images[0] != images[1] {
		findings = append(findings, Finding{
			Problem: fmt.Sprintf("the webhook runs %s and the controller %s", images[0], images[1]), Remedy: "run helm upgrade to its end",
		})
	}
	return "all replicas of " + images[0] + " are ready", findings, nil
}

// settingsIn reads a server's arguments. It is nil if they cannot be read.
func settingsIn(args []string) *config.Config {
	settings, err := config.FromArgs(args)
	if err != nil {
		return nil
	}
	return settings
}

func (d *Doctor) controls(ctx context.Context) (string, []Finding, error) {
	controls, err := cluster.ReadControls(ctx, d.Client, d.Namespace)
	if err != nil {
		return "", nil, err
	}
	var findings []Finding
	for _, c := range controls.All {
		finding := Finding{Object: c.ResourceKind() + " " + strings.TrimPrefix(c.Namespace+"/"+c.Name, "/")}
		switch ready := meta.FindStatusCondition(c.Status.Conditions, v1alpha1.ConditionReady); {
		case ready != nil && ready.Status == metav1.ConditionFalse:
			finding.Problem, finding.Remedy = "not Ready: "+ready.Message, "correct that, or delete the control"
		case ready == nil && d.Now.Sub(c.Since) > clockSkew:
			finding.Problem, finding.Remedy = "no controller has looked at it", "check the leader, and that concurrency.mode is not Disabled"
		default:
			continue
		}
		findings = append(findings, finding)
	}
	return run.Count(len(controls.All), "control") + ", none that is not Ready", findings, controls.ClusterErr
}
