// Counts: of one snapshot, and live.

package informerd

import (
	"context"
	"iter"
	"slices"

	pb "informerd/client/go/informerdv1"
)

// A Count says how many objects match, at one moment of the cache.
type Count struct {
	Total uint64
	// Groups are in the order of their values. A live count may put a new group last.
	Groups []Group
	// Ungrouped counts the objects that have no value to be grouped by.
	Ungrouped uint64
	// Stale says that the count may be out of date: informerd has lost the apiserver, or a live count
	// has lost informerd.
	Stale bool
	State State
}

// A Group is the objects that have one value. Numbers and booleans are their JSON text.
type Group struct {
	Value string
	Count uint64
}

// Count counts the matching objects, whatever [Query.Limit] is. groupBy is spelled as the index of
// [Client.GetByIndex], or is empty for no groups.
func (c *Client) Count(ctx context.Context, q Query, groupBy string) (Count, error) {
	reply, err := c.query.Count(ctx, &pb.CountRequest{
		Resource: q.Resource, Namespace: q.Namespace, CachedScope: q.CachedScope, Filter: q.Filter,
		LabelSelector: q.LabelSelector, FieldSelector: q.FieldSelector, CacheSelected: q.CacheSelected,
		MinResourceVersion: q.MinResourceVersion, GoneUid: q.GoneUID, MaxStaleness: duration(q.MaxStaleness),
		Consistent: q.Consistent, GroupBy: groupBy,
	})
	if err != nil {
		return Count{}, orTooOld(fromStatus(err), "counts")
	}
	count := newCount(reply, nil)
	if err := c.checkAnswer(q, count.State); err != nil {
		return Count{}, err
	}
	return count, nil
}

// WatchCount yields the whole [Client.Count]: at first, and then whenever it or [Count.Stale] has
// changed. It reconnects, so an error comes only if ctx ends or a retry would not help.
func (c *Client) WatchCount(ctx context.Context, q Query, groupBy string) iter.Seq2[Count, error] {
	return untilError(ctx, func(each func(Count) bool) error {
		live := &liveCount{client: c, query: q, groupBy: groupBy, each: each, warning: c.warningFor(q)}
		err := c.reconnect(ctx, c.log.With("resource", q.Resource), func() (bool, error) { return live.session(ctx) })
		return orTooOld(err, "counts")
	})
}

// A liveCount holds what lasts from one stream of [Client.WatchCount] to the next.
type liveCount struct {
	client  *Client
	query   Query
	groupBy string
	each    func(Count) bool
	warning *expressionWarning
	// latest is nil until the first message.
	latest *Count
}

// session follows one stream. Its error is nil only if the caller has left its loop.
func (l *liveCount) session(ctx context.Context) (accepted bool, err error) {
	accepted, err = l.follow(ctx)
	if accepted && ctx.Err() == nil && transient(err) {
		lost := *l.latest
		lost.Stale = true
		if !l.report(lost) {
			return accepted, nil
		}
	}
	return accepted, err
}

func (l *liveCount) follow(ctx context.Context) (accepted bool, err error) {
	defer l.client.rotation.follow()()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	q := l.query
	stream, err := l.client.query.WatchCount(ctx, &pb.WatchCountRequest{
		Resource: q.Resource, Namespace: q.Namespace, CachedScope: q.CachedScope, Filter: q.Filter,
		LabelSelector: q.LabelSelector, FieldSelector: q.FieldSelector, CacheSelected: q.CacheSelected,
		MinResourceVersion: q.MinResourceVersion, GoneUid: q.GoneUID, MaxStaleness: duration(q.MaxStaleness),
		Consistent: q.Consistent, GroupBy: l.groupBy,
	}, failFast)
	if err != nil {
		return false, fromStatus(err)
	}
	for {
		reply, err := stream.Recv()
		if err != nil {
			return accepted, streamEnded(err)
		}
		accepted = true
		// The start is over. A later stream must be able to open while the apiserver is away.
		l.query.Consistent = false
		var earlier []Group
		if l.latest != nil && !reply.Complete {
			earlier = l.latest.Groups
		}
		count := newCount(reply, earlier)
		l.warning.observe(count.State)
		if !l.report(count) {
			return true, nil
		}
	}
}

// report passes count on if it is news, and returns false once the caller has left its loop.
func (l *liveCount) report(count Count) bool {
	previous := l.latest
	l.latest = &count
	if previous != nil && previous.saysTheSameAs(count) {
		return true
	}
	// The caller may sort its groups, and the next message builds on ours.
	own := count
	own.Groups = slices.Clone(count.Groups)
	return l.each(own)
}

func (c Count) saysTheSameAs(other Count) bool {
	return c.Total == other.Total && c.Ungrouped == other.Ungrouped && c.Stale == other.Stale &&
		slices.Equal(c.Groups, other.Groups) && slices.Equal(c.State.MissingNamespaces, other.State.MissingNamespaces)
}

type countReply interface {
	GetTotal() uint64
	GetGroups() []*pb.Group
	GetUngrouped() uint64
	GetState() *pb.State
}

// newCount takes the reply's groups as changes to the earlier ones. A count of 0 ends a group.
func newCount(reply countReply, earlier []Group) Count {
	groups := slices.Clone(earlier)
	positions := make(map[string]int, len(groups))
	for at, group := range groups {
		positions[group.Value] = at
	}
	for _, change := range reply.GetGroups() {
		if at, known := positions[change.Value]; known {
			groups[at].Count = change.Count
		} else {
			groups = append(groups, Group{change.Value, change.Count})
		}
	}
	groups = slices.DeleteFunc(groups, func(group Group) bool { return group.Count == 0 })
	state := newState(reply.GetState())
	return Count{Total: reply.GetTotal(), Groups: groups, Ungrouped: reply.GetUngrouped(), Stale: state.Stale, State: state}
}
