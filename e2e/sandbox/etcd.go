package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// StoredObject is a custom resource as etcd has it.
type StoredObject struct {
	// Key is such as /registry/tekton.dev/pipelineruns/ci/build.
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

// WriteToEtcd stores objects behind the API server's back, whose watches then report them.
// Admitting 20,000 runs would take a quarter of an hour.
func (s *Sandbox) WriteToEtcd(ctx context.Context, objects []StoredObject) error {
	// Each needs a revision of its own, or a watch that resumes would skip some.
	for _, object := range objects {
		body, err := json.Marshal(object)
		if err != nil {
			return err
		}
		if err := s.postToEtcd(ctx, "/v3/kv/put", body); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) postToEtcd(ctx context.Context, path string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.etcd+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("etcd answered %s: %s", response.Status, answer)
	}
	return err
}
