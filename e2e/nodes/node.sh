#!/usr/bin/env bash
# Process 1 of a node, under isolate.sh: containerd, the kubelet and kube-proxy. Their settings are in $ISOLATED.
set -euo pipefail
(($$ == 1)) || { echo "error: this would change the machine unless isolate.sh runs it" >&2; exit 2; }
name=$1 address=$2 dir=$ISOLATED
hostname "$name"

# The kubelet insists on writing these settings of the whole machine, and on reading the kernel's log. It gets copies.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
  cat "/proc/sys/$setting" >"$dir/${setting//\//.}"
  mount -n --bind "$dir/${setting//\//.}" "/proc/sys/$setting"
done
mount -n --bind /dev/null /dev/kmsg
# Shared only among this node's own containers.
mount -n --make-rshared /
echo 1 >/proc/sys/net/ipv4/ip_forward

containerd --config "$dir/containerd.toml" >"$dir/containerd.log" 2>&1 &
containerd=$!
until [[ -S /run/containerd/containerd.sock ]]; do kill -0 "$containerd" && sleep 0.1 || exit 1; done
kubelet --config "$dir/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$address" >"$dir/kubelet.log" 2>&1 &
kubelet=$!
kube-proxy --config "$dir/kube-proxy.yaml" >"$dir/kube-proxy.log" 2>&1 &
# The node ends with the first of the three.
wait -n "$containerd" "$kubelet" $!
