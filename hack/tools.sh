#!/usr/bin/env bash
# Links the named programs into .sandbox/bin. What is not on PATH is installed or
# built first, once, into a cache outside the checkout.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
cache=${USHER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/usher}
bin=$root/.sandbox/bin
programs=$root/e2e/programs
mkdir -p "$cache" "$bin"

# The same flags as the Makefile's, so that all builds share Go's cache.
export CGO_ENABLED=0
go_build() { go build -trimpath -buildvcs=false "$@"; }

say() { echo "==> $*" >&2; }
die() { printf 'error: %s\n' "$1" >&2; shift; printf '  %s\n' "$@" >&2; exit 1; }

# on_path prints where a program is, not counting this script's own links.
on_path() { type -aP "$1" | grep -vF "$bin/" | head -n 1 | grep .; }

# once DIR WHAT ESTIMATE COMMAND... fills DIR, unless an earlier call did so to the end.
once() {
  local dir=$1 what=$2 estimate=$3 started=$SECONDS
  shift 3
  [[ -e $dir/.complete ]] && return
  say "$what (once; about $estimate)"
  rm -rf "$dir"
  "$@"
  touch "$dir/.complete"
  say "done in $((SECONDS - started)) s"
}

conda_package() {
  case $1 in
    etcd) echo etcd=3.4.16 ;;
    kube-*) echo kubernetes-server=1.34.3 ;;
    kubectl) echo kubernetes-client=1.34.3 ;;
    helm) echo kubernetes-helm=4.2.0 ;;
    golangci-lint) echo golangci-lint=2.12.2 ;;
  esac
}

# usable rejects a program on PATH that is too old for this repository.
usable() {
  case $1 in
    golangci-lint) [[ $("$2" version --short 2>/dev/null) =~ ^v?2\.(1[2-9]|[2-9][0-9]) ]] ;;
    helm) [[ $("$2" version --short 2>/dev/null) == v4.* ]] ;;
  esac
}

from_conda() {
  local name=$1 found package dir conda
  if found=$(on_path "$name") && usable "$name" "$found"; then
    ln -sfn "$found" "$bin/$name"
    return
  fi
  package=$(conda_package "$name")
  dir=$cache/conda/${package/=/-}
  if [[ ! -e $dir/.complete ]]; then
    conda=$(on_path micromamba || on_path mamba || on_path conda) || die \
      "$name is missing, and there is no micromamba, mamba or conda to install it with." \
      "Either install micromamba: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" \
      "or put these on PATH: etcd 3.4 or later; kube-apiserver, kube-controller-manager, kube-scheduler" \
      "and kubectl 1.30 or later; helm 4; and, for make lint, golangci-lint 2.12 or later."
    once "$dir" "Installing $package from conda-forge" "15 seconds" \
      "$conda" create --quiet --yes --prefix "$dir" --override-channels --channel conda-forge "$package" >/dev/null
  fi
  ln -sfn "$dir/bin/$name" "$bin/$name"
}

fingerprint() { cat "$@" | cksum | cut -d ' ' -f 1; }

# link_module NAME MODULE@VERSION links a module's source, for its manifests.
link_module() {
  local dir
  dir=$(go env GOMODCACHE)/$2
  [[ -d $dir ]] || (cd / && go mod download "$2")
  ln -sfn "$dir" "$root/.sandbox/$1"
}

pinned() { awk -v module="$1" '$1 == module { print $2 } $1 == "require" && $2 == module { print $3 }' "$programs/go.mod"; }

tekton_commands=(github.com/tektoncd/pipeline/cmd/{controller,webhook,resolvers})

build_pinned() { (cd "$programs" && go_build -o "$1/" "${@:2}"); }

# build_other_tekton uses that version's own dependencies.
build_other_tekton() {
  mkdir -p "$1/module"
  (cd "$1/module" && go mod init tekton 2>/dev/null && go get "github.com/tektoncd/pipeline@$2" && go_build -mod=mod -o "$1/" "${tekton_commands[@]}")
}

tekton() {
  local pin version dir
  pin=$(pinned github.com/tektoncd/pipeline)
  version=${TEKTON_VERSION:-$pin}
  if [[ $version == "$pin" ]]; then
    dir=$cache/tekton-$version-$(fingerprint "$programs/go.mod")
    once "$dir" "Building Tekton $version" "5 minutes on 2 cores" build_pinned "$dir" "${tekton_commands[@]}"
  else
    dir=$cache/tekton-$version
    once "$dir" "Building Tekton $version" "8 minutes on 2 cores" build_other_tekton "$dir" "$version"
  fi
  for name in controller webhook resolvers; do ln -sfn "$dir/$name" "$bin/tekton-$name"; done
  link_module tekton "github.com/tektoncd/pipeline@$version"
}

from_programs() {
  local name=$1 package=$2 dir
  dir=$cache/$name-$(fingerprint "$programs/go.mod" "${@:3}")
  once "$dir" "Building $name" "a minute on 2 cores" build_pinned "$dir" "$package"
  ln -sfn "$dir/$name" "$bin/$name"
}

# unpack_debian needs no root. conda-forge has no promtool.
unpack_debian() {
  local apt=(apt-get -qq -o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1/cache" -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$1/lists/partial" "$1/cache"
  (cd "$1" && "${apt[@]}" update && { "${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" download prometheus; } && dpkg-deb -x ./*.deb . && rm -rf lists cache ./*.deb)
}

promtool() {
  local found
  if ! found=$(on_path promtool); then
    found=$cache/promtool/usr/bin/promtool
    [[ -e $found ]] || on_path apt-get >/dev/null || die "promtool is missing." "Put it on PATH. It comes with Prometheus: https://prometheus.io/download/"
    once "$cache/promtool" "Unpacking promtool from the distribution's package" "15 seconds" unpack_debian "$cache/promtool"
  fi
  ln -sfn "$found" "$bin/promtool"
}

for name in "$@"; do
  case $name in
    tekton) tekton ;;
    promtool) promtool ;;
    controller-gen) from_programs controller-gen sigs.k8s.io/controller-tools/cmd/controller-gen ;;
    cert-manager)
      from_programs cert-manager ./cert-manager "$programs"/cert-manager/*.go
      link_module cert-manager "github.com/cert-manager/cert-manager@$(pinned github.com/cert-manager/cert-manager)"
      ;;
    *) from_conda "$name" ;;
  esac
done
