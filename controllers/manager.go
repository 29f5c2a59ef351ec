// Package controllers is the reconciler of RaftClusters: observe, plan, act, report. Package plan makes every
// decision; this one only carries facts to it, and its decisions out.
package controllers

import (
	"context"
	"errors"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"quorate.dev/quorate/api/v1alpha1"
)

// +kubebuilder:rbac:groups=quorate.dev,resources=raftclusters,verbs=get;list;watch
// +kubebuilder:rbac:groups=quorate.dev,resources=raftclusters/status;raftclusters/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=pods;persistentvolumeclaims,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create
// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=persistentvolumes,verbs=get
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;list;patch

// Of these the operator deletes only a StatefulSet whose claims have grown. OwnerReferencesPermissionEnforcement asks for
// that right before it may adopt any.
// +kubebuilder:rbac:groups="",resources=services;secrets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch;delete

const (
	operatorName = "quorate-operator"
	// workers is high because a pass spends its time waiting, for seconds at worst, on one cluster's nodes.
	workers   = 64
	hostIndex = "spec.nodeName"
)

// Settings are the same for every cluster.
type Settings struct {
	// MemberImage is that of members whose RaftCluster names none.
	MemberImage string
	// MemberPullSecrets are named in every member's pod, and looked for in its namespace.
	MemberPullSecrets []string
	// Namespaces are the only ones served, if there are any.
	Namespaces []string
	// ClusterDomain is the DNS domain of the Kubernetes cluster.
	ClusterDomain string
}

// NewManager makes a manager that runs the reconciler. It sets the scheme and the cache of the options.
func NewManager(config *rest.Config, options ctrl.Options, settings Settings) (ctrl.Manager, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // the API server's own fairness applies
	ours, err := labels.Parse(v1alpha1.ClusterLabel)
	options.Scheme = runtime.NewScheme()
	if err := errors.Join(err, scheme.AddToScheme(options.Scheme), v1alpha1.AddToScheme(options.Scheme)); err != nil {
		return nil, err
	}
	options.Cache.DefaultLabelSelector = ours
	if len(settings.Namespaces) > 0 {
		options.Cache.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range settings.Namespaces {
			options.Cache.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	options.Cache.DefaultTransform = cache.TransformStripManagedFields()
	options.Cache.ByObject = map[client.Object]cache.ByObject{
		&v1alpha1.RaftCluster{}: {Label: labels.Everything()},
		&corev1.Node{}:          {Label: labels.Everything(), Transform: stripHost},
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfigAndClient(config, mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	r := &reconciler{
		Settings: settings,
		api:      client.WithFieldOwner(mgr.GetClient(), operatorName),
		uncached: mgr.GetAPIReader(),
		core:     core.RESTClient(),
		events:   mgr.GetEventRecorder(operatorName),
		memories: newMemories(),
	}
	return mgr, errors.Join(r.watch(mgr), mgr.Add(manager.RunnableFunc(r.memories.closeAtEnd)))
}

func (r *reconciler) watch(mgr ctrl.Manager) error {
	err := mgr.GetFieldIndexer().IndexField(context.Background(), &corev1.Pod{}, hostIndex, func(pod client.Object) []string {
		return []string{pod.(*corev1.Pod).Spec.NodeName}
	})
	if err != nil {
		return err
	}
	watches := ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.RaftCluster{}).
		WatchesRawSource(source.Channel(r.memories.news, &handler.EnqueueRequestForObject{})).
		Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(r.clustersOn), builder.WithPredicates(predicate.Funcs{UpdateFunc: hostChanged})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			ReconciliationTimeout:   time.Minute,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](10*time.Millisecond, 5*time.Second),
		})
	for _, kind := range []client.Object{
		&appsv1.StatefulSet{}, &corev1.Pod{}, &corev1.PersistentVolumeClaim{}, &corev1.Service{}, &corev1.Secret{}, &policyv1.PodDisruptionBudget{},
	} {
		watches = watches.Watches(kind, handler.EnqueueRequestsFromMapFunc(clusterOf))
	}
	return watches.Complete(r)
}

func clusterOf(_ context.Context, object client.Object) []ctrl.Request {
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: object.GetNamespace(), Name: object.GetLabels()[v1alpha1.ClusterLabel]}}}
}

func (r *reconciler) clustersOn(ctx context.Context, host client.Object) (requests []ctrl.Request) {
	var pods corev1.PodList
	if err := r.api.List(ctx, &pods, client.MatchingFields{hostIndex: host.GetName()}); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not list the pods of a Kubernetes node", "node", host.GetName())
	}
	for i := range pods.Items {
		requests = append(requests, clusterOf(ctx, &pods.Items[i])...)
	}
	return requests
}

// stripHost keeps what is read of a Kubernetes node. The whole object is large, and there may be thousands.
func stripHost(object any) (any, error) {
	host, ok := object.(*corev1.Node)
	if !ok {
		return object, nil
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: host.Name, UID: host.UID, ResourceVersion: host.ResourceVersion, Labels: host.Labels},
		Spec:       corev1.NodeSpec{Unschedulable: host.Spec.Unschedulable},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{readiness(host)}},
	}, nil
}

func hostChanged(update event.UpdateEvent) bool {
	before, after := update.ObjectOld.(*corev1.Node), update.ObjectNew.(*corev1.Node)
	return readiness(before).Status != readiness(after).Status || !maps.Equal(before.Labels, after.Labels)
}
