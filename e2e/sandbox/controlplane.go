package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

func (s *Sandbox) file(name string) string { return filepath.Join(s.Dir, name) }

func (s *Sandbox) startAPIServer(ctx context.Context) error {
	ports, err := freePorts(ctx, 3)
	if err != nil {
		return err
	}
	etcd, peer := fmt.Sprintf("http://127.0.0.1:%d", ports[0]), fmt.Sprintf("http://127.0.0.1:%d", ports[1])
	s.etcd = etcd
	// An endpoint may not be on loopback, and only a real pod needs the API server's.
	address, services, endpoints := "127.0.0.1", s.network, "none"
	if nodes := s.options.RealNodes; nodes != nil {
		address, services, endpoints = nodes.Address, nodes.Services, "lease"
	}
	if err := s.writeCredentials(fmt.Sprintf("https://%s:%d", address, ports[2]), net.ParseIP(address),
		net.ParseIP(services+".0.1")); err != nil {
		return err
	}
	if err := errors.Join(
		s.spawn("etcd", nil, "--data-dir="+s.file("etcd"), "--unsafe-no-fsync", "--log-level=warn", "--quota-backend-bytes=8000000000",
			"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
			"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer),
		s.spawn("kube-apiserver", []string{"GOGC=200"}, "--etcd-servers="+etcd,
			"--bind-address="+address, "--advertise-address="+address, fmt.Sprint("--secure-port=", ports[2]),
			"--endpoint-reconciler-type="+endpoints,
			"--tls-cert-file="+s.file("tls.crt"), "--tls-private-key-file="+s.file("tls.key"),
			"--token-auth-file="+s.file("tokens.csv"), "--authorization-mode=RBAC",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file="+s.file("accounts.key"), "--service-account-signing-key-file="+s.file("accounts.key"),
			"--service-cluster-ip-range="+services+".0.0/24", "--kubelet-preferred-address-types=InternalIP",
			// OpenShift has it on, and it needs permissions of its own.
			"--enable-admission-plugins=OwnerReferencesPermissionEnforcement"),
	); err != nil {
		return err
	}
	return s.AwaitAPIServer(ctx)
}

// AwaitAPIServer returns once the API server is ready.
func (s *Sandbox) AwaitAPIServer(ctx context.Context) error { return s.awaitReady(ctx, s.Kube) }

func (s *Sandbox) awaitReady(ctx context.Context, kube kubernetes.Interface) error {
	return s.Await(ctx, "the API server", func(ctx context.Context) error {
		return kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// StartObserver starts a second API server on the same etcd. Watches through it miss nothing while the first restarts.
func (s *Sandbox) StartObserver(ctx context.Context) (*rest.Config, error) {
	port, err := FreePort(ctx)
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(s.Config)
	config.Host = fmt.Sprint("https://127.0.0.1:", port)
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	// A watch cache would depend on Tekton's conversion webhook, which may be down too.
	args := slices.Concat(s.Process("kube-apiserver").args, []string{fmt.Sprint("--secure-port=", port), "--watch-cache=false"})
	if err := s.keep(s.newProcess("observer", s.Program("kube-apiserver"), nil, args...)); err != nil {
		return nil, err
	}
	return config, s.awaitReady(ctx, kube)
}

func (s *Sandbox) writeCredentials(server string, addresses ...net.IP) error {
	serving, servingKey, certErr := cert.GenerateSelfSignedCertKey("localhost", addresses, nil)
	accountKey, keyErr := keyutil.MakeEllipticPrivateKeyPEM()
	admin, controllers := rand.Text(), rand.Text()
	tokens := fmt.Sprintf("%s,admin,admin,system:masters\n%s,system:control-plane,control-plane,system:masters\n", admin, controllers)
	s.Config = &rest.Config{
		Host: server, BearerToken: admin, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: serving}, WarningHandler: rest.NoWarnings{},
	}
	s.Kubeconfig = s.file("admin.kubeconfig")
	var kubeErr, dynamicErr error
	s.Kube, kubeErr = kubernetes.NewForConfig(s.Config)
	s.Dynamic, dynamicErr = dynamic.NewForConfig(s.Config)
	return errors.Join(certErr, keyErr, kubeErr, dynamicErr,
		os.WriteFile(s.file("tls.crt"), serving, 0o600), os.WriteFile(s.file("tls.key"), servingKey, 0o600),
		os.WriteFile(s.file("accounts.key"), accountKey, 0o600), os.WriteFile(s.file("tokens.csv"), []byte(tokens), 0o600),
		s.writeKubeconfig(s.Kubeconfig, server, admin), s.writeKubeconfig(s.file("control-plane.kubeconfig"), server, controllers))
}

func (s *Sandbox) writeKubeconfig(path, server, token string) error {
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: s.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// kubeconfigFor writes a kubeconfig with a service account's token, and so with no more than its permissions.
func (s *Sandbox) kubeconfigFor(ctx context.Context, server, namespace, account string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(30 * 24 * 3600))}}
	token, err := s.Kube.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	path := s.file(account + "-" + rand.Text() + ".kubeconfig")
	return path, s.writeKubeconfig(path, server, token.Status.Token)
}

func (s *Sandbox) startControllers(ctx context.Context) error {
	shared := []string{
		"--kubeconfig=" + s.file("control-plane.kubeconfig"), "--leader-elect=false",
		"--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000",
	}
	// Left out are those for nodes, which have no real kubelet, and for endpoints, which may not be on loopback.
	controllers := "deployment,replicaset,statefulset,job,disruption,garbagecollector,resourcequota," +
		"namespace,serviceaccount,clusterrole-aggregation,persistentvolume-binder,pvc-protection,pv-protection"
	if s.options.RealNodes != nil {
		controllers = "*"
	}
	manager := s.Program("kube-controller-manager")
	if name := s.options.ControllerManager; name != "" {
		if err := os.Symlink(manager, s.file(name)); err != nil {
			return err
		}
		manager = s.file(name)
	}
	managerArgs := append(slices.Clone(shared), "--controllers="+controllers, "--root-ca-file="+s.file("tls.crt"),
		"--flex-volume-plugin-dir="+s.file("flex"))
	if err := errors.Join(s.Spawn("kube-controller-manager", manager, nil, managerArgs...),
		s.spawn("kube-scheduler", nil, shared...)); err != nil {
		return err
	}
	return s.AwaitNamespace(ctx, metav1.NamespaceDefault)
}

// AwaitNamespace returns once a new namespace can have pods.
func (s *Sandbox) AwaitNamespace(ctx context.Context, name string) error {
	return s.Await(ctx, "the default service account of "+name, func(ctx context.Context) error {
		_, err := s.Kube.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}
