package affinity_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/internal/affinity"
)

func TestWhereAStoredVolumeCanGo(t *testing.T) {
	const term = "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{operator: In, "
	for manifest, want := range map[string]string{
		"spec: {nfs: {server: files, path: /}}":                                   "b",
		"spec: {hostPath: {path: /data}}":                                         "",
		"spec: {" + term + "key: kubernetes.io/hostname, values: [a]}]}]}}}":      "",
		"spec: {" + term + "key: topology.kubernetes.io/zone, values: [w]}]}]}}}": "b",
		"metadata: {labels: {topology.kubernetes.io/zone: e__w}}":                 "b",
		"metadata: {labels: {failure-domain.beta.kubernetes.io/zone: e}}":         "",
	} {
		var pv corev1.PersistentVolume
		if err := yaml.UnmarshalStrict([]byte(manifest), &pv); err != nil {
			t.Fatal(err)
		}
		w := newWorld()
		w.addNode("b", "4", corev1.LabelTopologyZone+"=w")
		w.cordon("a")
		w.volume = affinity.VolumeOf(&pv)
		if got := w.decide(w.addTask("task", "1")).Node; got != want {
			t.Errorf("%s: goes to %q; want %q", manifest, got, want)
		}
	}
}
