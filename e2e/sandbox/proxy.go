package sandbox

import (
	"context"
	"io"
	"log"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	listers "k8s.io/client-go/listers/core/v1"
)

// startProxy listens on each Service's address, and spreads its connections over the ready pods.
func (s *Sandbox) startProxy(ctx context.Context, factory informers.SharedInformerFactory) error {
	pods, serving := factory.Core().V1().Pods().Lister(), map[types.UID]context.CancelFunc{}
	return watch(factory.Core().V1().Services().Informer(), func(service *corev1.Service) {
		if serving[service.UID] != nil || len(service.Spec.Selector) == 0 || net.ParseIP(service.Spec.ClusterIP) == nil {
			return
		}
		ctx, stop := context.WithCancel(ctx) //nolint:gosec // Called when the Service goes.
		serving[service.UID] = stop
		for _, port := range service.Spec.Ports {
			s.standIns.Go(func() { serve(ctx, service, port, pods) })
		}
	}, func(service *corev1.Service) {
		if stop := serving[service.UID]; stop != nil {
			stop()
		}
	})
}

func serve(ctx context.Context, service *corev1.Service, port corev1.ServicePort, pods listers.PodLister) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(port.Port))))
	if err != nil {
		log.Printf("sandbox: Service %s/%s has no proxy: %v", service.Namespace, service.Name, err)
		return
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for turn := 0; ; turn++ {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go forward(ctx, client, endpoints(service, port.TargetPort, pods), turn)
	}
}

func endpoints(service *corev1.Service, target intstr.IntOrString, pods listers.PodLister) []string {
	selected, _ := pods.Pods(service.Namespace).List(labels.SelectorFromSet(service.Spec.Selector)) // A cache does not fail.
	var addresses []string
	for _, pod := range selected {
		if IsReady(pod) {
			addresses = append(addresses, addressOf(pod, target))
		}
	}
	slices.Sort(addresses)
	return addresses
}

// IsReady reports whether a Service sends new connections to the pod.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && string(c.Status) == string(metav1.ConditionTrue)
	})
}

func addressOf(pod *corev1.Pod, port intstr.IntOrString) string {
	number := port.IntVal
	for _, declared := range pod.Spec.Containers[0].Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			number = declared.ContainerPort
		}
	}
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(number)))
}

// forward tries one pod only, as kube-proxy does.
func forward(ctx context.Context, client net.Conn, addresses []string, turn int) {
	defer client.Close()
	if len(addresses) == 0 {
		return
	}
	backend, err := new(net.Dialer).DialContext(ctx, "tcp", addresses[turn%len(addresses)])
	if err != nil {
		return
	}
	// Either side's end closes both.
	go func() {
		_, _ = io.Copy(backend, client)
		_ = backend.Close()
	}()
	_, _ = io.Copy(client, backend)
}
