#!/usr/bin/env bash
# Runs the tests on other stacks than the pinned one: all of them, or those that are named.
# Each stack is built once. The full output of each goes to .sandbox/stacks/NAME/test.log.
set -euo pipefail
cd "$(dirname "$0")/.."

# A stack's report is the test in e2e/compat that needs exactly that stack. "-" is the pinned version, or no report.
#  name      Tekton   Kubernetes  Helm    report                     suites
stacks='
   v0.41     v0.41.0  -           -       TestAlreadyExists          ./e2e
   v0.51     v0.51.0  -           -       TestClaimsStayTerminating  ./e2e
   v0.60     v0.60.0  1.30.3      3.14.4  TestMissingAssistant       ./e2e ./e2e/lifecycle
   v1.9      v1.9.0   -           3.19.0  -                          ./e2e ./e2e/lifecycle
   v1.19     v1.19.0  -           -       -                          ./e2e
   v1.20     v1.20.0  1.37.2      -       -                          ./e2e ./e2e/lifecycle
   backoff   -        -           -       TestOutageBehindTheResolversBackoff
   released  -        -           -       TestUpgradeFromTheRelease
'

# summarize keeps each package's result, what failed, and what a version could not run.
summarize() {
  awk '
    /^=== (RUN|CONT|NAME) / { test = $3 }
    / lacks / && /^ +[a-z_]+\.go:[0-9]+: / { sub(/^[^:]+:[0-9]+: /, ""); if (!seen[test $0]++) print "  not run: " test ": " $0 }
    /^ *--- FAIL|^(ok|FAIL|panic)|^The logs are in/ { print "  " $0 }
    { fflush() }'
}

go_test() { go test -v -count=1 -timeout=40m -parallel=16 "$@" 2>&1 | tee -a "$USHER_TOOLS/test.log" | summarize; }

run_stack() {
  local name=$1 report=$5 suites=("${@:6}") status=0
  export USHER_TOOLS=$PWD/.sandbox/stacks/$name TEKTON_VERSION=${2#-} KUBERNETES_VERSION=${3#-} HELM_VERSION=${4#-}
  echo "==> $name: Tekton ${TEKTON_VERSION:-as pinned}, Kubernetes ${KUBERNETES_VERSION:-as pinned}, Helm ${HELM_VERSION:-as pinned}"
  hack/tools.sh etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm tekton cert-manager || return
  : >"$USHER_TOOLS/test.log"
  if [[ $report != - ]]; then
    go_test -run "^$report\$" ./e2e/compat || status=1
    grep -q "^--- [A-Z]*: $report " "$USHER_TOOLS/test.log" || { echo "  error: $report did not run"; status=1; }
  fi
  if ((${#suites[@]} > 0)); then go_test -p=2 "${suites[@]}" || status=1; fi
  return "$status"
}

mapfile -t names < <(awk 'NF { print $1 }' <<<"$stacks")
for name in "$@"; do
  [[ " ${names[*]} " == *" $name "* ]] || { echo "error: there is no stack $name: choose from ${names[*]}" >&2; exit 2; }
done
failed=()
for name in "${@:-${names[@]}}"; do
  read -ra stack < <(awk -v name="$name" '$1 == name' <<<"$stacks")
  run_stack "${stack[@]}" || failed+=(".sandbox/stacks/$name/test.log")
done
((${#failed[@]} == 0)) || { echo "error: some stacks failed: see ${failed[*]}" >&2; exit 1; }
