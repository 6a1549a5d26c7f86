#!/usr/bin/env bash
# isolate.sh [--node DIR] COMMAND... runs a command as a machine of its own: it is process 1 in new
# namespaces and cgroups, its network has only loopback, and the kernel's settings and the mount at /
# are read-only, except under $ISOLATED. When it ends, or this script is interrupted, the kernel ends its
# processes and drops their mounts and links, and this script removes the cgroups.
#
# With --node, which works only inside such a command, it stays in the caller's network namespace and keeps its files in DIR.
# isolate.sh --check only says what is needed, and fails if something is missing.
set -euo pipefail

check() {
  local missing=() program
  echo "==> Real nodes need root, Debian's packages, overlayfs, cgroup v1 (hybrid will do), ip and util-linux" >&2
  ((EUID == 0)) || missing+=(root)
  for program in apt-get dpkg-deb ip nsenter setpriv unshare; do command -v "$program" >/dev/null || missing+=("$program"); done
  grep -qw overlay /proc/filesystems || missing+=(overlayfs)
  # Under cgroup v2 the machine's own cgroups would have to be changed, to hand their controllers down.
  [[ -w /sys/fs/cgroup/memory ]] || missing+=("a writable cgroup v1 (boot with systemd.unified_cgroup_hierarchy=0)")
  ((${#missing[@]} == 0)) || { printf 'error: this machine lacks %s\n' "${missing[@]}" >&2; exit 1; }
}

# own_cgroups prints this process's cgroup in each hierarchy.
own_cgroups() {
  local controllers path
  while IFS=: read -r _ controllers path; do
    controllers=${controllers#name=}
    [[ -d /sys/fs/cgroup/${controllers:=unified} ]] && echo "/sys/fs/cgroup/$controllers${path%/}"
  done </proc/self/cgroup
  return 0
}

# remove_cgroups NAME waits for the kernel to end what is in them. A frozen process cannot end.
remove_cgroups() {
  local parent left deadline=$((SECONDS + 60))
  while ((SECONDS < deadline)); do
    left=()
    for parent in $(own_cgroups); do [[ ! -d $parent/$1 ]] || left+=("$parent/$1"); done
    ((${#left[@]} > 0)) || return 0
    find "${left[@]}" -name freezer.state -exec sh -c 'echo THAWED >"$0"' {} \; 2>/dev/null || true
    find "${left[@]}" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.2
  done
  echo "error: cannot remove the cgroups ${left[*]}" >&2
  return 1
}

join_new_cgroups() {
  local parent
  for parent in $(own_cgroups); do
    mkdir "$parent/$1"
    if [[ -e $parent/cpuset.cpus ]]; then cp "$parent"/cpuset.{cpus,mems} "$parent/$1"; fi
    echo "$BASHPID" >"$parent/$1/cgroup.procs"
  done
}

# Without -n these would write to the machine's /run.
mount() { command mount -n "$@"; }

refuse() { echo "error: $1 would change this machine when it is not isolated" >&2; exit 2; }

inside() {
  local controllers hierarchy dir
  (($$ == 1)) || refuse --inside
  # In the new /sys each hierarchy starts at this machine's own cgroup. One that was not joined is left out.
  local joined=(/sys/fs/cgroup/*)
  umount -n --recursive --lazy /sys
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    hierarchy=${controllers#name=}
    [[ " ${joined[*]} " == *" /sys/fs/cgroup/${hierarchy:=unified} "* ]] || continue
    mkdir "/sys/fs/cgroup/$hierarchy"
    case $controllers in
      '') mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified ;;
      name=*) mount -t cgroup -o "none,$controllers" cgroup "/sys/fs/cgroup/$hierarchy" ;;
      *) mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/$hierarchy" ;;
    esac
  done </proc/self/cgroup
  # Of the kernel's settings, only those of the network belong to the namespace.
  mount --bind /proc/sys/net /proc/sys/net
  mount --rbind /proc/sys /proc/sys
  mount -o remount,bind,ro /proc/sys

  mount --bind "$ISOLATED" "$ISOLATED"
  mkdir -p "$ISOLATED"/{tmp,var/lib,var/log}
  for dir in /var/lib /var/log; do mount --bind "$ISOLATED$dir" "$dir"; done
  mount -t tmpfs -o mode=755 tmpfs /run
  mount -o remount,bind,ro /
  ip link set lo up
  TMPDIR=$ISOLATED/tmp exec "$@"
}

clean_up() {
  local status=$?
  trap '' INT TERM HUP QUIT
  { [[ -z $child ]] || { kill -KILL "$child" && wait "$child"; } || true; } 2>/dev/null
  remove_cgroups "usher-isolated-$$" || status=1
  # The logs of a run that failed are kept.
  if $temporary && ((status == 0 || status > 128)); then
    rm -rf --one-file-system "$ISOLATED"
  elif $temporary; then
    rm -rf --one-file-system "$ISOLATED"/{,*/}var/lib
  fi
  exit "$status"
}

network=(--net) temporary=true child=
case ${1:-} in
  --check) check; exit ;;
  --inside) inside "${@:2}" ;;
  --node)
    [[ -n ${ISOLATED:-} ]] || refuse --node
    network=() temporary=false ISOLATED=$2
    shift 2
    mkdir -p "$ISOLATED"
    ;;
  *) ISOLATED=$(mktemp -d -t usher-isolated-XXXXXX) ;;
esac
export ISOLATED
trap clean_up EXIT
trap 'exit 130' INT TERM HUP QUIT

# A script that was killed outright has left its cgroups, empty.
for stale in "$(own_cgroups | head -n 1)"/usher-isolated-*; do
  [[ ! -d $stale || -d /proc/${stale##*-} ]] || remove_cgroups "${stale##*/}"
done
(
  join_new_cgroups "usher-isolated-$$"
  exec setpriv --pdeathsig KILL unshare "${network[@]}" --mount --pid --ipc --uts --cgroup --fork --kill-child --mount-proc "$0" --inside "$@"
) &
child=$!
wait "$child"
