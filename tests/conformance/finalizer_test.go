package conformance

import (
	"encoding/json"
	"net/http"

	"informerd/tests/rig"
)

type finalizer struct {
	Terminating, Has bool
	Add, Remove      []fields
}

func finalizerPatchesApply(w *world) {
	const ours, theirs = "example.com/ours", "example.com/theirs"
	path := w.path("configmaps/a")
	uid := whole(w.configMap("a", "web")).UID
	d := w.driver(w.unix)

	// replace is the patch from one list of finalizers to another.
	replace := func(old any, list ...any) []fields {
		return []fields{
			{"op": "test", "path": "/metadata/uid", "value": uid},
			{"op": "test", "path": "/metadata/finalizers", "value": old},
			{"op": "add", "path": "/metadata/finalizers", "value": append([]any{}, list...)},
		}
	}
	// check asks the library about the object as the apiserver has it.
	check := func(name string, want finalizer) finalizer {
		w.t.Helper()
		l := d.call("finalizer", fields{"object": w.cluster.Get(w.t, path).Object, "name": name})
		d.require(l.Finalizer != nil, "a finalizer", l)
		rig.Equal(w.t, name, *l.Finalizer, want)
		return *l.Finalizer
	}
	apply := func(patch []fields, want int) {
		w.t.Helper()
		text, err := json.Marshal(patch)
		rig.Check(w.t, err)
		status, reply := w.cluster.Do(w.t, http.MethodPatch, path, "application/json-patch+json", string(text))
		rig.Equal(w.t, reply, status, want)
	}

	outdated := check(ours, finalizer{Add: replace(nil, ours)}).Add
	apply(check(theirs, finalizer{Add: replace(nil, theirs)}).Add, http.StatusOK)
	apply(outdated, http.StatusUnprocessableEntity)
	apply(check(ours, finalizer{Add: replace([]any{theirs}, theirs, ours)}).Add, http.StatusOK)
	both := []any{theirs, ours}
	check(ours, finalizer{Has: true, Remove: replace(both, theirs)})

	w.delete("configmaps/a")
	apply(check(theirs, finalizer{Terminating: true, Has: true, Remove: replace(both, ours)}).Remove, http.StatusOK)
	check(theirs, finalizer{Terminating: true})
	apply(check(ours, finalizer{Terminating: true, Has: true, Remove: replace([]any{ours})}).Remove, http.StatusOK)
	status, _ := w.cluster.Do(w.t, http.MethodGet, path, "", "")
	rig.Equal(w.t, "the status of a GET", status, http.StatusNotFound)
}
