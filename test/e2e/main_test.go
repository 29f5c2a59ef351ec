//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/test/e2e/lab"
)

func TestMain(m *testing.M) {
	if version := os.Getenv(staleVersionVariable); version != "" {
		fmt.Fprintln(os.Stderr, operateForOneStep(version))
		os.Exit(1)
	}
	m.Run()
}

// needOwnNetwork skips a test unless it runs as root in the network namespace of the control plane, where it
// reaches pod IPs and may add addresses.
func needOwnNetwork(t *testing.T) {
	t.Helper()
	if os.Getenv("QUORATE_BACKEND") != "netns" {
		t.Skip("needs QUORATE_BACKEND=netns")
	}
}

// start gives a Ready cluster named demo in a new namespace, and a writer with a connection to each member.
func start(t *testing.T, prefix, spec string, writerFlags ...string) (*lab.Cluster, *lab.Writer) {
	t.Helper()
	cluster := lab.New(t, prefix).Apply("demo", spec)
	cluster.AwaitCondition(v1alpha1.Ready)
	writer := cluster.StartWriter(writerFlags...)
	writer.Spread()
	return cluster, writer
}

func equal[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// wantTransitions compares all transitions so far with lines such as "Joint 3 to 5 Committed".
func wantTransitions(t *testing.T, status v1alpha1.RaftClusterStatus, want ...string) {
	t.Helper()
	var got []string
	for _, transition := range status.Transitions {
		got = append(got, fmt.Sprintf("%s %d to %d %s", transition.Kind, len(transition.From), len(transition.To), transition.Outcome))
	}
	equal(t, "transitions", got, want)
}

// membersOf gives the role and id of each member, by name.
func membersOf(status v1alpha1.RaftClusterStatus) map[string]string {
	members := map[string]string{}
	for _, member := range status.Members {
		members[member.Name] += fmt.Sprint(member.Role, " ", member.ID)
	}
	return members
}

// unwell is met once the status shows these pods' members as unhealthy.
func unwell(pods ...string) func(*v1alpha1.RaftCluster) error {
	return func(cluster *v1alpha1.RaftCluster) error {
		for _, pod := range pods {
			if member := lab.MemberOf(cluster.Status, pod); member.ID == "" || member.Healthy {
				return fmt.Errorf("the member in %s is %+v", pod, member)
			}
		}
		return nil
	}
}

// sized is met once the status counts these members.
func sized(voters, learners int32) func(*v1alpha1.RaftCluster) error {
	return func(cluster *v1alpha1.RaftCluster) error {
		status := cluster.Status
		return lab.Expect(status.Voters == voters && status.Learners == learners, "%d voters and %d learners", status.Voters, status.Learners)
	}
}
