// Package controllerruntime tests the controller-runtime cache against a real apiserver and informerd.
package controllerruntime

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr/funcr"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	informerdcache "informerd/client/controller-runtime"
	informerd "informerd/client/go"
	pb "informerd/client/go/informerdv1"
	"informerd/tests/rig"
)

// logged has what every cache of this process has logged.
var logged journal

func TestMain(m *testing.M) {
	logf.SetLogger(funcr.New(func(_, line string) { logged.add(line) }, funcr.Options{}))
	os.Exit(m.Run())
}

// A journal is a list of lines that several goroutines share.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

// with returns the lines that have all of these parts.
func (j *journal) with(parts ...string) []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.lines), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

// expect waits for the next lines, in any order, and takes them out.
func (j *journal) expect(t *testing.T, lines ...string) {
	t.Helper()
	rig.Eventually(t, fmt.Sprintf("the journal has %q", lines), func() bool { return len(j.with()) >= len(lines) })
	j.mu.Lock()
	defer j.mu.Unlock()
	next := j.lines[:len(lines)]
	j.lines = j.lines[len(lines):]
	rig.Equal(t, "the next lines", slices.Sorted(slices.Values(next)), slices.Sorted(slices.Values(lines)))
}

// A lab is a namespace, and an informerd behind a relay.
type lab struct {
	t         *testing.T
	config    *rest.Config
	api       client.Client
	namespace string
	relay     *relay
	client    *informerd.Client

	server        *rig.Process
	serverAddress string
}

// newLab starts no informerd: see serve.
func newLab(t *testing.T) *lab {
	l := &lab{t: t, config: rig.Connect(t).Config, relay: startRelay(t, "")}
	l.config.QPS = -1
	var err error
	l.api, err = client.New(l.config, client.Options{})
	rig.Check(t, err)
	l.namespace = l.newNamespace()
	l.client, err = informerd.New(informerd.WithAddress(l.relay.address))
	rig.Check(t, err)
	t.Cleanup(func() { l.client.Close() })
	return l
}

func (l *lab) newNamespace() string {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "lab-"}}
	rig.Check(l.t, l.api.Create(l.t.Context(), namespace))
	return namespace.Name
}

// serve starts an informerd, and leads the relay to it.
func (l *lab) serve(args ...string) *lab {
	l.server, l.serverAddress = rig.Serve(l.t, append(args, "--listen", "127.0.0.1:0")...)
	l.relay.lead(l.serverAddress)
	return l
}

// serveMock leads the relay to a server that stands in for informerd.
func (l *lab) serveMock(mock pb.CacheServer) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(l.t, err)
	server := grpc.NewServer()
	pb.RegisterCacheServer(server, mock)
	go server.Serve(listener)
	l.t.Cleanup(server.Stop)
	l.relay.lead(listener.Addr().String())
}

func (l *lab) kill() {
	l.relay.lead("")
	l.server.Kill()
}

func (l *lab) apiserver() string { return strings.TrimPrefix(l.config.Host, "https://") }

// upstreamRelay returns a relay to the apiserver, and a kubeconfig that leads through it.
func (l *lab) upstreamRelay() (*relay, string) {
	upstream := startRelay(l.t, l.apiserver())
	config, err := clientcmd.LoadFromFile(rig.Env(l.t, "KUBECONFIG"))
	rig.Check(l.t, err)
	rig.Check(l.t, clientcmd.ResolveLocalPaths(config))
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + upstream.address
	}
	path := filepath.Join(l.t.TempDir(), "kubeconfig")
	rig.Check(l.t, clientcmd.WriteToFile(*config, path))
	return upstream, path
}

// newCache makes a cache of the lab's namespace, unless opts names others.
func (l *lab) newCache(opts cache.Options, options informerdcache.Options) cache.Cache {
	if opts.DefaultNamespaces == nil {
		opts.DefaultNamespaces = map[string]cache.Config{l.namespace: {}}
	}
	c, err := informerdcache.NewFunc(l.client, options)(l.config, opts)
	rig.Check(l.t, err)
	return c
}

