// Reading an object's finalizers, and the patches that change them.

package informerd

import (
	"encoding/json"
	"slices"
)

// Finalizers are those of one version of an object.
//
// The patches are JSON Patches (types.JSONPatchType). The apiserver refuses one if the object was
// replaced or its finalizers have changed, so that no other controller's finalizer is lost.
type Finalizers struct {
	// Terminating says that the object was deleted, and waits for its finalizers.
	Terminating bool

	uid   string
	names []string
}

// Finalizers reads the object's finalizers from its body. If [Query.Fields] narrowed the body, it
// must keep .metadata.finalizers and .metadata.deletionTimestamp.
func (o *Object) Finalizers() (Finalizers, error) {
	var body struct {
		Metadata struct {
			DeletionTimestamp string
			Finalizers        []string
		}
	}
	if err := o.Decode(&body); err != nil {
		return Finalizers{}, err
	}
	return Finalizers{Terminating: body.Metadata.DeletionTimestamp != "", uid: o.UID, names: body.Metadata.Finalizers}, nil
}

// Has reports whether the object has this finalizer.
func (f Finalizers) Has(name string) bool { return slices.Contains(f.names, name) }

// AddPatch returns the patch that adds a finalizer, or nil if the object has it or is terminating.
func (f Finalizers) AddPatch(name string) []byte {
	if f.Terminating || f.Has(name) {
		return nil
	}
	return f.patch(append(slices.Clone(f.names), name))
}

// RemovePatch returns the patch that removes a finalizer, or nil if the object does not have it.
func (f Finalizers) RemovePatch(name string) []byte {
	if !f.Has(name) {
		return nil
	}
	return f.patch(slices.DeleteFunc(slices.Clone(f.names), func(each string) bool { return each == name }))
}

func (f Finalizers) patch(names []string) []byte {
	// The apiserver omits an empty list, and a test against null passes where a field is missing.
	var old any
	if len(f.names) > 0 {
		old = f.names
	}
	// Strings and lists of them always encode.
	patch, _ := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": f.uid},
		{"op": "test", "path": "/metadata/finalizers", "value": old},
		{"op": "add", "path": "/metadata/finalizers", "value": names},
	})
	return patch
}
