// The controller: it joins a queue, and joins it again whenever its stream breaks.

package informerd

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"

	pb "informerd/client/go/informerdv1"
)

// A Handler reconciles one key. An error or a panic is retried with backoff, unless the error is
// [Terminal]. The context is cancelled when the item overruns [Queue.ItemTimeout], and when the key
// may have gone to another worker, because the connection broke or the lease was lost.
type Handler func(ctx context.Context, item *Item) error

// Control joins a queue and runs handle for each item, each on its own goroutine and never two for
// one key. Each call gets every key at its start. When the connection breaks it cancels the
// handlers, waits for them and joins again. With [Queue.ItemTimeout] it waits for at most 5 s, so a
// handler that ignores its context may outlive the call.
//
// When ctx ends it starts no new item, lets those in flight finish, uncancelled, and returns nil.
// It returns an error only if a retry would not help, as with a conflicting definition.
func (c *Client) Control(ctx context.Context, queue Queue, handle Handler) error {
	log := c.log.With("queue", queue.Name)
	run := &controller{
		client:   c.queue,
		queue:    queue,
		handle:   handle,
		workerID: rand.Text(),
		log:      log,
		warning:  expressionWarning{log: log},
	}
	return c.reconnect(ctx, run.log, func() (bool, error) {
		defer c.rotation.follow()()
		return run.session(ctx)
	})
}

// A controller is one call of [Client.Control]. It holds what lasts from one stream to the next.
type controller struct {
	client   pb.QueueClient
	queue    Queue
	handle   Handler
	workerID string
	log      *slog.Logger
	warning  expressionWarning
	// running holds each Key that has a handler, whichever stream brought its item.
	running sync.Map
}

// session joins the queue, and serves one stream until it ends or ctx asks for a clean stop.
func (c *controller) session(ctx context.Context) (accepted bool, err error) {
	streamCtx, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()

	// Until the join is accepted there is nothing to finish, so a stop may cut the stream.
	detach := context.AfterFunc(ctx, cut)
	stream, first, err := c.join(streamCtx)
	detach()
	if err != nil {
		return false, err
	}
	w := newWorker(streamCtx, cut, c, stream, first)
	if err := c.queue.checkAccepted(first.GetAccepted()); err != nil {
		w.leave()
		return false, err
	}
	return true, w.serve(ctx.Done())
}

// join opens a stream, and returns it with informerd's first message.
func (c *controller) join(ctx context.Context) (pb.Queue_WorkClient, *pb.WorkResponse, error) {
	stream, err := c.client.Work(ctx, failFast)
	if err != nil {
		return nil, nil, fromStatus(err)
	}
	// A failed Send ends the stream, and Recv has the cause.
	_ = stream.Send(c.queue.join(c.workerID))
	first, err := stream.Recv()
	if err != nil {
		return nil, nil, streamEnded(err)
	}
	return stream, first, nil
}

// checkAccepted fails if informerd ignored an option that the program's safety depends on.
func (q Queue) checkAccepted(accepted *pb.Accepted) error {
	switch {
	case q.SingleActive && !accepted.GetSingleActive():
		return serverTooOld("Queue.SingleActive")
	case q.ItemTimeout != 0 && !accepted.GetItemTimeout():
		return serverTooOld("Queue.ItemTimeout")
	case !accepted.GetExpressions() && q.hasSource(func(s Source) bool { return s.Filter != "" }):
		return serverTooOld("Source.Filter")
	case !accepted.GetExpressions() && q.hasSource(func(s Source) bool { return s.ChangedWhen != "" }):
		return serverTooOld("Source.ChangedWhen")
	default:
		return nil
	}
}

func (q Queue) hasSource(matches func(Source) bool) bool {
	return matches(q.Primary) || slices.ContainsFunc(q.Owns, matches) ||
		slices.ContainsFunc(q.Watches, func(m Mapping) bool { return matches(m.Source) })
}
