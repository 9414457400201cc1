// A watch that lasts through reconnects.

package informerd

import (
	"context"
	"slices"
)

// resumeWatch passes every batch to the callback each, through any number of streams, and calls lost
// when an accepted stream breaks. It returns nil when ctx ends or each returns false.
func (c *Client) resumeWatch(ctx context.Context, q Query, o WatchOptions, each func(Batch) bool, lost func(error)) error {
	delivered := false
	warning := c.warningFor(q)
	return c.reconnect(ctx, c.log.With("resource", q.Resource), func() (accepted bool, err error) {
		// A stream with no token starts a snapshot, and can't know that the reader has part of another.
		resetDue := delivered && o.ResumeToken == ""
		err = c.watch(ctx, q, o, warning, func(batch Batch) bool {
			if resetDue && !accepted {
				batch.Events = slices.Insert(batch.Events, 0, Event{Type: Reset})
			}
			accepted = true
			if len(batch.Events) > 0 {
				delivered = true
			}
			if batch.has(Synced) {
				// The start is over. A later stream must be able to open while the apiserver is away.
				q.Consistent = false
			}
			o.advance(batch)
			return each(batch)
		}, failFast)
		if accepted && ctx.Err() == nil && transient(err) {
			lost(err)
		}
		return accepted, err
	})
}

// advance makes the options those of a watch that continues after a batch.
func (o *WatchOptions) advance(batch Batch) {
	if batch.has(Reset) || batch.ResumeToken != "" {
		o.ResumeToken = batch.ResumeToken
		o.SkipInitial = false
	}
}

func (b Batch) has(kind EventType) bool {
	return slices.ContainsFunc(b.Events, func(e Event) bool { return e.Type == kind })
}
