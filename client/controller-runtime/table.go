// What is kept of each object in place of its body.

package informerdcache

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	informerd "informerd/client/go"
)

// An entry stands for one version of an object. The next version gets a new entry, so whatever is
// kept under an entry's address can't be mistaken for a later version.
type entry struct {
	scope        *scope
	key          informerd.Key
	uid, version string
	// pinned is the body, if controller-runtime's own cache holds it.
	pinned client.Object

	// These are read from the body when the entry is indexed.
	labels  packedLabels
	owners  []unique.Handle[owner]
	buckets []*bucket
}

func (e *entry) isCurrent() bool { return e.scope.table.get(e.key) == e }

// remember keeps what a label selector and a tombstone need of the body.
func (e *entry) remember(object client.Object) {
	e.labels = packLabels(object.GetLabels())
	e.owners = nil
	for _, ref := range object.GetOwnerReferences() {
		controls := ref.Controller != nil && *ref.Controller
		e.owners = append(e.owners, unique.Make(owner{ref.APIVersion, ref.Kind, ref.Name, ref.UID, controls}))
	}
}

// tombstone stands for the object if it has gone and its body is lost.
func (e *entry) tombstone() toolscache.DeletedFinalStateUnknown {
	object := e.scope.informer.decoder.empty()
	object.SetNamespace(e.key.Namespace)
	object.SetName(e.key.Name)
	object.SetUID(types.UID(e.uid))
	object.SetResourceVersion(e.version)
	object.SetLabels(maps.Collect(e.labels.all))
	var refs []metav1.OwnerReference
	for _, handle := range e.owners {
		o := handle.Value()
		refs = append(refs, metav1.OwnerReference{
			APIVersion: o.apiVersion, Kind: o.kind, Name: o.name, UID: o.uid, Controller: &o.controls,
		})
	}
	object.SetOwnerReferences(refs)
	return toolscache.DeletedFinalStateUnknown{Key: e.key.String(), Obj: object}
}

type owner struct {
	apiVersion, kind, name string
	uid                    types.UID
	controls               bool
}

// packedLabels are labels in one string, which all objects with the same labels share. Each key and
// each value ends with a zero byte. They implement labels.Labels.
type packedLabels struct{ text unique.Handle[string] }

func packLabels(labels map[string]string) packedLabels {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		text.WriteString(key + "\x00" + labels[key] + "\x00")
	}
	return packedLabels{unique.Make(text.String())}
}

func (p packedLabels) all(yield func(key, value string) bool) {
	if p == (packedLabels{}) {
		return
	}
	for rest := p.text.Value(); rest != ""; {
		var key, value string
		key, rest, _ = strings.Cut(rest, "\x00")
		value, rest, _ = strings.Cut(rest, "\x00")
		if !yield(key, value) {
			return
		}
	}
}

func (p packedLabels) Lookup(label string) (string, bool) {
	for key, value := range p.all {
		if key == label {
			return value, true
		}
	}
	return "", false
}

func (p packedLabels) Has(label string) bool {
	_, found := p.Lookup(label)
	return found
}

func (p packedLabels) Get(label string) string {
	value, _ := p.Lookup(label)
	return value
}

// A table has the current entries, by namespace and name.
type table map[string]map[string]*entry

// get returns nil for an object that is absent.
func (t table) get(key informerd.Key) *entry { return t[key.Namespace][key.Name] }

func (t table) set(e *entry) {
	if t[e.key.Namespace] == nil {
		t[e.key.Namespace] = map[string]*entry{}
	}
	t[e.key.Namespace][e.key.Name] = e
}

func (t table) remove(key informerd.Key) {
	delete(t[key.Namespace], key.Name)
	if len(t[key.Namespace]) == 0 {
		delete(t, key.Namespace)
	}
}

// in yields the entries of a namespace, or with "" of all.
func (t table) in(namespace string) iter.Seq[*entry] {
	if namespace != "" {
		return maps.Values(t[namespace])
	}
	return func(yield func(*entry) bool) {
		for _, names := range t {
			for _, entry := range names {
				if !yield(entry) {
					return
				}
			}
		}
	}
}
