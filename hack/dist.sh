#!/usr/bin/env bash
# Builds a release into dist/. "make dist" passes the version, the linker's flags and the image, which the packaged chart installs.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1 ldflags=$2 image=${3:-usher:$1}
out=${DIST:-dist}
helm=${USHER_TOOLS:-.sandbox}/bin/helm

repository=${image%:*} tag=${image##*:}
[[ $image == *:* && $tag != */* ]] || { echo "error: IMAGE needs a tag, as in registry.example.com/usher:$version" >&2; exit 1; }
# A chart's version must be semantic, and that of an untagged commit is not.
chart_version=${version#v}
[[ $chart_version =~ ^[0-9]+\.[0-9]+\.[0-9]+ ]] || chart_version=0.0.0-g$version

mkdir -p "$out"
files=()
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/arm64 windows/amd64}; do
  file=usher-${platform/\//-}$(GOOS=${platform%/*} go env GOEXE)
  echo "==> Building $file (about 3 minutes on 2 cores, the first time)" >&2
  GOOS=${platform%/*} GOARCH=${platform#*/} go build -ldflags "$ldflags" -o "$out/$file" ./cmd/usher
  files+=("$file")
done

chart=$(mktemp -d)
trap 'rm -rf "$chart"' EXIT
cp -r charts/usher/. "$chart"
sed -e "s|^  repository: usher$|  repository: $repository|" -e "s|^  tag: \"\"$|  tag: \"$tag\"|" charts/usher/values.yaml >"$chart/values.yaml"
"$helm" package "$chart" --version "$chart_version" --app-version "$version" --destination "$out" >&2
{
  printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: usher\n  labels:\n    pod-security.kubernetes.io/enforce: restricted\n'
  "$helm" template usher "$out/usher-$chart_version.tgz" --namespace usher --no-hooks --kube-version 1.30.0 ${VALUES:+--values "$VALUES"}
} >"$out/install.yaml"
(cd "$out" && sha256sum "${files[@]}" "usher-$chart_version.tgz" install.yaml >SHA256SUMS)
