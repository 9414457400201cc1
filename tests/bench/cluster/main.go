// Command cluster sets up and changes the workload of the throwaway control plane that
// testenv names in the environment.
//
// Objects are written straight into etcd, one revision each, in the protobuf that the
// apiserver stores. The apiserver serves and broadcasts them like any others, and spends no CPU on
// admitting them.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const usage = `usage: cluster [-count N] [-rate PER_SECOND] COMMAND
  pods             add or remove pods until there are N
  load FILE        replace all pods with N from a dump, as kubectl get pods -A -o json writes it
  clear            remove all pods
  change           restart a container in each of N pods
  configmaps       write N ConfigMaps of 16 KiB of random bytes
  census RESOURCE  print the number of objects, and the sum of their resource versions
  relay FILE       relay to the apiserver, and write a kubeconfig for that to FILE`

type cluster struct {
	etcd   *etcd.Client
	config *rest.Config
	rate   int
}

func main() {
	count := flag.Int("count", 0, "how many objects")
	rate := flag.Int("rate", 0, "writes a second; 0 means as fast as possible")
	flag.Parse()
	if err := run(context.Background(), *count, *rate); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, count, rate int) error {
	endpoint := os.Getenv("TESTENV_ETCD")
	if endpoint == "" {
		return errors.New("TESTENV_ETCD is not set: run this under testenv")
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	config.QPS = -1
	client, err := etcd.New(etcd.Config{Endpoints: []string{endpoint}})
	if err != nil {
		return err
	}
	c := cluster{client, config, rate}
	switch flag.Arg(0) {
	case "pods":
		if err := c.resize(ctx, count); err != nil {
			return err
		}
		return c.awaitApiserver(ctx)
	case "load":
		return c.load(ctx, flag.Arg(1), count)
	case "clear":
		return c.clear(ctx)
	case "change":
		return c.change(ctx, count)
	case "configmaps":
		return c.each(count, func(i int) error { return c.put(ctx, "configmaps", randomConfigMap(i)) })
	case "census":
		return c.census(ctx, flag.Arg(1))
	case "relay":
		return relay(config, flag.Arg(1))
	}
	return errors.New(usage)
}

// resize relies on the cluster holding exactly the pods numbered from 0 up to its size.
func (c cluster) resize(ctx context.Context, want int) error {
	templates, have, err := c.workload(ctx)
	if err != nil {
		return err
	}
	if want < have {
		return c.each(have-want, func(i int) error {
			_, err := c.etcd.Delete(ctx, key("pods", templates.pod(have-1-i)))
			return err
		})
	}
	return c.each(want-have, func(i int) error { return c.put(ctx, "pods", templates.pod(have+i)) })
}

// awaitApiserver returns once the apiserver's watch cache has caught up with etcd. It makes a
// consistent list, which waits for that.
func (c cluster) awaitApiserver(ctx context.Context) error {
	api, err := typedv1.NewForConfig(c.config)
	if err != nil {
		return err
	}
	for range 10 {
		if _, err = api.Pods("").List(ctx, metav1.ListOptions{Limit: 1}); err == nil {
			break
		}
	}
	return err
}

func (c cluster) change(ctx context.Context, count int) error {
	templates, have, err := c.workload(ctx)
	if err != nil {
		return err
	}
	if have == 0 {
		return errors.New("there are no pods to change")
	}
	order := rand.New(rand.NewPCG(0, 0)).Perm(have)
	return c.each(count, func(i int) error {
		return c.put(ctx, "pods", restarted(templates.pod(order[i%have])))
	})
}

// workload returns the templates and the number of pods.
func (c cluster) workload(ctx context.Context) (templates, int, error) {
	templates, err := c.templates(ctx)
	if err != nil {
		return nil, 0, err
	}
	pods, err := c.etcd.Get(ctx, "/registry/pods/", etcd.WithPrefix(), etcd.WithCountOnly())
	if err != nil {
		return nil, 0, err
	}
	return templates, int(pods.Count), nil
}

func (c cluster) census(ctx context.Context, resource string) error {
	all, err := c.etcd.Get(ctx, "/registry/"+resource+"/", etcd.WithPrefix(), etcd.WithKeysOnly())
	if err != nil {
		return err
	}
	var versions int64
	for _, entry := range all.Kvs {
		versions += entry.ModRevision
	}
	fmt.Printf("{\"objects\": %d, \"versions\": %d}\n", len(all.Kvs), versions)
	return nil
}

// each calls write for 0 to count-1, evenly spaced if there is a rate.
func (c cluster) each(count int, write func(int) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	start := time.Now()
	for i := range count {
		if c.rate > 0 {
			time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(c.rate))))
		}
		group.Go(func() error { return write(i) })
	}
	return group.Wait()
}

type object interface {
	runtime.Object
	metav1.Object
}

func key(resource string, o object) string {
	return "/registry/" + resource + "/" + o.GetNamespace() + "/" + o.GetName()
}

var storage = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

func (c cluster) put(ctx context.Context, resource string, o object) error {
	var value bytes.Buffer
	if err := scheme.Codecs.EncoderForVersion(storage, corev1.SchemeGroupVersion).Encode(o, &value); err != nil {
		return err
	}
	_, err := c.etcd.Put(ctx, key(resource, o), value.String())
	return err
}