// start runs a cache until the test ends.
func (l *lab) start(c cache.Cache) cache.Cache {
	ended := make(chan error, 1)
	go func() { ended <- c.Start(l.t.Context()) }()
	l.t.Cleanup(func() { rig.Check(l.t, <-ended) })
	rig.Equal(l.t, "the cache synced", c.WaitForCacheSync(l.patience()), true)
	return c
}

func (l *lab) startCache() cache.Cache {
	return l.start(l.newCache(cache.Options{}, informerdcache.Options{}))
}

func (l *lab) patience() context.Context {
	ctx, cancel := context.WithTimeout(l.t.Context(), rig.Patience)
	l.t.Cleanup(cancel)
	return ctx
}

func (l *lab) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: l.namespace, Name: name}
}

func (l *lab) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: l.namespace, Name: name}
}

// write creates or replaces a ConfigMap. Its label `tier` is set unless that is empty.
func (l *lab) write(name, value, tier string) *corev1.ConfigMap {
	l.t.Helper()
	object := &corev1.ConfigMap{ObjectMeta: l.meta(name), Data: map[string]string{"value": value}}
	if tier != "" {
		object.Labels = map[string]string{"tier": tier}
	}
	err := l.api.Update(l.t.Context(), object)
	if client.IgnoreNotFound(err) == nil && err != nil {
		err = l.api.Create(l.t.Context(), object)
	}
	rig.Check(l.t, err)
	return object
}

func (l *lab) delete(name string) {
	l.t.Helper()
	rig.Check(l.t, client.IgnoreNotFound(l.api.Delete(l.t.Context(), &corev1.ConfigMap{ObjectMeta: l.meta(name)})))
}

// value reads a ConfigMap from a cache.
func (l *lab) value(c cache.Cache, name string) string {
	l.t.Helper()
	var object corev1.ConfigMap
	rig.Check(l.t, c.Get(l.patience(), l.key(name), &object))
	return object.Data["value"]
}

// list returns the ConfigMaps that a cache lists, described and sorted.
func (l *lab) list(c cache.Cache, opts ...client.ListOption) []string {
	l.t.Helper()
	var list corev1.ConfigMapList
	rig.Check(l.t, c.List(l.patience(), &list, opts...))
	var lines []string
	for _, item := range list.Items {
		lines = append(lines, describe(&item))
	}
	slices.Sort(lines)
	return lines
}

func (l *lab) caches() []*pb.CacheStatus {
	status, err := l.client.Status(l.patience())
	rig.Check(l.t, err)
	return status.Caches
}

func (l *lab) informer(c cache.Cache, object client.Object) cache.Informer {
	informer, err := c.GetInformer(l.patience(), object)
	rig.Check(l.t, err)
	return informer
}

// record adds a handler that writes a line for each call.
func (l *lab) record(c cache.Cache, object client.Object) *journal {
	calls := &journal{}
	registration, err := l.informer(c, object).AddEventHandler(recorder(calls))
	rig.Check(l.t, err)
	rig.Eventually(l.t, "the handler has synced", registration.HasSynced)
	return calls
}

func recorder(calls *journal) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { calls.add("add " + describe(object)) },
		UpdateFunc: func(old, object any) { calls.add("update " + describe(old) + " to " + describe(object)) },
		DeleteFunc: func(object any) { calls.add("delete " + describe(object)) },
	}
}

func describe(object any) string {
	switch o := object.(type) {
	case *corev1.ConfigMap:
		return o.Name + "=" + o.Data["value"]
	case toolscache.DeletedFinalStateUnknown:
		last := o.Obj.(client.Object)
		owner := ""
		if ref := metav1.GetControllerOf(last); ref != nil {
			owner = ref.Name
		}
		return fmt.Sprintf("tombstone %s tier=%s owner=%s", last.GetName(), last.GetLabels()["tier"], owner)
	default:
		return object.(client.Object).GetName()
	}
}

func byValue(object client.Object) []string {
	return []string{object.(*corev1.ConfigMap).Data["value"]}
}
