// The labels and owners of an object, which a label selector and a tombstone need.

package informerdcache

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A summary is shared by all objects with the same labels and owners, such as the pods of a rollout.
// It implements labels.Labels. Its zero value has neither.
type summary struct{ handle unique.Handle[packed] }

type packed struct {
	// Each key and each value in labels ends with a zero byte.
	labels string
	// owners is JSON.
	owners string
}

func summarize(object client.Object) summary {
	labels := object.GetLabels()
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		text.WriteString(key + "\x00" + labels[key] + "\x00")
	}
	// Strings and booleans always have a JSON form.
	owners, _ := json.Marshal(object.GetOwnerReferences())
	return summary{unique.Make(packed{text.String(), string(owners)})}
}

func (s summary) packed() packed {
	if s == (summary{}) {
		return packed{}
	}
	return s.handle.Value()
}

func (s summary) owners() []metav1.OwnerReference {
	var owners []metav1.OwnerReference
	// Only the zero value is not JSON, and it has no owners.
	_ = json.Unmarshal([]byte(s.packed().owners), &owners)
	return owners
}

func (s summary) labels(yield func(key, value string) bool) {
	for rest := s.packed().labels; rest != ""; {
		var key, value string
		key, rest, _ = strings.Cut(rest, "\x00")
		value, rest, _ = strings.Cut(rest, "\x00")
		if !yield(key, value) {
			return
		}
	}
}

func (s summary) Lookup(label string) (string, bool) {
	for key, value := range s.labels {
		if key == label {
			return value, true
		}
	}
	return "", false
}

func (s summary) Has(label string) bool {
	_, found := s.Lookup(label)
	return found
}

func (s summary) Get(label string) string {
	value, _ := s.Lookup(label)
	return value
}

// tombstone stands for the object if it has gone and its body is lost.
func (e *entry) tombstone() toolscache.DeletedFinalStateUnknown {
	object := e.scope.informer.decoder.empty()
	object.SetNamespace(e.key.Namespace)
	object.SetName(e.key.Name)
	object.SetUID(types.UID(e.uid))
	object.SetResourceVersion(e.version)
	object.SetLabels(maps.Collect(e.summary.labels))
	object.SetOwnerReferences(e.summary.owners())
	return toolscache.DeletedFinalStateUnknown{Key: e.key.String(), Obj: object}
}
