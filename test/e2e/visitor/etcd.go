package main

import (
	"context"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/time/rate"

	"quorate.dev/quorate/test/e2e/visitor/report"
)

const (
	// readers are so many that the Service is all but sure to lead one to each member.
	readers        = 48
	readsPerSecond = 3000
)

// dial gives a client with a connection of its own.
func (v *visitor) dial(endpoint string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, TLS: v.tls})
}

func (v *visitor) watch(context.Context) error {
	client, err := v.dial(v.endpoint)
	if err != nil {
		return err
	}
	responses := client.Watch(context.Background(), "", clientv3.WithPrefix(), clientv3.WithRev(1), clientv3.WithCreatedNotify())
	created, open := <-responses
	if !open || !created.Created {
		return errors.Join(errors.New("the watch was not created"), created.Err())
	}
	var place int
	v.note(func(r *report.Report) {
		place, r.Watches = len(r.Watches), append(r.Watches, report.Stream{Member: created.Header.GetMemberId()})
	})
	go func() {
		for response := range responses {
			if err := response.Err(); err != nil {
				v.fail(err)
			}
			v.note(func(r *report.Report) {
				stream := &r.Watches[place]
				stream.Member = response.Header.GetMemberId()
				for _, event := range response.Events {
					stream.Events = append(stream.Events, report.Event{Revision: event.Kv.ModRevision, Value: string(event.Kv.Value)})
				}
			})
		}
		v.fail(errors.New("a watch ended"))
	}()
	return nil
}

func (v *visitor) read(context.Context) error {
	limiter := rate.NewLimiter(readsPerSecond, readers)
	for range readers {
		client, err := v.dial(v.endpoint)
		if err != nil {
			return err
		}
		v.repeat(limiter, func(ctx context.Context) error {
			response, err := client.Get(ctx, "", clientv3.WithPrefix())
			if err == nil {
				v.note(func(r *report.Report) { r.Reads[response.Header.GetMemberId()]++ })
			}
			return err
		})
	}
	return nil
}

func (v *visitor) visitMembers(ctx context.Context) error {
	list, err := v.listMembers(ctx, v.endpoint)
	if err != nil {
		return err
	}
	var visits []report.Visit
	for _, member := range list.Members {
		for _, url := range member.ClientURLs {
			answer, err := v.listMembers(ctx, url)
			if err != nil {
				return fmt.Errorf("%s: %w", url, err)
			}
			visits = append(visits, report.Visit{Listed: member.ID, Answered: answer.Header.GetMemberId(), URL: url})
		}
	}
	v.note(func(r *report.Report) { r.Visits = visits })
	return nil
}

func (v *visitor) listMembers(ctx context.Context, endpoint string) (*clientv3.MemberListResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := v.dial(endpoint)
	if err != nil {
		return nil, err
	}
	defer client.Close() //nolint:errcheck // it reports its own cancelled context
	return client.MemberList(ctx)
}
