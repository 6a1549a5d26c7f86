package mutators_test

import (
	"fmt"
	"testing"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/mutators"
	"github.com/tekton-usher/usher/webhook"
)

func TestCreatorIsWhoTheAPIServerSays(t *testing.T) {
	const (
		tekton = "system:serviceaccount:tekton-pipelines:controller"
		forged = `{"kind":"PipelineRun","metadata":{"annotations":{"usher.tekton.dev/created-by":"pod:other/forged"},"ownerReferences":` +
			`[{"apiVersion":"tekton.dev/v1","kind":"PipelineRun","name":"p","uid":"u","controller":true}]}}`
		extra = `"extra":{"authentication.kubernetes.io/pod-name":["step"]}`
	)
	for user, want := range map[string]run.Creator{
		`"username":"` + tekton + `",` + extra:                "parent:u",
		`"username":"system:serviceaccount:team:ci",` + extra: "pod:team/step",
		`"username":"system:serviceaccount:team:ci"`:          run.ByUser,
		`"username":"alice",` + extra:                         run.ByUser,
	} {
		req, err := webhook.ReadReview[run.Run](fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",`+
			`"request":{"uid":"u","operation":"CREATE","namespace":"ci","userInfo":{%s},"object":%s}}`, user, forged))
		if err == nil {
			_, err = mutators.PrepareForCreate(tekton)(t.Context(), req)
		}
		if err != nil || req.Object.CreatedBy != want {
			t.Errorf("%s: got %q, %v; want %q", user, req.Object.CreatedBy, err, want)
		}
	}
}
