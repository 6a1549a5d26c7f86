package bench_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	tekton "github.com/tektoncd/pipeline/pkg/client/clientset/versioned"
	informers "github.com/tektoncd/pipeline/pkg/client/informers/externalversions/pipeline/v1"
	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	. "github.com/tekton-usher/usher/e2e/harness"
)

// peerVariable makes the test binary run one of the peers, which get a process of their own as usher does.
const peerVariable = "USHER_BENCH_PEER"

// A peer prints a line once it is ready, and returns only an error.
var peers = map[string]func(args []string) error{"hook": fixedHook, "informer": typedInformer}

func startPeer(b *testing.B, name string, args ...string) (pid int, ready string) {
	b.Helper()
	self, err := os.Executable()
	Must(b, err)
	peer := exec.CommandContext(b.Context(), self, args...)
	peer.Env, peer.Stderr, peer.SysProcAttr = []string{peerVariable + "=" + name}, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, err := peer.StdoutPipe()
	Must(b, err)
	Must(b, peer.Start())
	b.Cleanup(func() { _ = peer.Wait() })
	ready, err = bufio.NewReader(stdout).ReadString('\n')
	Must(b, err)
	return peer.Process.Pid, ready
}

// fixedHook answers at once. It reads no more of a request than its uid.
func fixedHook(args []string) error {
	address, certificate, key, patch := args[0], args[1], args[2], []byte(args[3])
	server := &http.Server{
		Addr: address, ReadHeaderTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // The API server reports a wrong uid.
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{
				TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
				Response: &admissionv1.AdmissionResponse{
					UID: types.UID(gjson.GetBytes(body, "request.uid").Str), Allowed: true, Patch: patch, PatchType: new(admissionv1.PatchTypeJSONPatch),
				},
			})
		}),
	}
	fmt.Println("ready")
	return server.ListenAndServeTLS(certificate, key)
}

// dropBulk is the transform that a careful author of a controller would write.
func dropBulk(object any) (any, error) {
	if r, ok := object.(*pipelinev1.PipelineRun); ok {
		r.ManagedFields, r.Spec.PipelineSpec, r.Status.PipelineSpec = nil, nil, nil
	}
	return object, nil
}

// typedInformer caches PipelineRuns with Tekton's generated informer, and prints how many there are.
func typedInformer(args []string) error {
	config, err := clientcmd.BuildConfigFromFlags("", args[0])
	if err != nil {
		return err
	}
	client, err := tekton.NewForConfig(config)
	if err != nil {
		return err
	}
	informer := informers.NewPipelineRunInformer(client, "", 0, cache.Indexers{})
	if args[1] == "transforming" {
		if err := informer.SetTransform(dropBulk); err != nil {
			return err
		}
	}
	go func() {
		cache.WaitForCacheSync(nil, informer.HasSynced)
		fmt.Println(len(informer.GetStore().ListKeys()), liveHeap())
	}()
	informer.RunWithContext(context.Background())
	return errors.New("the informer has stopped")
}
