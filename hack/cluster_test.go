package hack

import (
	"os"
	"strings"
	"testing"
)

func TestKindWhereDockerAnswers(t *testing.T) {
	s := newClusterSandbox(t)
	s.stub("docker", `case "$*" in *--check*) test -e "$SANDBOX/cut";; *--insert*) touch "$SANDBOX/cut";;
		*--delete*) rm -f "$SANDBOX/cut";; inspect*) echo true;; esac`)
	s.stub("kubectl", `case "$*" in *"get configmap"*) echo "ttl 30";; replace*) cat >>"$SANDBOX/calls";; esac`)

	s.shell(`QUORATE_DOMAIN=quorate.test QUORATE_DNS_TTL=5 cluster up`)
	s.inOrder(s.read("state/kind.yaml"), `dnsDomain: "quorate.test"`, "control-plane", "zone-a", "zone-b", "zone-c")
	s.refuses(`cluster up`, "run 'hack/cluster down' first")
	s.refuses(`cluster kill-node 4`, "the nodes are 1 to 3")
	s.refuses(`cluster load missing.tar`, "not a file")
	s.inOrder(s.shell(`KUBECONFIG=mine HELM_KUBECONTEXT=mine cluster exec sh -c 'echo "$KUBECONFIG $QUORATE_DOMAIN $HELM_KUBECONTEXT."'`),
		s.path("state/kubeconfig")+" quorate.test .")

	s.shell(`cluster load go.mod; cluster cut-node 1; cluster cut-node 1; cluster heal-node 1
		cluster kill-node 2; cluster start-node 2; cluster down; cluster down`)
	calls := s.read("calls")
	s.inOrder(calls, "docker info", "kind create cluster", "--kubeconfig "+s.path("state/kubeconfig"), "ttl 5",
		"kind load image-archive", "-worker iptables --table mangle --insert", "-worker iptables --table mangle --delete",
		"-worker2 iptables --table mangle --insert", "docker kill", "docker start", "kind delete cluster")
	if inserts := strings.Count(calls, "-worker iptables --table mangle --insert PREROUTING"); inserts != 1 {
		t.Errorf("cutting twice inserted %d rules, and healing removes one", inserts)
	}
	if _, err := os.Stat(s.path("state")); !os.IsNotExist(err) {
		t.Errorf("the state folder is left: %v", err)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	s := newClusterSandbox(t)
	for _, setting := range []string{
		"QUORATE_NODES=0", "QUORATE_NODES=10", "QUORATE_DOMAIN='a b'", "QUORATE_DNS_TTL=-1", "QUORATE_DNS_TTL=3601",
		"QUORATE_BACKEND=existing", "QUORATE_STATE=relative",
	} {
		name, _, _ := strings.Cut(setting, "=")
		s.refuses(setting+" cluster up", name)
	}
	s.neverCalled("kind")
}

func TestAFolderOfOtherFilesIsLeftAlone(t *testing.T) {
	s := newClusterSandbox(t)
	s.shell(`mkdir "$QUORATE_STATE" && echo precious >"$QUORATE_STATE/file"`)
	s.refuses(`cluster up`, "holds other files")
	s.shell(`cluster down`)
	s.inOrder(s.read("state/file"), "precious")
}

func TestTheCurrentContextIsNeverUsed(t *testing.T) {
	s := newClusterSandbox(t)
	s.refuses(`cluster exec kubectl get pods`, "no cluster is up")
	s.refuses(`deploy install quorate:dev`, "under 'hack/cluster exec'")
	s.neverCalled("kubectl", "helm")
}

func TestANamedClusterIsNeverStoppedOrBroken(t *testing.T) {
	s := newClusterSandbox(t)
	s.stub("kubectl", `case "$*" in *--context=staging) echo only staging;; config*) exit 1;; esac`)
	s.inOrder(s.shell(`QUORATE_CONTEXT=staging cluster exec sh -c 'cat "$KUBECONFIG"'`), "only staging")
	s.refuses(`QUORATE_CONTEXT=typo cluster exec helm list`, "QUORATE_CONTEXT is 'typo'")
	s.refuses(`QUORATE_CONTEXT=staging cluster kill-node 1`, "needs a local cluster")
	s.refuses(`QUORATE_CONTEXT=staging cluster load go.mod`, "IMG=")
	// Helm lists no release with our label, so whatever release there is belongs to someone else.
	s.shell(`QUORATE_CONTEXT=staging with-cluster cluster exec deploy install localhost:5000/quorate:v1`)
	s.inOrder(s.read("calls"), "helm install", "image.repository=localhost:5000/quorate,image.tag=v1")
	s.neverCalled("docker", "kind", "helm upgrade", "helm uninstall")
}

func TestWithClusterAlwaysTakesItDown(t *testing.T) {
	for name, test := range map[string]struct{ kind, command, status string }{
		"success":      {"", "true", "0"},
		"failure":      {"", "sh -c 'exit 7'", "7"},
		"signal":       {"", "sh -c 'kill $PPID'", "130"},
		"failed start": {`test "$1" != create || exit 9`, "true", "9"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newClusterSandbox(t)
			s.shell(`cluster up`) // as a killed run leaves it
			s.stub("kind", test.kind)
			s.inOrder(s.shell(`set +e; with-cluster `+test.command+`; echo "status $?."`), "status "+test.status+".")
			s.inOrder(s.read("calls"), "kind create", "kind delete", "kind create", "kind delete")
		})
	}
}
