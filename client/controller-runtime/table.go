// The entries that stand for objects in place of their bodies.

package informerdcache

import (
	"iter"
	"maps"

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
	summary summary
	buckets []*bucket
}

func (e *entry) isCurrent() bool { return e.scope.table.get(e.key) == e }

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
