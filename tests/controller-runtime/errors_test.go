package controllerruntime

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	informerdcache "informerd/client/controller-runtime"
	"informerd/tests/rig"
)

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func TestOptionsThatCannotBeHonouredAreErrors(t *testing.T) {
	t.Parallel()
	config := rig.Connect(t).Config
	noBookmarks := map[string]cache.Config{"a": {EnableWatchBookmarks: new(false)}}
	for _, c := range []struct {
		opts cache.Options
		want string
	}{
		{cache.Options{DefaultEnableWatchBookmarks: new(false)}, "EnableWatchBookmarks"},
		{cache.Options{DefaultNamespaces: noBookmarks}, "EnableWatchBookmarks"},
		{cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.Pod{}: {Namespaces: noBookmarks}}}, "EnableWatchBookmarks"},
		{cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.Node{}: {Namespaces: noBookmarks}}}, "not namespaced"},
	} {
		_, err := informerdcache.New(config, c.opts)
		wantError(t, err, c.want)
	}
	_, err := informerdcache.NewFunc(nil, informerdcache.Options{RecentBytes: -1})(config, cache.Options{})
	wantError(t, err, "RecentBytes")
	kindless := []client.Object{&unstructured.Unstructured{}}
	_, err = informerdcache.NewFunc(nil, informerdcache.Options{Fallback: kindless})(config, cache.Options{})
	wantError(t, err, "Fallback")
	config.Impersonate = rest.ImpersonationConfig{UserName: "someone"}
	_, err = informerdcache.New(config, cache.Options{})
	wantError(t, err, "impersonates")
}

func TestReadsFailAsThoseOfTheStockCacheDo(t *testing.T) {
	t.Parallel()
	l := newLab(t).serve()
	l.write("a", "1", "web")
	opts := cache.Options{DefaultNamespaces: map[string]cache.Config{l.namespace: {}}}
	stock, err := cache.New(l.config, opts)
	rig.Check(t, err)
	unknown := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "nowhere.example/v1", "kind": "Nothing"}}

	for _, c := range []cache.Cache{stock, l.newCache(opts, informerdcache.Options{})} {
		ctx := l.patience()
		_, notStarted := errors.AsType[*cache.ErrCacheNotStarted](c.Get(ctx, l.key("a"), &corev1.ConfigMap{}))
		rig.Equal(t, "not started", notStarted, true)
		l.start(c)
		err := c.Get(ctx, l.key("absent"), &corev1.ConfigMap{})
		rig.Equal(t, "not found", apierrors.IsNotFound(err), true)
		wantError(t, err, `ConfigMap "absent" not found`)
		rig.Equal(t, "no such kind", meta.IsNoMatchError(c.Get(ctx, l.key("a"), unknown)), true)
		wantError(t, c.Get(ctx, client.ObjectKey{Namespace: "other", Name: "a"}, &corev1.ConfigMap{}), "unknown namespace")
		wantError(t, c.List(ctx, &corev1.ConfigMapList{}, client.MatchingFields{"value": "1"}), "Index with name field:value does not exist")
		rig.Check(t, c.IndexField(ctx, &corev1.ConfigMap{}, "value", byValue))
		wantError(t, c.IndexField(ctx, &corev1.ConfigMap{}, "value", byValue), "indexer conflict")
		rig.Equal(t, "a late index", l.list(c, client.MatchingFields{"value": "1"}), []string{"a=1"})
		rig.Equal(t, "a selector of nothing", l.list(c, client.MatchingLabelsSelector{Selector: labels.Nothing()}), nil)
	}
}

func TestWithoutInformerdAReadTimesOutAndNamesTheCause(t *testing.T) {
	t.Parallel()
	l := newLab(t).serve()
	l.write("a", "1", "")
	c := l.startCache()
	l.informer(c, &corev1.ConfigMap{})
	// An object that was made after the sync shows that the watch is open, and will be cut.
	l.write("b", "1", "")
	rig.Eventually(t, "the watch is open", func() bool { return c.Get(l.patience(), l.key("b"), &corev1.ConfigMap{}) == nil })
	l.kill()

	pods, err := c.GetInformer(t.Context(), &corev1.Pod{}, cache.BlockUntilSynced(false))
	rig.Check(t, err)
	rig.Eventually(t, "a timeout names the cause", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		err := c.Get(ctx, l.key("a"), &corev1.ConfigMap{})
		rig.Equal(t, "a timeout", apierrors.IsTimeout(err), true)
		return strings.Contains(err.Error(), "v1/ConfigMap: informerd: ")
	})
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	err = c.List(ctx, &corev1.ServiceList{})
	rig.Equal(t, "a first read names the variable", strings.Contains(err.Error(), "INFORMERD_ADDRESS"), true)
	rig.Equal(t, "pods have synced", pods.HasSynced(), false)
	l.serve()
	rig.Eventually(t, "pods have synced", pods.HasSynced)
}

func TestAnObjectThatCannotBeDecodedSpoilsOnlyItsOwnReads(t *testing.T) {
	t.Parallel()
	l := newLab(t).serve()
	l.write("bad", "refuse", "")
	l.write("good", "1", "")
	refuse := func(object any) (any, error) {
		if byValue(object.(client.Object))[0] == "refuse" {
			return nil, errors.New("refused")
		}
		return object, nil
	}
	c := l.start(l.newCache(cache.Options{DefaultTransform: refuse}, informerdcache.Options{}))
	calls := l.record(c, &corev1.ConfigMap{})
	calls.expect(t, "add good=1")
	wantError(t, c.Get(l.patience(), l.key("bad"), &corev1.ConfigMap{}), `/bad": transform: refused`)
	l.write("bad", "2", "")
	calls.expect(t, "add bad=2")
}
