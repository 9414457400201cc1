package conformance

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"informerd/tests/rig"
)

// reads are the ops that answer once. They and watch share the common options.
var reads = []string{"get", "list", "get_by_index"}

// ask builds a request, for any op, that finds the ConfigMap of this name, if its tier is web.
func (w *world) ask(op, name string, more fields) fields {
	own := map[string]fields{
		"get":          {"name": name},
		"get_by_index": {"index": "label:tier", "values": []string{"web"}},
	}
	return with(w.configMaps(own[op]), more)
}

// found returns the objects of a read that succeeded.
func (d *driver) found(l line) []*object {
	d.t.Helper()
	d.require(l.Absent || l.State.ResourceVersion != "", "an answer with a state", l)
	if l.Object != nil {
		return []*object{l.Object}
	}
	return append([]*object(nil), l.Objects...)
}

func waitsForTheSidecar(w *world) {
	a := w.configMap("a", "web")
	d := w.driver(w.unix)
	d.begin("get", w.ask("get", "a", nil))
	d.silent("there is no sidecar")
	w.serve()
	rig.Equal(w.t, "get", d.found(d.next()), []*object{whole(a)})

	w.sidecar.Kill()
	overTCP := w.driver(w.tcp)
	overTCP.begin("list", w.configMaps(nil))
	overTCP.silent("there is no sidecar")
	w.serve()
	rig.Equal(w.t, "list", overTCP.found(overTCP.next()), []*object{whole(a)})

	rig.Check(w.t, d.input.Close())
	rig.Equal(w.t, "the exit code once the input has ended", d.Wait(w.t), 0)
}

func readsTakeEveryOption(w *world) {
	created := w.create("configmaps", `{metadata: {name: a, labels: {tier: web}}, data: {count: "0", text: "é \"<\\ 世界 \U0001F980\n"}}`)
	a := whole(created)
	w.serve()
	d := w.driver(w.unix)
	for _, op := range reads {
		read := func(more fields) []*object { return d.found(d.call(op, w.ask(op, "a", more))) }
		key := &object{a.Namespace, a.Name, a.UID, a.ResourceVersion, true, nil}
		rig.Equal(w.t, op, read(nil), []*object{a})
		rig.Equal(w.t, op+" as_struct", read(fields{"as_struct": true}), []*object{a})
		rig.Equal(w.t, op+" keys_only", read(fields{"keys_only": true}), []*object{key})
		rig.Equal(w.t, op+" label_selector", read(fields{"label_selector": "tier=db"}), nil)
		rig.Equal(w.t, op+" field_selector", read(fields{"field_selector": ".data.count=1"}), nil)

		projected := read(fields{"fields": []string{".data.count"}})
		rig.Equal(w.t, op+" fields: objects", len(projected), 1)
		rig.Equal(w.t, op+" fields: partial", projected[0].Partial, true)
		rig.Equal[any](w.t, op+" fields: data", projected[0].Body["data"], fields{"count": "0"})
	}

	b, c := whole(w.configMap("b", "db")), whole(w.configMap("c", "edge"))
	caughtUp := fields{"min_resource_version": c.ResourceVersion}
	byTier := with(caughtUp, fields{"index": "label:tier", "values": []string{"edge", "web"}})
	for _, each := range []struct {
		op      string
		request fields
		want    []*object
	}{{"list", caughtUp, []*object{a, b, c}}, {"get_by_index", byTier, []*object{a, c}}} {
		op, request := each.op, w.configMaps(each.request)
		all := d.call(op, request)
		rig.Equal(w.t, op, d.found(all), each.want)
		d.require(!all.Truncated && !all.State.Stale, "a whole and fresh answer", all)

		first := d.call(op, with(request, fields{"limit": 1}))
		rig.Equal(w.t, op+" limit", d.found(first), each.want[:1])
		d.require(first.Truncated, "truncated", first)

		delete(request, "namespace")
		delete(request, "min_resource_version")
		d.refused("FAILED_PRECONDITION", op, request)
		rig.Equal(w.t, op+" cached_scope", d.found(d.call(op, with(request, fields{"cached_scope": true}))), each.want)
	}
}

