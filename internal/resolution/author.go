package resolution

import "regexp"

// authors recognise each built-in resolver's failures: by its name where it
// tried to fetch, and by its wording where it turned down the parameters.
var authors = map[string]*regexp.Regexp{
	"git": author("git", "Git",
		`must specify one of 'url'|cannot specify both 'url'|'org' is required|invalid (?:git repository url|revision|path)`),
	"http": author("http", "Http", `cannot parse url |url \S+ is not a valid http`),
	"hub":  author("hub", "Hub", `failed to (?:populate default|validate) params: `),
	"bundles": author("bundles", "bundleresolver",
		`parameter "(?:bundle|name)" required|invalid bundle reference|default .* was not set during installation of the bundle resolver`),
	"cluster": author("cluster", "Cluster", `unknown or unsupported resource kind|access to specified namespace|only explicit allowed access`),
}

func author(resolver, name, complaints string) *regexp.Regexp {
	complaints += `|missing required ` + resolver + ` resolver params|cannot handle resolution request, enable-` + resolver + `-resolver `
	return regexp.MustCompile(`^(?:error getting "` + name + `" |invalid resource request ` + quoted + `: (?:` + complaints + `))`)
}

// isFromAnotherResolver reports whether a resolver has failed a request that was not meant for it.
// In Tekton v1.16, each one that wins its lease tries every unfinished request, whatever the type.
func isFromAnotherResolver(resolver, message string) bool {
	for other, wording := range authors {
		if other != resolver && wording.MatchString(message) {
			return true
		}
	}
	return false
}
