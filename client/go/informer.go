// A reconnecting watch, turned into adds, updates and deletes.

package informerd

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

// InformerOptions hold an [Informer]'s handlers, any of which may be nil. They are called one at
// a time, on the goroutine of [Informer.Run].
type InformerOptions struct {
	OnAdd func(object *Object)
	// OnUpdate gets two versions with one UID, the same one twice on a resync. The old one has a body
	// only with WithOld, and never after a gap (see [Informer]).
	OnUpdate func(old, object *Object)
	// OnDelete gets the last known version, which may have no body after a gap.
	OnDelete func(object *Object, reason DeleteReason)
	// OnState is told when the view goes stale or recovers, and when the cause or the missing
	// namespaces change. Losing the connection to informerd also counts as stale, with the reason
	// "UNREACHABLE", until the handlers have caught up.
	OnState func(state State)
	// SkipInitial calls no handler for the objects of the first snapshot. The informer still reads
	// them, to know later which have changed or are gone.
	SkipInitial bool

	// These mean what they do in [WatchOptions]. After a gap, every new version is an update,
	// since there is no old body to compare for Changed or ChangedWhen.
	WithOld      bool
	Changed      []string
	ChangedWhen  string
	ResyncPeriod time.Duration
}

// An Informer calls handlers for the changes to a set of objects. It resumes after a broken
// connection. After a gap, such as changes while informerd was down, it reports the differences from
// what it knew, deletes included. It keeps keys, UIDs and versions, and no bodies.
type Informer struct {
	client  *Client
	query   Query
	options InformerOptions

	started atomic.Bool
	synced  chan struct{}
	stopped chan struct{}
	// err is set before stopped is closed.
	err         error
	expressions atomic.Pointer[ExpressionReport]

	known map[Key]version
	// unseen holds the known keys that the current snapshot has not included yet. It is nil between
	// snapshots.
	unseen map[Key]struct{}
	state  State
	// behind is true from the loss of a synced stream until the next stream has synced.
	behind bool
}

type version struct{ uid, resourceVersion string }

func (v version) object(key Key) *Object {
	return &Object{Namespace: key.Namespace, Name: key.Name, UID: v.uid, ResourceVersion: v.resourceVersion, Partial: true}
}

// NewInformer returns an informer that does nothing until [Informer.Run].
func (c *Client) NewInformer(q Query, options InformerOptions) *Informer {
	return &Informer{
		client: c, query: q, options: options,
		synced: make(chan struct{}), stopped: make(chan struct{}),
		known: map[Key]version{},
	}
}

// Run calls the handlers until ctx ends, and then returns nil. It returns an error only if a retry
// would not help, as with a bad selector or a lost permission. Call it only once.
func (i *Informer) Run(ctx context.Context) error {
	if i.started.Swap(true) {
		return errors.New("informerd: this informer has already been run")
	}
	defer close(i.stopped)
	watch := WatchOptions{
		WithOld: i.options.WithOld, ResyncPeriod: i.options.ResyncPeriod,
		Changed: i.options.Changed, ChangedWhen: i.options.ChangedWhen,
	}
	each := func(batch Batch) bool {
		i.apply(batch)
		return true
	}
	i.err = i.client.resumeWatch(ctx, i.query, watch, each, i.streamLost)
	return i.err
}

// WaitForSync returns nil once the handlers have had the first snapshot, or an error if ctx or
// [Informer.Run] ends first.
func (i *Informer) WaitForSync(ctx context.Context) error {
	select {
	case <-i.synced:
	case <-i.stopped:
	case <-ctx.Done():
	}
	switch {
	case closed(i.synced):
		return nil
	case !closed(i.stopped):
		return ctx.Err()
	case i.err != nil:
		return i.err
	default:
		return errors.New("informerd: the informer was stopped before it synced")
	}
}

// Expressions says how the informer's CEL expressions have fared on its latest stream. It is nil if
// there are none, and before the first message.
func (i *Informer) Expressions() *ExpressionReport { return i.expressions.Load() }

func (i *Informer) streamLost(cause error) {
	i.behind = closed(i.synced)
	lost := i.state
	lost.Stale = true
	lost.Reason = "UNREACHABLE"
	lost.Message = cause.Error()
	i.setState(lost)
}

// skipping reports whether events are kept from the handlers.
func (i *Informer) skipping() bool { return i.options.SkipInitial && !closed(i.synced) }

func (i *Informer) setState(now State) {
	was := i.state
	i.state = now
	same := was.Stale == now.Stale && was.Reason == now.Reason && slices.Equal(was.MissingNamespaces, now.MissingNamespaces)
	if !same && i.options.OnState != nil {
		i.options.OnState(now)
	}
}

func (i *Informer) apply(batch Batch) {
	i.expressions.Store(batch.State.Expressions)
	if !i.behind {
		i.setState(batch.State)
	}
	for _, event := range batch.Events {
		switch event.Type {
		case Added, Modified, Resync:
			i.upsert(event)
		case Deleted:
			i.remove(event.Object, event.DeleteReason)
		case Reset:
			i.beginSnapshot()
		case Synced:
			i.endSnapshot(batch.State)
			i.behind = false
			i.setState(batch.State)
		}
	}
}

func (i *Informer) upsert(event Event) {
	object, key := event.Object, event.Object.Key()
	last, known := i.known[key]
	if known && last.uid != object.UID {
		i.remove(last.object(key), Inferred)
		known = false
	}
	i.known[key] = version{object.UID, object.ResourceVersion}
	delete(i.unseen, key)

	switch {
	case i.skipping():
	case !known:
		if i.options.OnAdd != nil {
			i.options.OnAdd(object)
		}
	case i.options.OnUpdate == nil:
	case event.Type == Resync:
		i.options.OnUpdate(object, object)
	case event.Old != nil:
		i.options.OnUpdate(event.Old, object)
	case last.resourceVersion != object.ResourceVersion:
		i.options.OnUpdate(last.object(key), object)
	}
}

func (i *Informer) remove(object *Object, reason DeleteReason) {
	delete(i.known, object.Key())
	delete(i.unseen, object.Key())
	if i.options.OnDelete != nil && !i.skipping() {
		i.options.OnDelete(object, reason)
	}
}

func (i *Informer) beginSnapshot() {
	i.unseen = make(map[Key]struct{}, len(i.known))
	for key := range i.known {
		i.unseen[key] = struct{}{}
	}
}

func (i *Informer) endSnapshot(state State) {
	for key := range i.unseen {
		reason := Inferred
		if slices.Contains(state.MissingNamespaces, key.Namespace) {
			reason = LeftScope
		}
		i.remove(i.known[key].object(key), reason)
	}
	i.unseen = nil
	if !closed(i.synced) {
		close(i.synced)
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
