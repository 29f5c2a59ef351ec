package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/credentials"

	"quorate.dev/quorate/internal/certs"
)

func TestAConnectionEndsWhenItsCAIsWithdrawn(t *testing.T) {
	ours := newTrust(t)
	caller, n := start(t, 1, secured(t, ours)), start(t, 2, secured(t, ours), func(n *node) { n.limits.recheck = 5 * time.Millisecond })
	caller.join(t, n)
	other, err := os.ReadFile(filepath.Join(newTrust(t), certs.PeerDir, certs.CAFile))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(ours, certs.PeerDir, certs.CAFile), other, 0o600))
	caller.awaitEvents(t, n.id, "up", "down")
}

func TestExpiryEndsAnAdminsConnectionButNotAMembers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca, err := certs.NewCA("peers", time.Now(), 24*time.Hour)
		must(t, err)
		ends := func(issue func(time.Time, time.Duration) (certs.Pair, error)) bool {
			pair, err := issue(time.Now(), time.Hour)
			must(t, err)
			identity, err := certs.FromPEM(ca.Cert, pair)
			must(t, err)
			chain, err := certs.Parse(pair.Cert)
			must(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
			defer cancel()
			acceptor := &Transport{config: Config{TLS: identity}, limits: limitsFor(time.Second)}
			state := tls.ConnectionState{PeerCertificates: chain, VerifiedChains: [][]*x509.Certificate{chain}}
			err = acceptor.awaitDistrust(ctx, credentials.TLSInfo{State: state})
			if err != nil && time.Now().Before(chain[0].NotAfter) {
				t.Errorf("before its expiry: %v", err)
			}
			return err != nil
		}
		if admin, member := ends(ca.IssueAdmin), ends(ca.IssuePeer); !admin || member {
			t.Errorf("the admin's ends: %v; the member's: %v", admin, member)
		}
	})
}
