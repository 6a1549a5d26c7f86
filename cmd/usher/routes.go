package main

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/cluster/affinityapi"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/metrics"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/mutators"
	"github.com/tekton-usher/usher/validators"
	"github.com/tekton-usher/usher/webhook"
)

// routes wires the mutators and validators. The chart's rules send requests to
// these paths. Each is served in every mode, since rules and pods change at
// different moments of an upgrade.
func routes(cfg *config.Config, controlCache *concurrencyapi.ControlCache, measured *metrics.Webhook) []webhook.Route {
	const create, update = admissionv1.Create, admissionv1.Update
	runs := func(operations ...admissionv1.Operation) webhook.Accepts {
		return webhook.Accepts{Group: "tekton.dev", Kinds: []string{string(run.PipelineRun), string(run.TaskRun)}, Operations: operations}
	}
	requests := func(operation admissionv1.Operation) webhook.Accepts {
		return webhook.Accepts{
			Group: "resolution.tekton.dev", Kinds: []string{"ResolutionRequest"}, Operations: []admissionv1.Operation{operation},
		}
	}
	controls := webhook.Accepts{
		Group: "tekton.dev", Kinds: []string{v1alpha1.KindConcurrencyControl, v1alpha1.KindClusterConcurrencyControl},
		Operations: []admissionv1.Operation{create, update},
	}
	clk := clock.RealClock{}
	// These share a route with the mutations, since a hook of their own would be one more call for every run.
	readNamesakes := func(ctx context.Context, task *run.Run) (affinity.Namesakes, error) {
		return affinityapi.ReadNamesakes(ctx, controlCache.Cache, task)
	}
	affinityChecks := []admission.Step[run.Run]{
		enforced(cfg.Affinity, validators.TwoClaims(controlCache)),
		enforced(cfg.Affinity, validators.Predecessor(readNamesakes, clk)),
	}
	arrival := func(lookup mutators.Lookup) []admission.Step[run.Run] {
		if cfg.Concurrency != config.Enforce {
			lookup = nil
		}
		return append(mutators.CreateChain(cfg.Affinity == config.Enforce, lookup, cfg.TektonUser(), clk), affinityChecks...)
	}
	absorbs := func() bool {
		isNeeded := cfg.Duplicates == config.AbsorbAuto && controlCache.Tekton().FailsOnDuplicateRequest()
		return isNeeded || cfg.Duplicates == config.AbsorbAlways
	}
	requestExists := func(ctx context.Context, namespace, name string) (bool, error) {
		request, err := kube.Optional(resolutionapi.Requests.Get(ctx, controlCache.Client, namespace, name))
		return request != nil, err
	}

	return []webhook.Route{
		webhook.NewRoute("/mutate/runs", runs(create, update), arrival(controlCache.Cached)...),
		webhook.NewRoute("/mutate/runs/strict", runs(create, update), arrival(controlCache.Live)...),
		// Without concurrency the rules come here, so that no replica of the old release holds a run that nothing would start.
		webhook.NewRoute("/mutate/runs/affinity", runs(create),
			append(mutators.CreateChain(true, nil, cfg.TektonUser(), clk), affinityChecks...)...),
		webhook.NewRoute("/mutate/runs/update", runs(update),
			enforced(cfg.Concurrency, mutators.KeepStamps(cfg.TektonUser())),
			mutators.SignCancelRequest, mutators.KeepCancel, mutators.HardenCancel, mutators.OpenGate,
			mutators.DropPlaceholderName(cfg.TektonUser()), mutators.KeepSpecOfHeld, mutators.KeepCancelMark, mutators.DropWaiting),
		webhook.NewRoute("/mutate/runs/own", runs(update), mutators.KeepSpec),
		webhook.NewRoute("/mutate/resolutionrequests", requests(create),
			enforced(cfg.Resolution, mutators.Duplicate(absorbs, requestExists))),
		webhook.NewRoute("/mutate/resolutionrequests/status", requests(update),
			enforced(cfg.Resolution, mutators.Retry(cfg.Retry, clk, measured.RetriesExhausted))),
		webhook.NewRoute("/mutate/probe", runs(create), mutators.Probe),

		webhook.NewRoute("/validate/runs/stamps", runs(update), enforced(cfg.Concurrency, validators.Stamps)),
		webhook.NewRoute("/validate/runs/cleanup", runs(create), validators.Cleanup(controlCache, cfg.Claims, cfg.Volumes == config.Enforce)),
		webhook.NewRoute("/validate/controls", controls, validators.Control(controlCache, cfg.GatesMissedRuns()),
			enforced(cfg.Concurrency, validators.Edit(concurrencyapi.NewPreviewer(controlCache, cfg).Preview))),
	}
}

// enforced leaves a step out unless its concern is enforced. In Audit it is the controller that reports.
func enforced[T any](mode config.Mode, step admission.Step[T]) admission.Step[T] {
	if mode == config.Enforce {
		return step
	}
	return func(context.Context, *admission.Request[T]) (admission.Result, error) { return admission.Result{}, nil }
}
