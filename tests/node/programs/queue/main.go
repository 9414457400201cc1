// Command queue is a controller on informerd's Go library. It answers each ConfigMap of its namespace
// that has a `question`, by copying that to `answer` and its pod's name to `by`.
//
// If the variable LEASE is set, it works only under the Lease of that name.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	informerd "informerd/client/go"
	"informerd/tests/node/programs"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	pod := programs.InCluster()
	client, err := informerd.New()
	if err != nil {
		log.Fatal(err)
	}
	queue := informerd.Queue{Name: "answers", Primary: informerd.Source{Resource: "configmaps", Namespace: pod.Namespace}}
	if lease := os.Getenv("LEASE"); lease != "" {
		queue.Lease = informerd.Key{Namespace: pod.Namespace, Name: lease}
	}
	err = client.Control(ctx, queue, func(ctx context.Context, item *informerd.Item) error {
		if item.Object == nil {
			return nil
		}
		var configMap corev1.ConfigMap
		if err := item.Object.Decode(&configMap); err != nil {
			return err
		}
		return pod.Answer(ctx, &configMap)
	})
	if err != nil {
		log.Fatal(err)
	}
}
