package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"quorate.dev/quorate/test/e2e/visitor/report"
)

const (
	callers         = 8
	writesPerSecond = 100
	// callsPerConnection is how many a caller makes, on average, before it turns to the Service again.
	callsPerConnection = 10
)

// caller is one HTTPS client. It repeats only a call that was turned away with status 421.
type caller struct {
	client          *http.Client
	service, leader string
}

func (v *visitor) callers(write func(context.Context, *caller) (string, error)) {
	limiter := rate.NewLimiter(writesPerSecond, 1)
	for range callers {
		config := v.tls.Clone()
		// A leader is named by its pod's IP, which no certificate holds.
		config.ServerName, _, _ = net.SplitHostPort(v.endpoint)
		c := &caller{client: &http.Client{Transport: &http.Transport{TLSClientConfig: config}}, service: v.endpoint}
		v.repeat(limiter, func(ctx context.Context) error {
			if rand.IntN(callsPerConnection) == 0 {
				c.client.CloseIdleConnections()
				c.leader = ""
			}
			answer, err := write(ctx, c)
			if err != nil {
				return err
			}
			number, err := strconv.ParseInt(strings.TrimSpace(answer), 10, 64)
			if err == nil {
				v.note(func(r *report.Report) { r.Answers = append(r.Answers, number) })
			}
			return err
		})
	}
}

func (c *caller) call(ctx context.Context, method, path, body string) (string, error) {
	for {
		request, err := http.NewRequestWithContext(ctx, method, "https://"+cmp.Or(c.leader, c.service)+path, strings.NewReader(body))
		if err != nil {
			return "", err
		}
		response, err := c.client.Do(request)
		if err != nil {
			return "", err
		}
		answer, err := io.ReadAll(response.Body)
		if err := cmp.Or(err, response.Body.Close()); err != nil {
			return "", err
		}
		switch response.StatusCode {
		case http.StatusOK:
			return string(answer), nil
		case http.StatusMisdirectedRequest:
			if c.leader = response.Header.Get("Leader"); c.leader == "" {
				time.Sleep(10 * time.Millisecond)
			}
		default:
			return "", fmt.Errorf("%s %s: %s: %s", method, request.URL, response.Status, answer)
		}
	}
}

func (v *visitor) count(context.Context) error {
	v.callers(func(ctx context.Context, c *caller) (string, error) { return c.call(ctx, http.MethodPost, "/", "") })
	return nil
}

// store follows each put with a read of any key that was acknowledged before. Each key is its own value.
func (v *visitor) store(context.Context) error {
	var stored []string
	v.callers(func(ctx context.Context, c *caller) (string, error) {
		key := fmt.Sprint(rand.Uint64())
		index, err := c.call(ctx, http.MethodPut, "/keys/"+key, key)
		if err != nil {
			return "", err
		}
		v.mu.Lock()
		stored = append(stored, key)
		key = stored[rand.IntN(len(stored))]
		v.mu.Unlock()
		value, err := c.call(ctx, http.MethodGet, "/keys/"+key, "")
		if err == nil && value != key {
			err = fmt.Errorf("the key %s holds %q", key, value)
		}
		return index, err
	})
	return nil
}
