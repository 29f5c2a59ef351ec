package controllers

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
)

var (
	conditionMetric = clusterMetric("condition", "1 if the condition is true.", "type", "reason")
	membersMetric   = clusterMetric("members", "Members, by role.", "role")
	replicasMetric  = clusterMetric("replicas", "The replicas that the spec asks for.")
	toleranceMetric = clusterMetric("fault_tolerance", "How many members, Kubernetes nodes or zones it can lose now.", "of")
)

func clusterMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("quorate_cluster_"+name, help, append([]string{"namespace", "raftcluster"}, labels...), nil)
}

// collector reads the statuses at each scrape, so that a deleted cluster leaves no series behind.
type collector struct {
	reader  client.Reader
	elected <-chan struct{}
}

// NewCollector gives the status of every RaftCluster as metrics, while this operator is the one that acts.
func NewCollector(manager ctrl.Manager) prometheus.Collector {
	return collector{manager.GetCache(), manager.Elected()}
}

func (collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{conditionMetric, membersMetric, replicasMetric, toleranceMetric} {
		descriptions <- description
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	select {
	case <-c.elected:
	default:
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var clusters v1alpha1.RaftClusterList
	if err := c.reader.List(ctx, &clusters); err != nil {
		metrics <- prometheus.NewInvalidMetric(conditionMetric, err)
		return
	}
	for i := range clusters.Items {
		collect(&clusters.Items[i], metrics)
	}
}

func collect(cluster *v1alpha1.RaftCluster, metrics chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value int32, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value),
			append([]string{cluster.Namespace, cluster.Name}, labels...)...)
	}
	status := &cluster.Status
	gauge(replicasMetric, *cluster.Spec.WithDefaults().Replicas)
	gauge(membersMetric, status.Voters, "voter")
	gauge(membersMetric, status.Learners, "learner")
	for _, condition := range status.Conditions {
		var value int32
		if condition.Status == metav1.ConditionTrue {
			value = 1
		}
		gauge(conditionMetric, value, condition.Type, condition.Reason)
	}
	if tolerance := status.FaultTolerance; tolerance != nil {
		gauge(toleranceMetric, tolerance.Members, "members")
		gauge(toleranceMetric, tolerance.Nodes, "nodes")
		gauge(toleranceMetric, tolerance.Zones, "zones")
	}
}
