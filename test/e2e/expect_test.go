//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/test/e2e/lab"
)

// mustSpread is the setting of docs/quorums.md that makes spreading required.
const mustSpread = "podTemplate: {spec: {topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}"

// withContainer gives a podTemplate that sets fields of the member's container.
func withContainer(fields string) string {
	return "podTemplate: {spec: {containers: [{name: node, " + fields + "}]}}"
}

func snapshotAfter(bytes int) string {
	return withContainer(fmt.Sprintf(`env: [{name: QUORATE_SNAPSHOT_AFTER_BYTES, value: "%d"}]`, bytes))
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func without(pods []string, these ...string) []string {
	return slices.DeleteFunc(slices.Clone(pods), func(pod string) bool { return slices.Contains(these, pod) })
}

// podsBy groups the members' pods, such as by zone.
func podsBy[K comparable](status v1alpha1.RaftClusterStatus, key func(v1alpha1.Member) K) map[K][]string {
	groups := map[K][]string{}
	for _, member := range status.Members {
		groups[key(member)] = append(groups[key(member)], member.Name)
	}
	return groups
}

func zoneOf(member v1alpha1.Member) string        { return member.Zone }
func roleOf(member v1alpha1.Member) v1alpha1.Role { return member.Role }

func clientOf(cluster *lab.Cluster, pod string) *clientv3.Client {
	cluster.T.Helper()
	return dialEtcd(cluster, pod, cluster.Identity(objects.ClientSecret).UserClient())
}

// dataIn reads every key and value from one member.
func dataIn(cluster *lab.Cluster, pod string, options ...clientv3.OpOption) map[string]string {
	cluster.T.Helper()
	ctx, cancel := context.WithTimeout(cluster.T.Context(), time.Minute)
	defer cancel()
	response, err := clientOf(cluster, pod).Get(ctx, "", append(options, clientv3.WithPrefix())...)
	cluster.Must(err)
	data := map[string]string{}
	for _, pair := range response.Kvs {
		data[string(pair.Key)] = string(pair.Value)
	}
	return data
}

// wantService requires a write and a linearizable read of it through a pod.
func wantService(cluster *lab.Cluster, pod string) {
	cluster.T.Helper()
	ctx, cancel := context.WithTimeout(cluster.T.Context(), time.Minute)
	defer cancel()
	client, value := clientOf(cluster, pod), time.Now().String()
	_, err := client.Put(ctx, "probe", value)
	cluster.Must(err)
	read, err := client.Get(ctx, "probe")
	cluster.Must(err)
	cluster.Must(lab.Expect(len(read.Kvs) == 1 && string(read.Kvs[0].Value) == value, "%s wrote %q, and read %v", pod, value, read.Kvs))
}

// wantNoService requires that none of these pods answers a write or a linearizable read, for several election timeouts.
func wantNoService(cluster *lab.Cluster, pods ...string) {
	cluster.T.Helper()
	var clients []*clientv3.Client
	for _, pod := range pods {
		client := clientOf(cluster, pod)
		// This shows that the member is there to be asked.
		_, err := client.Get(cluster.T.Context(), "probe", clientv3.WithSerializable())
		cluster.Must(err)
		clients = append(clients, client)
	}
	ctx, cancel := context.WithTimeout(cluster.T.Context(), 4*time.Second)
	defer cancel()
	operations := []clientv3.Op{clientv3.OpPut("unwanted", ""), clientv3.OpGet("probe")}
	verdicts := make(chan error, len(clients)*len(operations))
	for i, client := range clients {
		for _, operation := range operations {
			go func() {
				_, err := client.Do(ctx, operation)
				verdicts <- lab.Expect(err != nil, "%s answered without a quorum (a write: %t)", pods[i], operation.IsPut())
			}()
		}
	}
	for range cap(verdicts) {
		cluster.Must(<-verdicts)
	}
}

// awaitReplaced waits until the cluster is Ready with new members in these pods, and requires the rest to be the old ones.
func awaitReplaced(cluster *lab.Cluster, before v1alpha1.RaftClusterStatus, pods ...string) v1alpha1.RaftClusterStatus {
	cluster.T.Helper()
	cluster.AwaitStatus(fmt.Sprint("new members in ", pods), func(c *v1alpha1.RaftCluster) error {
		old := func(m v1alpha1.Member) bool {
			return slices.Contains(pods, m.Name) && m.ID == lab.MemberOf(before, m.Name).ID
		}
		return lab.Expect(!slices.ContainsFunc(c.Status.Members, old), "%+v", c.Status.Members)
	})
	after := cluster.AwaitReady(before.Voters, before.Learners)
	for _, member := range before.Members {
		if now := lab.MemberOf(after, member.Name); !slices.Contains(pods, member.Name) && now.ID != member.ID {
			cluster.T.Errorf("%+v has become %+v", member, now)
		}
	}
	return after
}

// wantUntouched requires that no pod or claim comes or goes for some seconds.
func wantUntouched(cluster *lab.Cluster, want map[string]types.UID) {
	cluster.T.Helper()
	cluster.Throughout(3*time.Second, "the same pods and claims", func() error {
		now := cluster.Objects()
		return lab.Expect(maps.Equal(now, want), "got %v, want %v", now, want)
	})
}

func awaitStalled(t *testing.T, cluster *lab.Cluster, reason string, parts ...string) {
	t.Helper()
	stalled := cluster.AwaitCondition(v1alpha1.Stalled)
	t.Logf("Stalled: %s: %s", stalled.Reason, stalled.Message)
	equal(t, "the reason", stalled.Reason, reason)
	contains(t, stalled.Message, parts...)
}

func awaitEvent(cluster *lab.Cluster, reason string) {
	cluster.T.Helper()
	cluster.Await("the warning "+reason, func() error {
		message := cluster.Kubectl("get", "events", "--output=jsonpath={.items[*].message}",
			"--field-selector=type=Warning,reason="+reason+",involvedObject.name="+cluster.Name)
		if message != "" {
			cluster.T.Logf("%s: %s", reason, message)
		}
		return lab.Expect(message != "", "there is none")
	})
}

func restartsOf(cluster *lab.Cluster, pod string) int32 {
	cluster.T.Helper()
	return cluster.ReadPod(pod).Status.ContainerStatuses[0].RestartCount
}
