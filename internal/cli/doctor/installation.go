package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/tekton"
)

// installation is what there is of usher in a cluster. Any part may be missing.
type installation struct {
	*Doctor

	// home is the namespace that usher runs in, and release the name of its Helm release.
	home, release string
	mutating      *admissionregistrationv1.MutatingWebhookConfiguration
	validating    *admissionregistrationv1.ValidatingWebhookConfiguration
	// deployments is by component.
	deployments map[string]*appsv1.Deployment
	// settings is nil if no Deployment has arguments that can be read.
	settings *config.Config
	// isFirstRelease is true of the chart that had fewer permissions, and did not tell the servers which rules are off.
	isFirstRelease bool
	// hasGate is false of the charts that had no admission policies to hold runs with.
	hasGate bool
}

const webhookPart, controllerPart = "webhook", "controller"

// find looks for the Deployments in all namespaces, unless it is told of the home or the rules name it.
func (d *Doctor) find(ctx context.Context, home string) (*installation, error) {
	i := &installation{Doctor: d, home: home, release: config.Name, deployments: map[string]*appsv1.Deployment{}}
	var mutatingErr, validatingErr error
	i.mutating, mutatingErr = kube.Optional(cluster.MutatingWebhooks.Get(ctx, d.Client, "", config.WebhookConfiguration))
	i.validating, validatingErr = kube.Optional(cluster.ValidatingWebhooks.Get(ctx, d.Client, "", config.WebhookConfiguration))
	if err := cmp.Or(mutatingErr, validatingErr); err != nil {
		return nil, err
	}
	if i.mutating != nil && len(i.mutating.Webhooks) > 0 && i.mutating.Webhooks[0].ClientConfig.Service != nil {
		i.home, i.release = i.mutating.Webhooks[0].ClientConfig.Service.Namespace, cmp.Or(i.mutating.Labels[tekton.LabelInstance], i.release)
	}
	deployments, err := cluster.Deployments.WithLabels("app.kubernetes.io/name="+config.Name).List(ctx, d.Client, i.home)
	for _, deployment := range deployments {
		// Another program may have the same name.
		part, isOurs := strings.CutPrefix(deployment.Name, config.Name+"-")
		if !isOurs || (part != webhookPart && part != controllerPart) {
			continue
		}
		i.deployments[part], i.home, i.release = deployment, deployment.Namespace, cmp.Or(deployment.Labels[tekton.LabelInstance], i.release)
		args := deployment.Spec.Template.Spec.Containers[0].Args
		i.settings = cmp.Or(i.settings, settingsIn(args))
		i.isFirstRelease = !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--move-assistants=") })
		i.hasGate = slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--gate-missed-runs=") })
	}
	return i, err
}

// settingsIn reads a server's arguments. It is nil if they cannot be read.
func settingsIn(args []string) *config.Config {
	settings, err := config.FromArgs(args)
	if err != nil {
		return nil
	}
	return settings
}

func (i *installation) exists() bool {
	return i.mutating != nil || i.validating != nil || len(i.deployments) > 0
}

// checkParts makes the checks that no tenant can fail.
func (i *installation) checkParts(ctx context.Context) {
	i.check(ctx, "pods", i.pods)
	i.check(ctx, "leader", i.leader)
	i.check(ctx, "rules", i.rules)
	if i.mutating != nil {
		i.check(ctx, "webhook", i.webhook)
	}
	if !i.knowsChart() {
		i.skip("scope", "this command cannot tell the chart's settings from the Deployments, so it checks no scope, permission or hold")
		return
	}
	if i.hasGate {
		i.check(ctx, "gate", i.gate)
	}
	i.check(ctx, "scope", i.scope)
	i.check(ctx, "permissions", i.permissions)
	i.check(ctx, "tekton", i.tekton)
}

func (i *installation) knowsChart() bool { return i.settings != nil && !i.isFirstRelease }

