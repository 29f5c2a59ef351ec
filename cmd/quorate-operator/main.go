// Command quorate-operator runs the RaftClusters of a Kubernetes cluster.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"quorate.dev/quorate/controllers"
	"quorate.dev/quorate/internal/heap"
	"quorate.dev/quorate/internal/version"
)

const leaseName = "quorate-operator"

func main() {
	var (
		settings controllers.Settings
		options  ctrl.Options
		level    slog.Level
	)
	flag.StringVar(&settings.MemberImage, "member-image", "", "image of members whose RaftCluster names none (default: this pod's)")
	flag.Func("member-pull-secret", "image pull Secret of every member, in its own namespace; may be repeated", appendTo(&settings.MemberPullSecrets))
	flag.Func("namespace", "serve only this namespace; may be repeated (default: all)", appendTo(&settings.Namespaces))
	flag.StringVar(&settings.ClusterDomain, "cluster-domain", "", "DNS domain of the Kubernetes cluster (default: from this pod's search path)")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-addr", ":8080", "address of /metrics; 0 turns it off")
	flag.StringVar(&options.HealthProbeBindAddress, "health-addr", ":8081", "address of /healthz and /readyz; 0 turns them off")
	flag.BoolVar(&options.LeaderElection, "leader-elect", true, "act only while holding a lease; needs POD_NAME and POD_NAMESPACE")
	flag.TextVar(&level, "log-level", slog.LevelInfo, "debug, info, warn or error")
	printVersion := flag.Bool("version", false, "print the version and exit")
	flag.Parse()
	if *printVersion {
		fmt.Println(version.Version)
		return
	}

	log := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	if err := run(ctrl.SetupSignalHandler(), settings, options); err != nil {
		log.Error(err, "The operator stopped")
		os.Exit(1)
	}
}

func appendTo(values *[]string) func(string) error {
	return func(value string) error {
		if value == "" {
			return errors.New("it is empty")
		}
		*values = append(*values, value)
		return nil
	}
}

func run(ctx context.Context, settings controllers.Settings, options ctrl.Options) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: see --help", flag.Arg(0))
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	api, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	self := ownPod{name: os.Getenv("POD_NAME"), namespace: os.Getenv("POD_NAMESPACE")}
	if err := self.fillIn(ctx, api, &settings); err != nil {
		return err
	}

	if options.LeaderElection {
		if !self.known() {
			return errors.New("leader election needs POD_NAME and POD_NAMESPACE: outside a pod, set --leader-elect=false")
		}
		// The pod holds the lease, not the process, so a container that crashed carries on at once.
		options.LeaderElectionResourceLockInterface, err = resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock,
			self.namespace, leaseName, resourcelock.ResourceLockConfig{Identity: self.name}, config, 10*time.Second)
		if err != nil {
			return err
		}
		options.LeaderElectionID = leaseName
		options.LeaderElectionReleaseOnCancel = true
		options.RetryPeriod = new(time.Second)
	}

	heap.Pace()
	manager, err := controllers.NewManager(config, options, settings)
	if err != nil {
		return err
	}
	if err := errors.Join(manager.AddHealthzCheck("ping", healthz.Ping), manager.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	collector := controllers.NewCollector(manager)
	if err := metrics.Registry.Register(collector); err != nil {
		return err
	}
	defer metrics.Registry.Unregister(collector)
	ctrl.Log.Info("Starting", "version", version.Version, "memberImage", settings.MemberImage, "clusterDomain", settings.ClusterDomain)
	return manager.Start(ctx)
}
