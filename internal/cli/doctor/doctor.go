// Package doctor looks for the faults that usher fixes, and for faults in usher itself. It stores nothing.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/volumes"
)

// Report is the JSON output of "usher doctor".
type Report struct {
	// Facts are what was found in order.
	Facts    []Fact    `json:"facts"`
	Findings []Finding `json:"findings"`
	// Skipped says what was not checked in one namespace, for want of a permission.
	Skipped []Fact `json:"skipped,omitempty"`
}

// Fact is the result of a check that found nothing wrong.
type Fact struct {
	Check string `json:"check"`
	Text  string `json:"text"`
}

// Finding is something to act on.
type Finding struct {
	Check   string `json:"check"`
	Object  string `json:"object,omitempty"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
	// Command carries out the remedy, or the last of its choices, or shows more.
	Command string `json:"command,omitempty"`
	// Bytes is the size of a claim.
	Bytes int64 `json:"bytes,omitzero"`
	// Unchecked is true where the check itself could not be made.
	Unchecked bool `json:"unchecked,omitzero"`
}

// InspectCertificate returns when the certificate behind a webhook configuration expires, and what is wrong with it.
type InspectCertificate func(ctx context.Context, c *kube.Client, configuration metav1.Object,
	now time.Time) (expires time.Time, problem string, err error)

// Doctor examines a namespace, or all if Namespace is empty.
type Doctor struct {
	Client          *kube.Client
	Namespace       string
	TektonNamespace string
	Inspect         InspectCertificate
	Now             time.Time

	report    Report
	installed bool
	// seesEveryRun is true where the rules are known to send the webhook every PipelineRun that a control governs.
	seesEveryRun bool
	// chartPolicy and patterns are the installed chart's, if they could be read.
	chartPolicy *volumes.Policy
	patterns    resolution.Classifier
}

// Examine runs every check. It fails only when the cluster cannot be asked at all.
func (d *Doctor) Examine(ctx context.Context) (*Report, error) {
	hasTekton, err := d.versions(ctx)
	if err != nil {
		return nil, err
	}
	if err := d.checkAccess(ctx, hasTekton); err != nil {
		return nil, err
	}
	if hasTekton {
		d.usher(ctx)
		d.check(ctx, "affinity", d.stuckTasks)
		d.check(ctx, "placement", d.blockedTasks)
		d.check(ctx, "volumes", d.claims)
		d.check(ctx, "resolution", d.requests)
	}
	return &d.report, ctx.Err()
}

// checkAccess fails for a namespace that does not exist, and for a stranger to it, for whom every check would be skipped.
func (d *Doctor) checkAccess(ctx context.Context, hasTekton bool) error {
	if d.Namespace == "" {
		return nil
	}
	if _, err := cluster.Namespaces.Get(ctx, d.Client, "", d.Namespace); apierrors.IsNotFound(err) || !hasTekton {
		return err
	}
	_, err := cluster.PipelineRuns.WithLabels(v1alpha1.LabelHeld).List(ctx, d.Client, d.Namespace)
	return err
}

// Test makes the checks of "helm test": those of the installation that no tenant can fail, and that need few permissions.
func (d *Doctor) Test(ctx context.Context, home string) (*Report, error) {
	i, err := d.find(ctx, home)
	if err != nil {
		return nil, err
	}
	i.checkParts(ctx)
	if i.hasOwnConditions("pipelineruns") {
		d.skip("holding", "only a dry run in a tenant's namespace meets the matchConditions for pipelineruns: run usher doctor")
	}
	i.skipOwnConditions("taskruns", "resolutionrequests")
	return &d.report, ctx.Err()
}

// check returns a fact, which counts if there are no findings. One that cannot run says so: silence would read as health.
type check func(context.Context) (fact string, findings []Finding, err error)

func (d *Doctor) check(ctx context.Context, name string, run check) {
	fact, findings, err := run(ctx)
	switch {
	case err == nil && len(findings) == 0:
		d.report.Facts = append(d.report.Facts, Fact{name, fact})
	case err == nil:
	case apierrors.IsForbidden(err) && d.Namespace != "":
		d.skip(name, err.Error())
	default:
		remedy := "run the doctor again once the cluster answers"
		if apierrors.IsForbidden(err) {
			remedy = "ask for that permission, or examine one namespace with -n"
		}
		findings = append(findings, Finding{Problem: fmt.Sprintf("could not check: %v", err), Remedy: remedy, Unchecked: true})
	}
	for _, finding := range findings {
		finding.Check = name
		d.report.Findings = append(d.report.Findings, finding)
	}
}

func (d *Doctor) skip(check, why string) {
	d.report.Skipped = append(d.report.Skipped, Fact{check, why})
}

func (d *Doctor) hasNoFinding(checks ...string) bool {
	return !slices.ContainsFunc(d.report.Findings, func(f Finding) bool { return slices.Contains(checks, f.Check) })
}

// remedy says how usher comes to fix a finding, and how to do without it.
func (d *Doctor) remedy(concern, byHand string) string {
	if d.installed {
		return fmt.Sprintf("check that %s.mode is Enforce and that usher's rules cover the namespace; or %s", concern, byHand)
	}
	return "install usher; or " + byHand
}
