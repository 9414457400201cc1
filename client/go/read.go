// Get, List and GetByIndex.

package informerd

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "informerd/client/go/informerdv1"
)

// A Query selects objects, and says how much of each to return and how fresh they must be.
// Paths are written as in kubectl's JSONPath.
type Query struct {
	// Resource is required, and spelled as for kubectl ("pods", "deployments.apps") or with its
	// API version ("apps/v1/Deployment").
	Resource string
	// Namespace is empty for all, and for a cluster-scoped resource.
	Namespace string
	// LabelSelector has the apiserver's grammar. [FormatSelector] makes one from an object.
	LabelSelector string
	// FieldSelector has the apiserver's grammar, and also takes paths: ".spec.replicas=3".
	FieldSelector string
	// Filter is a CEL expression on `object`. An object on which it fails does not match, and is counted
	// in [State.Expressions]. An informerd that is too old for this is an [Error] with the reason
	// "SERVER_TOO_OLD".
	Filter string
	// CachedScope answers from what the cache holds if the query is wider than the cache. Without it,
	// such a query fails.
	CachedScope bool
	// CacheSelected makes a cache that this query starts on demand download only what the selectors
	// match. Without it, such a cache holds the whole resource and serves every selector.
	CacheSelected bool

	// Fields returns only these paths, with the object's identity.
	Fields []string
	// KeysOnly returns no body.
	KeysOnly bool
	// AsStruct has the body travel as a protobuf Struct, which is slower and rounds integers
	// above 2^53. It arrives in [Object.JSON] all the same.
	AsStruct bool
	// Limit is the most objects that List, GetByIndex and all pages together return; 0 means all. A
	// watch refuses it.
	Limit uint32

	// MinResourceVersion waits until the cache has reached this version of this resource.
	MinResourceVersion string
	// GoneUID waits until the object with this UID is gone or terminating. An object that the cache
	// has not seen yet also looks gone, so give its last known version as MinResourceVersion.
	GoneUID string
	// MaxStaleness, unless 0, fails with [ErrUnavailable] if the cache has been out of touch with the
	// apiserver for longer than this.
	MaxStaleness time.Duration
	// Consistent waits until the cache holds every write that the apiserver had made when the call
	// began. An informerd that is too old for this is an [Error] with the reason "SERVER_TOO_OLD". A
	// watch that reconnects asks for it only until its first [Synced].
	Consistent bool
}

// A List is one snapshot, in the apiserver's order.
type List struct {
	Objects []*Object
	State   State
	// Truncated says that [Query.Limit] left an object out.
	Truncated bool
	// ResumeToken lets a watch of the same resource, namespace and selectors go on from this snapshot.
	// It is empty if the list is truncated, or comes from an index or from an older informerd.
	ResumeToken string
}

// Get returns one object by name. If it is absent, the error is [ErrNotFound].
func (c *Client) Get(ctx context.Context, q Query, name string) (*Object, State, error) {
	reply, err := c.cache.Get(ctx, &pb.GetRequest{
		Resource: q.Resource, Namespace: q.Namespace, CachedScope: q.CachedScope, Filter: q.Filter,
		LabelSelector: q.LabelSelector, FieldSelector: q.FieldSelector, CacheSelected: q.CacheSelected,
		Fields: q.Fields, KeysOnly: q.KeysOnly, AsStruct: q.AsStruct, Consistent: q.Consistent,
		MinResourceVersion: q.MinResourceVersion, GoneUid: q.GoneUID, MaxStaleness: duration(q.MaxStaleness),
		Name: name,
	})
	if err != nil {
		err = fromStatus(err)
		var absent *Error
		if errors.Is(err, ErrNotFound) && errors.As(err, &absent) {
			err = cmp.Or(c.checkAnswer(q, absent.State), err)
		}
		return nil, State{}, err
	}
	state := newState(reply.State)
	if err := c.checkAnswer(q, state); err != nil {
		return nil, State{}, err
	}
	return newObject(reply.Object), state, nil
}

// List returns every matching object.
func (c *Client) List(ctx context.Context, q Query) (*List, error) {
	stream, err := c.cache.List(ctx, &pb.ListRequest{
		Resource: q.Resource, Namespace: q.Namespace, CachedScope: q.CachedScope, Filter: q.Filter,
		LabelSelector: q.LabelSelector, FieldSelector: q.FieldSelector, CacheSelected: q.CacheSelected,
		Fields: q.Fields, KeysOnly: q.KeysOnly, AsStruct: q.AsStruct, Consistent: q.Consistent,
		MinResourceVersion: q.MinResourceVersion, GoneUid: q.GoneUID, MaxStaleness: duration(q.MaxStaleness),
		Limit: q.Limit,
	})
	if err != nil {
		return nil, fromStatus(err)
	}
	return collect(c, q, stream.Recv)
}

// GetByIndex returns every matching object that has one of the values in an index: "namespace",
// "owner" (by UID), "label:KEY", a name from informerd's config file, a path, several [Paths], or
// "cel(EXPRESSION)".
func (c *Client) GetByIndex(ctx context.Context, q Query, index string, values ...string) (*List, error) {
	stream, err := c.cache.GetByIndex(ctx, &pb.GetByIndexRequest{
		Resource: q.Resource, Namespace: q.Namespace, CachedScope: q.CachedScope, Filter: q.Filter,
		LabelSelector: q.LabelSelector, FieldSelector: q.FieldSelector, CacheSelected: q.CacheSelected,
		Fields: q.Fields, KeysOnly: q.KeysOnly, AsStruct: q.AsStruct, Consistent: q.Consistent,
		MinResourceVersion: q.MinResourceVersion, GoneUid: q.GoneUID, MaxStaleness: duration(q.MaxStaleness),
		Limit: q.Limit, Index: index, Values: values,
	})
	if err != nil {
		return nil, fromStatus(err)
	}
	return collect(c, q, stream.Recv)
}

type listPart interface {
	GetObjects() []*pb.Object
	GetState() *pb.State
	GetTruncated() bool
}

// collect returns a whole snapshot or an error, never a part.
func collect[Part listPart](c *Client, q Query, next func() (Part, error)) (*List, error) {
	var list List
	for {
		part, err := next()
		if err == io.EOF {
			break
		}
		if err != nil {
			return nil, fromStatus(err)
		}
		for _, object := range part.GetObjects() {
			list.Objects = append(list.Objects, newObject(object))
		}
		list.State, list.Truncated = newState(part.GetState()), part.GetTruncated()
		if part, ok := any(part).(*pb.ListResponse); ok {
			list.ResumeToken = part.GetResumeToken()
		}
	}
	if err := c.checkAnswer(q, list.State); err != nil {
		return nil, err
	}
	return &list, nil
}

// duration leaves the field unset for 0.
func duration(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}
