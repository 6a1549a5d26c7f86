package resolution

import (
	"encoding/base64"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/yamljson"
)

// pipelineLimits bound a remote Pipeline that usher reads for its name.
var pipelineLimits = yamljson.Limits{Bytes: 3 << 20, Entries: 100_000}

// Definition reads the Pipeline that the request fetched.
func (r *Request) Definition() (*run.Definition, error) {
	data, err := base64.StdEncoding.DecodeString(r.Data)
	if err != nil {
		return nil, err
	}
	if data, err = yamljson.Convert(data, pipelineLimits); err != nil {
		return nil, err
	}
	return run.ReadDefinition(data)
}
