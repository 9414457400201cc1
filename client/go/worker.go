// One stream of a controller. Its handlers are cancelled when it ends, since informerd then gives
// their keys to other workers.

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

const (
	// flushTimeout is how long a clean stop waits for informerd to read the last outcomes.
	flushTimeout = 5 * time.Second
	// abandonTimeout is how long a queue with ItemTimeout waits for its handlers after a stream ends.
	abandonTimeout = 5 * time.Second
)

var (
	errItemTimeout  = errors.New("the handler overran ItemTimeout")
	errStillRunning = errors.New("an earlier handler for this key is still running")
)

// A worker serves one stream. The goroutine that calls serve is the stream's only sender.
type worker struct {
	*controller
	stream pb.Queue_WorkClient
	// ctx is the stream's context and the parent of the handlers' contexts. cut cancels it.
	ctx context.Context
	cut context.CancelFunc

	// replies is closed when the stream ends. ended is set before that.
	replies chan *pb.WorkResponse
	ended   error

	outcomes chan *pb.Done
	// left is closed once nothing reads outcomes any more.
	left chan struct{}
	// inFlight holds, by item id, the function that cancels each handler.
	inFlight map[uint64]context.CancelCauseFunc
	leading  bool
}

// newWorker starts reading a stream whose first message has been read already.
func newWorker(ctx context.Context, cut context.CancelFunc, c *controller, stream pb.Queue_WorkClient, first *pb.WorkResponse) *worker {
	w := &worker{
		controller: c, stream: stream, ctx: ctx, cut: cut,
		replies:  make(chan *pb.WorkResponse),
		outcomes: make(chan *pb.Done),
		left:     make(chan struct{}),
		inFlight: map[uint64]context.CancelCauseFunc{},
	}
	go w.receive(first)
	return w
}

func (w *worker) receive(reply *pb.WorkResponse) {
	defer close(w.replies)
	// Cancel the handlers here, and not in serve, which may be blocked in a Send.
	defer w.cut()
	var err error
	for err == nil {
		w.replies <- reply
		reply, err = w.stream.Recv()
	}
	w.ended = streamEnded(err)
}

// serve runs handlers until the stream ends, or until stop is closed and they have all finished.
func (w *worker) serve(stop <-chan struct{}) error {
	defer close(w.left)
	for wake := stop; len(w.inFlight) > 0 || !closed(stop); {
		select {
		case reply, open := <-w.replies:
			if !open {
				w.setLeading(false)
				w.awaitHandlers()
				return w.ended
			}
			w.warning.report(reply.ExpressionError)
			w.cancelOverrun(reply.Cancel)
			if reply.Leading || len(reply.Items) > 0 {
				// An older informerd never says Leading, but it sends items only to a leader.
				w.setLeading(true)
			}
			for _, item := range reply.Items {
				// An item that comes during a stop goes back to the queue when the stream ends.
				if !closed(stop) {
					w.start(newItem(item))
				}
			}
		case done := <-w.outcomes:
			delete(w.inFlight, done.Id)
			w.send(done)
		case <-wake:
			wake = nil
		}
	}
	// The program hears of it first, because the next leader starts as soon as this one leaves.
	w.setLeading(false)
	w.leave()
	return nil
}

func (w *worker) start(item *Item) {
	// The handler may change the item's fields.
	key := item.Key
	if _, running := w.running.LoadOrStore(key, nil); running {
		logFailure(w.log, item, errStillRunning)
		w.send(item.done(errStillRunning))
		return
	}
	ctx, cancel := context.WithCancelCause(w.ctx)
	w.inFlight[item.id] = cancel
	go reconcile(ctx, item, w.log, w.handle, func(done *pb.Done) {
		cancel(nil)
		w.running.Delete(key)
		select {
		case w.outcomes <- done:
		case <-w.left:
		}
	})
}

func (w *worker) cancelOverrun(ids []uint64) {
	for _, id := range ids {
		// The id is unknown if its outcome is on the way to informerd.
		if cancel, known := w.inFlight[id]; known {
			cancel(errItemTimeout)
		}
	}
}

func (w *worker) send(done *pb.Done) {
	// A failed Send ends the stream, and Recv has the cause.
	_ = w.stream.Send(&pb.WorkRequest{Message: &pb.WorkRequest_Done{Done: done}})
}

func (w *worker) setLeading(leading bool) {
	elected := w.queue.SingleActive || w.queue.Lease != Key{}
	if !elected || w.leading == leading {
		return
	}
	w.leading = leading
	if leading {
		w.log.Info("started leading")
	} else {
		w.log.Info("stopped leading")
	}
	if w.queue.OnLeading != nil {
		w.queue.OnLeading(leading)
	}
}

// awaitHandlers waits for the handlers of a stream that has ended.
func (w *worker) awaitHandlers() {
	var giveUp <-chan time.Time
	if w.queue.ItemTimeout != 0 {
		giveUp = time.After(abandonTimeout)
	}
	for remaining := len(w.inFlight); remaining > 0; remaining-- {
		select {
		case <-w.outcomes:
		case <-giveUp:
			w.log.Warn("going on without handlers that ignore their context", "handlers", remaining)
			return
		}
	}
}

// leave half-closes the stream and reads it to its end, by which informerd tells a clean stop from
// a crash. informerd ends the stream once it has read every outcome.
func (w *worker) leave() {
	_ = w.stream.CloseSend()
	giveUp := time.AfterFunc(flushTimeout, w.cut)
	defer giveUp.Stop()
	for range w.replies {
	}
}

// reconcile runs the handler and reports exactly one outcome, however the handler ends.
func reconcile(ctx context.Context, item *Item, log *slog.Logger, handle Handler, report func(*pb.Done)) {
	err := errors.New("the handler did not return")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			log = log.With("stack", string(debug.Stack()))
		}
		overran := context.Cause(ctx) == errItemTimeout
		if overran {
			err = timedOut(err)
		}
		// A handler that was cancelled with its stream is expected to fail.
		if overran || err != nil && ctx.Err() == nil {
			logFailure(log, item, err)
		}
		report(item.done(err))
	}()
	err = handle(ctx, item)
}

// timedOut returns the failure of a handler that overran and then returned err. It does not wrap
// err, because a timeout is retried even if err is [Terminal].
func timedOut(err error) error {
	if err == nil || err == errItemTimeout {
		return errItemTimeout
	}
	return fmt.Errorf("%w: %v", errItemTimeout, err)
}

// logFailure passes the key and the error as attributes, in which slog escapes control characters.
func logFailure(log *slog.Logger, item *Item, err error) {
	log.Error("reconcile failed", "key", item.Key.String(), "attempt", item.Attempt, "error", err)
}
