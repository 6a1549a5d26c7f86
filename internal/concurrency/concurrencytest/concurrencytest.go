// Package concurrencytest builds controls for table tests.
package concurrencytest

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Current are the facts of a recent Tekton.
var Current = concurrency.Facts{Tekton: tekton.Settings{Version: "v1.16.0"}}

// Resource takes the inside of a YAML flow mapping. A name that starts with "cluster" makes a cluster control.
func Resource(name, spec string) *concurrency.Resource {
	r := &concurrency.Resource{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: runtest.Namespace, Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(runtest.At(0)),
		},
	}
	if strings.HasPrefix(name, "cluster") {
		r.Kind, r.Namespace = v1alpha1.KindClusterConcurrencyControl, ""
	}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &r.Spec); err != nil {
		panic(err)
	}
	return r
}

// Controls takes controls as "name: spec".
func Controls(controls ...string) *concurrency.Index {
	var compiled []*concurrency.Control
	for _, control := range controls {
		name, spec, _ := strings.Cut(control, ":")
		compiled = append(compiled, concurrency.Compile(Resource(name, spec), runtest.At(0)))
	}
	return concurrency.NewIndex(compiled...)
}
