package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
)

const maxCause = 300

func (d *Doctor) requests(ctx context.Context) (string, []Finding, error) {
	requests, err := kube.Optional(resolutionapi.Requests.List(ctx, d.Client, d.Namespace))
	return "no fetch is being retried, and no stored run was lost to a transient error of its origin",
		append(outages(requests), d.lostRuns(requests)...), err
}

// outages groups the requests in retry by origin.
func outages(requests []*resolution.Request) (findings []Finding) {
	byOrigin := map[string][]resolution.Retry{}
	for _, request := range requests {
		if retry, retrying := request.Retrying(); retrying {
			byOrigin[retry.Origin.String()] = append(byOrigin[retry.Origin.String()], retry)
		}
	}
	for _, origin := range slices.Sorted(maps.Keys(byOrigin)) {
		retries, namespaces := byOrigin[origin], sets.New[string]()
		var began, givesUp time.Time
		for _, retry := range retries {
			namespaces.Insert(retry.Namespace)
			began, givesUp = times.Earliest(began, retry.Record.First), times.Earliest(givesUp, retry.StoredDeadline())
		}
		latest := slices.MaxFunc(retries, func(a, b resolution.Retry) int { return a.Record.Last.Compare(b.Record.Last) })
		finding := Finding{
			Object: "Origin " + origin,
			Problem: fmt.Sprintf("%s in retry since %s, in %s: %s", display.Count(len(retries), "request"), began.UTC().Format(time.RFC3339),
				display.Truncate(strings.Join(sets.List(namespaces), ", "), maxCause), display.Truncate(latest.Cause(), maxCause)),
			Remedy: "bring the origin back, or cancel the runs and correct their reference",
		}
		if !givesUp.IsZero() {
			finding.Remedy += "; usher gives up on the first by " + givesUp.UTC().Format(time.RFC3339)
		}
		findings = append(findings, finding)
	}
	return findings
}

func (d *Doctor) lostRuns(requests []*resolution.Request) (findings []Finding) {
	byRun := map[string]Finding{}
	for _, request := range requests {
		if request.Outcome() != run.Failed || request.Owner.Kind == "" || request.IsDuplicate() || request.Ending() == resolution.RunEnding {
			continue
		}
		failure, retried := request.Condition, request.Ending() == resolution.BudgetSpent
		class := d.patterns.Classify(request.Resolver(), failure.Reason, failure.Message)
		if record, found := request.Record(); found && retried {
			class = record.Class
		}
		// A "not found" that never worked, and that outlasted usher's retries, is a missing file.
		isLikelyATypo := retried && class == resolution.Ambiguous && request.Precedent() == resolution.NoPrecedent
		if class == resolution.Permanent || isLikelyATypo {
			continue
		}
		finding := Finding{
			Object:  fmt.Sprintf("%s %s/%s", request.Owner.Kind, request.Namespace, request.Owner.Name),
			Problem: "lost to a fault that may have passed: " + display.Truncate(resolution.Redact(failure.Message), maxCause),
			Remedy:  d.remedy("resolution", "run it again; deleting the run clears this finding"),
		}
		if retried {
			finding.Remedy = "the outage outlasted usher's retries: run it again, " +
				"and if this recurs raise resolution.budget, or the timeouts that the message names; deleting the run clears this finding"
		}
		byRun[finding.Object] = finding
	}
	for _, object := range slices.Sorted(maps.Keys(byRun)) {
		findings = append(findings, byRun[object])
	}
	return findings
}
