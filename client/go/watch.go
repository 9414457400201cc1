// One Watch call, as an iterator.

package informerd

import (
	"cmp"
	"context"
	"io"
	"iter"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "informerd/client/go/informerdv1"
)

// WatchOptions say where a watch starts and which events it gets.
type WatchOptions struct {
	// ResumeToken is the last [Batch.ResumeToken] received, or a [List.ResumeToken]. The watch sends
	// exactly what was missed, or else [Reset] and a snapshot.
	ResumeToken string
	// SkipInitial omits the initial snapshot of a watch that starts with no token. Clear it after a
	// [Reset].
	SkipInitial bool
	// WithOld fills [Event.Old].
	WithOld bool
	// Changed lists paths: [Modified] comes only where one of them differs.
	Changed []string
	// ChangedWhen is a CEL expression on `object` and `oldObject`: [Modified] comes only where it is
	// true, or fails.
	ChangedWhen string
	// ResyncPeriod, unless 0, replays the matching objects as [Resync] this often.
	ResyncPeriod time.Duration
	// Reconnect resumes the watch whenever its stream breaks. Where it can't resume, [Reset] and a
	// snapshot follow.
	Reconnect bool
}

// An EventType is the kind of an [Event].
type EventType string

const (
	// Added is an object of the snapshot, or one that was created or began to match.
	Added EventType = "ADDED"
	// Modified is a new version with the same UID.
	Modified EventType = "MODIFIED"
	// Deleted comes with a [DeleteReason].
	Deleted EventType = "DELETED"
	// Synced ends a snapshot or a replay. Whatever a snapshot did not have is gone.
	Synced EventType = "SYNCED"
	// Reset says that changes were missed: drop the token, for a new snapshot follows.
	Reset EventType = "RESET"
	// Resync is a periodic replay of the version that the reader already has.
	Resync EventType = "RESYNC"
)

// A DeleteReason says why an object left a watch.
type DeleteReason string

const (
	// Observed means that the apiserver reported the deletion.
	Observed DeleteReason = "OBSERVED"
	// Inferred means that the object was missing after a gap.
	Inferred DeleteReason = "INFERRED"
	// LeftSelector means that the object exists, and no longer matches the selectors or the filter.
	LeftSelector DeleteReason = "LEFT_SELECTOR"
	// LeftScope means that the cache no longer holds the object, which may still exist.
	LeftScope DeleteReason = "LEFT_SCOPE"
)

// An Event is one step of a watch.
type Event struct {
	Type EventType
	// Object is nil for [Synced] and [Reset].
	Object *Object
	// Old is the previous version, with [WatchOptions.WithOld].
	Old          *Object
	DeleteReason DeleteReason
}

// A Batch is one message of a watch. A quiet watch gets one with no events every 10 s.
type Batch struct {
	Events []Event
	// ResumeToken covers every event up to the end of this batch. It is empty during a snapshot.
	ResumeToken string
	State       State
}

// Watch yields [Added] for each object, [Synced], then every change in order. It goes on until
// the loop is left or it yields an error. With [WatchOptions.Reconnect], an error comes only if ctx
// ends or a retry would not help.
func (c *Client) Watch(ctx context.Context, q Query, options WatchOptions) iter.Seq2[Batch, error] {
	return untilError(ctx, func(each func(Batch) bool) error {
		if options.Reconnect {
			return c.resumeWatch(ctx, q, options, each, func(error) {})
		}
		return c.watch(ctx, q, options, c.warningFor(q), each)
	})
}

// untilError yields what follow passes to each, and then the error that ended it. follow returns nil
// only if ctx has ended or each has returned false.
func untilError[T any](ctx context.Context, follow func(each func(T) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		wanted := true
		err := follow(func(value T) bool {
			wanted = yield(value, nil)
			return wanted
		})
		if !wanted {
			return
		}
		if err == nil {
			err = fromStatus(status.FromContextError(ctx.Err()).Err())
		}
		var none T
		yield(none, err)
	}
}

// watch passes every batch to the callback each. It returns nil only if that callback returns
// false.
func (c *Client) watch(ctx context.Context, q Query, o WatchOptions, warning *expressionWarning, each func(Batch) bool, call ...grpc.CallOption) error {
	if q.Limit != 0 {
		return &Error{Code: codes.InvalidArgument, Message: "a watch takes no Limit"}
	}
	defer c.rotation.follow()()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.cache.Watch(ctx, &pb.WatchRequest{
		Resource: q.Resource, Namespace: q.Namespace, CachedScope: q.CachedScope, Filter: q.Filter,
		LabelSelector: q.LabelSelector, FieldSelector: q.FieldSelector, CacheSelected: q.CacheSelected,
		Fields: q.Fields, KeysOnly: q.KeysOnly, AsStruct: q.AsStruct, Consistent: q.Consistent,
		MinResourceVersion: q.MinResourceVersion, GoneUid: q.GoneUID, MaxStaleness: duration(q.MaxStaleness),
		ResumeToken: o.ResumeToken, SkipInitial: o.SkipInitial, WithOld: o.WithOld,
		Changed: o.Changed, ChangedWhen: o.ChangedWhen, ResyncPeriod: duration(o.ResyncPeriod),
	}, call...)
	if err != nil {
		return fromStatus(err)
	}
	for first := true; ; first = false {
		reply, err := stream.Recv()
		if err != nil {
			return streamEnded(err)
		}
		batch := newBatch(reply)
		if first {
			if err := cmp.Or(q.checkConfirmed(batch.State), o.checkConfirmed(batch.State)); err != nil {
				return err
			}
		}
		warning.observe(batch.State)
		if !each(batch) {
			return nil
		}
	}
}

// streamEnded returns the error for a stream that should never end. An end with OK is an error too.
func streamEnded(err error) error {
	if err == io.EOF {
		return &Error{Code: codes.Unavailable, Message: "the stream ended"}
	}
	return fromStatus(err)
}

func newBatch(reply *pb.WatchResponse) Batch {
	events := make([]Event, 0, len(reply.Events))
	for _, e := range reply.Events {
		// An event of any other type comes from a later informerd, and is left out.
		switch kind := enumName[EventType](e.Type); kind {
		case Added, Modified, Deleted, Synced, Reset, Resync:
			events = append(events, Event{
				Type:         kind,
				Object:       newObject(e.Object),
				Old:          newObject(e.OldObject),
				DeleteReason: enumName[DeleteReason](e.DeleteReason),
			})
		}
	}
	return Batch{events, reply.ResumeToken, newState(reply.State)}
}
