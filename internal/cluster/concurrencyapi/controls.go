// Package concurrencyapi reads and writes what the concurrency controls depend on: the controls, Pipelines and Tasks, and quotas.
package concurrencyapi

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/patch"
)

const controlsPath = "/apis/tekton.dev/v1alpha1"

// The controls, and what runs refer to.
var (
	Controls        = kube.Resource[Control]{API: kube.API{Path: controlsPath, Plural: "concurrencycontrols"}, Read: readControl}
	ClusterControls = kube.Resource[Control]{API: kube.API{Path: controlsPath, Plural: "clusterconcurrencycontrols"}, Read: readControl}

	Pipelines = kube.Resource[definition.Definition]{API: kube.API{Group: cluster.Tekton, Plural: "pipelines"}, Read: definition.Read}
	Tasks     = kube.Resource[definition.Definition]{API: kube.API{Group: cluster.Tekton, Plural: "tasks"}, Read: definition.Read}
)

// ControlsIn is the resource for the controls of a namespace, or for cluster controls if it is empty.
func ControlsIn(namespace string) kube.Resource[Control] {
	if namespace == "" {
		return ClusterControls
	}
	return Controls
}

// Control is a compiled control and its stored status.
type Control struct {
	*concurrency.Control

	Status v1alpha1.ControlStatus
}

// readControl also takes a control whose spec has the wrong shape, as the
// experimental project's CRD allowed, so that its status can say so.
func readControl(data []byte) (*Control, error) {
	var resource concurrency.Resource
	malformed := kjson.UnmarshalCaseSensitivePreserveInts(data, &resource)
	if malformed != nil {
		var rest struct {
			metav1.PartialObjectMetadata

			Status v1alpha1.ControlStatus `json:"status"`
		}
		if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &rest); err != nil {
			return nil, err
		}
		resource = concurrency.Resource{TypeMeta: rest.TypeMeta, ObjectMeta: rest.ObjectMeta, Status: rest.Status}
	}
	control := concurrency.CompileStored(&resource, time.Now())
	control.Problem = errors.Join(malformed, control.Problem)
	return &Control{Control: control, Status: resource.Status}, nil
}

// Client adds the reads and writes of the concurrency controller.
type Client struct{ cluster.Client }

// WriteStatus replaces the status of a control.
func (c Client) WriteStatus(ctx context.Context, control *concurrency.Control, status v1alpha1.ControlStatus) error {
	encoded, err := json.Marshal(status)
	if err != nil {
		return err
	}
	ops := []patch.Op{patch.Test("/metadata/uid", string(control.UID)), patch.AddJSON("/status", encoded)}
	_, err = ControlsIn(control.Namespace).Patch(ctx, c.Kube, control.Namespace, control.Name, ops, "status")
	return err
}
