// Package definition has the one model of a Pipeline or a Task, and the Loader that finds a run's, wherever it is kept.
//
// Tekton gives a run the labels, annotations and parameter defaults of its definition only once the run has started.
// Controls select, group and rank by those, so usher has to know them before.
package definition

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"

	"github.com/go-json-experiment/json"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/yamljson"
)

// Definition is a Pipeline or a Task. It is shared, and must not be changed.
type Definition struct {
	Namespace, Name string
	Labels          map[string]string
	// Annotations and Defaults have a digest in place of each long value, as a cached run has.
	Annotations map[string]string
	Defaults    run.Params
	// Revision is the same for two definitions exactly if all of the above is.
	Revision string
	// Tasks are a Pipeline's, with its finally tasks last. Only ReadWithTasks fills them in.
	Tasks []Task

	// isStub is true of what a cache keeps in place of a large definition.
	isStub bool
}

// Metadata is that of a definition, or of an inline task.
type Metadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Read decodes what controls depend on.
func Read(manifest []byte) (*Definition, error) {
	var stored struct {
		Metadata struct {
			Metadata

			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"metadata"`
		Spec struct {
			Params run.ParamSpecs `json:"params"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(manifest, &stored, apijson.Options); err != nil {
		return nil, err
	}
	meta := stored.Metadata
	d := &Definition{
		Namespace: meta.Namespace, Name: run.Digest(meta.Name), Labels: meta.Labels, Annotations: meta.Annotations,
		Defaults: stored.Spec.Params.Defaults(),
	}
	for key, value := range d.Annotations {
		d.Annotations[key] = run.Digest(value)
	}
	d.Defaults.Compact(run.MaxParamLength)
	digest := sha256.New()
	err := json.MarshalWrite(digest, d, apijson.Options, json.Deterministic(true))
	d.Revision = hex.EncodeToString(digest.Sum(nil))
	return d, err
}

// ReadWithTasks is Read that also decodes a Pipeline's tasks.
func ReadWithTasks(manifest []byte) (*Definition, error) {
	var stored struct {
		Spec PipelineSpec `json:"spec"`
	}
	if err := json.Unmarshal(manifest, &stored, apijson.Options); err != nil {
		return nil, err
	}
	d, err := Read(manifest)
	if err == nil {
		d.Tasks = stored.Spec.AllTasks()
	}
	return d, err
}

var fetchedLimits = yamljson.Limits{Bytes: 3 << 20, Entries: 100_000}

// ReadFetched is Read for the data of a ResolutionRequest, which is YAML in base64.
func ReadFetched(data string) (*Definition, error) {
	manifest, err := DecodeFetched(data)
	if err != nil {
		return nil, err
	}
	return Read(manifest)
}

// DecodeFetched returns that data as JSON.
func DecodeFetched(data string) ([]byte, error) {
	manifest, err := base64.StdEncoding.DecodeString(data)
	if err != nil {
		return nil, err
	}
	return yamljson.Convert(manifest, fetchedLimits)
}

// Size is about how many bytes of memory the definition takes, without its tasks.
func (d *Definition) Size() int {
	const perEntry = 48
	size := len(d.Namespace) + len(d.Name) + perEntry*(len(d.Labels)+len(d.Annotations)+len(d.Defaults))
	for _, pairs := range []map[string]string{d.Labels, d.Annotations} {
		for key, value := range pairs {
			size += len(key) + len(value)
		}
	}
	for _, p := range d.Defaults {
		size += len(p.Name) + len(p.Value.Text)
	}
	return size
}

// MaxCachedSize bounds what is kept in memory for each Pipeline, Task or held run.
const MaxCachedSize = 32 << 10

// ForCache returns the definition, or a stub in place of a large one. The Loader reads that one when a run needs it.
func (d *Definition) ForCache() *Definition {
	if d.Size() <= MaxCachedSize {
		return d
	}
	return &Definition{Namespace: run.Digest(d.Namespace), Name: d.Name, Revision: d.Revision, isStub: true}
}

// IsStub reports whether the definition has nothing but its name and its revision.
func (d *Definition) IsStub() bool { return d.isStub }
