package pki

import (
	"bytes"
	"crypto/x509"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"quorate.dev/quorate/internal/certs"
)

var (
	start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	hosts = []string{"demo", "*.demo-peers.ns.svc", "127.0.0.1", "0:0::1", "::ffff:10.0.0.1", "demo"}
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func renew(t failer, old Secrets, now time.Time) Secrets {
	t.Helper()
	renewed, err := Renew(old, hosts, now)
	if err != nil {
		t.Fatalf("at %s: %v", now, err)
	}
	return renewed
}

func verify(certificate, bundle []byte, name string, now time.Time) error {
	parsed, err := certs.Parse(certificate)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	_, err = parsed[0].Verify(x509.VerifyOptions{Roots: roots, DNSName: name, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
	return err
}

// accepts checks that those who hold the one set of Secrets accept those who hold the other.
func accepts(t failer, verifier, holder Secrets, now time.Time) {
	t.Helper()
	for who, err := range map[string]error{
		"a peer, by a peer":   verify(holder.Node["peer-tls.crt"], verifier.Node["peer-ca.crt"], certs.PeerName, now),
		"a peer, by an admin": verify(holder.Node["peer-tls.crt"], verifier.Admin["ca.crt"], certs.PeerName, now),
		"an admin":            verify(holder.Admin["tls.crt"], verifier.Node["peer-ca.crt"], "", now),
		"a server":            verify(holder.Node["client-tls.crt"], verifier.Client["ca.crt"], "demo-63.demo-peers.ns.svc", now),
		"a client":            verify(holder.Client["tls.crt"], verifier.Node["client-ca.crt"], "", now),
	} {
		if err != nil {
			t.Fatalf("at %s, %s is refused: %v", now, who, err)
		}
	}
}

func TestTheTrustsAreSeparate(t *testing.T) {
	secrets, other := renew(t, Secrets{}, start), renew(t, Secrets{}, start)
	accepts(t, secrets, secrets, start)
	for what, err := range map[string]error{
		"a client on the peer port": verify(secrets.Client["tls.crt"], secrets.Node["peer-ca.crt"], "", start),
		"a peer on the client port": verify(secrets.Node["peer-tls.crt"], secrets.Node["client-ca.crt"], "", start),
		"another cluster's peer":    verify(other.Node["peer-tls.crt"], secrets.Node["peer-ca.crt"], "", start),
		"another cluster's client":  verify(other.Client["tls.crt"], secrets.Node["client-ca.crt"], "", start),
	} {
		if err == nil {
			t.Errorf("%s is accepted", what)
		}
	}
	for key, value := range secrets.Node {
		if NodeFiles()[key] == "" {
			t.Errorf("%s is not mounted", key)
		}
		for _, private := range []Data{secrets.PeerCA, secrets.ClientCA, secrets.Admin} {
			if bytes.Contains(value, private["tls.key"]) {
				t.Errorf("%s gives members the key of a CA or of the admin", key)
			}
		}
	}
}

// Whoever copied the Secrets keeps working with everyone else for 100 days at least, through three CAs.
func TestF10RenewalOverlaps(t *testing.T) {
	const step = 20 * day
	var copies []Secrets
	signers, secrets := map[string]bool{}, Secrets{}
	for now := start; now.Before(start.Add(2 * caLife)); now = now.Add(step) {
		secrets = renew(t, secrets, now)
		signers[string(secrets.ClientCA["tls.crt"])] = true
		copies = append(copies[max(0, len(copies)-5):], secrets)
		accepts(t, secrets, copies[0], now)
		accepts(t, copies[0], secrets, now)
		if trusted := bytes.Count(secrets.Client["ca.crt"], []byte("BEGIN")); trusted > 2 {
			t.Fatalf("at %s, %d CAs are trusted", now, trusted)
		}
	}
	if len(signers) != 3 {
		t.Errorf("%d CAs signed in two lifetimes, want 3", len(signers))
	}
}

func TestF10AnyPauseEndsInGoodCertificatesThatStay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secrets, now := renew(t, Secrets{}, start), start
		for _, days := range rapid.SliceOfN(rapid.IntRange(0, 8000), 1, 5).Draw(t, "pauses") {
			now = now.Add(time.Duration(days) * day)
			secrets = renew(t, secrets, now)
			accepts(t, secrets, secrets, now)
			if !reflect.DeepEqual(secrets, renew(t, secrets, now.Add(time.Second))) {
				t.Fatalf("at %s, a second renewal changed something", now)
			}
		}
	})
}

func TestOnlyWhatMustChangeDoes(t *testing.T) {
	old := renew(t, Secrets{}, start)
	renamed, err := Renew(old, append([]string{"db.example"}, hosts...), start)
	if err != nil {
		t.Fatal(err)
	}
	if err := verify(renamed.Node["client-tls.crt"], old.Client["ca.crt"], "db.example", start); err != nil {
		t.Errorf("a new name: %v", err)
	}
	if !bytes.Equal(renamed.Node["peer-tls.crt"], old.Node["peer-tls.crt"]) || !reflect.DeepEqual(renamed.Client, old.Client) {
		t.Error("a new name replaced another certificate")
	}
	if Fingerprint(renamed.Node) == Fingerprint(old.Node) {
		t.Error("the fingerprint missed a change")
	}

	adopted := renew(t, Secrets{ClientCA: old.ClientCA}, start)
	if err := verify(old.Client["tls.crt"], adopted.Node["client-ca.crt"], "", start); err != nil {
		t.Errorf("a client of the deleted cluster: %v", err)
	}

	old.PeerCA, old.Client["tls.key"] = nil, []byte("damaged")
	healed := renew(t, old, start)
	accepts(t, healed, healed, start)
	if _, err := certs.FromPEM(healed.Client["ca.crt"], certs.Pair{Cert: healed.Client["tls.crt"], Key: healed.Client["tls.key"]}); err != nil {
		t.Errorf("a damaged key was kept: %v", err)
	}
}

func TestADamagedCAIsNotReplaced(t *testing.T) {
	good := renew(t, Secrets{}, start)
	for _, key := range []string{"ca.crt", "tls.crt", "tls.key", "next.crt"} {
		damaged := good
		damaged.ClientCA = maps.Clone(good.ClientCA)
		damaged.ClientCA[key] = []byte("damaged")
		if _, err := Renew(damaged, hosts, start); err == nil || !strings.Contains(err.Error(), "client CA") {
			t.Errorf("with a damaged %s: got %v", key, err)
		}
	}
}
