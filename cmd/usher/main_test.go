package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// asUsher makes the test binary stand in for the program, since client-go logs to the process's own stderr.
const asUsher = "USHER_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asUsher) != "" {
		main()
	}
	os.Exit(m.Run())
}

func TestCommandsPrintNoLibraryLogs(t *testing.T) {
	breaksOff := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "{")
	}))
	defer breaksOff.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	err := os.WriteFile(kubeconfig, fmt.Appendf(nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", breaksOff.URL), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"queue"}, {"cancel", "--waiting", "deploy"}, {"release", "deploy"}, {"doctor"}} {
		usher := exec.CommandContext(t.Context(), os.Args[0], append(args, "--kubeconfig", kubeconfig)...)
		usher.Env = append(os.Environ(), asUsher+"=true")
		output, _ := usher.CombinedOutput()
		if !strings.HasPrefix(string(output), "error: ") || strings.Count(string(output), "\n") != 1 {
			t.Errorf("when an answer breaks off, %s prints\n%s\nwant one line with the error", args[0], output)
		}
	}
}
