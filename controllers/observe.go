package controllers

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/fleet"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

const (
	// askTimeout is how long an observation waits for a node.
	askTimeout    = time.Second
	claimsPerPage = 100
)

// observe looks at a cluster, through the cache unless the look must be fresh. The pass is nil if the cluster is gone.
func (r *reconciler) observe(ctx context.Context, key client.ObjectKey, fresh bool) (*pass, error) {
	p := &pass{reconciler: r, now: time.Now(), cluster: &v1alpha1.RaftCluster{}, seen: plan.Observation{Fresh: fresh}}
	if err := p.reader().Get(ctx, key, p.cluster); apierrors.IsNotFound(err) || p.cluster.DeletionTimestamp != nil {
		r.memories.forget(key)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	p.memory = r.memories.recall(p.cluster, p.now)
	p.cluster, p.seen.Mark, p.seen.Streak = newest(p.memory, p.cluster), p.mark, p.streak
	for _, look := range []func(context.Context) error{
		p.observeOwned, p.observeFence, p.listPods, p.observeClaims, p.observeTemplate, p.observeSecrets, p.observePods, p.observeMissing, p.observeNodes,
	} {
		if err := look(ctx); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *pass) reader() client.Reader {
	if p.seen.Fresh {
		return p.uncached
	}
	return p.api
}

func versionOf(object client.Object) plan.Object {
	return plan.Object{UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}

func (p *pass) listPods(ctx context.Context) error {
	var list corev1.PodList
	if err := p.reader().List(ctx, &list, client.InNamespace(p.cluster.Namespace), client.MatchingLabels(objects.Selector(p.cluster))); err != nil {
		return err
	}
	p.pods = map[int]*corev1.Pod{}
	for i := range list.Items {
		pod := &list.Items[i]
		// A pod with no controller is an orphan, which the StatefulSet will adopt.
		owner := metav1.GetControllerOfNoCopy(pod)
		ordinal, named := objects.Ordinal(p.cluster, pod.Name, objects.PodName)
		if named && (owner == nil || owner.Kind == "StatefulSet" && owner.Name == p.cluster.Name) {
			p.pods[ordinal] = newest(p.memory, pod)
		}
	}
	return nil
}

// listClaims goes by name. The cache holds only claims with our label, so foreign ones show in a fresh look.
//
// The namespace may hold those of hundreds of clusters, each with a pass under way. So a pass copies only its own,
// and has the API server send the rest a page at a time.
func (p *pass) listClaims(ctx context.Context) error {
	options := &client.ListOptions{Namespace: p.cluster.Namespace, UnsafeDisableDeepCopy: new(true)}
	if p.seen.Fresh {
		options.Limit = claimsPerPage
	}
	p.claims = map[int]*corev1.PersistentVolumeClaim{}
	for {
		var page corev1.PersistentVolumeClaimList
		if err := p.reader().List(ctx, &page, options); err != nil {
			return err
		}
		for i := range page.Items {
			if ordinal, named := objects.Ordinal(p.cluster, page.Items[i].Name, objects.ClaimName); named {
				p.claims[ordinal] = newest(p.memory, page.Items[i].DeepCopy())
			}
		}
		if !p.seen.Fresh || page.Continue == "" {
			return nil
		}
		options.Continue = page.Continue
	}
}

func (p *pass) observeClaims(ctx context.Context) error {
	if err := p.listClaims(ctx); err != nil {
		return err
	}
	for ordinal, claim := range p.claims {
		p.seen.Claims = append(p.seen.Claims, plan.Claim{
			Ordinal:      ordinal,
			Object:       versionOf(claim),
			Foreign:      claim.Labels[v1alpha1.ClusterLabel] != p.cluster.Name,
			Bound:        claim.Spec.VolumeName != "",
			Provisioned:  provisioned(claim),
			Terminating:  claim.DeletionTimestamp != nil,
			Stamp:        plan.StampOf(claim.Annotations),
			Requested:    claim.Spec.Resources.Requests.Storage().Value(),
			Capacity:     claim.Status.Capacity.Storage().Value(),
			CannotExpand: p.whyNotExpanding(claim),
		})
	}
	slices.SortFunc(p.seen.Claims, func(a, b plan.Claim) int { return a.Ordinal - b.Ordinal })
	return nil
}

// provisioned goes by the name of the volume, which a provisioner makes from the claim's UID. The annotation alone
// also comes along when a claim is copied, as from a backup, to bind a volume that has data.
func provisioned(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Annotations["volume.kubernetes.io/storage-provisioner"] != "" && claim.Spec.DataSourceRef == nil &&
		strings.HasSuffix(claim.Spec.VolumeName, string(claim.UID))
}

func addressOf(pod *corev1.Pod) string {
	if pod.Status.PodIP == "" {
		return ""
	}
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(v1alpha1.PeerPort))
}

// observeNodes adds the word of the process in each pod.
func (p *pass) observeNodes(ctx context.Context) error {
	endpoints := map[string]fleet.Endpoint{}
	for _, pod := range p.pods {
		// The IP of a pod that has ended may be anyone's.
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if address := addressOf(pod); address != "" && !ended && p.credentials != nil {
			endpoints[pod.Name] = fleet.Endpoint{UID: string(pod.UID), Address: address}
		}
	}
	p.fleet.Follow(endpoints, p.credentials)
	reports := p.fleet.Reports()

	// An operator that has just started would otherwise report every healthy cluster as out of reach.
	dialing := func(report fleet.Report) bool { return report.Status == nil && report.Err == nil }
	if p.now.Sub(p.started) < askTimeout && p.cluster.Status.ClusterID != "" && slices.ContainsFunc(slices.Collect(maps.Values(reports)), dialing) {
		return fmt.Errorf("not every pod has been dialed yet: %w", errOutdated)
	}

	var asking sync.WaitGroup
	for i := range p.seen.Pods {
		pod := &p.seen.Pods[i]
		report := reports[objects.PodName(p.cluster, pod.Ordinal)]
		pod.Node, pod.AnsweringSince = report.Status, report.FirstHeard
		if p.seen.Fresh && pod.Node != nil {
			asking.Go(func() { pod.Node = p.ask(ctx, pod, admin.Backend.Status) })
		}
	}
	asking.Wait()
	if leader := plan.LeaderOf(p.cluster, p.seen.Pods); p.seen.Fresh && leader != nil {
		p.seen.Leader = p.ask(ctx, leader, func(node admin.Backend, ctx context.Context) (membership.Status, error) {
			return node.Observe(ctx, admin.Target{Cluster: leader.Node.Cluster, Member: leader.Node.ID})
		})
	}
	return nil
}

// ask gives nil if the node does not answer in time.
func (p *pass) ask(ctx context.Context, pod *plan.Pod, question func(admin.Backend, context.Context) (membership.Status, error)) *membership.Status {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	name := objects.PodName(p.cluster, pod.Ordinal)
	var status membership.Status
	node, err := p.fleet.Node(name)
	if err == nil {
		status, err = question(node, ctx)
	}
	if err != nil || status.Name != name {
		ctrl.LoggerFrom(ctx).V(1).Info("A node did not answer", "pod", name, "cause", err)
		return nil
	}
	return &status
}
