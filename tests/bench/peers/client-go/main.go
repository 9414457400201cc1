// Command client-go is a SharedInformer on protobuf, with namespace and node indexes.
// It speaks the protocol in driver/contenders.py.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func byNode(object any) ([]string, error) {
	return []string{object.(*corev1.Pod).Spec.NodeName}, nil
}

func main() {
	resource, expected := os.Args[1], must(strconv.ParseInt(os.Args[2], 10, 64))
	config := must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))
	config.ContentType = runtime.ContentTypeProtobuf
	factory := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(config), 0)
	// The factory adds the namespace index.
	informer := must(factory.ForResource(corev1.SchemeGroupVersion.WithResource(resource))).Informer()
	if resource == "pods" {
		if err := informer.AddIndexers(cache.Indexers{"node": byNode}); err != nil {
			log.Fatal(err)
		}
	}
	var events atomic.Int64
	must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, _ any) {
		if events.Add(1) == expected {
			fmt.Println("{}")
		}
	}}))
	factory.Start(nil)
	// WaitForCacheSync polls, which would add up to 100 ms to the time.
	<-informer.HasSyncedChecker().Done()
	fmt.Println("{}")

	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		objects, versions := informer.GetStore().List(), 0
		for _, object := range objects {
			versions += must(strconv.Atoi(object.(metav1.Object).GetResourceVersion()))
		}
		fmt.Printf("{\"objects\": %d, \"versions\": %d}\n", len(objects), versions)
	}
}
