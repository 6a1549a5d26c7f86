package concurrencyapi

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/intake"
)

// Confirm makes the live reads that the scheduler asks for.
func (c Client) Confirm(ctx context.Context, confirmation intake.Confirmation) (intake.Reading, error) {
	var (
		reading   = intake.Reading{Revisions: map[intake.DefinitionKey]string{}}
		namespace = confirmation.Namespace
		reads     errgroup.Group
	)
	reads.Go(func() error {
		live, err := ReadControls(ctx, c.Kube, namespace)
		reading.Controls = live.Compiled()
		return cmp.Or(err, live.ClusterErr)
	})
	reads.Go(func() error {
		ns, err := c.GetNamespace(ctx, namespace)
		if err == nil {
			reading.NamespaceLabels = ns.Labels
		}
		return err
	})
	reads.Go(func() error {
		for key := range confirmation.Definitions {
			live, err := readDefinition(ctx, c.Kube, namespace, key.Kind, key.Name)
			if err != nil {
				return err
			}
			reading.Revisions[key] = definition.Found(live).Revision
		}
		return nil
	})
	err := reads.Wait()
	return reading, err
}
