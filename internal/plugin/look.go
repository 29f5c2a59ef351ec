package plugin

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers"
	"quorate.dev/quorate/controllers/plan"
)

// look observes a cluster as the operator does, so that the planner's own code can describe it.
func (s *session) look(ctx context.Context, cluster *v1alpha1.RaftCluster) (*plan.Observation, []*node, error) {
	nodes, err := s.nodes(ctx, cluster)
	if err != nil {
		return nil, nil, err
	}
	api := &namespaceReader{Client: s.api}
	seen, err := controllers.Inspect(ctx, api, cluster)
	if err != nil {
		return nil, nil, err
	}
	for i := range seen.Pods {
		pod := &seen.Pods[i]
		if at := slices.IndexFunc(nodes, func(n *node) bool { return n.ordinal == pod.Ordinal }); at >= 0 {
			pod.Node = nodes[at].status
		}
	}
	seen.Fresh = true
	if leader := plan.LeaderOf(cluster, seen.Pods); leader != nil {
		seen.Leader = leader.Node
	}
	if api.hostsHidden {
		placeAsRecorded(seen, nodes)
	}
	return seen, nodes, nil
}

// placeAsRecorded takes each pod's place from the membership, where the operator keeps it.
func placeAsRecorded(seen *plan.Observation, nodes []*node) {
	for _, n := range nodes {
		if n.status == nil || seen.Leader != nil && n.status != seen.Leader {
			continue
		}
		for _, member := range n.status.Configuration.AllMembers() {
			for i := range seen.Pods {
				if pod := &seen.Pods[i]; pod.Topology != nil && pod.Topology[plan.HostKey] == member.Topology[plan.HostKey] {
					pod.Topology = member.Topology
				}
			}
		}
	}
}

// namespaceReader serves those whose rights end at their namespace: a Kubernetes node or a volume that they may
// not read counts as sound.
type namespaceReader struct {
	client.Client
	hostsHidden bool
}

func (r *namespaceReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	err := r.Client.Get(ctx, key, object, options...)
	if key.Namespace != "" || !apierrors.IsForbidden(err) {
		return err
	}
	if host, is := object.(*corev1.Node); is {
		r.hostsHidden, host.Name = true, key.Name
		host.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	return nil
}
