package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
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
	type put struct {
		Object StoredObject `json:"requestPut"`
	}
	const perTransaction = 32
	for batch := range slices.Chunk(objects, perTransaction) {
		var puts []put
		for _, object := range batch {
			puts = append(puts, put{object})
		}
		body, err := json.Marshal(map[string][]put{"success": puts})
		if err != nil {
			return err
		}
		if err := s.postToEtcd(ctx, "/v3/kv/txn", body); err != nil {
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
