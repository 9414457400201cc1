package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "informerd/client/go/informerdv1"
	"informerd/tests/rig"
)

// join defines the queue q over the world's ConfigMaps whose tier is web.
func (w *world) join(more fields) fields {
	return with(fields{"queue": "q", "primary": w.configMaps(fields{"label_selector": "tier=web"})}, more)
}

// awaitQueue waits until the status of the sidecar's only queue satisfies a condition.
func (w *world) awaitQueue(what string, holds func(*pb.QueueStatus) bool) {
	w.t.Helper()
	client := w.client()
	ctx, cancel := context.WithTimeout(w.t.Context(), 2*rig.Patience)
	defer cancel()
	rig.Eventually(w.t, what, func() bool {
		status, err := client.Status(ctx)
		rig.Check(w.t, err)
		return len(status.Queues) == 1 && holds(status.Queues[0])
	})
}

func idle(q *pb.QueueStatus) bool { return q.Depth+q.InFlight+q.Delayed+q.AwaitingWrites == 0 }

func failedWith(q *pb.QueueStatus, text string) bool {
	return len(q.LastErrors) > 0 && strings.Contains(q.LastErrors[0].Error, text)
}

func (d *driver) anyItem() *item {
	d.t.Helper()
	l := d.next()
	d.require(l.Item != nil, "an item", l)
	return l.Item
}

func (d *driver) item(name string) *item {
	d.t.Helper()
	item := d.anyItem()
	rig.Equal(d.t, "the item's name", item.Name, name)
	return item
}

func (d *driver) done(name string, outcome fields) {
	d.t.Helper()
	d.send(with(fields{"op": "done", "name": name}, outcome))
}

// succeed finishes an item for each of these sorted names, which may come in any order.
func (d *driver) succeed(names ...string) {
	d.t.Helper()
	var got []string
	for range names {
		name := d.anyItem().Name
		d.done(name, nil)
		got = append(got, name)
	}
	slices.Sort(got)
	rig.Equal(d.t, "items", got, names)
}

func controllerReportsOutcomes(w *world) {
	a := whole(w.configMap("a", "web"))
	w.serve()
	d := w.driver(w.unix)
	d.begin("control", w.join(nil))
	rig.Equal(w.t, "the first item", d.item("a"), &item{Namespace: w.namespace, Name: "a", Attempt: 1, Object: a})

	d.done("a", fields{"error": "try again"})
	rig.Equal(w.t, "the attempt after an error", d.item("a").Attempt, 2)
	d.done("a", fields{"error": ""})
	rig.Equal(w.t, "the attempt after an error with no text", d.item("a").Attempt, 3)

	asked := time.Now()
	d.done("a", fields{"requeue_after": 0.25})
	rig.Equal(w.t, "the attempt after a success", d.item("a").Attempt, 1)
	rig.Equal(w.t, "a requeue waits", time.Since(asked) >= 250*time.Millisecond, true)

	// Secrets are not a source of the queue, so only the noted write holds the key back.
	withheld := func(q *pb.QueueStatus) bool { return q.AwaitingWrites == 1 }
	w.relay.hold()
	secret := []fields{w.create("secrets", "metadata: {name: child}").Object}
	d.done("a", fields{"wrote": secret, "error": "failed after a write"})
	w.awaitQueue("the key waits for its write", withheld)
	d.silent("the cache lacks the write")
	w.relay.heal()
	d.item("a")

	d.done("a", fields{"deleted": secret, "requeue_after": 0.001})
	w.awaitQueue("the key waits for its delete", withheld)
	d.silent("the cache lacks the delete")
	w.delete("secrets/child")
	d.item("a")

	d.done("a", fields{"error": "give up", "terminal": true})
	w.awaitQueue("the key has failed for good", func(q *pb.QueueStatus) bool { return idle(q) && failedWith(q, "give up") })

	w.setLabel("a", "tier", "db")
	rig.Equal(w.t, "absence", d.item("a").Absent, "NOT_SELECTED")
	d.done("a", nil)
	w.configMap("b", "web")
	d.succeed("b")
	w.delete("configmaps/b")
	rig.Equal(w.t, "an item with no object", d.item("b"), &item{Namespace: w.namespace, Name: "b", Attempt: 1, Absent: "NOT_FOUND"})
}

