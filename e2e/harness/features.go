package harness

import (
	"context"
	"regexp"
	"testing"
)

// Feature is something that older releases of Tekton lack.
type Feature struct {
	Name string
	// Since is the oldest release in which it was seen.
	Since string
}

// The features that scenarios depend on.
var (
	APIv1                  = Feature{"the API version tekton.dev/v1", "v0.44"}
	IgnoresDuplicates      = Feature{`a controller that gets over "already exists"`, "v0.47"}
	Coschedule             = Feature{"the coschedule flag", "v0.50"}
	AssistantPerClaim      = Feature{"one affinity assistant for each claim", "v0.51"}
	HTTPResolver           = Feature{"the http resolver", "v0.60"}
	ForgeParams            = Feature{"parameters of the git resolver that name a forge", "v0.60"}
	PollingOfResolvingRuns = Feature{"a reconcile of each resolving run every second", "v1.15"}
	Matrices               = Feature{"a matrix that is on by default", "v0.60"}
	ObjectParams           = Feature{"object parameters that are on by default", "v0.51"}
	ParamsInClaimNames     = Feature{"parameters in a claimName", "v0.60"}
	StepActions            = Feature{"StepActions that are on by default", "v1.9"}
	ImmutableSpec          = Feature{"a spec that cannot be changed", "v1.0"}
	ResolutionTimeout      = Feature{"a setting for the timeout of resolution", "v1.0"}
	ManagedBy              = Feature{"spec.managedBy", "v1.9"}
	ChildPipelines         = Feature{"pipelines in pipelines", "v1.9"}
	ChildPipelineRefs      = Feature{"child pipelines by reference", "v1.16"}
	HTTPDigest             = Feature{"a digest parameter of the http resolver", "v1.9"}
	HubURL                 = Feature{"a url parameter of the hub resolver", "v1.12"}
	LongTemplateNames      = Feature{"volumeClaimTemplates with long names", "v1.16"}
	SingleRegistryRequests = Feature{"a bundle resolver that asks only once for each fetch", "v1.16"}
	PendingTaskRuns        = Feature{"TaskRunPending", "v1.11"}
	OwnFlags               = Feature{"feature flags for each namespace", "v1.20"}
	GenerateNameLabel      = Feature{"labelling by generateName, unless it has the backport", "v1.13"}
)

// Has reports whether the sandbox's Tekton has a feature.
func (c *Cluster) Has(feature Feature) bool { return c.TektonIsAtLeast(feature.Since) }

// Lacks is for a scenario that leaves out a part on an old Tekton. It says so, and "make test-compat" lists what was said.
func (c *Cluster) Lacks(tb testing.TB, feature Feature) bool {
	tb.Helper()
	if _, release, _ := c.Module("tekton"); !c.Has(feature) {
		tb.Logf("Tekton %s lacks %s", release, feature.Name)
		return true
	}
	return false
}

// Needs skips a scenario that this Tekton cannot run, and says why.
func (c *Cluster) Needs(tb testing.TB, feature Feature) {
	tb.Helper()
	if c.Lacks(tb, feature) {
		tb.SkipNow()
	}
}

// APIVersion is the one in which scenarios submit Tekton's objects. It is not asked of usher, whose choice is under test.
func (c *Cluster) APIVersion() string {
	if c.Has(APIv1) {
		return "tekton.dev/v1"
	}
	return "tekton.dev/v1beta1"
}

var tektonV1 = regexp.MustCompile(`apiVersion: tekton\.dev/v1\b`)

// Manifests rewrites YAML to the cluster's API version. The scenarios' own use only fields that both versions have.
func (c *Cluster) Manifests(manifests string) string {
	return tektonV1.ReplaceAllLiteralString(manifests, "apiVersion: "+c.APIVersion())
}

// SetMode changes Tekton's coschedule mode until the test ends.
func (c *Cluster) SetMode(tb testing.TB, mode string) {
	tb.Helper()
	const defaultMode = "workspaces"
	if mode == defaultMode && !c.Has(Coschedule) {
		return
	}
	c.Needs(tb, Coschedule)
	Must(tb, c.SetCoschedule(tb.Context(), mode))
	tb.Cleanup(func() { Must(tb, c.SetCoschedule(context.Background(), defaultMode)) })
}
