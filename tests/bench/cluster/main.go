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

const usage = `usage: cluster [-count N] [-rate PER_SECOND] [-dump FILE] COMMAND
  pods             add or remove pods until there are N; with -dump, those of the file
  change           restart a container in each of N pods
  configmaps       write N ConfigMaps of 16 KiB of random bytes
  large            write one Secret of 1 MB of JSON, N times
  kinds            replace the CRDs of earlier calls with N, of 20 objects each
  census RESOURCE  print the number of objects, and the sum of their resource versions
  relay FILE       relay to the apiserver, and write a kubeconfig for that to FILE`

// workload gives the pod with each number. A cluster of N pods has those from 0 to N-1.
type workload interface {
	pod(i int) (*corev1.Pod, error)
}

type cluster struct {
	etcd   *etcd.Client
	config *rest.Config
	rate   int
	// dump names the file of pods, or is empty for generated ones.
	dump string
}

func main() {
	count := flag.Int("count", 0, "how many objects")
	rate := flag.Int("rate", 0, "writes a second; 0 means as fast as possible")
	dump := flag.String("dump", "", "pods as kubectl get pods -A -o json writes them")
	flag.Parse()
	if err := run(context.Background(), *count, *rate, *dump); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, count, rate int, dump string) error {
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
	c := cluster{client, config, rate, dump}
	switch flag.Arg(0) {
	case "pods":
		if err := c.resize(ctx, count); err != nil {
			return err
		}
		return c.awaitApiserver(ctx)
	case "change":
		return c.change(ctx, count)
	case "configmaps":
		return c.each(count, func(i int) error { return c.put(ctx, "configmaps", randomConfigMap(i)) })
	case "large":
		return c.each(count, func(int) error { return c.put(ctx, "secrets", largeSecret()) })
	case "kinds":
		return c.kinds(ctx, count)
	case "census":
		return c.census(ctx, flag.Arg(1))
	case "relay":
		return relay(config, flag.Arg(1))
	}
	return errors.New(usage)
}

// workload returns the pods of the dump, or else enough generated ones for count.
func (c cluster) workload(ctx context.Context, count int) (workload, error) {
	if c.dump != "" {
		return readDump(c.dump)
	}
	templates, err := c.templates(ctx)
	return generate(templates, count), err
}

// resize relies on the cluster holding exactly the workload's pods from 0 up to its size.
func (c cluster) resize(ctx context.Context, want int) error {
	// The pods that another workload left in a kept control plane go first.
	last, err := c.etcd.Put(ctx, "/bench/workload", c.dump, etcd.WithPrevKV())
	if err != nil {
		return err
	}
	have, err := c.podKeys(ctx)
	if err != nil {
		return err
	}
	if last.PrevKv != nil && string(last.PrevKv.Value) != c.dump {
		if err := c.each(len(have), func(i int) error { return c.remove(ctx, have[i]) }); err != nil {
			return err
		}
		have = nil
	}
	if want == len(have) {
		return nil
	}
	pods, err := c.workload(ctx, max(want, len(have)))
	if err != nil {
		return err
	}
	first := min(want, len(have))
	return c.each(max(want, len(have))-first, func(i int) error {
		pod, err := pods.pod(first + i)
		if err != nil {
			return err
		}
		if want < len(have) {
			return c.remove(ctx, key("pods", pod))
		}
		return c.put(ctx, "pods", pod)
	})
}

func (c cluster) podKeys(ctx context.Context) ([]string, error) {
	all, err := c.etcd.Get(ctx, "/registry/pods/", etcd.WithPrefix(), etcd.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, entry := range all.Kvs {
		keys = append(keys, string(entry.Key))
	}
	return keys, nil
}

func (c cluster) remove(ctx context.Context, key string) error {
	_, err := c.etcd.Delete(ctx, key)
	return err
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

// change reads each pod back, so that changes add up as they do in a cluster.
func (c cluster) change(ctx context.Context, count int) error {
	keys, err := c.podKeys(ctx)
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		return errors.New("there are no pods to change")
	}
	order := rand.New(rand.NewPCG(0, 0)).Perm(len(keys))
	return c.each(count, func(i int) error {
		stored, err := c.etcd.Get(ctx, keys[order[i%len(keys)]])
		if err != nil {
			return err
		}
		var pod corev1.Pod
		if _, _, err := storage.Decode(stored.Kvs[0].Value, nil, &pod); err != nil {
			return err
		}
		return c.put(ctx, "pods", restarted(&pod))
	})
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
