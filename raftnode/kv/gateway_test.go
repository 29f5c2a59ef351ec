package kv

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/raftnode/membership"
)

// fetch posts a body, or gets if there is none.
func fetch(t *testing.T, client *http.Client, url, body string) (*http.Response, error) {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	return client.Do(must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))(t))
}

func plainClient() *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
}

// answerOf gives the status code and the body, without the spaces that protobuf's JSON puts in at random.
func answerOf(t *testing.T, response *http.Response) string {
	body := must(io.ReadAll(response.Body))(t)
	ok(t, response.Body.Close())
	return response.Status[:4] + strings.Join(strings.Fields(string(body)), "")
}

func TestGateway(t *testing.T) {
	now := time.Now()
	ca := must(certs.NewCA("clients", now, time.Hour))(t)
	serverSide := must(certs.FromPEM(ca.Cert, must(ca.IssueServer([]string{"127.0.0.1"}, now, time.Hour))(t)))(t)
	clientSide := must(certs.FromPEM(ca.Cert, must(ca.IssueClient("user", now, time.Hour))(t)))(t)
	node := newFakeNode()
	url := "https://" + listen(t, NewServer(node.store, node, Options{TLS: serverSide.ClientServer()}))
	transport := &http.Transport{TLSClientConfig: clientSide.UserClient(), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	check := func(path, body, code, part string) {
		t.Helper()
		if got := answerOf(t, must(fetch(t, &http.Client{Transport: transport}, url+path, body))(t)); !strings.HasPrefix(got, code) || !strings.Contains(got, part) { //nolint:bodyclose // answerOf closes it.
			t.Errorf("%s: got %.300s, want %s with %s", path, got, code, part)
		}
	}
	check("/version", "", "200", `"etcdserver":"3.7.0"`)
	check("/health", "", "200", `{"health":"true","reason":""}`)
	check("/v3/kv/put", `{"key":"YQ==","value":"MQ==","unknown":1}`, "200", `{"header":{"cluster_id":"9","member_id":"7","revision":"2","raft_term":"3"}}`)
	check("/v3beta/kv/range", `{"key":"YQ=="}`, "200", `"kvs":[{"key":"YQ==","create_revision":"2","mod_revision":"2","version":"1","value":"MQ=="}]`)
	check("/v3/kv/put", `{"key":"YQ==","lease":5}`, "404", `{"code":5,"message":"etcdserver:requestedleasenotfound"}`)
	check("/v3/lease/grant", `{"ID":5,"TTL":60}`, "200", `"ID":"5","TTL":"60"`)
	check("/v3/lease/keepalive", `{"ID":5}`, "200", `"ID":"5","TTL":"60"}}`)
	check("/v3/cluster/member/add", `{}`, "400", "RaftCluster")
	check("/v3/auth/role/add", `{}`, "400", "nousersorroles")
	check("/v3/auth/authenticate", `{}`, "400", "authenticationisnotenabled")
	check("/v3/kv/put", `{`, "400", "EOF")
	check("/v2/keys", "", "404", "")

	node.diskFull.Store(true)
	check("/health", "", "503", "NOSPACE")
	check("/health?exclude=NOSPACE", "", "200", "true")
	node.diskFull.Store(false)
	node.state.Store(new(membership.Candidate))
	check("/health", "", "503", "NOLEADER")
	check("/health?serializable=true", "", "200", "true")

	anonymous := clientSide.UserClient()
	anonymous.Certificates, anonymous.GetClientCertificate = nil, nil
	if response, err := fetch(t, &http.Client{Transport: &http.Transport{TLSClientConfig: anonymous}}, url+"/version", ""); err == nil {
		t.Errorf("a client with no certificate got %s", answerOf(t, response))
	}
}

func TestGatewayStreamsAndDrains(t *testing.T) {
	for path, body := range map[string]string{"/v3/kv/put": `{"key":"YQ=="}`, "/v3/lease/keepalive": `{"ID":5}`} {
		t.Run(path, func(t *testing.T) { drainDuring(t, path, body) })
	}
}

func drainDuring(t *testing.T, path, body string) {
	node := newFakeNode()
	server := NewServer(node.store, node, Options{})
	url := "http://" + listen(t, server)
	watch := must(fetch(t, plainClient(), url+"/v3/watch", `{"create_request":{"key":"YQ=="}}`))(t) //nolint:bodyclose // The next line does.
	defer func() { ok(t, watch.Body.Close()) }()
	lines := bufio.NewScanner(watch.Body)
	next := func() (line struct{ Result, Error map[string]any }) {
		lines.Scan()
		ok(t, json.Unmarshal(lines.Bytes(), &line))
		return line
	}
	equal(t, "created", next().Result["created"], any(true))
	node.put(t, "a", 0)
	equal(t, "events", len(next().Result["events"].([]any)), 1)

	node.setGate(func(ctx context.Context) error {
		go server.Shutdown(t.Context())
		if ended := next().Error["code"]; ended != 14.0 {
			t.Errorf("the watch ended with code %v, not Unavailable", ended)
		}
		return ctx.Err()
	})
	if got := answerOf(t, must(fetch(t, plainClient(), url+path, body))(t)); got[:3] != "200" || strings.Contains(got, "error") { //nolint:bodyclose // answerOf closes it.
		t.Errorf("the call in flight got %s", got)
	}
}
