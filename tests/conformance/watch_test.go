package conformance

import (
	"context"
	"fmt"
	"time"

	informerd "informerd/client/go"
	"informerd/tests/rig"
)

func watchTakesEveryOption(w *world) {
	a := whole(w.configMap("a", "web"))
	other := whole(w.configMap("other", "db"))
	w.serve()
	request := fields{
		"resource": "configmaps", "cached_scope": true, "label_selector": "tier=web",
		"with_old": true, "changed": []string{".data.count"},
	}

	d := w.driver(w.unix)
	d.begin("watch", request)
	rig.Equal(w.t, "the snapshot", d.event("ADDED", "a").Object, a)
	d.event("SYNCED", "")
	relabelled := whole(w.setLabel("a", "outside", "changed"))
	counted := whole(w.setCount("a", 1))
	modified := d.event("MODIFIED", "a")
	rig.Equal(w.t, "the new version", modified.Object, counted)
	rig.Equal(w.t, "the old version", modified.OldObject, relabelled)
	request["resume_token"] = d.nextToken()
	d.Kill()

	w.setLabel("a", "tier", "db")
	w.configMap("b", "web")
	d = w.driver(w.unix)
	d.begin("watch", with(request, fields{"gone_uid": other.UID}))
	d.silent("the object of gone_uid exists")
	w.delete("configmaps/other")
	rig.Equal(w.t, "delete_reason", d.event("DELETED", "a").DeleteReason, "LEFT_SELECTOR")
	d.event("ADDED", "b")
	d.event("SYNCED", "")
	d.Kill()

	w.sidecar.Kill()
	w.serve()
	d = w.driver(w.unix)
	d.begin("watch", request)
	d.event("RESET", "")
	d.event("ADDED", "b")
	d.event("SYNCED", "")
	w.delete("configmaps/b")
	rig.Equal(w.t, "delete_reason", d.event("DELETED", "b").DeleteReason, "OBSERVED")
	d.Kill()

	d = w.driver(w.unix)
	began := time.Now()
	d.begin("watch", w.configMaps(fields{"skip_initial": true, "resync_period": 1, "keys_only": true}))
	d.event("SYNCED", "")
	rig.Equal(w.t, "the body with keys_only", d.event("RESYNC", "a").Object.Body, nil)
	rig.Equal(w.t, "a resync waits for its period", time.Since(began) >= time.Second, true)
}

// changes reads this many events of an informer, and returns the kinds and UIDs under each name
// in their order. The order across names may differ between libraries.
func (d *driver) changes(count int) map[string][]string {
	d.t.Helper()
	changes := map[string][]string{}
	for range count {
		l := d.next()
		d.require(l.Object != nil, "an event with an object", l)
		changes[l.name()] = append(changes[l.name()], l.Event, l.Object.UID)
	}
	return changes
}

func informerOutlivesTheSidecar(w *world) {
	uid := map[string]string{}
	want := map[string][]string{}
	for _, name := range []string{"deleted", "replaced", "same", "updated"} {
		uid[name] = whole(w.configMap(name, "web")).UID
		want[name] = []string{"add", uid[name]}
	}
	w.configMap("other", "db")
	w.serve()
	d := w.driver(w.tcp)
	d.begin("inform", w.configMaps(fields{"label_selector": "tier=web", "changed": []string{".data.count"}}))
	rig.Equal(w.t, "the first snapshot", d.changes(4), want)
	d.event("synced", "")

	live := whole(w.configMap("live", "web"))
	rig.Equal(w.t, "the added object", d.event("add", "live").Object, live)
	w.setLabel("live", "outside", "changed")
	live = whole(w.setCount("live", 1))
	rig.Equal(w.t, "the updated object", d.event("update", "live").Object, live)
	w.delete("configmaps/live")
	d.event("delete", "live")

	w.sidecar.Kill()
	w.delete("configmaps/deleted")
	w.delete("configmaps/replaced")
	replacement := whole(w.configMap("replaced", "web"))
	added := whole(w.configMap("added", "web"))
	w.setCount("updated", 1)
	w.serve()
	rig.Equal(w.t, "the differences", d.changes(5), map[string][]string{
		"added":    {"add", added.UID},
		"deleted":  {"delete", uid["deleted"]},
		"replaced": {"delete", uid["replaced"], "add", replacement.UID},
		"updated":  {"update", uid["updated"]},
	})

	// Nothing else is under way, and the watch is live again.
	w.delete("configmaps/same")
	d.event("delete", "same")
}

