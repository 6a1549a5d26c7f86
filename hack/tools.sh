#!/usr/bin/env bash
# Links the named programs into .sandbox/bin. What is not on PATH is installed or
# built first, once, into a cache outside the checkout.
#
# TEKTON_VERSION, KUBERNETES_VERSION and HELM_VERSION pick other versions than the
# pinned ones, and USHER_TOOLS another directory than .sandbox.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
cache=${USHER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/usher}
tools=${USHER_TOOLS:-$root/.sandbox}
bin=$tools/bin
programs=$root/e2e/programs
mkdir -p "$cache" "$bin"

# The same flags as the Makefile's, so that all builds share Go's cache.
export CGO_ENABLED=0
go_build() { go build -trimpath -buildvcs=false "$@"; }

say() { echo "==> $*" >&2; }
die() { printf 'error: %s\n' "$1" >&2; shift; printf '  %s\n' "$@" >&2; exit 1; }

# on_path prints where a program is, not counting this script's own links.
on_path() { type -aP "$1" | grep -vF -e "$bin/" -e "$root/.sandbox/" | head -n 1 | grep .; }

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
    kubectl) echo kubernetes-client=1.34.3 ;;
    kube*) echo "kubernetes-server=${KUBERNETES_VERSION:-1.34.3}" ;;
    helm) echo "kubernetes-helm=${HELM_VERSION:-4.2.0}" ;;
    golangci-lint) echo golangci-lint=2.12.2 ;;
    actionlint) echo actionlint=1.7.12 ;;
  esac
}

# usable rejects a program on PATH that is too old for this repository, or whose version was asked for.
usable() {
  case $1 in
    golangci-lint) [[ $("$2" version --short 2>/dev/null) =~ ^v?2\.(1[2-9]|[2-9][0-9]) ]] ;;
    helm) [[ -z ${HELM_VERSION:-} && $("$2" version --short 2>/dev/null) == v4.* ]] ;;
    # kubectl supports an API server that is at most one version newer.
    kubectl) [[ $("$2" version --client 2>/dev/null) =~ Client\ Version:\ v1\.(3[3-9]|[4-9][0-9]) ]] ;;
    kube-* | kubelet) [[ -z ${KUBERNETES_VERSION:-} ]] ;;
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
      "or put these on PATH: kube-apiserver, kube-controller-manager, kube-scheduler and kubectl" \
      "1.34; helm 4; and, for make lint, actionlint and golangci-lint 2.12 or later."
    once "$dir" "Installing $package from conda-forge" "15 seconds" \
      "$conda" create --quiet --yes --prefix "$dir" --override-channels --channel conda-forge "$package" >/dev/null
  fi
  ln -sfn "$dir/bin/$name" "$bin/$name"
}

fingerprint() { cat "$@" | cksum | cut -d ' ' -f 1; }

# module_dir MODULE@VERSION prints where a module's source is. It may ask for a newer Go than this one.
module_dir() {
  local dir
  dir=$(go env GOMODCACHE)/$1
  [[ -d $dir ]] || (cd / && GOTOOLCHAIN=auto go mod download "$1")
  echo "$dir"
}

# link_module NAME MODULE@VERSION links a module's source, for its manifests.
link_module() {
  local dir
  dir=$(module_dir "$2")
  ln -sfn "$dir" "$tools/$1"
}

pinned() { awk -v module="$1" '$1 == module { print $2 } $1 == "require" && $2 == module { print $3 }' "$programs/go.mod"; }

build_pinned() { (cd "$programs" && go_build -o "$@"); }

# build_other_tekton DIR VERSION builds a release with its own go.mod, whose replace lines it needs, and with the Go that it asks for.
build_other_tekton() {
  local source
  source=$(module_dir "github.com/tektoncd/pipeline@$2")
  install -D -m 644 -t "$1/module" "$source"/go.{mod,sum}
  (cd "$source" && GOTOOLCHAIN=auto go_build -mod=mod -modfile="$1/module/go.mod" -ldflags='-s -w' -o "$1/" ./cmd/{controller,webhook,resolvers})
}

tekton() {
  local pin version dir
  pin=$(pinned github.com/tektoncd/pipeline)
  version=${TEKTON_VERSION:-$pin}
  if [[ $version == "$pin" ]]; then
    dir=$cache/tekton-$version-$(fingerprint "$programs/go.mod")
    once "$dir" "Building Tekton $version" "5 minutes on 2 cores" build_pinned "$dir/" github.com/tektoncd/pipeline/cmd/{controller,webhook,resolvers}
  else
    dir=$cache/tekton-$version
    once "$dir" "Building Tekton $version" "4 minutes on 2 cores" build_other_tekton "$dir" "$version"
  fi
  for name in controller webhook resolvers; do ln -sfn "$dir/$name" "$bin/tekton-$name"; done
  link_module tekton "github.com/tektoncd/pipeline@$version"
}

