// Command stock does what ../queue does, with client-go's informer and work queue. It knows nothing
// of informerd.
package main

import (
	"context"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"informerd/tests/node/programs"
)

func main() {
	ctx, pod := context.Background(), programs.InCluster()
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	enqueue := func(object any) { queue.Add(cache.MetaObjectToName(object.(*corev1.ConfigMap)).String()) }
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(pod.Client.RESTClient(), "configmaps", pod.Namespace, fields.Everything()),
		ObjectType:    &corev1.ConfigMap{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }},
	})
	go informer.RunWithContext(ctx)

	for {
		key, _ := queue.Get()
		object, exists, err := store.GetByKey(key)
		if exists {
			err = pod.Answer(ctx, object.(*corev1.ConfigMap))
		}
		if err != nil {
			log.Print(err)
			queue.AddRateLimited(key)
		} else {
			queue.Forget(key)
		}
		queue.Done(key)
	}
}
