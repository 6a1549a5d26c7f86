// Package kubetest plays an API server for unit tests, as far as reads, watches, creates and JSON patches go.
// It has no admission and no field selectors. The scenarios in e2e run the same code against the real one.
package kubetest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/internal/kube"
)

// Server is the API server, and Client a client of it.
type Server struct {
	Client *kube.Client

	t  *testing.T
	mu sync.Mutex
	// writes has every version of every object. A version's number is its index and one.
	writes []object
	// failures has a status code by resource.
	failures map[string]int
	requests []string
	// changed is closed and replaced by each write, and by Fail.
	changed chan struct{}
}

type object struct {
	metav1.PartialObjectMetadata

	plural string
	json   []byte
	isNew  bool
}

// Start serves until the test ends.
func Start(t *testing.T) *Server {
	t.Helper()
	s := &Server{t: t, failures: map[string]int{}, changed: make(chan struct{})}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	var err error
	s.Client, err = kube.NewClient(&rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}})
	s.must(err)
	return s
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Error(err)
	}
}

// Store creates or replaces objects that are given in YAML. An object's name is also its UID.
func (s *Server) Store(manifests ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, manifest := range manifests {
		data, err := yaml.YAMLToJSON([]byte(manifest))
		s.must(err)
		s.store(data)
	}
}

func (s *Server) store(data []byte) []byte {
	var o object
	s.must(json.Unmarshal(data, &o.PartialObjectMetadata))
	stamped, err := jsonpatch.MergePatch(data, fmt.Appendf(nil, `{"metadata":{"uid":%q,"resourceVersion":"%d"}}`, o.Name, len(s.writes)+1))
	s.must(err)
	o.plural, o.json = strings.ToLower(o.Kind)+"s", stamped
	o.isNew = s.latest(o.plural, o.Namespace)[o.Namespace+"/"+o.Name] == nil
	s.writes = append(s.writes, o)
	s.wake()
	return stamped
}

func (s *Server) wake() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) latest(plural, namespace string) map[string]*object {
	found := map[string]*object{}
	for _, o := range s.writes {
		if o.isIn(plural, namespace) {
			found[o.Namespace+"/"+o.Name] = &o
		}
	}
	return found
}

func (o object) isIn(plural, namespace string) bool {
	return o.plural == plural && (namespace == "" || o.Namespace == namespace)
}

// Fail cuts a resource's watches, and answers its requests with a status code. With 0 they work again.
func (s *Server) Fail(plural string, code int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[plural] = code
	s.wake()
}

// TakeRequests returns the requests for objects since the last call, such as "GET pipelines/build". Watches are left out.
func (s *Server) TakeRequests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

// Eventually waits for a condition.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) { return holds(), nil }) != nil {
		t.Fatalf("waited in vain until %s", what)
	}
}

var objectPath = regexp.MustCompile(`^/(?:api/v1|apis/[^/]+/[^/]+)/(?:namespaces/([^/]+)/)?([a-z]+)(?:/([^/]+))?(/status)?$`)

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	parts := objectPath.FindStringSubmatch(r.URL.Path)
	switch query := r.URL.Query(); {
	case r.URL.Path == "/apis/tekton.dev/v1":
		fmt.Fprint(w, `{"resources":[{"name":"pipelineruns"}]}`)
	case parts == nil:
		refuse(w, http.StatusNotFound)
	case query.Has("sendInitialEvents"):
		refuse(w, http.StatusUnprocessableEntity)
	case query.Has("watch"):
		s.watch(w, r, parts[2], parts[1])
	default:
		s.answer(w, r, parts[2], parts[1], parts[3], parts[4])
	}
}

func refuse(w http.ResponseWriter, code int) {
	reason := strings.ReplaceAll(http.StatusText(code), " ", "")
	if code == http.StatusConflict {
		reason = string(metav1.StatusReasonAlreadyExists)
	}
	w.WriteHeader(code)
	fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,"message":%[2]q}`, code, reason)
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request, plural, namespace, name, subresource string) {
	body, _ := io.ReadAll(r.Body) // A client that has gone sends no more.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, strings.TrimSuffix(r.Method+" "+plural+"/"+name, "/")+subresource)
	objects := s.latest(plural, namespace)
	stored := objects[namespace+"/"+name]
	switch {
	case s.failures[plural] != 0:
		refuse(w, s.failures[plural])
	case r.Method == http.MethodPost:
		var created metav1.PartialObjectMetadata
		s.must(json.Unmarshal(body, &created))
		if objects[namespace+"/"+created.Name] != nil {
			refuse(w, http.StatusConflict)
			return
		}
		fmt.Fprintf(w, "%s", s.store(body))
	case name == "":
		s.list(w, r, objects)
	case stored == nil:
		refuse(w, http.StatusNotFound)
	case r.Method == http.MethodPatch:
		ops, err := jsonpatch.DecodePatch(body)
		s.must(err)
		patched, err := ops.Apply(stored.json)
		if err != nil {
			refuse(w, http.StatusUnprocessableEntity)
			return
		}
		fmt.Fprintf(w, "%s", s.store(patched))
	default:
		fmt.Fprintf(w, "%s", stored.json)
	}
}

func (s *Server) list(w io.Writer, r *http.Request, objects map[string]*object) {
	selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
	s.must(err)
	var items []string
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		if o := objects[key]; selector.Matches(labels.Set(o.Labels)) {
			items = append(items, string(o.json))
		}
	}
	fmt.Fprintf(w, `{"metadata":{"resourceVersion":"%d"},"items":[%s]}`, len(s.writes), strings.Join(items, ","))
}

// watch ends a watch with a timeout of one second as soon as it has nothing more to say, so that no test waits for that second.
func (s *Server) watch(w http.ResponseWriter, r *http.Request, plural, namespace string) {
	sent, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	for isOpen := false; ; isOpen = true {
		s.mu.Lock()
		writes, failure, changed := s.writes[sent:], s.failures[plural], s.changed
		s.mu.Unlock()
		switch {
		case failure != 0 && isOpen:
			panic(http.ErrAbortHandler)
		case failure != 0:
			refuse(w, failure)
			return
		}
		for _, o := range writes {
			if o.isIn(plural, namespace) {
				fmt.Fprintf(w, `{"type":%q,"object":%s}`, map[bool]string{true: "ADDED", false: "MODIFIED"}[o.isNew], o.json)
			}
		}
		sent += len(writes)
		if http.NewResponseController(w).Flush() != nil || r.URL.Query().Get("timeoutSeconds") == "1" {
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}
