package plugin

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// forwarder is an API server that takes only SPDY. Pod "echo" echoes, in "closed" nothing listens, and the rest
// are forbidden.
func forwarder(w http.ResponseWriter, request *http.Request) {
	echoes := request.URL.Path == "/api/v1/namespaces/shop/pods/echo/portforward"
	if !echoes && request.URL.Path != "/api/v1/namespaces/shop/pods/closed/portforward" {
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Forbidden","code":403}`)
		return
	}
	if _, err := httpstream.Handshake(request, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	var problems httpstream.Stream
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, request, func(stream httpstream.Stream, replied <-chan struct{}) error {
		if stream.Headers().Get(corev1.PortHeader) != "2380" {
			return errors.New("not the peer port")
		} else if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
			problems = stream
			return nil
		}
		go func() {
			if <-replied; echoes {
				_, _ = io.Copy(stream, stream)
			} else {
				_, _ = io.WriteString(problems, "connection refused")
				_ = problems.Close()
			}
		}()
		return nil
	})
	if connection != nil {
		<-connection.CloseChan()
	}
}

func TestPortForward(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(forwarder))
	defer server.Close()
	dial, err := portForward(&rest.Config{Host: server.URL})
	must(t, err)
	pod := func(name string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	}

	conn, err := dial(t.Context(), pod("echo"))
	must(t, err)
	sent := bytes.Repeat([]byte("0123456789"), 100_000)
	go func() { _, _ = conn.Write(sent) }()
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("the echo differs: %v", err)
	}
	must(t, conn.Close())

	conn, err = dial(t.Context(), pod("closed"))
	must(t, err)
	if _, err := conn.Read(got); !errors.Is(err, io.EOF) {
		t.Errorf("with nothing listening: %v", err)
	}

	if _, err := dial(t.Context(), pod("other")); !apierrors.IsForbidden(err) {
		t.Errorf("without the right: %v", err)
	}
}
