package pki

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"quorate.dev/quorate/internal/certs"
)

func TestBrought(t *testing.T) {
	ca, err := certs.NewCA("theirs", start, caLife)
	if err != nil {
		t.Fatal(err)
	}
	secretOf := func(pair certs.Pair, err error) Named {
		if err != nil {
			t.Fatal(err)
		}
		return Named{Name: "mine", Exists: true, Data: Data{"ca.crt": ca.Cert, "tls.crt": pair.Cert, "tls.key": pair.Key}}
	}
	bring := func(old Secrets, brought Brought) (Secrets, error) {
		return Bring(old, renew(t, old, start), brought, start)
	}
	names := []string{"*.demo-peers.ns.svc"}
	server, app := secretOf(ca.IssueServer(names, start, day)), secretOf(ca.IssueClient("app", start, day))
	good := Brought{ClientCA: app, Server: server}
	secrets, err := bring(Secrets{}, good)
	if err != nil || !bytes.Equal(secrets.Node["client-tls.crt"], server.Data["tls.crt"]) {
		t.Fatalf("the user's certificate is not served: %v", err)
	}
	accepts(t, secrets, secrets, start)
	if err := verify(app.Data["tls.crt"], secrets.Node["client-ca.crt"], "", start); err != nil {
		t.Errorf("the user's client is refused: %v", err)
	}
	if verify(app.Data["tls.crt"], secrets.Node["peer-ca.crt"], "", start) == nil {
		t.Error("the user's CA opens the peer port")
	}

	mismatched := secretOf(certs.Pair{Cert: server.Data["tls.crt"], Key: app.Data["tls.key"]}, nil)
	huge := Named{Name: "mine", Exists: true, Data: Data{"ca.crt": bytes.Repeat(ca.Cert, 400)}}
	for cause, brought := range map[string]Brought{
		"": good,
		"tls.clientCASecret: cannot use Secret gone": {Named{Name: "gone"}, server},
		"tls.serverSecret: cannot use Secret gone":   {app, Named{Name: "gone"}},
		"ca.crt":          {Named{Name: "mine", Exists: true, Data: Data{"ca.crt": []byte("junk")}}, server},
		"more than 128":   {huge, server},
		"does not match":  {app, mismatched},
		"server auth":     {app, app},
		"valid only from": {app, secretOf(ca.IssueServer(names, start.Add(-time.Minute), time.Second))},
	} {
		after, err := bring(secrets, brought)
		if (err == nil) != (cause == "") || err != nil && !strings.Contains(err.Error(), cause) {
			t.Errorf("got the error %v, want %q", err, cause)
		}
		if !reflect.DeepEqual(after, secrets) {
			t.Errorf("%q changed the Secrets", cause)
		}
	}

	// With the names taken out of the spec, the user's CA counts no more.
	after, _ := bring(secrets, Brought{})
	accepts(t, after, after, start)
	if verify(app.Data["tls.crt"], after.Node["client-ca.crt"], "", start) == nil || len(after.Node) != len(NodeFiles()) {
		t.Error("the user's certificates are still there")
	}
}
