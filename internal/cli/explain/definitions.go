package explain

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

// definitionKey has the kind of run that would refer to the definition.
type definitionKey struct {
	kind            run.Kind
	namespace, name string
}

// writtenDefinition is a Pipeline or a Task in the input, or in the cluster.
type writtenDefinition struct {
	*definition.Definition

	manifest []byte
	// file is empty for one in the cluster.
	file string
}

func readDefinition(data []byte, file string) (*writtenDefinition, error) {
	d, err := definition.ReadWithTasks(data)
	return &writtenDefinition{Definition: d, manifest: data, file: file}, err
}

func (in *input) addDefinition(o manifest.Object, namespace string) error {
	meta, err := metadataOf(o)
	if err != nil {
		return err
	}
	d, err := readDefinition(o.JSON, o.File())
	kind := run.Kind(o.Kind + "Run")
	in.definitions[definitionKey{kind, cmp.Or(meta.Namespace, namespace), meta.Name}] = d
	in.inlinable[definitionKey{kind, o.TektonDirectory(), meta.Name}] = d
	for _, key := range []definitionKey{{kind: kind, name: meta.Name}, {kind: kind, name: "/" + filepath.Base(o.File())}} {
		in.fetchable[key] = append(in.fetchable[key], d)
	}
	return o.Locate(err)
}

// definitionKeyOf has no name unless the run refers to a definition that is stored in the cluster.
func definitionKeyOf(r *run.Run) definitionKey {
	if definition.IsRemote(r) && r.Ref.Resolver == "cluster" {
		return definitionKey{r.Kind, cmp.Or(refParam(r, "namespace"), r.Namespace), refParam(r, "name")}
	}
	return definitionKey{r.Kind, r.Namespace, definition.LocalName(r)}
}

func refParam(r *run.Run, name string) string {
	value, _ := r.Ref.Params.Get(name)
	return r.Params.Expander().Expand(value)
}

// definitionOf returns the run's Pipeline or Task, or nil. A file in the input stands for a remote one
// if it alone has the reference's path, or else its name.
func (in *input) definitionOf(r *run.Run) *writtenDefinition {
	if key := definitionKeyOf(r); key.name != "" || !definition.IsRemote(r) {
		return in.definitions[key]
	}
	path := refParam(r, "pathInRepo")
	if address, err := url.Parse(refParam(r, "url")); err == nil && r.Ref.Resolver == "http" {
		path = address.Path
	}
	key := definitionKey{kind: r.Kind, name: cmp.Or(refParam(r, "name"), r.Ref.Name)}
	if path != "" {
		key.name = "/" + filepath.Base(path)
	}
	var found *writtenDefinition
	for _, d := range in.fetchable[key] {
		if path != "" && !endAlike(d.file, path) {
			continue
		}
		if found != nil {
			return nil
		}
		found = d
	}
	return found
}

// endAlike reports whether one path is the end of the other.
func endAlike(a, b string) bool {
	a, b = filepath.Join("/", a), filepath.Join("/", b)
	return strings.HasSuffix(a, b) || strings.HasSuffix(b, a)
}

// learnDefinition gives the subject its definition, or the doubts that come from lacking it.
func (e *explainer) learnDefinition(out *Run, s *subject) {
	if s.Ref == nil {
		return
	}
	d := e.definitionOf(s.Run)
	if d == nil {
		s.facts.Definition = definition.OnArrival(s.Run, nil)
		s.lacksDefinition, s.lacksLabels = !definition.IsRemote(s.Run), !definition.IsRemote(s.Run)
		return
	}
	s.facts.Definition = definition.Found(d.Definition)
	if definition.IsRemote(s.Run) && d.file != "" && s.Ref.Resolver != "cluster" {
		e.note(out, fmt.Sprintf("%sthis takes %s in %s for the remote one", s.label, d.Name, d.file))
	}
}

// awaitsFetch is true where the answer depends on a remote definition that is not in the input.
func (s subject) awaitsFetch() bool {
	return definition.IsRemote(s.Run) && s.facts.Definition.State != definition.Known
}
