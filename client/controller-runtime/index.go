// Indexes, which run the operator's own functions and keep only the values.
//
// An entry is indexed whenever its body passes by, which for the first snapshot is usually on its way
// to a handler. A lookup first fetches the bodies of the entries that are left.

package informerdcache

import (
	"fmt"
	"strings"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// fieldPrefix begins the name of each index that a List can use, as in controller-runtime.
const fieldPrefix = "field:"

type index struct {
	extract client.IndexerFunc
	buckets map[string]*bucket
}

// A bucket has the entries with one value in one index. It is never empty.
type bucket struct {
	index   *index
	value   string
	entries map[*entry]struct{}
}

// AddIndexers takes functions whose values begin with a namespace and a slash, as those that
// controller-runtime adds do.
func (i *informer) AddIndexers(indexers toolscache.Indexers) error {
	extracts := map[string]client.IndexerFunc{}
	for name, indexer := range indexers {
		extracts[name] = func(object client.Object) []string {
			prefixed, err := indexer(object)
			if err != nil {
				i.log.Error(err, "An index leaves out an object", "index", name, "object", client.ObjectKeyFromObject(object))
				return nil
			}
			values := make([]string, len(prefixed))
			for n, value := range prefixed {
				_, values[n], _ = strings.Cut(value, "/")
			}
			return values
		}
	}
	return i.addIndexes(extracts)
}

func (i *informer) addIndexes(extracts map[string]client.IndexerFunc) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.IsStopped() {
		return fmt.Errorf("no index was added, because the informer of %s has stopped", i.kind)
	}
	for name := range extracts {
		if i.indexes[name] != nil {
			return fmt.Errorf("indexer conflict: %s has the index %q already", i.kind, name)
		}
	}
	for name, extract := range extracts {
		i.indexes[name] = &index{extract, map[string]*bucket{}}
	}
	for e := range i.entries() {
		i.unindexed[e] = struct{}{}
	}
	return nil
}

// index reads an entry's labels, owners and index values from its body, unless that has been done.
func (i *informer) index(e *entry, body body) {
	if _, due := i.unindexed[e]; !due {
		return
	}
	i.unindexed = without(i.unindexed, e)
	e.leaveBuckets()
	if body.err != nil {
		i.log.Error(body.err, "Handlers and indexes leave out an object")
		return
	}
	e.summary = summarize(body.object)
	for _, index := range i.indexes {
		for _, value := range index.extract(body.object) {
			index.add(e, value)
		}
	}
}

func (x *index) add(e *entry, value string) {
	b := x.buckets[value]
	if b == nil {
		// The value may be a part of a long string in the body.
		b = &bucket{x, strings.Clone(value), map[*entry]struct{}{}}
		x.buckets[b.value] = b
	}
	if !b.has(e) {
		b.entries[e] = struct{}{}
		e.buckets = append(e.buckets, b)
	}
}

func (b *bucket) has(e *entry) bool {
	_, found := b.entries[e]
	return found
}

func (e *entry) leaveBuckets() {
	for _, b := range e.buckets {
		delete(b.entries, e)
		if len(b.entries) == 0 {
			delete(b.index.buckets, b.value)
		}
	}
	e.buckets = nil
}
