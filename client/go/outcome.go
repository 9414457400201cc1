// What a unit test of a handler needs: an item to pass in, and the outcome that would be sent.

package informerd

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// NewItem returns a first attempt at an object, for a test that calls a [Handler] with no informerd.
// The object is a type of k8s.io/api, a map, a [json.RawMessage], or any other value whose JSON form
// has a metadata.name. For an absent object, write an [Item] with Key and Absent.
func NewItem(object any) (*Item, error) {
	text, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("informerd: encode the item's object: %w", err)
	}
	var body struct {
		Metadata struct{ Namespace, Name, UID, ResourceVersion string }
	}
	if err := json.Unmarshal(text, &body); err != nil {
		return nil, fmt.Errorf("informerd: the item's object is not a Kubernetes object: %w", err)
	}
	meta := body.Metadata
	if meta.Name == "" {
		return nil, errors.New("informerd: the item's object has no metadata.name")
	}
	primary := &Object{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion, JSON: string(text)}
	return &Item{Key: primary.Key(), Object: primary, Attempt: 1}, nil
}

// An Outcome is what informerd is told about an item.
type Outcome struct {
	// Err is the handler's error, and Terminal says that it is not retried.
	Err      error
	Terminal bool
	// RequeueAfter is nil unless the handler succeeded and called [Item.RequeueAfter].
	RequeueAfter *time.Duration
	// Writes are the calls of [Item.Wrote] and [Item.Deleted], in their order.
	Writes []Write
}

// A Write is one change to the cluster that a handler noted.
type Write struct {
	Resource, Namespace, ResourceVersion string
	// GoneUID is set only for a delete.
	GoneUID string
}

// Outcome returns what informerd would be told if the item's handler returned err. A test calls
// item.Outcome(handle(ctx, item)).
func (i *Item) Outcome(err error) Outcome {
	done := i.done(err)
	outcome := Outcome{Err: err, Terminal: done.Terminal}
	if done.RequeueAfter != nil {
		outcome.RequeueAfter = new(done.RequeueAfter.AsDuration())
	}
	for _, write := range done.Wrote {
		outcome.Writes = append(outcome.Writes, Write{write.Resource, write.Namespace, write.ResourceVersion, write.GoneUid})
	}
	return outcome
}
