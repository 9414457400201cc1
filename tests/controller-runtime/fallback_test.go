package controllerruntime

import (
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	informerdcache "informerd/client/controller-runtime"
	"informerd/tests/rig"
)

// fallbacks returns a function that counts the fallbacks logged from now on. The tests that use it are
// not parallel, since the log is shared.
func fallbacks(parts ...string) func() int {
	parts = append(parts, "Using controller-runtime's own cache")
	before := len(logged.with(parts...))
	return func() int { return len(logged.with(parts...)) - before }
}

func TestAnUnnamedSecretFallsBackWithOneLogLine(t *testing.T) {
	l := newLab(t).serve()
	lines := fallbacks("v1/Secret", "--cache secrets")
	both := map[string]cache.Config{l.namespace: {}, l.newNamespace(): {}}
	c := l.start(l.newCache(cache.Options{DefaultNamespaces: both}, informerdcache.Options{}))
	calls := l.record(c, &corev1.Secret{})
	byType := func(object client.Object) []string { return []string{string(object.(*corev1.Secret).Type)} }
	rig.Check(t, c.IndexField(t.Context(), &corev1.Secret{}, "type", byType))

	secret := &corev1.Secret{ObjectMeta: l.meta("key"), StringData: map[string]string{"a": "b"}}
	rig.Check(t, l.api.Create(t.Context(), secret))
	calls.expect(t, "add key")
	var list corev1.SecretList
	rig.Check(t, c.List(l.patience(), &list, client.MatchingFields{"type": "Opaque"}))
	rig.Equal(t, "the data", string(list.Items[0].Data["a"]), "b")
	rig.Check(t, l.api.Delete(t.Context(), secret))
	calls.expect(t, "delete key")
	rig.Equal(t, "log lines", lines(), 1)
	rig.Equal(t, "caches in informerd", len(l.caches()), 0)
}

func TestANamedKindNeedsNoInformerd(t *testing.T) {
	l := newLab(t)
	lines := fallbacks("v1/ConfigMap", "Fallback")
	l.write("a", "1", "web")
	l.write("b", "1", "")
	opts := cache.Options{DefaultLabelSelector: labels.SelectorFromSet(labels.Set{"tier": "web"})}
	c := l.start(l.newCache(opts, informerdcache.Options{Fallback: []client.Object{&corev1.ConfigMap{}}}))
	rig.Equal(t, "the list", l.list(c), []string{"a=1"})
	rig.Equal(t, "log lines", lines(), 1)
}

func TestAnUpdateNeverErasesWhatInformerdDrops(t *testing.T) {
	for cacheConfig, wanted := range map[string]int{
		"drop: [.metadata.managedFields]": 0,
		"drop: [.data]":                   1,
		"metadataOnly: true":              1,
	} {
		t.Run(cacheConfig, func(t *testing.T) {
			l := newLab(t)
			l.write("a", "1", "")
			lines := fallbacks("v1/ConfigMap")
			path := filepath.Join(t.TempDir(), "config.yaml")
			l.serve("--config", rig.WriteFile(t, path, "caches: [{resource: configmaps, "+cacheConfig+"}]"))

			var object corev1.ConfigMap
			rig.Check(t, l.startCache().Get(l.patience(), l.key("a"), &object))
			object.Labels = map[string]string{"touched": "yes"}
			rig.Check(t, l.api.Update(t.Context(), &object))
			rig.Equal(t, "the stored value", describe(&object), "a=1")
			rig.Equal(t, "managedFields are kept", len(object.ManagedFields) > 0, true)
			rig.Equal(t, "fallbacks", lines(), wanted)
		})
	}
}

func TestAKindFallsBackOnceInformerdTrimsIt(t *testing.T) {
	l := newLab(t)
	l.write("a", "1", "")
	l.write("b", "1", "")
	lines := fallbacks("v1/ConfigMap", ".data")
	path := rig.WriteFile(t, filepath.Join(t.TempDir(), "config.yaml"), "caches: [{resource: configmaps}]")
	c := l.serve("--config", path).start(l.newCache(cache.Options{}, forgetful))
	calls := l.record(c, &corev1.ConfigMap{})
	calls.expect(t, "add a=1", "add b=1")

	l.kill()
	l.delete("b")
	l.serve("--config", rig.WriteFile(t, path, "caches: [{resource: configmaps, drop: [.data]}]"))
	rig.Equal(t, "a read meanwhile", l.value(c, "a"), "1")
	rig.Eventually(t, "the delete comes", func() bool { return len(calls.with("delete tombstone b")) == 1 })
	l.write("a", "2", "")
	rig.Eventually(t, "the update comes", func() bool { return len(calls.with("update a=1 to a=2")) == 1 })
	rig.Equal(t, "the list", l.list(c), []string{"a=2"})
	rig.Equal(t, "log lines", lines(), 1)
}

func TestAHandlerNeverGetsATrimmedObjectFromAnEvent(t *testing.T) {
	l := newLab(t)
	lines := fallbacks("v1/ConfigMap", ".data")
	path := rig.WriteFile(t, filepath.Join(t.TempDir(), "config.yaml"), "caches: [{resource: configmaps, drop: [.data]}]")
	calls := l.record(l.serve("--config", path).startCache(), &corev1.ConfigMap{})
	l.write("a", "1", "")
	calls.expect(t, "add a=1")
	rig.Equal(t, "log lines", lines(), 1)
}
