apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: iptables
hostnameOverride: {{ .Name }}
clientConnection: {kubeconfig: {{ .Kubeconfig }}}
oomScoreAdj: 0
iptables: {localhostNodePorts: false}
# Zero leaves the machine's settings as they are.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
