package events

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/kube/kubetest"
	"github.com/tekton-usher/usher/internal/run/runtest"
)

func TestEventIsStoredOnceAndAsPlainText(t *testing.T) {
	server := kubetest.Start(t)
	event := Event{About: AboutRun(runtest.PipelineRun("a").Run), Reason: Held, Message: "\x1b[2J" + strings.Repeat("x", 5000)}
	for range 2 {
		if err := Write(t.Context(), server.Client, event); err != nil {
			t.Fatal(err)
		}
	}
	stored, err := server.Client.Core.Events(runtest.Namespace).List(t.Context(), metav1.ListOptions{})
	if err != nil || len(stored.Items) != 1 {
		t.Fatalf("got %v, %v", stored, err)
	}
	got := stored.Items[0]
	if got.InvolvedObject.APIVersion != "tekton.dev/v1" || len(got.Message) > maxMessage+len("…") || strings.Contains(got.Message, "\x1b") {
		t.Errorf("got %+v", got)
	}
}

func TestFailedWriteIsRepeatedUnlessThatIsHopeless(t *testing.T) {
	for code, want := range map[int]int{http.StatusServiceUnavailable: 1, http.StatusForbidden: 0} {
		server := kubetest.Start(t)
		server.Fail("events", code)
		r := NewRecorder(server.Client)
		event := Event{About: AboutRun(runtest.PipelineRun("a").Run), Reason: Held}
		r.write(t.Context(), event)
		if got := r.queue.NumRequeues(event); got != want {
			t.Errorf("after a %d it is queued again %d times; want %d", code, got, want)
		}
		r.queue.ShutDown()
	}
}

func TestDocsListEveryReasonAndNoOther(t *testing.T) {
	find := func(path, section, pattern string) sets.Set[string] {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		found := sets.New[string]()
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(regexp.MustCompile(section).Find(content), -1) {
			found.Insert(string(match[1]))
		}
		return found
	}
	declared := find("reasons.go", `(?s).*`, `Reason = "(\w+)"`)
	documented := find("../../docs/reference/stamps.md", `(?m)(^\| (Concurrency|Affinity|Volumes|Resolution) .*\n)+`, "`(\\w+)`")
	if difference := declared.SymmetricDifference(documented); len(declared) == 0 || len(difference) > 0 {
		t.Errorf("of %d reasons, these are only in the code or only in the docs: %v", len(declared), sets.List(difference))
	}
}

func TestBurstInOneNamespaceDelaysAnothersEventByOneWrite(t *testing.T) {
	r := NewRecorder(nil)
	defer r.queue.ShutDown()
	record := func(namespace string, n int) {
		for i := range n {
			r.Record(Event{About: corev1.ObjectReference{Namespace: namespace}, Message: fmt.Sprint(namespace, i)})
		}
	}
	record("busy", 1000)
	record("quiet", 2)
	var first []string
	for range 6 {
		e, _ := r.queue.Get()
		first = append(first, e.Message)
	}
	if want := []string{"busy0", "quiet0", "busy1", "quiet1", "busy2", "busy3"}; !slices.Equal(first, want) || r.queue.Len() != 996 {
		t.Errorf("the first to be written are %v, and %d are left; want %v", first, r.queue.Len(), want)
	}
}

func TestBurstOfWaitsIsSpacedOutAndDelaysNoOtherEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := NewRecorder(nil), time.Now()
		defer r.queue.ShutDown()
		for i := range waitsAtOnce + 100*waitsPerSecond {
			r.Record(Event{About: corev1.ObjectReference{Namespace: "busy"}, Reason: Held, Message: fmt.Sprint(i)})
		}
		r.Record(Event{About: corev1.ObjectReference{Namespace: "busy"}, Reason: Released})
		r.Record(Event{About: corev1.ObjectReference{Namespace: "quiet"}, Reason: Held})
		synctest.Wait()
		if got := r.queue.Len(); got != waitsAtOnce+2 {
			t.Errorf("%d Events are due at once; want %d", got, waitsAtOnce+2)
		}
		var last Event
		for range waitsAtOnce + 100*waitsPerSecond + 2 {
			last, _ = r.queue.Get()
		}
		if took := time.Since(began).Round(time.Second); took != 100*time.Second || !last.recordedAt.Equal(began) {
			t.Errorf("the last is due after %s, and is dated %s; want 100s and %s", took, last.recordedAt, began)
		}
	})
}
