// Command volumes is the local cluster's volume provisioner:
//
//	volumes KUBECONFIG FOLDER
//
// It gives each scheduled claim of the class "local" a volume under FOLDER that is tied to the
// claim's node, and removes that volume once the claim is gone.
package main

import (
	"context"
	"log"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

// Every object is looked at again this often, which retries whatever failed.
const resync = 2 * time.Second

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: volumes KUBECONFIG FOLDER")
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	config.QPS = -1 // Claims come in bursts, and each has a pod waiting for it.
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		log.Fatal(err)
	}
	p := provisioner{folder: os.Args[2], volumes: client.PersistentVolumes()}
	ctx := context.Background()
	go follow(ctx, client, "persistentvolumes", &corev1.PersistentVolume{}, p.reclaim)
	follow(ctx, client, "persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, p.provision)
}

// follow calls handle with each version of each object of a resource.
func follow[T runtime.Object](
	ctx context.Context, client *coreclient.CoreV1Client, resource string, kind T, handle func(context.Context, T) error,
) {
	seen := func(object any) {
		if err := handle(ctx, object.(T)); err != nil {
			log.Printf("%s: %v", resource, err)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.RESTClient(), resource, corev1.NamespaceAll, fields.Everything()),
		ObjectType:    kind,
		ResyncPeriod:  resync,
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: seen, UpdateFunc: func(_, object any) { seen(object) }},
	})
	informer.RunWithContext(ctx)
}
