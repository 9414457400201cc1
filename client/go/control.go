// The controller loop. No handler outlives the stream that brought its item, since informerd
// gives the key to another worker once that stream has ended.

package informerd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	pb "informerd/client/go/informerdv1"
)

// flushTimeout is how long a clean stop waits for informerd to read the last outcomes.
const flushTimeout = 5 * time.Second

// A Handler reconciles one key. An error or a panic is retried with backoff, unless the error is
// [Terminal]. The context is cancelled when the key may have gone to another worker, because the
// connection broke or the lease was lost.
type Handler func(ctx context.Context, item *Item) error

// Control joins a queue and runs handle for each item, each on its own goroutine and never two for
// one key. When the connection breaks it cancels the handlers, waits for them and joins again.
//
// When ctx ends it starts no new item, lets those in flight finish, uncancelled, and returns nil.
// It returns an error only if a retry would not help, as with a conflicting definition.
func (c *Client) Control(ctx context.Context, queue Queue, handle Handler) error {
	log := c.log.With("queue", queue.Name)
	return c.reconnect(ctx, log, func() (bool, error) {
		streamCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()

		// Until the join is accepted there is nothing to finish, so a stop may cut the stream.
		detach := context.AfterFunc(ctx, cancel)
		stream, err := c.join(streamCtx, queue)
		detach()
		if err != nil {
			return false, err
		}
		return true, work(streamCtx, cancel, ctx.Done(), stream, log, handle)
	})
}

func (c *Client) join(ctx context.Context, queue Queue) (pb.Queue_WorkClient, error) {
	stream, err := c.queue.Work(ctx, failFast)
	if err != nil {
		return nil, fromStatus(err)
	}
	// A failed Send ends the stream, and Recv has the cause.
	_ = stream.Send(queue.join())
	if _, err := stream.Recv(); err != nil {
		return nil, streamEnded(err)
	}
	return stream, nil
}

// work serves a stream until it ends. It is the stream's only sender. ctx is the stream's and the
// handlers' context, and cancel ends it.
func work(ctx context.Context, cancel context.CancelFunc, stop <-chan struct{}, stream pb.Queue_WorkClient, log *slog.Logger, handle Handler) error {
	var ended error
	items := make(chan *pb.Item)
	go func() {
		defer close(items)
		// Cancel the handlers here, and not in the loop below, which may be blocked in a Send.
		defer cancel()
		for {
			reply, err := stream.Recv()
			if err != nil {
				ended = streamEnded(err)
				return
			}
			for _, item := range reply.Items {
				items <- item
			}
		}
	}()

	outcomes := make(chan *pb.WorkRequest)
	inFlight := 0
	for wake := stop; ; {
		select {
		case item, open := <-items:
			if !open {
				for range inFlight {
					<-outcomes
				}
				return ended
			}
			// An item that comes during a stop goes back to the queue when the stream ends.
			if !closed(stop) {
				inFlight++
				go reconcile(ctx, newItem(item), log, handle, outcomes)
			}
		case done := <-outcomes:
			inFlight--
			// A failed Send ends the stream, and Recv has the cause.
			_ = stream.Send(done)
		case <-wake:
			wake = nil
		}
		if inFlight == 0 && closed(stop) {
			// informerd ends the stream once it has read every outcome.
			_ = stream.CloseSend()
			giveUp := time.AfterFunc(flushTimeout, cancel)
			for range items {
			}
			giveUp.Stop()
			return nil
		}
	}
}

// reconcile runs the handler and sends exactly one outcome, however the handler ends.
func reconcile(ctx context.Context, item *Item, log *slog.Logger, handle Handler, outcomes chan<- *pb.WorkRequest) {
	err := errors.New("the handler did not return")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			log = log.With("stack", string(debug.Stack()))
		}
		if err != nil && ctx.Err() == nil {
			log.Error("reconcile failed", "key", item.Key.String(), "attempt", item.Attempt, "error", err)
		}
		outcomes <- item.done(err)
	}()
	err = handle(ctx, item)
}
