package harness

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/tekton-usher/usher/e2e/origin"
)

// Origin is an origin for one type of resolver.
type Origin struct {
	*origin.Origin

	Resolver string
	// Forge is the git resolver's scmType, if the origin is a forge's API.
	Forge string
}

// ForgeSecret is the Secret in which a reference to a forge looks for the key "token".
const ForgeSecret = "forge"

// Resolvers are the types that this Tekton can point at an Origin.
func (c *Cluster) Resolvers(tb testing.TB) []string {
	tb.Helper()
	return slices.DeleteFunc([]string{"http", "git", "bundles", "hub"}, func(resolver string) bool {
		needed, ok := resolverNeeds[resolver]
		return ok && c.Lacks(tb, needed)
	})
}

var resolverNeeds = map[string]Feature{"http": HTTPResolver, "hub": HubURL}

// AnyOrigin is StartOrigin for a scenario that does not mind which resolver fetches.
func (c *Cluster) AnyOrigin(tb testing.TB) Origin {
	tb.Helper()
	if c.Has(HTTPResolver) {
		return c.StartOrigin(tb, "http")
	}
	return c.StartOrigin(tb, "git")
}

// StartOrigin serves for one type of resolver, or as one of origin.Forges, until the test ends, on the API server's address.
func (c *Cluster) StartOrigin(tb testing.TB, resolver string) Origin {
	tb.Helper()
	return c.Serve(tb, resolver, origin.FilesIn(c.APIVersion()))
}

// Serve is StartOrigin for files of the scenario's own.
func (c *Cluster) Serve(tb testing.TB, resolver string, files origin.Files) Origin {
	tb.Helper()
	if needed, ok := resolverNeeds[resolver]; ok {
		c.Needs(tb, needed)
	}
	handler := map[string]http.Handler{"http": files.HTTP(), "hub": files.Hub(), "bundles": origin.Registry()}[resolver]
	forge := ""
	if _, isForge := origin.Forges[resolver]; isForge {
		c.Needs(tb, ForgeParams)
		resolver, forge, handler = "git", resolver, files.Forge()
	} else if resolver == "git" {
		var err error
		handler, err = files.Git(tb.Context(), tb.TempDir())
		Must(tb, err)
	}
	apiServer, err := url.Parse(c.Config.Host)
	Must(tb, err)
	o, err := origin.StartOn(tb.Context(), apiServer.Hostname(), handler)
	Must(tb, err)
	tb.Cleanup(o.Close)
	if resolver == "bundles" {
		Must(tb, o.PushBundle(tb.Context(), files))
	}
	return Origin{o, resolver, forge}
}

// Ref refers to the origin's task, pipeline or stepaction. Overrides replace parameters.
func (o Origin) Ref(kind string, overrides ...string) pipelinev1.ResolverRef {
	params := map[string][]string{
		"http":    {"url=" + o.URL() + "/" + kind + ".yaml"},
		"git":     {"url=" + o.URL() + "/repo", "revision=main", "pathInRepo=" + kind + ".yaml"},
		"bundles": {"bundle=" + o.Address + "/bundle:v1", "name=remote", "kind=" + kind},
		"hub":     {"url=" + o.URL(), "name=remote", "kind=" + kind, "version=0.1.0", "catalog=any"},
	}[o.Resolver]
	if o.Forge != "" {
		org := map[bool]string{true: "org/project", false: "org"}[o.Forge == "azure"]
		params = append(params[1:], "scmType="+o.Forge, "serverURL="+o.URL(), "org="+org, "repo=repo", "token="+ForgeSecret)
	}
	for _, override := range overrides {
		name, _, _ := strings.Cut(override, "=")
		params = append(slices.DeleteFunc(params, func(p string) bool { return strings.HasPrefix(p, name+"=") }), override)
	}
	return Remote(o.Resolver, params...)
}
