// Command demo-local takes a cluster of raftnode processes on loopback from 3 voters to 5 and back, while a stock
// etcd client writes. Run it with `make demo-local`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"quorate.dev/quorate/internal/loopback"
)

func main() {
	binary := flag.String("raftnode", "bin/raftnode", "the program to run")
	flag.Parse()
	if err := run(*binary); err != nil {
		fmt.Fprintln(os.Stderr, "demo-local:", err)
		os.Exit(1)
	}
}

func run(binary string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "quorate-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	cluster, err := loopback.New(binary, dir)
	if err != nil {
		return err
	}
	defer cluster.Close()
	members, err := cluster.Start(5)
	if err != nil {
		return err
	}
	addresses := loopback.PeerAddrs(members...)

	fmt.Println("Five blank processes run, with mutual TLS. Three found a cluster, and a client starts to write.")
	if _, err := show(ctx, cluster, append([]string{"bootstrap"}, addresses[:3]...)); err != nil {
		return err
	}
	client, err := cluster.Client(members[:3]...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	writer := startWriter(ctx, client)
	defer writer.stop()

	for _, step := range []struct {
		story   string
		command []string
	}{
		{"The other two join as learners, and catch up.", append([]string{"add"}, addresses[3:]...)},
		{"Both become voters at once.", []string{"voters", "m0", "m1", "m2", "m3", "m4"}},
		{"One of them takes the lead.", []string{"transfer-leader", "m4"}},
		{"The cluster now:", []string{"status"}},
		{"Back to three, with the leader among those that leave.", []string{"remove", "m3", "m4"}},
		{"The cluster now:", []string{"status"}},
	} {
		fmt.Printf("\n%s\n", step.story)
		took, err := show(ctx, cluster, append(step.command, "-e", addresses[0]))
		if err != nil {
			return err
		}
		// Long enough to read, and to show that writes go on after the step.
		time.Sleep(500 * time.Millisecond)
		fmt.Printf("  [%v; so far %s]\n", took.Round(time.Millisecond), writer)
	}
	writer.stop()
	fmt.Printf("\nIn all: %s.\n", writer)
	return writer.verify(ctx)
}

func show(ctx context.Context, cluster *loopback.Cluster, command []string) (time.Duration, error) {
	fmt.Println("  $ raftnode", strings.Join(command, " "))
	start := time.Now()
	output, err := cluster.Admin(ctx, command...)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(output) {
		fmt.Print("  ", line)
	}
	return time.Since(start), nil
}