func (d *driver) stale(want bool) {
	d.t.Helper()
	l := d.next()
	d.require(l.Stale != nil && *l.Stale == want, fmt.Sprint("stale ", want), l)
}

func informerSkipsAndReportsStaleness(w *world) {
	for _, name := range []string{"deleted", "same", "updated"} {
		w.configMap(name, "web")
	}
	w.serve()
	d := w.driver(w.unix)
	d.begin("inform", w.configMaps(fields{
		"skip_initial": true, "callbacks": true, "label_selector": fields{"matchLabels": fields{"tier": "web"}},
	}))
	d.event("synced", "")
	w.configMap("other", "db")
	w.setCount("updated", 1)
	d.event("update", "updated")

	w.relay.sever()
	d.stale(true)
	w.relay.heal()
	d.stale(false)

	// The informer knows the objects that it skipped, so it can tell which of them is gone.
	w.sidecar.Kill()
	d.stale(true)
	w.delete("configmaps/deleted")
	d.silent("the informer is stale already")
	w.serve()
	d.event("delete", "deleted")
	d.stale(false)
}

// awaitVersion waits until the sidecar at this address has synced the world's ConfigMaps, and has
// reached the version if one is given.
func (w *world) awaitVersion(address, version string) {
	w.t.Helper()
	client, err := informerd.New(informerd.WithAddress(address))
	rig.Check(w.t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(w.t.Context(), rig.Patience)
	defer cancel()
	_, err = client.List(ctx, informerd.Query{Resource: "configmaps", Namespace: w.namespace, MinResourceVersion: version})
	rig.Check(w.t, err)
}

func watchGoesOnFromAList(w *world) {
	w.serve()
	_, replica := rig.Serve(w.t, "--config", w.file("config.yaml"), "--listen", "127.0.0.1:0")
	// The replica syncs before the first write, so its log reaches back to the list.
	w.awaitVersion(replica, "")
	w.configMap("a", "web")
	w.awaitVersion(w.tcp, w.configMap("b", "web").GetResourceVersion())

	request := w.configMaps(fields{"label_selector": "tier=web"})
	d := w.driver(w.tcp)
	rig.Equal(w.t, "the token of a truncated list", d.call("list", with(request, fields{"limit": 1})).ListToken, "")
	list := d.call("list", request)
	d.require(len(list.Objects) == 2 && list.ListToken != "", "two objects and a token", list)

	w.delete("configmaps/a")
	last := w.setCount("b", 1).GetResourceVersion()
	for address, d := range map[string]*driver{w.tcp: d, replica: w.driver(replica)} {
		w.awaitVersion(address, last)
		d.begin("watch", with(request, fields{"resume_token": list.ListToken}))
		rig.Equal(w.t, "delete_reason", d.event("DELETED", "a").DeleteReason, "OBSERVED")
		d.event("MODIFIED", "b")
		d.event("SYNCED", "")
	}
}

func rawWatchReconnects(w *world) {
	w.configMap("a", "web")
	w.serve()
	link := startRelay(w.t, w.tcp)
	d := w.driver(link.address)
	d.begin("watch", w.configMaps(fields{"reconnect": true, "skip_initial": true}))
	d.event("SYNCED", "")
	d.nextToken()

	link.sever()
	w.configMap("b", "web")
	rig.Eventually(w.t, "the cache has b", func() bool {
		_, _, err := w.client().Get(w.t.Context(), informerd.Query{Resource: "configmaps", Namespace: w.namespace}, "b")
		return err == nil
	})
	link.heal()
	d.event("ADDED", "b")
	d.event("SYNCED", "")

	w.sidecar.Kill()
	w.delete("configmaps/b")
	w.serve()
	d.event("RESET", "")
	d.event("ADDED", "a")
	d.event("SYNCED", "")
}
