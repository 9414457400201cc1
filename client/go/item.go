// One key to reconcile, and its outcome.

package informerd

import (
	"errors"
	"reflect"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "informerd/client/go/informerdv1"
)

// informerd keeps this much of an error's text, and limits the size of a request.
const maxErrorBytes = 1024

// An Absence says why an [Item] has no object.
type Absence string

const (
	// NotFound means that the primary does not exist.
	NotFound Absence = "NOT_FOUND"
	// NotSelected means that it exists, and does not match the primary's selectors.
	NotSelected Absence = "NOT_SELECTED"
	// OutOfScope means that the cache does not cover it, and it may exist.
	OutOfScope Absence = "OUT_OF_SCOPE"
)

// An Item is one key to reconcile. Its methods are safe for concurrent use, and have no effect once
// the handler has returned.
type Item struct {
	Key
	// Object is the primary as the cache held it. If it is nil, Absent says why.
	Object *Object
	Absent Absence
	// Attempt is 1, plus the number of consecutive failures of this key.
	Attempt int
	// Triggers are the first few things that enqueued the key since it last succeeded or failed for
	// good, oldest first. They explain an item, and are no record of changes.
	Triggers []Trigger
	// MoreTriggers says that there were others.
	MoreTriggers bool

	id           uint64
	mu           sync.Mutex
	wrote        []*pb.Write
	requeueAfter *durationpb.Duration
}

// A Trigger is one thing that enqueued a key.
type Trigger struct {
	// Cause is "ADDED", "MODIFIED" or "DELETED" for a change to an object. Otherwise it is "START",
	// "RESYNC", "RETRY", "REQUEUE", "ENQUEUE", or a word that a later informerd adds.
	Cause string
	// Source is "primary", "owns[0]" or "watches[1]". It and the following fields are set only for a
	// change.
	Source string
	// Resource, as "apps/v1/deployments", Namespace and Name identify the changed object.
	Resource, Namespace, Name string
}

// Written is what [Item.Wrote] needs of an object. Every metav1.Object has it.
type Written interface {
	GetNamespace() string
	GetResourceVersion() string
}

// Wrote notes the object that a create, update or patch returned. The key does not come again
// until the cache holds that write, even if the handler fails. A nil or empty object, as a failed
// write returns, is ignored.
//
// The resource is spelled as in [Query]. It must be named because typed clients return objects
// with no apiVersion and kind.
func (i *Item) Wrote(resource string, object Written) {
	if v := reflect.ValueOf(object); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return
	}
	if version := object.GetResourceVersion(); version != "" {
		i.note(&pb.Write{Resource: resource, Namespace: object.GetNamespace(), ResourceVersion: version})
	}
}

// Deleted notes that an object read from the cache was deleted. The key does not come again
// until the cache shows the object as gone or terminating.
func (i *Item) Deleted(resource string, object *Object) {
	i.note(&pb.Write{Resource: resource, Namespace: object.Namespace, ResourceVersion: object.ResourceVersion, GoneUid: object.UID})
}

func (i *Item) note(write *pb.Write) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.wrote = append(i.wrote, write)
}

// RequeueAfter has the key come again after this long, or sooner on a change, if the handler
// succeeds.
func (i *Item) RequeueAfter(delay time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.requeueAfter = durationpb.New(delay)
}

// Terminal marks a handler's error as one that a retry would not fix: the key comes again only
// on a change. It returns nil for nil.
func Terminal(err error) error {
	if err == nil {
		return nil
	}
	return terminalError{err}
}

type terminalError struct{ error }

func (e terminalError) Unwrap() error { return e.error }

func newItem(item *pb.Item) *Item {
	var triggers []Trigger
	for _, t := range item.Triggers {
		triggers = append(triggers, Trigger{t.Cause, t.Source, t.Resource, t.Namespace, t.Name})
	}
	return &Item{
		Key:          Key{item.Namespace, item.Name},
		Object:       newObject(item.GetObject()),
		Absent:       enumName[Absence](item.GetAbsent()),
		Attempt:      int(item.Attempt),
		Triggers:     triggers,
		MoreTriggers: item.MoreTriggers,
		id:           item.Id,
	}
}

func (i *Item) done(err error) *pb.Done {
	i.mu.Lock()
	defer i.mu.Unlock()
	done := &pb.Done{Id: i.id, Wrote: i.wrote}
	if err == nil {
		done.RequeueAfter = i.requeueAfter
	} else {
		text := err.Error()
		// Protobuf refuses to encode a string that is not UTF-8.
		text = strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "\uFFFD")
		done.Error = &text
		done.Terminal = errors.As(err, new(terminalError))
	}
	return done
}