func readsTakeObjectsAndPaths(w *world) {
	a := whole(w.create("configmaps", "{metadata: {name: a, labels: {tier: web}}, data: {first: x}}"))
	b := whole(w.create("configmaps", "{metadata: {name: b, labels: {tier: db}}, data: {second: x}}"))
	w.serve()
	tierIs := func(operator string) fields {
		expression := fields{"key": "tier", "operator": operator, "values": []string{"web", "edge"}}
		return fields{"label_selector": fields{"matchExpressions": []fields{expression}}}
	}
	d := w.driver(w.unix)
	for _, op := range reads {
		rig.Equal(w.t, op+" In", d.found(d.call(op, w.ask(op, "a", tierIs("In")))), []*object{a})
		rig.Equal(w.t, op+" NotIn", slices.ContainsFunc(d.found(d.call(op, w.ask(op, "a", tierIs("NotIn")))),
			func(o *object) bool { return o.Name == "a" }), false)
	}
	byPaths := w.configMaps(fields{"index": []string{".data.first", ".data.second"}, "values": []string{"x"}})
	rig.Equal(w.t, "an index of several paths", d.found(d.call("get_by_index", byPaths)), []*object{a, b})

	d.begin("watch", w.configMaps(tierIs("NotIn")))
	d.event("ADDED", "b")
	d.event("SYNCED", "")
}

func readsAreFresh(w *world) {
	w.serve()
	d := w.driver(w.unix)
	rig.Equal(w.t, "an empty list", d.found(d.call("list", w.configMaps(nil))), nil)
	for _, op := range reads {
		w.relay.hold()
		a := whole(w.configMap("a", "web"))
		d.begin(op, w.ask(op, "a", fields{"min_resource_version": a.ResourceVersion}))
		d.silent("the cache lags behind min_resource_version")
		w.relay.heal()
		rig.Equal(w.t, op+" min_resource_version", d.found(d.next()), []*object{a})

		d.begin(op, w.ask(op, "a", fields{"gone_uid": a.UID}))
		d.silent("the object of gone_uid exists")
		w.delete("configmaps/a")
		rig.Equal(w.t, op+" gone_uid", d.found(d.next()), nil)
	}

	w.relay.sever()
	rig.Eventually(w.t, "answers are stale", func() bool { return d.call("list", w.configMaps(nil)).State.Stale })
	for _, op := range append(reads, "watch") {
		d.refused("UNAVAILABLE", op, w.ask(op, "a", fields{"max_staleness": 0.001}))
	}
	stale := d.call("list", w.configMaps(fields{"max_staleness": 600}))
	d.require(stale.State.Stale, "a stale answer within max_staleness", stale)
}

func errorsAreTyped(w *world) {
	w.serve()
	d := w.driver(w.unix)
	missing := d.call("get", w.ask("get", "a", nil))
	d.require(missing.Absent, "absent", missing)

	for _, op := range append(reads, "watch") {
		for _, malformed := range []fields{
			{"label_selector": "tier in ("},
			{"field_selector": "no.such.field=1"},
			{"fields": []string{".data["}},
			{"keys_only": true, "as_struct": true},
			{"min_resource_version": "not a version"},
		} {
			d.refused("INVALID_ARGUMENT", op, w.ask(op, "a", malformed))
		}
		// Neither of these says that the object is absent.
		d.refused("FAILED_PRECONDITION", op, w.ask(op, "a", fields{"resource": "unicorns"}))
		d.refused("FAILED_PRECONDITION", op, w.ask(op, "a", fields{"namespace": "default"}))
	}
	d.refused("INVALID_ARGUMENT", "get_by_index", w.ask("get_by_index", "a", fields{"index": "unknown"}))
	d.refused("INVALID_ARGUMENT", "watch", w.configMaps(fields{"resume_token": "not a token"}))

	// Informers and controllers give up on an error that a retry would not fix.
	unicorns := fields{"resource": "unicorns"}
	d.refused("FAILED_PRECONDITION", "inform", unicorns)
	d.refused("FAILED_PRECONDITION", "control", fields{"queue": "q", "primary": unicorns})
}

func largestObjectsArrive(w *world) {
	// The control character BEL always takes six bytes in JSON, so this one object exceeds gRPC's
	// default limit.
	const bells = 4<<20/6 + 1000
	large := whole(w.create("configmaps", fmt.Sprintf(`{metadata: {name: a}, data: {bells: "%s"}}`, strings.Repeat(`\a`, bells))))
	small := whole(w.configMap("b", "web"))
	w.serve()
	d := w.driver(w.tcp)
	got := d.call("get", w.ask("get", "a", nil))
	d.require(reflect.DeepEqual(got.Object, large), "the large object", got)
	got = d.call("list", w.configMaps(nil))
	d.require(reflect.DeepEqual(got.Objects, []*object{large, small}), "both messages of the list", got)
}
