package controllerruntime

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"informerd/tests/rig"
)

// forms returns an empty ConfigMap in each form: typed, unstructured and metadata.
func forms() []client.Object {
	all := []client.Object{&corev1.ConfigMap{}, &unstructured.Unstructured{}, &metav1.PartialObjectMetadata{}}
	for _, object := range all {
		object.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	}
	return all
}

func TestEachFormEqualsTheStockCachesAndAllComeFromOneCacheOfInformerd(t *testing.T) {
	t.Parallel()
	l := newLab(t).serve()
	l.write("a", "<1> & \u00e9", "web")
	opts := cache.Options{DefaultNamespaces: map[string]cache.Config{l.namespace: {}}}
	stock, err := cache.New(l.config, opts)
	rig.Check(t, err)
	read := func(c cache.Cache) []client.Object {
		l.start(c)
		objects := forms()
		for _, object := range objects {
			rig.Check(t, c.Get(l.patience(), l.key("a"), object))
		}
		return objects
	}
	rig.Equal(t, "the objects", read(l.newCache(opts, forgetful)), read(stock))
	rig.Eventually(t, "one cache has the three watchers", func() bool {
		caches := l.caches()
		return len(caches) == 1 && caches[0].Watchers == 3
	})
}

func TestEachFormHasATombstoneAfterARestart(t *testing.T) {
	t.Parallel()
	l := newLab(t).serve()
	l.write("a", "1", "web")
	c := l.startCache()
	var journals []*journal
	for _, object := range forms() {
		journals = append(journals, l.record(c, object))
	}
	l.kill()
	l.delete("a")
	l.serve()
	for _, calls := range journals {
		rig.Eventually(t, "the tombstone comes", func() bool { return len(calls.with("delete tombstone a tier=web")) == 1 })
	}
}
