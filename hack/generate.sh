#!/usr/bin/env bash
# Writes the generated files. With --check, it only fails if one is out of date.
set -euo pipefail
cd "$(dirname "$0")/.."
hack/tools.sh controller-gen

out=.
if [[ ${1:-} == --check ]]; then
  out=$(mktemp -d)
  trap 'rm -rf "$out"' EXIT
  mkdir -p "$out/docs/reference"
fi
.sandbox/bin/controller-gen object crd paths=./api/... \
  "output:object:dir=$out/api/v1alpha1" "output:crd:dir=$out/charts/usher/files/crds"
go run ./hack/valuesdoc <charts/usher/values.yaml >"$out/docs/reference/values.md"
go run ./hack/commandsdoc >"$out/docs/reference/commands.md"

for generated in api/v1alpha1/zz_generated.deepcopy.go charts/usher/files/crds docs/reference/{values,commands}.md; do
  diff -ru "$generated" "$out/$generated" || { echo "error: $generated is out of date: run make generate" >&2; exit 1; }
done
