// The definition of a work queue.

package informerd

import (
	"context"
	"time"

	pb "informerd/client/go/informerdv1"
)

// A Queue says which changes lead to a reconcile of which primary object.
type Queue struct {
	// Name identifies the queue. Processes that use one name share its keys. Without SingleActive,
	// they must agree on every field but Concurrency, ItemTimeout and OnLeading.
	Name string
	// Primary is required. A change enqueues the object's own key.
	Primary Source
	// Owns are sources whose changes enqueue their controlling owner.
	Owns []Source
	// Watches are sources whose changes enqueue what the old and the new object map to.
	Watches []Mapping
	// Concurrency is the most items that this process handles at once. 0 means 1.
	Concurrency uint32
	// ResyncPeriod, unless 0, enqueues every primary this often.
	ResyncPeriod time.Duration
	// Lease, if set, names a coordination.k8s.io Lease that informerd must hold for items to flow.
	Lease Key
	// SingleActive has one process work at a time. The others stand by, whatever their definitions,
	// and the next takes over once the items in flight are done.
	SingleActive bool
	// OnLeading, if set, is called with true before this process gets items under SingleActive or a
	// Lease, and with false when it stops leading. No item starts until it returns.
	OnLeading func(leading bool)
	// ItemTimeout, unless 0, cancels a handler that runs for longer, and counts a failure.
	ItemTimeout time.Duration
	// Debounce, unless 0, holds a changed key until it has had no change for this long, but for no
	// more than five times this long.
	Debounce time.Duration
	Backoff  Backoff
}

// A Backoff says how long a failed key waits for its retry. The wait doubles with each failure in a
// row.
type Backoff struct {
	// Initial is the first wait. 0 means 5 ms.
	Initial time.Duration
	// Max is the longest wait. 0 means 1,000 s.
	Max time.Duration
}

// A Source is a set of objects that feed a queue. Its fields mean what they do in [Query] and
// [WatchOptions].
type Source struct {
	Resource, Namespace          string
	LabelSelector, FieldSelector string
	Changed                      []string
	CachedScope                  bool
	Filter, ChangedWhen          string
	// Optional runs the queue without a resource that the cluster does not serve, and follows the
	// resource once it comes.
	Optional bool
}

// A Mapping is a source, and how its objects name primaries.
type Mapping struct {
	Source Source
	To     Target
}

// A Target is a [ByPath], a [ByIndex], a [BySelector], or a [Key] that every change enqueues.
type Target interface{ fill(*pb.Mapping) }

// ByPath is the [Target] for objects that name their primaries.
type ByPath struct {
	// Name is a path in the changed object. Each value is a primary's name.
	Name string
	// Namespace is a path to the primary's namespace. Empty means the changed object's own.
	Namespace string
}

// ByIndex is the [Target] for objects that primaries name.
type ByIndex struct {
	// Index is an index on the primary, as for [Client.GetByIndex].
	Index string
	// Value is a path in the changed object to the values to look up. Empty means its name.
	Value string
	// AllNamespaces looks beyond the changed object's namespace.
	AllNamespaces bool
}

// BySelector is the [Target] for objects that a label selector ties to primaries. Set one of the two
// paths. It leads to a map of labels, a LabelSelector object or a selector's text.
type BySelector struct {
	// InPrimary is a path in the primary. A change enqueues the primaries that select the object.
	InPrimary string
	// InSource is a path in the changed object. A change enqueues the primaries that it selects.
	InSource string
	// AllNamespaces looks beyond the changed object's namespace.
	AllNamespaces bool
}

func (t ByPath) fill(m *pb.Mapping) {
	m.To = &pb.Mapping_ByPath{ByPath: &pb.ByPath{Name: t.Name, Namespace: t.Namespace}}
}

func (t ByIndex) fill(m *pb.Mapping) {
	m.To = &pb.Mapping_ByIndex{ByIndex: &pb.ByIndex{Index: t.Index, Value: t.Value, AllNamespaces: t.AllNamespaces}}
}

func (t BySelector) fill(m *pb.Mapping) {
	m.BySelector = &pb.BySelector{InPrimary: t.InPrimary, InSource: t.InSource, AllNamespaces: t.AllNamespaces}
}

func (k Key) fill(m *pb.Mapping) {
	m.To = &pb.Mapping_Key{Key: &pb.Key{Namespace: k.Namespace, Name: k.Name}}
}

func (s Source) proto() *pb.Source {
	return &pb.Source{
		Resource: s.Resource, Namespace: s.Namespace, CachedScope: s.CachedScope, Optional: s.Optional,
		LabelSelector: s.LabelSelector, FieldSelector: s.FieldSelector, Changed: s.Changed,
		Filter: s.Filter, ChangedWhen: s.ChangedWhen,
	}
}

func (q Queue) join(workerID string) *pb.WorkRequest {
	join := &pb.Join{
		Queue: q.Name, Primary: q.Primary.proto(), SingleActive: q.SingleActive,
		ResyncPeriod: duration(q.ResyncPeriod), Debounce: duration(q.Debounce),
		WorkerId: workerID, Concurrency: q.Concurrency, ItemTimeout: duration(q.ItemTimeout),
	}
	if q.Backoff != (Backoff{}) {
		join.Backoff = &pb.Backoff{Initial: duration(q.Backoff.Initial), Max: duration(q.Backoff.Max)}
	}
	for _, source := range q.Owns {
		join.Owns = append(join.Owns, source.proto())
	}
	for _, watch := range q.Watches {
		mapping := &pb.Mapping{Source: watch.Source.proto()}
		// informerd refuses a mapping with no target, and its error names the mapping.
		if watch.To != nil {
			watch.To.fill(mapping)
		}
		join.Watches = append(join.Watches, mapping)
	}
	if q.Lease != (Key{}) {
		join.Lease = &pb.Lease{Namespace: q.Lease.Namespace, Name: q.Lease.Name}
	}
	return &pb.WorkRequest{Message: &pb.WorkRequest_Join{Join: join}}
}

// Enqueue adds a key to a queue that some worker has joined.
func (c *Client) Enqueue(ctx context.Context, queue string, key Key) error {
	_, err := c.queue.Enqueue(ctx, &pb.EnqueueRequest{Queue: queue, Namespace: key.Namespace, Name: key.Name})
	return fromStatus(err)
}