# build_kubernetes DIR VERSION builds the control plane. Its go.mod takes the k8s.io libraries from a directory that the
# module leaves out, so they are replaced by their releases.
build_kubernetes() {
  local source minor=${2#1.} stamp=k8s.io/component-base/version
  source=$(module_dir "k8s.io/kubernetes@v$2")
  install -D -m 644 -t "$1/module" "$source/go.sum"
  sed -E "s|(k8s.io/[a-z-]+) => ./staging/.*|\1 => \1 v0.$minor|" "$source/go.mod" >"$1/module/go.mod"
  (cd "$source" && GOTOOLCHAIN=auto GOWORK=off go_build -mod=mod -modfile="$1/module/go.mod" -o "$1/" \
    -ldflags="-s -w -X $stamp.gitVersion=v$2 -X $stamp.gitMajor=1 -X $stamp.gitMinor=${minor%.*}" \
    ./cmd/kube-{apiserver,controller-manager,scheduler} ./cmd/kubectl)
}

# conda-forge has no Kubernetes after 1.34.
kubernetes() {
  local dir=$cache/kubernetes-${KUBERNETES_VERSION:-}
  if [[ ${KUBERNETES_VERSION:-} =~ ^1\.(3[5-9]|[4-9][0-9])\. ]]; then
    once "$dir" "Building Kubernetes $KUBERNETES_VERSION" "10 minutes on 2 cores" build_kubernetes "$dir" "$KUBERNETES_VERSION"
    ln -sfn "$dir/$1" "$bin/$1"
  else
    from_conda "$1"
  fi
}

# from_programs NAME PACKAGE [SOURCE...] builds a program at the version that e2e/programs pins.
from_programs() {
  local name=$1 package=$2 dir
  dir=$cache/$name-$(fingerprint "$programs/go.mod" "${@:3}")
  once "$dir" "Building $name" "a minute on 2 cores" build_pinned "$dir/$name" "$package"
  ln -sfn "$dir/$name" "$bin/$name"
}

# unpack_debian DIR PACKAGE... installs nothing, and needs no root. A package may be given as "one|other".
unpack_debian() {
  local apt=(apt-get -qq -o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1/cache" -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)") package
  mkdir -p "$1/lists/partial" "$1/cache"
  (
    cd "$1"
    "${apt[@]}" update
    for package in "${@:2}"; do "${apt[@]}" download "${package%|*}" 2>/dev/null || "${apt[@]}" download "${package#*|}"; done
    for package in ./*.deb; do dpkg-deb -x "$package" .; done
    rm -rf lists cache ./*.deb
  )
}

# node provides what a real node runs, and the rest of Tekton's images.
node() {
  local dir=$cache/node name
  once "$dir" "Unpacking containerd, runc, the CNI plugins and iptables from the distribution's packages" "30 seconds" unpack_debian "$dir" \
    containerd runc containernetworking-plugins busybox-static \
    iptables libip4tc2 libip6tc2 libxtables12 libnftnl11 libmnl0 libnetfilter-conntrack3 libnfnetlink0
  ln -sfn "$dir" "$tools/node"
  for name in kubelet kube-proxy; do from_conda "$name"; done
  for name in entrypoint nop workingdirinit; do from_programs "tekton-$name" "github.com/tektoncd/pipeline/cmd/$name"; done
}

# conda-forge has no promtool.
promtool() {
  local found
  if ! found=$(on_path promtool); then
    found=$cache/promtool/usr/bin/promtool
    [[ -e $found ]] || on_path apt-get >/dev/null || die "promtool is missing." "Put it on PATH. It comes with Prometheus: https://prometheus.io/download/"
    once "$cache/promtool" "Unpacking promtool from the distribution's package" "15 seconds" unpack_debian "$cache/promtool" "promtool|prometheus"
  fi
  ln -sfn "$found" "$bin/promtool"
}

gotestsum() {
  local version=v1.13.0
  local dir=$cache/gotestsum-$version
  once "$dir" "Building gotestsum" "20 seconds" env GOBIN="$dir" go install -trimpath "gotest.tools/gotestsum@$version"
  ln -sfn "$dir/gotestsum" "$bin/gotestsum"
}

for name in "$@"; do
  case $name in
    gotestsum) gotestsum ;;
    tekton) tekton ;;
    kube-apiserver | kube-controller-manager | kube-scheduler | kubectl) kubernetes "$name" ;;
    promtool) promtool ;;
    node) node ;;
    # The packaged ones are too old for the API server to stream its lists.
    etcd) from_programs etcd go.etcd.io/etcd/server/v3 ;;
    controller-gen) from_programs controller-gen sigs.k8s.io/controller-tools/cmd/controller-gen ;;
    cert-manager)
      from_programs cert-manager ./cert-manager "$programs"/cert-manager/*.go
      link_module cert-manager "github.com/cert-manager/cert-manager@$(pinned github.com/cert-manager/cert-manager)"
      ;;
    *) from_conda "$name" ;;
  esac
done
