package controllerruntime

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	informerdcache "informerd/client/controller-runtime"
	"informerd/tests/rig"
)

// forgetful keeps one body, so that nearly every read has to fetch.
var forgetful = informerdcache.Options{RecentBytes: 1}

func TestHandlersGetWhatTheStockCacheGivesThem(t *testing.T) {
	t.Parallel()
	// A configured cache is wider than the selector, and one on demand has the selector itself.
	for name, args := range map[string][]string{"configured": {"--cache", "configmaps"}, "on demand": nil} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.write("early", "1", "web")
			l.serve(args...)
			opts := cache.Options{
				DefaultNamespaces:    map[string]cache.Config{l.namespace: {}},
				DefaultLabelSelector: labels.SelectorFromSet(labels.Set{"tier": "web"}),
			}
			stock, err := cache.New(l.config, opts)
			rig.Check(t, err)
			var journals []*journal
			for _, c := range []cache.Cache{stock, l.newCache(opts, forgetful)} {
				calls := &journal{}
				// This one is added before the start.
				_, err := l.informer(c, &corev1.ConfigMap{}).AddEventHandler(recorder(calls))
				rig.Check(t, err)
				journals = append(journals, calls, l.record(l.start(c), &corev1.ConfigMap{}))
			}
			expect := func(line string) {
				t.Helper()
				for _, calls := range journals {
					calls.expect(t, line)
				}
			}
			expect("add early=1")
			l.write("a", "1", "web")
			expect("add a=1")
			l.write("early", "2", "web")
			expect("update early=1 to early=2")
			l.write("a", "2", "db")
			expect("delete a=1")
			l.write("a", "3", "web")
			expect("add a=3")
			l.delete("a")
			expect("delete a=3")
			rig.Equal(t, "watchers in informerd", l.caches()[0].Watchers, 1)
		})
	}
}

func TestHandlersAndIndexesShareOneStreamAndOneDecoding(t *testing.T) {
	t.Parallel()
	l := newLab(t).serve()
	l.write("a", "1", "")
	var decodings atomic.Int64
	count := func(object any) (any, error) {
		decodings.Add(1)
		return object, nil
	}
	c := l.newCache(cache.Options{DefaultTransform: count}, informerdcache.Options{})
	rig.Check(t, c.IndexField(t.Context(), &corev1.ConfigMap{}, "value", byValue))
	first := l.record(l.start(c), &corev1.ConfigMap{})
	rig.Equal(t, "decodings for a handler and an index", decodings.Load(), 1)
	second := l.record(c, &corev1.ConfigMap{})

	decodings.Store(0)
	l.write("b", "2", "")
	first.expect(t, "add a=1", "add b=2")
	second.expect(t, "add a=1", "add b=2")
	rig.Equal(t, "the lookup", l.list(c, client.MatchingFields{"value": "2"}), []string{"b=2"})
	rig.Equal(t, "the value", l.value(c, "b"), "2")
	rig.Equal(t, "decodings for an event and its reads", decodings.Load(), 1)
	watchers := func(count uint32) func() bool {
		return func() bool { return l.caches()[0].Watchers == count }
	}
	rig.Eventually(t, "informerd has one watcher", watchers(1))

	rig.Check(t, c.RemoveInformer(t.Context(), &corev1.ConfigMap{}))
	rig.Eventually(t, "informerd has no watcher", watchers(0))
}

func TestAResyncGoesOnlyToTheHandlerThatAskedAndEndsWithIt(t *testing.T) {
	t.Parallel()
	l := newLab(t).serve()
	l.write("a", "1", "")
	c := l.startCache()
	quiet := l.record(c, &corev1.ConfigMap{})
	informer := l.informer(c, &corev1.ConfigMap{})
	calls := &journal{}
	registration, err := informer.AddEventHandlerWithResyncPeriod(recorder(calls), time.Second)
	rig.Check(t, err)
	calls.expect(t, "add a=1", "update a=1 to a=1", "update a=1 to a=1")

	rig.Check(t, informer.RemoveEventHandler(registration))
	rig.Check(t, informer.RemoveEventHandler(registration))
	l.write("b", "1", "")
	quiet.expect(t, "add a=1", "add b=1")
	rig.Equal(t, "calls after the removal", len(calls.with("b=1")), 0)
}