// usher checks the installation, or as much of it as a tenant can see.
func (d *Doctor) usher(ctx context.Context) {
	i, err := d.find(ctx, "")
	switch {
	case err != nil && apierrors.IsForbidden(err) && d.Namespace != "":
		d.skip("usher", "only a cluster admin may see usher's pods, rules, certificate and leader")
		d.asTenant(ctx)
	case err != nil:
		d.check(ctx, "usher", func(context.Context) (string, []Finding, error) { return "", nil, err })
		return
	case !i.exists():
		d.check(ctx, "usher", d.leftovers)
	default:
		d.installed = true
		if i.settings != nil {
			d.chartPolicy, d.patterns = &i.settings.Claims, i.settings.Retry.Classifier
		}
		i.checkParts(ctx)
		if i.mutating != nil {
			d.check(ctx, "certificate", i.certificate)
		}
		if i.knowsChart() && d.hasNoFinding("webhook", "rules", "scope") {
			d.check(ctx, "holding", i.holding)
			i.skipOwnConditions("taskruns", "resolutionrequests")
		}
		d.seesEveryRun = i.knowsChart() && !i.hasOwnConditions("pipelineruns")
	}
	if served, _ := d.Client.Serves(ctx, concurrencyapi.Controls.API); served && d.installed {
		d.check(ctx, "controls", d.controls)
		d.check(ctx, "queues", d.queues)
	}
}

// leftovers is the check of a cluster without usher.
func (d *Doctor) leftovers(ctx context.Context) (string, []Finding, error) {
	held, heldErr := queue.Held(ctx, d.Client, d.Namespace)
	controls, controlsErr := concurrencyapi.ReadControls(ctx, d.Client, d.Namespace)
	if d.Namespace != "" {
		controls.All = slices.DeleteFunc(controls.All, func(c *concurrencyapi.Control) bool { return c.Namespace == "" })
	}
	findings, gateErr := d.leftoverGate(ctx)
	if len(held) > 0 {
		findings = append(findings, Finding{
			Problem: "usher is not installed, and has left " + display.Count(len(held), "run") + " held",
			Remedy:  "start them, or install usher again",
			Command: "usher release --all " + d.namespaceFlag(),
		})
	}
	if len(controls.All) > 0 {
		findings = append(findings, Finding{
			Problem: "usher is not installed, so nothing enforces the " + display.Count(len(controls.All), "control") + " that it has left",
			Remedy:  "install usher again, or delete the controls", Command: "kubectl delete cc --all " + d.namespaceFlag(),
		})
		if d.Namespace == "" {
			findings[len(findings)-1].Command = "kubectl delete cc,ccc --all -A"
		}
	}
	return "not installed", findings, cmp.Or(heldErr, controlsErr, gateErr)
}

func (d *Doctor) namespaceFlag() string {
	if d.Namespace == "" {
		return "-A"
	}
	return "-n " + d.Namespace
}

// restorable is a finding about something that the chart installs.
func (i *installation) restorable(object, problem string) Finding {
	return Finding{
		Object: object, Problem: problem, Command: i.upgrade(""),
		Remedy: "apply the chart again, from where you installed it. If Helm 4 reports a conflict, add --force-conflicts",
	}
}

// upgrade does without --reuse-values, under which a value that is set to null stays as it was.
func (i *installation) upgrade(flags string) string {
	return strings.TrimSpace(fmt.Sprintf("helm upgrade %s charts/usher -n %s --reset-then-reuse-values --wait %s", i.release, i.home, flags))
}

func (i *installation) logs(part string) string {
	return fmt.Sprintf("kubectl -n %s logs deployment/%s-%s", i.home, config.Name, part)
}

func (i *installation) certificate(ctx context.Context) (string, []Finding, error) {
	expires, problem, err := i.Inspect(ctx, i.Client, i.mutating, i.Now)
	if problem != "" && err == nil {
		return "", []Finding{
			{Problem: problem, Remedy: "look at whatever issues it: cert-manager, your own process, or " + i.logs(controllerPart)},
		}, nil
	}
	return "valid until " + expires.UTC().Format(time.RFC3339), nil, err
}
