apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: {{ .OpenFiles }}
resolvConf: /dev/null
volumePluginDir: /var/lib/flex
hairpinMode: none
# The disk is the whole machine's.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
# Only this cluster can reach the port.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
