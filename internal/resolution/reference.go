package resolution

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Origin is a server as one type of resolver reaches it. Host is empty where the resolver's settings name it, or usher cannot tell.
type Origin struct{ Resolver, Host string }

func (o Origin) String() string {
	if o.Host == "" {
		return "the " + o.Resolver + " resolver's origin"
	}
	return fmt.Sprintf("%s (%s)", o.Host, o.Resolver)
}

// Reference stands for what a request asks for. It is a digest, since parameters can hold credentials.
type Reference [16]byte

type param struct {
	Name  string         `json:"name"`
	Value jsontext.Value `json:"value"`
}

type spec struct {
	Params []param `json:"params"`
	URL    string  `json:"url"`
}

func (s spec) reference(resolver string) Reference {
	values := map[string]jsontext.Value{}
	for _, p := range s.Params {
		values[p.Name] = p.Value
	}
	delete(values, cacheParam)
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %q", resolver, s.URL)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(digest, " %q %s", name, values[name])
	}
	return Reference(digest.Sum(nil))
}

func (s spec) text(name string) (text string) {
	for _, p := range s.Params {
		if p.Name == name {
			_ = json.Unmarshal(p.Value, &text) // A list or an object names no host.
		}
	}
	return text
}

func (s spec) origin(resolver string) Origin {
	address := cmp.Or(s.text("url"), s.text("serverURL"), s.URL)
	if resolver == "bundles" {
		address, _, _ = strings.Cut(s.text("bundle"), "/")
	}
	if !strings.Contains(address, "://") {
		// That is a registry, or git's short form for SSH, in which a colon starts the path.
		if _, hostAndPath, hasUser := strings.Cut(address, "@"); hasUser {
			address, _, _ = strings.Cut(hostAndPath, ":")
		}
		address = "//" + address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return Origin{Resolver: resolver}
	}
	return Origin{resolver, strings.Clone(strings.ToLower(parsed.Host))}
}
