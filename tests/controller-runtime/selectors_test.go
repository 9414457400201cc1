package controllerruntime

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"informerd/tests/rig"
)

func TestSelectorsNarrowWhatInformerdDownloads(t *testing.T) {
	t.Parallel()
	l := newLab(t).serve()
	l.write("a", "1", "web")
	l.write("b", "1", "web")
	l.write("c", "1", "db")
	selectors := cache.ByObject{
		Label: labels.SelectorFromSet(labels.Set{"tier": "web"}),
		Field: fields.OneTermNotEqualSelector("metadata.name", "b"),
	}
	c := l.start(l.newCache(cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.ConfigMap{}: selectors}}, forgetful))
	expect := func(objects ...string) {
		t.Helper()
		rig.Eventually(t, "the list is current", func() bool { return len(l.list(c)) == len(objects) })
		rig.Equal(t, "the list", l.list(c), objects)
		caches := l.caches()
		rig.Equal(t, "caches in informerd", len(caches), 1)
		rig.Equal(t, "objects in informerd", caches[0].Objects, uint64(len(objects)))
	}
	expect("a=1")
	l.write("c", "2", "web")
	expect("a=1", "c=2")

	l.kill()
	l.write("a", "2", "db")
	l.serve()
	expect("c=2")
}
