// Command kubectl-raft is the plugin that kubectl runs for `kubectl raft`.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the auth providers that a kubeconfig may name
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"quorate.dev/quorate/internal/plugin"
)

func main() {
	// The libraries log what they also return as errors.
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second interrupt ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(plugin.Run(ctx, os.Args[1:], plugin.Options{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