func TestSyncPeriodSetsTheDefaultResync(t *testing.T) {
	t.Parallel()
	l := newLab(t).serve()
	l.write("a", "1", "")
	c := l.start(l.newCache(cache.Options{SyncPeriod: new(time.Second)}, informerdcache.Options{}))
	l.record(c, &corev1.ConfigMap{}).expect(t, "add a=1", "update a=1 to a=1")
}

func TestABlockedHandlerDelaysNoOneAndThenSeesEachObjectInOrder(t *testing.T) {
	t.Parallel()
	// More objects than a handler is given at once.
	const objects = 100
	l := newLab(t).serve()
	for n := range objects {
		l.write(fmt.Sprint("n", n), "1", "")
	}
	c := l.startCache()
	gate := make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	defer open()
	calls := &journal{}
	blocked := toolscache.FilteringResourceEventHandler{
		FilterFunc: func(any) bool { <-gate; return true },
		Handler:    recorder(calls),
	}
	registration, err := l.informer(c, &corev1.ConfigMap{}).AddEventHandler(blocked)
	rig.Check(t, err)

	for n := range objects {
		l.write(fmt.Sprint("n", n), "2", "")
	}
	l.write("last", "1", "")
	rig.Eventually(t, "reads go on", func() bool { return len(l.list(c)) == objects+1 })
	rig.Equal(t, "the blocked handler has synced", registration.HasSynced(), false)

	open()
	rig.Eventually(t, "the handler has caught up", func() bool { return len(calls.with("last")) > 0 })
	rig.Eventually(t, "the handler has synced", registration.HasSynced)
	for n := range objects {
		name := fmt.Sprintf("n%d=", n)
		rig.Equal(t, "calls", calls.with(" "+name), []string{"add " + name + "1", "update " + name + "1 to " + name + "2"})
	}
}

func TestAReadIsNeverOlderThanAnEventOrAnEarlierRead(t *testing.T) {
	t.Parallel()
	const rounds, objects = 40, 5
	l := newLab(t).serve()
	c := l.newCache(cache.Options{}, forgetful)
	everyone := func(client.Object) []string { return []string{"all"} }
	rig.Check(t, c.IndexField(t.Context(), &corev1.ConfigMap{}, "group", everyone))
	l.start(c)

	// The handler notes each version that it meets, by event or by read.
	ctx := l.patience()
	highest := map[string]int{}
	var events atomic.Int64
	meet := func(how string, object *corev1.ConfigMap) {
		round, err := strconv.Atoi(object.Data["value"])
		if err != nil || how != "event" && round < highest[object.Name] {
			t.Errorf("a %s gave %s after round %d", how, describe(object), highest[object.Name])
		}
		highest[object.Name] = max(highest[object.Name], round)
	}
	check := func(object any) {
		defer events.Add(1)
		meet("event", object.(*corev1.ConfigMap))
		var one corev1.ConfigMap
		var all corev1.ConfigMapList
		if err := c.Get(ctx, client.ObjectKeyFromObject(object.(client.Object)), &one); err != nil {
			t.Error(err)
		}
		meet("Get", &one)
		if err := c.List(ctx, &all, client.MatchingFields{"group": "all"}); err != nil || len(all.Items) < len(highest) {
			t.Errorf("a lookup gave %d of %d objects: %v", len(all.Items), len(highest), err)
		}
		for _, item := range all.Items {
			meet("lookup", &item)
		}
	}
	_, err := l.informer(c, &corev1.ConfigMap{}).AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    check,
		UpdateFunc: func(_, object any) { check(object) },
	})
	rig.Check(t, err)
	for n := range rounds * objects {
		l.write(fmt.Sprint("n", n%objects), strconv.Itoa(n/objects), "")
	}
	rig.Eventually(t, "every event has come", func() bool { return events.Load() == rounds*objects })
}
