package controllerruntime

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	informerdcache "informerd/client/controller-runtime"
	informerd "informerd/client/go"
	"informerd/tests/rig"
)

func TestACutConnectionResumesWithExactlyWhatWasMissed(t *testing.T) {
	t.Parallel()
	l := newLab(t).serve()
	l.write("a", "1", "")
	l.write("b", "1", "")
	calls := l.record(l.startCache(), &corev1.ConfigMap{})
	l.write("c", "1", "")
	calls.expect(t, "add a=1", "add b=1", "add c=1")

	l.relay.lead("")
	l.write("a", "2", "")
	l.delete("b")
	l.relay.lead(l.serverAddress)
	calls.expect(t, "update a=1 to a=2", "delete b=1")
}

func TestAfterARestartEveryHandlerGetsEveryObjectAndTombstonesKeepTheirOwners(t *testing.T) {
	t.Parallel()
	l := newLab(t).serve()
	// The owner's kind is in the stock cache, which has no gap of its own.
	owner := &corev1.ServiceAccount{ObjectMeta: l.meta("boss")}
	rig.Check(t, l.api.Create(t.Context(), owner))
	owned := &corev1.ConfigMap{ObjectMeta: l.meta("owned")}
	owned.Labels = map[string]string{"tier": "web"}
	owned.OwnerReferences = append(owned.OwnerReferences, *metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ServiceAccount")))
	rig.Check(t, l.api.Create(t.Context(), owned))
	for _, name := range []string{"same", "changed", "reborn"} {
		l.write(name, "1", "")
	}
	c := l.newCache(cache.Options{}, informerdcache.Options{Fallback: []client.Object{&corev1.ServiceAccount{}}})
	rig.Check(t, c.IndexField(t.Context(), &corev1.ConfigMap{}, "value", byValue))
	calls := l.record(l.start(c), &corev1.ConfigMap{})
	calls.expect(t, "add owned=", "add same=1", "add changed=1", "add reborn=1")
	ownerCalls := l.record(c, &corev1.ServiceAccount{})
	ownerCalls.expect(t, "add boss")
	rig.Equal(t, "before", l.value(c, "changed"), "1")

	l.kill()
	l.delete("owned")
	l.delete("reborn")
	for _, name := range []string{"changed", "reborn", "new"} {
		l.write(name, "2", "")
	}
	// This has to wait for informerd.
	read := make(chan error, 1)
	go func() { read <- c.Get(t.Context(), l.key("same"), &corev1.ConfigMap{}) }()
	l.serve()

	calls.expect(t, "delete tombstone owned tier=web owner=boss", "delete tombstone reborn tier= owner=")
	for _, line := range []string{"add same=1", "add changed=2", "add reborn=2", "add new=2"} {
		rig.Eventually(t, line, func() bool { return len(calls.with(line)) > 0 })
	}
	ownerCalls.expect(t, "add boss")
	rig.Check(t, <-read)
	rig.Equal(t, "after", l.value(c, "changed"), "2")
	rig.Equal(t, "the old value", l.list(c, client.MatchingFields{"value": "1"}), []string{"same=1"})
	rig.Equal(t, "the new value", l.list(c, client.MatchingFields{"value": "2"}), []string{"changed=2", "new=2", "reborn=2"})
}

func TestAReplicaThatIsBehindCannotTakeTheCacheBackInTime(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.write("a", "1", "")
	upstream, kubeconfig := l.upstreamRelay()
	behind := l.serve("--kubeconfig", kubeconfig, "--cache", "configmaps").serverAddress
	_, _, err := l.client.Get(l.patience(), informerd.Query{Resource: "configmaps", Namespace: l.namespace}, "a")
	rig.Check(t, err)
	upstream.lead("")

	failures := &journal{}
	onError := func(_ context.Context, _ *toolscache.Reflector, err error) { failures.add(err.Error()) }
	c := l.serve().start(l.newCache(cache.Options{DefaultWatchErrorHandler: onError}, forgetful))
	calls := l.record(c, &corev1.ConfigMap{})
	l.write("a", "2", "")
	// This pushes the body of `a` out of the operator.
	l.write("b", "1", "")
	calls.expect(t, "add a=1", "update a=1 to a=2", "add b=1")

	l.relay.lead(behind)
	var object corev1.ConfigMap
	read := make(chan error, 1)
	go func() { read <- c.Get(t.Context(), l.key("a"), &object) }()
	rig.Eventually(t, "the replica has refused", func() bool { return len(failures.with("does not hold that write")) > 0 })
	rig.Equal(t, "reads that returned", len(read), 0)

	upstream.lead(l.apiserver())
	rig.Check(t, <-read)
	rig.Equal(t, "the read", describe(&object), "a=2")
	// The replica resumes the stream, or resets it if it is slow to reach the token's version.
	l.write("c", "1", "")
	rig.Eventually(t, "the stream goes on", func() bool { return len(calls.with("c=1")) > 0 })
	rig.Equal(t, "calls with the old value", len(calls.with("a=1")), 0)
}

func TestAnotherReplicaResumesWithExactlyWhatWasMissed(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	other := l.serve("--cache", "configmaps").serverAddress
	replica, err := informerd.New(informerd.WithAddress(other))
	rig.Check(t, err)
	defer replica.Close()
	query := informerd.Query{Resource: "configmaps", Namespace: l.namespace}
	// The replica syncs before the first write, so its log has all of them.
	_, err = replica.List(l.patience(), query)
	rig.Check(t, err)

	calls := l.record(l.serve().startCache(), &corev1.ConfigMap{})
	l.write("a", "1", "")
	l.write("b", "1", "")
	calls.expect(t, "add a=1", "add b=1")

	l.kill()
	l.delete("b")
	query.MinResourceVersion = l.write("a", "2", "").ResourceVersion
	_, err = replica.List(l.patience(), query)
	rig.Check(t, err)
	l.relay.lead(other)
	calls.expect(t, "delete b=1", "update a=1 to a=2")
}

func TestAnOutageOfTheApiserverIsReportedAndReadsGoOn(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.write("a", "1", "")
	upstream, kubeconfig := l.upstreamRelay()
	failures := &journal{}
	onError := func(ctx context.Context, reflector *toolscache.Reflector, err error) {
		failures.add(reflector.TypeDescription() + ": " + err.Error())
	}
	c := l.serve("--kubeconfig", kubeconfig).start(l.newCache(cache.Options{DefaultWatchErrorHandler: onError}, forgetful))
	calls := l.record(c, &corev1.ConfigMap{})
	calls.expect(t, "add a=1")

	upstream.lead("")
	rig.Eventually(t, "the handler is told", func() bool { return len(failures.with("v1/ConfigMap", "out of touch")) > 0 })
	l.write("a", "2", "")
	rig.Equal(t, "the stale value", l.value(c, "a"), "1")
	upstream.lead(l.apiserver())
	calls.expect(t, "update a=1 to a=2")
}
