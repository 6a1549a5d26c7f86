package uninstall

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
)

// revisionName is a ConfigMap that Helm creates anew at the start of every install, upgrade and rollback.
// Numbers would not do: a rollback applies an old revision's manifest, number and all, and a new install counts from 1 again.
const revisionName = config.Name + "-revision"

var jobs = kube.Whole[metav1.PartialObjectMetadata]("/apis/batch/v1", "jobs")

// ErrStale means that the hook's Job is left over from an operation that Helm has given up, and must not touch the current install.
var ErrStale = errors.New("this hook belongs to an earlier revision, and changes nothing more")

// CheckRevision returns ErrStale if Helm has installed, upgraded or rolled back usher since it created the hook's Job.
func CheckRevision(ctx context.Context, c *kube.Client, namespace, jobName string) error {
	job, err := jobs.Get(ctx, c, namespace, jobName)
	if err != nil {
		return fmt.Errorf("reading the hook's own Job: %w", err)
	}
	revision, revisionErr := kube.Optional(cluster.ConfigMaps.Get(ctx, c, namespace, revisionName))
	rules, rulesErr := kube.Optional(cluster.MutatingWebhooks.Get(ctx, c, "", config.WebhookConfiguration))
	if err := errors.Join(revisionErr, rulesErr); err != nil {
		return err
	}
	var changes []metav1.Time
	if revision != nil {
		changes = append(changes, revision.CreationTimestamp)
	}
	// With --no-hooks, or back to a chart that had no such ConfigMap, Helm still writes the revision's number on the rules.
	if rules != nil {
		changes = append(changes, rules.CreationTimestamp)
		for _, entry := range rules.ManagedFields {
			if strings.HasPrefix(entry.Manager, "helm") && entry.Time != nil {
				changes = append(changes, *entry.Time)
			}
		}
	}
	for _, changed := range changes {
		if changed.After(job.CreationTimestamp.Time) {
			return fmt.Errorf("%w: usher was installed, upgraded or rolled back at %s", ErrStale, changed.UTC().Format(time.RFC3339))
		}
	}
	return nil
}