func controllerFollowsSources(w *world) {
	owner := whole(w.configMap("owner", "web"))
	w.configMap("named", "web")
	w.create("configmaps", "{metadata: {name: user, labels: {tier: web}}, data: {secret: shared}}")
	w.serve()
	secrets := func(more fields) fields { return with(fields{"resource": "secrets", "namespace": w.namespace}, more) }
	d := w.driver(w.unix)
	d.begin("control", w.join(fields{
		"lease": fields{"namespace": w.namespace, "name": "leader"},
		"owns":  []fields{{"resource": "secrets", "cached_scope": true, "changed": []string{".data"}}},
		"watches": []fields{
			{"source": secrets(nil), "by_path": fields{"name": ".metadata.labels.primary", "namespace": ".metadata.labels.home"}},
			{"source": secrets(nil), "by_index": fields{"index": ".data.secret", "value": ".metadata.labels.alias", "all_namespaces": true}},
			{"source": secrets(fields{"field_selector": "metadata.name=trigger"}), "key": fields{"namespace": w.namespace, "name": "fixed"}},
		},
	}))
	d.succeed("fixed", "named", "owner", "user")
	w.cluster.Get(w.t, "/apis/coordination.k8s.io/v1/namespaces/"+w.namespace+"/leases/leader")

	w.create("secrets", fmt.Sprintf(
		"metadata: {name: child, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %q, controller: true}]}", owner.UID))
	d.succeed("owner")
	// This patch touches no path in `changed`. If it wrongly caused an item, that item would come
	// before the next expected one.
	w.cluster.Patch(w.t, w.path("secrets/child"), `{"metadata": {"labels": {"outside": "changed"}}}`)
	w.create("secrets", "metadata: {name: pointer, labels: {primary: named, home: "+w.namespace+"}}")
	d.succeed("named")
	w.create("secrets", "metadata: {name: referent, labels: {alias: shared}}")
	d.succeed("user")
	w.create("secrets", "metadata: {name: trigger}")
	d.succeed("fixed")

	second := w.driver(w.unix)
	second.begin("control", fields{"queue": "resyncs", "resync_period": 1, "primary": w.configMaps(fields{"field_selector": "metadata.name=user"})})
	second.succeed("user")
	second.succeed("user")
}

func controllerRejoinsAndStops(w *world) {
	for _, name := range []string{"a", "b", "c"} {
		w.configMap(name, "web")
	}
	d := w.driver(w.unix)
	d.begin("control", w.join(fields{"concurrency": 2}))
	d.silent("there is no sidecar")
	w.serve()
	first, second := d.anyItem().Name, d.anyItem().Name
	d.silent("two items are in flight")
	d.done(second, nil)
	third := d.anyItem().Name

	w.sidecar.Kill()
	rig.Equal(w.t, "cancelled handlers",
		map[string]bool{d.next().Cancelled: true, d.next().Cancelled: true}, map[string]bool{first: true, third: true})
	w.serve()
	d.succeed("a", "b", "c")

	w.setCount("a", 1)
	d.item("a")
	d.send(fields{"op": "stop"})
	stopping := d.next()
	d.require(stopping.Stopping, "stopping", stopping)
	d.silent("a handler is still at work")
	w.setCount("b", 1)
	d.silent("a stop starts no new item")
	d.done("a", fields{"error": "last words", "terminal": true})
	stopped := d.next()
	d.require(stopped.Stopped, "stopped", stopped)
	w.awaitQueue("the last outcome has arrived, and the new key waits for another worker", func(q *pb.QueueStatus) bool {
		return q.Workers == 0 && q.Depth == 1 && failedWith(q, "last words")
	})
}
