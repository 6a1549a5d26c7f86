// Package doctor looks for the faults that usher fixes, and for faults in usher itself. It stores nothing.
package doctor

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	if d.Namespace != "" {
		if _, err := cluster.Namespaces.Get(ctx, d.Client, "", d.Namespace); apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	d.installation(ctx)
	if hasTekton {
		d.check(ctx, "affinity", d.stuckTasks)
		d.check(ctx, "placement", d.blockedTasks)
		d.check(ctx, "volumes", d.claims)
		d.check(ctx, "resolution", d.requests)
	}
	return &d.report, ctx.Err()
}

// check returns either a fact or findings. One that cannot run is a finding too: silence would read as health.
type check func(context.Context) (fact string, findings []Finding, err error)

func (d *Doctor) check(ctx context.Context, name string, run check) {
	fact, findings, err := run(ctx)
	if err != nil {
		remedy := "run the doctor again once the cluster answers"
		if apierrors.IsForbidden(err) {
			if remedy = "ask for that permission"; d.Namespace == "" {
				remedy += ", or examine one namespace with -n"
			}
		}
		findings = []Finding{{Problem: fmt.Sprintf("could not check: %v", err), Remedy: remedy, Unchecked: true}}
	}
	for _, finding := range findings {
		finding.Check = name
		d.report.Findings = append(d.report.Findings, finding)
	}
	if len(findings) == 0 {
		d.report.Facts = append(d.report.Facts, Fact{name, fact})
	}
}

// remedy says how usher comes to fix a finding, and how to do without it.
func (d *Doctor) remedy(concern, byHand string) string {
	if d.installed {
		return fmt.Sprintf("check that %s.mode is Enforce and that usher's rules cover the namespace; or %s", concern, byHand)
	}
	return "install usher; or " + byHand
}
