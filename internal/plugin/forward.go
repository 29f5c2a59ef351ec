package plugin

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"quorate.dev/quorate/api/v1alpha1"
)

// portForward gives a dialer that reaches a pod's peer port through the API server. It opens no local port.
func portForward(config *rest.Config) (func(context.Context, *corev1.Pod) (net.Conn, error), error) {
	// --request-timeout is for single requests, and would cut a backup short.
	config = rest.CopyConfig(config)
	config.Timeout = 0
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, pod *corev1.Pod) (net.Conn, error) {
		url := core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
		transport, upgrader, spdyErr := spdy.RoundTripperFor(config)
		tunnel, tunnelErr := portforward.NewSPDYOverWebsocketDialerForStreaming(url, config)
		if err := errors.Join(spdyErr, tunnelErr); err != nil {
			return nil, err
		}
		upgrade := &upgradeTransport{RoundTripper: transport}
		// As kubectl does: many proxies pass only WebSockets, and older API servers take only SPDY.
		dialer := portforward.NewFallbackDialerForStreaming(tunnel,
			spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: upgrade}, http.MethodPost, url),
			func(err error) bool { return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) })

		// The dialer takes no context, and a stream has no deadlines. A pipe gives both.
		near, far := net.Pipe()
		opened := make(chan error, 1)
		go relay(dialer, far, opened)
		var err error
		select {
		case err = <-opened:
			if err != nil && upgrade.forbidden {
				err = &apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonForbidden, Message: err.Error()}}
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			_ = near.Close()
			return nil, err
		}
		return near, nil
	}, nil
}

// upgradeTransport notes a lack of rights, which the SPDY dialer reports only as text.
type upgradeTransport struct {
	http.RoundTripper
	forbidden bool
}

func (t *upgradeTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	t.forbidden = err == nil && response.StatusCode == http.StatusForbidden
	return response, err
}

// relay opens a forwarded stream, says whether that worked, and joins it to the pipe until either ends.
func relay(dialer httpstream.Dialer, pipe net.Conn, opened chan<- error) {
	defer func() { _ = pipe.Close() }()
	connection, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		opened <- err
		return
	}
	defer func() { _ = connection.Close() }()
	open := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(v1alpha1.PeerPort))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return connection.CreateStream(headers)
	}
	var data httpstream.Stream
	problems, err := open(corev1.StreamTypeError)
	if err == nil {
		_ = problems.Close() // only our side of it
		data, err = open(corev1.StreamTypeData)
	}
	if opened <- err; err != nil {
		return
	}
	ended := make(chan struct{}, 3)
	go func() { _, _ = io.Copy(data, pipe); ended <- struct{}{} }()
	go func() { _, _ = io.Copy(pipe, data); ended <- struct{}{} }()
	go func() {
		// The kubelet writes here if nothing listens in the pod.
		if written, _ := io.Copy(io.Discard, problems); written > 0 {
			ended <- struct{}{}
		}
	}()
	<-ended
	// Data that nobody will read would hold up the close.
	_ = data.Reset()
}
