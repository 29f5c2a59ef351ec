//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"quorate.dev/quorate/controllers"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/test/e2e/lab"
)

const (
	// staleVersionVariable makes this program an operator, whose cache begins at that resource version.
	staleVersionVariable = "QUORATE_E2E_STALE_VERSION"
	// staleFor is how long that cache then hears no news.
	staleFor = 700 * time.Millisecond
)

// steps are the reasons with which the operator logs an action that it has carried out.
var steps = []plan.Reason{
	plan.Founding, plan.Adopting, plan.StampingClaims, plan.Resizing, plan.AddingLearners, plan.RemovingLearners, plan.UpdatingMembers,
	plan.ChangingVoters, plan.TransferringLeadership, plan.Replacing, plan.Restarting, plan.DeletingClaim,
}

// Steps follow each other within milliseconds, so only the operator can kill itself between two. The reconciler
// therefore runs in a child process here, against the real API server and pods.
func TestS4TheOperatorIsKilledAfterEachStep(t *testing.T) {
	needOwnNetwork(t)
	cluster, writer := start(t, "s4", "{}")
	before, kept := cluster.AwaitReady(3, 0), cluster.Objects()
	cluster.StopOperator()

	// scale starts each operator on the world as it was before the last step, until the cluster is Ready.
	scale := func(replicas int32, want ...plan.Reason) {
		t.Helper()
		var pods corev1.PodList
		cluster.Must(cluster.API.List(t.Context(), &pods))
		stale := pods.ResourceVersion
		cluster.Scale(int(replicas))
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var taken []plan.Reason
		done := make(chan struct{})
		t.Cleanup(func() { <-done })
		go func() {
			defer close(done)
			for cluster.API.List(ctx, &pods) == nil {
				step, err := runOperator(ctx, t, stale)
				if err != nil {
					t.Error(err)
					return
				}
				taken, stale = append(taken, step), pods.ResourceVersion
			}
		}()
		cluster.AwaitReady(replicas, 0)
		if replicas == 3 {
			cluster.AwaitGone(3, 4)
		}
		stop()
		<-done
		for _, step := range want {
			cluster.Must(lab.Expect(slices.Contains(taken, step), "no operator died after %s, only after %v", step, taken))
		}
	}

	scale(5, plan.Resizing, plan.StampingClaims, plan.AddingLearners, plan.ChangingVoters)
	writer.Spread()
	cluster.MoveLeader("demo-4")
	scale(3, plan.TransferringLeadership, plan.ChangingVoters, plan.Resizing, plan.RemovingLearners, plan.DeletingClaim)

	after := cluster.Status()
	wantTransitions(t, after, "Joint 3 to 5 Committed", "Joint 5 to 3 Committed")
	equal(t, "members", membersOf(after), membersOf(before))
	equal(t, "pods and claims", cluster.Objects(), kept)
	writer.FinishWithoutFailure()
}

// runOperator gives the step after which a new operator died. If the context ends first, there is none.
func runOperator(ctx context.Context, t *testing.T, staleVersion string) (plan.Reason, error) {
	var log strings.Builder
	command := exec.CommandContext(ctx, os.Args[0])
	// A streamed list cannot be had at an old version.
	command.Env = append(os.Environ(), staleVersionVariable+"="+staleVersion, "KUBE_FEATURE_WatchListClient=false")
	command.Stderr = &log
	output, err := command.Output()
	step, message, stepped := strings.Cut(string(output), " ")
	if stepped {
		t.Logf("killed after %s: %s", step, message)
	} else if ctx.Err() == nil {
		return "", fmt.Errorf("the operator ended before a step: %w\n%s", err, &log)
	}
	return plan.Reason(step), nil
}

// operateForOneStep is the child process. It returns only if it fails.
func operateForOneStep(staleVersion string) error {
	ctrl.SetLogger(logr.FromSlogHandler(dieAfterStep{slog.NewTextHandler(os.Stderr, nil)}))
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return staleCache{next, staleVersion} })
	var options ctrl.Options
	options.Metrics.BindAddress = "0"
	manager, err := controllers.NewManager(config, options,
		controllers.Settings{MemberImage: os.Getenv("QUORATE_IMAGE"), ClusterDomain: os.Getenv("QUORATE_DOMAIN")})
	if err != nil {
		return err
	}
	return manager.Start(context.Background())
}

// dieAfterStep prints the first step, and kills the process.
type dieAfterStep struct{ slog.Handler }

func (h dieAfterStep) WithAttrs(attrs []slog.Attr) slog.Handler {
	return dieAfterStep{h.Handler.WithAttrs(attrs)}
}

func (h dieAfterStep) Handle(ctx context.Context, record slog.Record) (err error) {
	for attr := range record.Attrs {
		if attr.Key == "reason" && slices.Contains(steps, plan.Reason(attr.Value.String())) {
			if !podsWereStale.Load() {
				panic("the cache was not filled from the old version")
			}
			fmt.Print(attr.Value, " ", record.Message)
			err = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
	}
	return errors.Join(err, h.Handler.Handle(ctx, record))
}

// podsWereStale shows that staleCache still recognizes an informer's list.
var podsWereStale atomic.Bool

// staleCache answers an informer's first list from an old version, and holds its watch back.
type staleCache struct {
	next    http.RoundTripper
	version string
}

func (s staleCache) RoundTrip(request *http.Request) (*http.Response, error) {
	switch query := request.URL.Query(); {
	case query.Get("watch") == "true":
		time.Sleep(staleFor)
	case query.Get("resourceVersion") == "0":
		query.Set("resourceVersion", s.version)
		query.Set("resourceVersionMatch", "Exact")
		request = request.Clone(request.Context())
		request.URL.RawQuery = query.Encode()
		podsWereStale.CompareAndSwap(false, strings.HasSuffix(request.URL.Path, "/pods"))
	}
	return s.next.RoundTrip(request)
}
