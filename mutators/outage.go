package mutators

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
)

// Outages are the origins that this replica has lately seen fail, by namespace.
// One that it does not know costs each request one more fetch.
type Outages struct{ seen *cache.Expiring }

type outage struct {
	namespace string
	origin    resolution.Origin
}

// NewOutages returns an empty set.
func NewOutages(clk clock.Clock) Outages { return Outages{cache.NewExpiringWithClock(clk)} }

func (o Outages) note(req *admission.Request[resolution.Request]) {
	o.seen.Set(outage{req.Namespace, req.Object.Origin}, struct{}{}, 30*time.Second)
}

// Mark annotates a new request whose origin is likely down. Its first attempt is not delayed, but Retry keeps Tekton from repeating it.
func (o Outages) Mark(_ context.Context, req *admission.Request[resolution.Request]) (admission.Result, error) {
	if _, isDown := o.seen.Get(outage{req.Namespace, req.Object.Origin}); !isDown {
		return admission.Result{}, nil
	}
	var ops []patch.Op
	if req.Object.Annotations == nil {
		ops = append(ops, patch.AddJSON(run.AnnotationsPath, patch.EmptyObject))
	}
	return admission.Result{Patch: append(ops, patch.Add(patch.Member(run.AnnotationsPath, v1alpha1.AnnotationInOutage), run.True))}, nil
}
