package objects

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"quorate.dev/quorate/api/v1alpha1"
)

// SetClientService makes the Service of clients. Its type is left to the user.
func SetClientService(cluster *v1alpha1.RaftCluster, service *corev1.Service) {
	Own(cluster, service)
	service.Spec.Selector = with(Selector(cluster), v1alpha1.ServingLabel, "true")
	service.Spec.PublishNotReadyAddresses = false
	ports := cluster.Spec.Ports
	if len(ports) == 0 {
		ports = []v1alpha1.Port{{Name: "client", Port: v1alpha1.ClientPort}}
	}
	setPorts(service, ports)
}

// SetPeersService makes the headless Service that gives each pod its DNS name, ready or not.
func SetPeersService(cluster *v1alpha1.RaftCluster, service *corev1.Service) {
	Own(cluster, service)
	service.Spec.Selector = Selector(cluster)
	service.Spec.ClusterIP = corev1.ClusterIPNone
	service.Spec.PublishNotReadyAddresses = true
	setPorts(service, []v1alpha1.Port{{Name: "peer", Port: v1alpha1.PeerPort}, {Name: "http", Port: v1alpha1.HTTPPort}})
}

func setPorts(service *corev1.Service, ports []v1alpha1.Port) {
	live := service.Spec.Ports
	service.Spec.Ports = make([]corev1.ServicePort, len(ports))
	for i, wanted := range ports {
		port := &service.Spec.Ports[i]
		if same := slices.IndexFunc(live, func(p corev1.ServicePort) bool { return p.Name == wanted.Name }); same >= 0 {
			*port = live[same]
		}
		port.Name, port.Protocol, port.Port = wanted.Name, corev1.ProtocolTCP, wanted.Port
		port.TargetPort = intstr.FromInt32(cmp.Or(wanted.TargetPort, wanted.Port))
	}
}

// Hosts gives the names by which clients reach the cluster. Pods are named by wildcard, so scaling changes none.
func Hosts(cluster *v1alpha1.RaftCluster, clusterDomain string) []string {
	hosts := []string{"localhost", "127.0.0.1", "::1"}
	for _, name := range []string{cluster.Name, "*." + cluster.Name + PeersService} {
		inNamespace := name + "." + cluster.Namespace
		hosts = append(hosts, name, inNamespace, inNamespace+".svc", inNamespace+".svc."+clusterDomain)
	}
	return append(hosts, cluster.Spec.TLS.ExtraNames...)
}
