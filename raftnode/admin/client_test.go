package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	target   = Target{Cluster: 1 << 63, Member: 7}
	members  = []membership.Member{{ID: 7, Name: "a", Address: "a:1", Topology: map[string]string{"zone": "z"}}}
	reported = membership.Status{ID: 7, State: membership.Unusable, Problem: "unknown file \xff"}
)

// recorder is a backend that hands each call's arguments to a function, which gives its error.
type recorder struct {
	// The calls of backup and recovery are tested against a real node, in package raftnode.
	Backend

	call  func(arguments ...any) error
	watch func(ctx context.Context, report func() bool)
}

func (r recorder) Status(context.Context) (membership.Status, error) { return reported, r.call() }
func (r recorder) Observe(_ context.Context, t Target) (membership.Status, error) {
	return reported, r.call(t)
}
func (r recorder) Found(_ context.Context, t Target, m []membership.Member, rules quorum.Rules) error {
	return r.call(t, m, rules)
}
func (r recorder) Change(_ context.Context, t Target, c membership.Change) (membership.Outcome, error) {
	return membership.Aborted, r.call(t, c)
}
func (r recorder) Transfer(_ context.Context, t Target, to membership.ID) error { return r.call(t, to) }
func (r recorder) Introduce(_ context.Context, t Target, a map[membership.ID]string) error {
	return r.call(t, a)
}
func (r recorder) Watch(ctx context.Context) iter.Seq2[membership.Status, error] {
	return func(yield func(membership.Status, error) bool) {
		if r.watch == nil {
			yield(reported, r.call())
			return
		}
		r.watch(ctx, func() bool { return yield(reported, nil) })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, listener net.Listener, backend Backend) {
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	Register(server, backend)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
}

func dial(t *testing.T, address string, options ...grpc.DialOption) *Client {
	client, err := Dial(address, nil, options...)
	must(t, err)
	t.Cleanup(func() { must(t, client.Close()) })
	return client
}

// connect joins a client and a backend in memory, so that a test's clock may be false.
func connect(t *testing.T, backend Backend) *Client {
	listener := bufconn.Listen(1 << 20)
	serve(t, listener, backend)
	return dial(t, "node:2380", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return listener.DialContext(ctx)
	}))
}

func TestEveryCallCarriesItsArgumentsResultAndError(t *testing.T) {
	ctx, rules := t.Context(), quorum.Majority(7)
	change := membership.Change{Base: 3, Members: members, Rules: rules}
	addresses := map[membership.ID]string{8: "[::1]:2380"}
	refusal := &membership.Refusal{Reason: membership.StaleBase, Message: "100% \xff"}
	for name, c := range map[string]struct {
		call      func(*Client) (any, error)
		arguments []any
		result    any
	}{
		"Status":    {func(c *Client) (any, error) { return c.Status(ctx) }, nil, reported},
		"Observe":   {func(c *Client) (any, error) { return c.Observe(ctx, target) }, []any{target}, reported},
		"Found":     {func(c *Client) (any, error) { return nil, c.Found(ctx, target, members, rules) }, []any{target, members, rules}, nil},
		"Change":    {func(c *Client) (any, error) { return c.Change(ctx, target, change) }, []any{target, change}, membership.Aborted},
		"Transfer":  {func(c *Client) (any, error) { return nil, c.Transfer(ctx, target, 8) }, []any{target, membership.ID(8)}, nil},
		"Introduce": {func(c *Client) (any, error) { return nil, c.Introduce(ctx, target, addresses) }, []any{target, addresses}, nil},
		"Watch": {func(c *Client) (any, error) {
			for status, err := range c.Watch(ctx) {
				return status, err
			}
			return nil, nil
		}, nil, reported},
	} {
		t.Run(name, func(t *testing.T) {
			answers := make(chan error, 1)
			client := connect(t, recorder{call: func(arguments ...any) error {
				if diff := cmp.Diff(c.arguments, arguments); diff != "" {
					t.Error(diff)
				}
				return <-answers
			}})
			answer := func(err error) (any, error) {
				answers <- err
				return c.call(client)
			}
			if got, err := answer(nil); err != nil || !cmp.Equal(got, c.result) {
				t.Errorf("got %v, %v", got, err)
			}
			if _, err := answer(fmt.Errorf("wrapped: %w", refusal)); !cmp.Equal(err, error(refusal)) {
				t.Errorf("a refusal came back as %#v", err)
			}
			if _, err := answer(context.DeadlineExceeded); !errors.Is(err, context.DeadlineExceeded) || status.Code(err) != codes.DeadlineExceeded {
				t.Errorf("a deadline came back as %v", err)
			}
			if _, err := answer(errors.New("disk full")); err == nil || membership.ReasonOf(err) != "" || !strings.Contains(err.Error(), "disk full") {
				t.Errorf("an error came back as %v", err)
			}
		})
	}
}

