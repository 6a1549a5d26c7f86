package events

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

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
