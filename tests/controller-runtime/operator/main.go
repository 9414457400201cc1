// Command operator is a controller-runtime manager with one controller and one index on pods, for the
// benchmark. Its arguments are its cache, `stock` or `informerd`, and the number of pods.
//
// It prints a line of JSON once the controller has had every pod and the index answers. It then
// answers each line on standard input with the next of its measures.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"hash/crc32"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	informerdcache "informerd/client/controller-runtime"
)

const (
	groupIndex = "group"
	// groupSize is the mean number of pods with one value in the index.
	groupSize = 50
)

type figures map[string]float64

type operator struct {
	ctx    context.Context
	reader client.Reader
	groups int
	keys   []client.ObjectKey
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	newCache := map[string]cache.NewCacheFunc{"stock": cache.New, "informerd": informerdcache.New}[os.Args[1]]
	pods, err := strconv.Atoi(os.Args[2])
	check(err)
	o := start(newCache, pods)
	o.lookUp(0)

	out := json.NewEncoder(os.Stdout)
	check(out.Encode(figures{}))
	requests := bufio.NewScanner(os.Stdin)
	for _, measure := range []func() figures{o.getEach, o.timeReads, o.listAll} {
		if !requests.Scan() {
			return
		}
		check(out.Encode(measure()))
	}
	requests.Scan()
}

// start returns once each pod has been reconciled.
func start(newCache cache.NewCacheFunc, pods int) *operator {
	options := ctrl.Options{NewCache: newCache, Metrics: metricsserver.Options{BindAddress: "0"}}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	check(err)
	o := &operator{ctx: context.Background(), reader: mgr.GetClient(), groups: max(1, pods/groupSize)}
	check(mgr.GetFieldIndexer().IndexField(o.ctx, &corev1.Pod{}, groupIndex, func(pod client.Object) []string {
		return []string{strconv.Itoa(int(crc32.ChecksumIEEE([]byte(pod.GetUID()))) % o.groups)}
	}))
	done := make(chan struct{})
	note := func(_ context.Context, request ctrl.Request) (ctrl.Result, error) {
		if o.keys = append(o.keys, request.NamespacedName); len(o.keys) == pods {
			close(done)
		}
		return ctrl.Result{}, nil
	}
	check(ctrl.NewControllerManagedBy(mgr).For(&corev1.Pod{}).Complete(reconcile.Func(note)))
	go func() { check(mgr.Start(o.ctx)) }()
	<-done
	return o
}

func (o *operator) get(key client.ObjectKey) *corev1.Pod {
	var pod corev1.Pod
	check(o.reader.Get(o.ctx, key, &pod))
	return &pod
}

func (o *operator) lookUp(group int) int {
	var list corev1.PodList
	check(o.reader.List(o.ctx, &list, client.MatchingFields{groupIndex: strconv.Itoa(group)}))
	return len(list.Items)
}

// getEach reads each pod once, as a first round of reconciles would, and takes their census.
func (o *operator) getEach() figures {
	versions := 0
	var times []float64
	for _, n := range rand.Perm(len(o.keys)) {
		var pod *corev1.Pod
		times = append(times, microseconds(func() { pod = o.get(o.keys[n]) }))
		version, err := strconv.Atoi(pod.ResourceVersion)
		check(err)
		versions += version
	}
	return figures{"objects": float64(len(o.keys)), "versions": float64(versions), "get_cold": median(times)}
}

// timeReads looks up each group twice, and reads a hundred pods again and again.
func (o *operator) timeReads() figures {
	var first, again, gets []float64
	found := 0
	for group := range o.groups {
		first = append(first, microseconds(func() { found += o.lookUp(group) }))
		again = append(again, microseconds(func() { o.lookUp(group) }))
	}
	if found != len(o.keys) {
		log.Fatalf("the index has %d of %d pods", found, len(o.keys))
	}
	lately := rand.Perm(len(o.keys))[:min(100, len(o.keys))]
	for range 100 {
		for _, n := range lately {
			gets = append(gets, microseconds(func() { o.get(o.keys[n]) }))
		}
	}
	return figures{"lookup_cold": median(first), "lookup_recent": median(again), "get_recent": median(gets)}
}

func (o *operator) listAll() figures {
	var list corev1.PodList
	took := microseconds(func() { check(o.reader.List(o.ctx, &list)) })
	if len(list.Items) != len(o.keys) {
		log.Fatalf("a list has %d of %d pods", len(list.Items), len(o.keys))
	}
	return figures{"list": took / 1e6}
}

func microseconds(work func()) float64 {
	start := time.Now()
	work()
	return float64(time.Since(start)) / float64(time.Microsecond)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