func TestOversizedRequestsNeverReachTheBackend(t *testing.T) {
	ctx, reached := t.Context(), errors.New("it reached the backend")
	client := connect(t, recorder{call: func(...any) error { return reached }})
	deep := func(levels int) quorum.Rule {
		rule := quorum.Vote(1)
		for range levels - 1 {
			rule = quorum.Any(rule)
		}
		return rule
	}
	wide := func(parts int) quorum.Rule { return quorum.Any(make([]quorum.Rule, parts-1)...) }
	for _, c := range []struct {
		change membership.Change
		want   string
	}{
		{membership.Change{Rules: quorum.Rules{Read: deep(quorum.MaxDepth), Write: wide(quorum.MaxNodes)}}, reached.Error()},
		{membership.Change{Rules: quorum.Rules{Read: deep(quorum.MaxDepth + 1)}}, "InvalidChange: a rule is more than 16 levels"},
		{membership.Change{Rules: quorum.Rules{Write: deep(5000)}}, "InvalidChange: a rule is more than 16 levels"},
		{membership.Change{Rules: quorum.Rules{Write: deep(20000)}}, "recursion depth"},
		{membership.Change{Rules: quorum.Rules{Write: wide(quorum.MaxNodes + 1)}}, "InvalidChange: a rule has more than 4096 parts"},
		{membership.Change{Members: make([]membership.Member, membership.MaxMembers+1)}, "InvalidChange: 129 members"},
	} {
		_, changeErr := client.Change(ctx, target, c.change)
		for _, err := range []error{changeErr, client.Found(ctx, target, c.change.Members, c.change.Rules)} {
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v; want %q", err, c.want)
			}
		}
	}

	many := map[membership.ID]string{}
	for id := range membership.ID(maxIntroduced + 1) {
		many[id] = "a:1"
	}
	for _, addresses := range []map[membership.ID]string{many, {1: "no port"}, {1: strings.Repeat("a", 600) + ":1"}} {
		if err := client.Introduce(ctx, target, addresses); membership.ReasonOf(err) != membership.InvalidChange {
			t.Errorf("got %v", err)
		}
	}
}

func TestHowAWatchEnds(t *testing.T) {
	for _, c := range []struct {
		name    string
		reports int
		// busy is how long the caller takes over each report.
		busy    time.Duration
		hangsUp bool
		want    error
		after   time.Duration
	}{
		{name: "never a word", want: ErrSilent, after: 3 * time.Second},
		{name: "silent after ten seconds", reports: 10, want: ErrSilent, after: 13 * time.Second},
		{name: "a slow caller", reports: 2, busy: 4 * time.Second, hangsUp: true, want: ErrWatchEnded, after: 9 * time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := connect(t, recorder{watch: func(ctx context.Context, report func() bool) {
					for range c.reports {
						if time.Sleep(time.Second); !report() {
							return
						}
					}
					if !c.hangsUp {
						<-ctx.Done()
					}
				}})
				began, reports := time.Now(), 0
				var ended error
				for _, ended = range client.Watch(t.Context()) {
					if ended == nil {
						reports++
						time.Sleep(c.busy)
					}
				}
				if !errors.Is(ended, c.want) || reports != c.reports || time.Since(began) != c.after {
					t.Errorf("%d reports, then %v after %s", reports, ended, time.Since(began))
				}
			})
		})
	}
}

func TestANodeThatWasLongDownIsFoundAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, upAt := bufconn.Listen(1<<20), time.Now().Add(time.Minute)
		serve(t, listener, recorder{call: func(...any) error { return nil }})
		client := dial(t, "[fe80::1%eth0]:2380", grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			if address != "[fe80::1%eth0]:2380" || time.Now().Before(upAt) {
				return nil, errors.New("refused")
			}
			return listener.DialContext(ctx)
		}))
		if _, err := client.Status(t.Context()); status.Code(err) != codes.Unavailable {
			t.Errorf("while it is down: %v", err)
		}
		time.Sleep(time.Minute + 250*time.Millisecond)
		_, err := client.Status(t.Context())
		must(t, err)
	})
}

func TestDial(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			listener, err := net.Listen("tcp", address)
			if err != nil {
				t.Skipf("no such loopback: %v", err)
			}
			serve(t, listener, recorder{call: func(...any) error { return nil }})
			_, err = dial(t, listener.Addr().String()).Status(t.Context())
			must(t, err)
		})
	}
	if _, err := Dial("no-port", nil); err == nil {
		t.Error("an address with no port was accepted")
	}
}
