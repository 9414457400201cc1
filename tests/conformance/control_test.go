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

// awaitQueue waits until the status of the sidecar's only queue satisfies a condition, and returns it.
func (w *world) awaitQueue(what string, holds func(*pb.QueueStatus) bool) *pb.QueueStatus {
	w.t.Helper()
	client := w.client()
	ctx, cancel := context.WithTimeout(w.t.Context(), 2*rig.Patience)
	defer cancel()
	var queues []*pb.QueueStatus
	met := false
	defer func() {
		if !met {
			w.t.Logf("the last status: %v", queues)
		}
	}()
	rig.Eventually(w.t, what, func() bool {
		status, err := client.Status(ctx)
		rig.Check(w.t, err)
		queues = status.Queues
		met = len(queues) == 1 && holds(queues[0])
		return met
	})
	return queues[0]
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

func (d *driver) cancelled(name string) {
	d.t.Helper()
	l := d.next()
	d.require(l.Cancelled == name, "cancelled "+name, l)
}

func (d *driver) leading(want bool) {
	d.t.Helper()
	l := d.next()
	d.require(l.Leading != nil && *l.Leading == want, fmt.Sprint("leading ", want), l)
}

// deposed requires that an item is cancelled and that the worker stops leading, in either order.
func (d *driver) deposed(name string) {
	d.t.Helper()
	first, second := d.next(), d.next()
	if first.Leading != nil {
		first, second = second, first
	}
	d.require(first.Cancelled == name, "cancelled "+name, first)
	d.require(second.Leading != nil && !*second.Leading, "leading false", second)
}

// stop stops a controller that has no item in flight, and returns what its leadership callback said
// before the loop returned. The loop may return before the driver has printed "stopping".
func (d *driver) stop() (leading []bool) {
	d.t.Helper()
	d.send(fields{"op": "stop"})
	for {
		switch l := d.next(); {
		case l.Stopped:
			return leading
		case l.Leading != nil:
			leading = append(leading, *l.Leading)
		default:
			d.require(l.Stopping, "a clean stop", l)
		}
	}
}

func controllerReportsOutcomes(w *world) {
	a := whole(w.configMap("a", "web"))
	w.serve()
	d := w.driver(w.unix)
	d.begin("control", w.join(nil))
	rig.Equal(w.t, "the first item", d.item("a").withoutTriggers(), item{Namespace: w.namespace, Name: "a", Attempt: 1, Object: a})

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
	rig.Equal(w.t, "an item with no object", d.item("b").withoutTriggers(), item{Namespace: w.namespace, Name: "b", Attempt: 1, Absent: "NOT_FOUND"})
}

func controllerFollowsSources(w *world) {
	owner := whole(w.configMap("owner", "web"))
	w.configMap("named", "web")
	w.create("configmaps", "{metadata: {name: user, labels: {tier: web}}, data: {secret: shared}}")
	w.serve()
	secrets := func(more fields) fields { return with(fields{"resource": "secrets", "namespace": w.namespace}, more) }
	d := w.driver(w.unix)
	d.begin("control", w.join(fields{
		"callbacks": true,
		"lease":     fields{"namespace": w.namespace, "name": "leader"},
		"owns":      []fields{{"resource": "secrets", "cached_scope": true, "changed": []string{".data"}}},
		"watches": []fields{
			{"source": secrets(nil), "by_path": fields{"name": ".metadata.labels.primary", "namespace": ".metadata.labels.home"}},
			{"source": secrets(nil), "by_index": fields{"index": ".data.secret", "value": ".metadata.labels.alias", "all_namespaces": true}},
			{"source": secrets(fields{"field_selector": "metadata.name=trigger"}), "key": fields{"namespace": w.namespace, "name": "fixed"}},
		},
	}))
	d.leading(true)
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
	rig.Equal(w.t, "the callback's calls at a stop", d.stop(), []bool{false})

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
	queue := w.awaitQueue("the last outcome has arrived, and the new key waits for another worker", func(q *pb.QueueStatus) bool {
		return q.Workers == 0 && q.Depth == 1 && failedWith(q, "last words")
	})
	rig.Equal(w.t, "keys with errors, of which a lost key would be one", len(queue.LastErrors), 1)
}

func controllerTakesEveryOption(w *world) {
	w.create("configmaps", "{metadata: {name: selecting, labels: {tier: web}}, data: {selector: role=database}}")
	w.create("configmaps", "metadata: {name: selected, labels: {tier: web, role: frontend}}")
	w.create("configmaps", "{metadata: {name: user, labels: {tier: web}}, data: {first: one, second: two}}")
	w.configMap("other", "db")
	w.serve()
	secrets := fields{"resource": "secrets", "namespace": w.namespace}
	d := w.driver(w.unix)
	d.begin("control", w.join(fields{
		"primary":  w.configMaps(fields{"label_selector": fields{"matchLabels": fields{"tier": "web"}}}),
		"debounce": 0.05,
		"backoff":  fields{"initial": 0.25, "max": 90},
		"owns":     []fields{{"resource": "unicorns.example.com", "namespace": w.namespace, "optional": true}},
		"watches": []fields{
			{"source": secrets, "by_selector": fields{"in_primary": ".data.selector"}},
			{"source": secrets, "by_selector": fields{"in_source": ".metadata.annotations.selects", "all_namespaces": true}},
			{"source": secrets, "by_index": fields{"index": []string{".data.first", ".data.second"}}},
		},
	}))
	d.succeed("selected", "selecting", "user")

	queue := w.awaitQueue("the queue is idle", idle)
	definition := queue.GetDefinition()
	rig.Equal(w.t, "debounce", definition.GetDebounce().AsDuration(), 50*time.Millisecond)
	rig.Equal(w.t, "backoff.initial", definition.GetBackoff().GetInitial().AsDuration(), 250*time.Millisecond)
	rig.Equal(w.t, "backoff.max", definition.GetBackoff().GetMax().AsDuration(), 90*time.Second)
	rig.Equal(w.t, "all_namespaces", slices.ContainsFunc(definition.Watches, func(m *pb.Mapping) bool {
		return m.GetBySelector().GetAllNamespaces()
	}), true)
	rig.Equal(w.t, "the optional source is absent", queue.Sources[1].Absent, true)

	wakes := func(primary, source, metadata string) {
		w.t.Helper()
		secret := w.create("secrets", "metadata: "+metadata)
		item := d.item(primary)
		rig.Equal(w.t, "triggers", item.Triggers, []trigger{{"ADDED", source, "v1/secrets", w.namespace, secret.GetName()}})
		rig.Equal(w.t, "more_triggers", item.MoreTriggers, false)
		d.done(primary, nil)
		w.awaitQueue("the queue is idle", idle)
	}
	wakes("selected", "watches[1]", "{name: chooser, annotations: {selects: role=frontend}}")
	wakes("user", "watches[2]", "{name: one}")
	wakes("user", "watches[2]", "{name: two}")
	wakes("selecting", "watches[0]", "{name: chosen, labels: {role: database}}")

	// While the key is in flight, its triggers pile up.
	w.setCount("selecting", 1)
	rig.Equal(w.t, "triggers", d.item("selecting").Triggers, []trigger{{"MODIFIED", "primary", "v1/configmaps", w.namespace, "selecting"}})
	const many = 9
	for i := range many {
		w.create("secrets", fmt.Sprintf("metadata: {name: chosen-%d, labels: {role: database}}", i))
	}
	w.awaitQueue("every change has reached the queue", func(q *pb.QueueStatus) bool { return q.Sources[2].KeysMade == 1+many })
	d.done("selecting", nil)
	crowded := d.item("selecting")
	rig.Equal(w.t, "the number of triggers", len(crowded.Triggers), 8)
	rig.Equal(w.t, "more_triggers", crowded.MoreTriggers, true)
}

func logsAreEscaped(w *world) {
	const name = "key\nFORGED\x1b[31mRED"
	w.create("secrets", fmt.Sprintf("metadata: {name: pointer, annotations: {primary: %q}}", name))
	w.serve()
	d := w.driver(w.unix)
	d.begin("control", w.join(fields{"watches": []fields{{
		"source":  fields{"resource": "secrets", "namespace": w.namespace},
		"by_path": fields{"name": ".metadata.annotations.primary"},
	}}}))
	d.item(name)
	d.done(name, fields{"error": "error\nFORGED\x1b[31mRED last-words"})
	d.item(name)
	log := d.Logged(w.t, `(?s).*last-words.*`)
	if strings.Contains(log, "\nFORGED") || strings.Contains(log, "\x1b[31mRED") {
		w.t.Fatalf("the log has raw control characters: %q", log)
	}
}
