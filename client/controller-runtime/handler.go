// Event handlers. Each has a goroutine of its own, so a slow one delays neither reads nor the others.
//
// An event comes with its bodies, and is queued. A snapshot, a replay or a resync would need every
// body at once, so the handler is only *owed* those entries, and fetches a few of them at a time.

package informerdcache

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	minResyncPeriod = time.Second
	// A handler with this many queued calls gets no share of the bodies that others fetch.
	maxBacklog = 4 * backfillSize
)

// A debt is the call that a handler is owed for an entry. A greater debt includes the lesser ones.
type debt int8

const (
	owesNothing debt = iota
	owesResync
	owesInitialAdd
	owesAdd
)

// A handler is also its own registration.
type handler struct {
	informer *informer
	target   toolscache.ResourceEventHandler
	stop     context.CancelFunc
	// wake holds a value when there may be work.
	wake   chan struct{}
	synced chan struct{}

	// The informer's lock guards these.
	queue []func()
	owed  map[*entry]debt
}

func (i *informer) AddEventHandler(target toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(target, toolscache.HandlerOptions{})
}

func (i *informer) AddEventHandlerWithResyncPeriod(target toolscache.ResourceEventHandler, period time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(target, toolscache.HandlerOptions{ResyncPeriod: &period})
}

func (i *informer) AddEventHandlerWithOptions(target toolscache.ResourceEventHandler, options toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.IsStopped() {
		return nil, fmt.Errorf("the handler was not added, because the informer of %s has stopped", i.kind)
	}
	ctx, stop := context.WithCancel(i.ctx)
	h := &handler{
		informer: i,
		target:   target,
		stop:     stop,
		wake:     make(chan struct{}, 1),
		synced:   make(chan struct{}),
		owed:     map[*entry]debt{},
	}
	i.handlers[h] = struct{}{}
	for e := range i.entries() {
		h.owe(e, owesInitialAdd)
	}
	i.running.Go(func() { h.run(ctx) })
	for _, scope := range i.scopes {
		// controller-runtime varies its period by a tenth, so that informers don't resync together.
		period := time.Duration(float64(*scope.config.SyncPeriod) * (0.9 + rand.Float64()/5))
		if options.ResyncPeriod != nil {
			period = *options.ResyncPeriod
		}
		if period > 0 {
			i.running.Go(func() { h.resync(ctx, scope, max(period, minResyncPeriod)) })
		}
	}
	return h, nil
}

func (i *informer) RemoveEventHandler(registration toolscache.ResourceEventHandlerRegistration) error {
	h, ok := registration.(*handler)
	if !ok || h.informer != i {
		return fmt.Errorf("the registration is not from the informer of %s", i.kind)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.handlers, h)
	h.stop()
	return nil
}

// replay owes every handler every object, as if it had just been added.
func (i *informer) replay() {
	i.mu.Lock()
	defer i.mu.Unlock()
	for h := range i.handlers {
		for e := range i.entries() {
			h.owe(e, owesInitialAdd)
		}
	}
}

// HasSynced says whether the handler has returned from the add of each object that it began with.
func (h *handler) HasSynced() bool { return isClosed(h.synced) }

func (h *handler) HasSyncedChecker() toolscache.DoneChecker {
	return checker{fmt.Sprintf("the handler %T of %s", h.target, h.informer.kind), h.synced}
}

func (h *handler) run(ctx context.Context) {
	for ctx.Err() == nil {
		calls, isLastOfSync := h.takeCalls()
		for n, call := range calls {
			if ctx.Err() != nil {
				return
			}
			call()
			// The call holds bodies.
			calls[n] = nil
		}
		if isLastOfSync && !h.HasSynced() {
			close(h.synced)
		}
		if owed := someOf(h.informer, &h.owed); len(owed) > 0 {
			h.informer.backfill(ctx, owed, h)
			continue
		}
		select {
		case <-h.wake:
		case <-ctx.Done():
		}
	}
}

// takeCalls empties the queue, and says whether these calls leave the handler with every object.
func (h *handler) takeCalls() (calls []func(), complete bool) {
	h.informer.mu.Lock()
	defer h.informer.mu.Unlock()
	calls = h.queue
	h.queue = nil
	return calls, h.informer.HasSynced() && len(h.owed) == 0
}

func (h *handler) resync(ctx context.Context, scope *scope, period time.Duration) {
	for pause(ctx, period); ctx.Err() == nil; pause(ctx, period) {
		if !h.HasSynced() {
			continue
		}
		h.informer.mu.Lock()
		for e := range scope.table.in("") {
			h.owe(e, owesResync)
		}
		h.informer.mu.Unlock()
	}
}

// The informer's lock must be held for the methods that follow.

func (h *handler) push(call func()) {
	h.queue = append(h.queue, call)
	notify(h.wake)
}

func (h *handler) owe(e *entry, debt debt) {
	h.owed[e] = max(h.owed[e], debt)
	notify(h.wake)
}

// forgive cancels the debt for an entry, if there is one.
func (h *handler) forgive(e *entry) {
	if h.owed[e] != owesNothing {
		h.owed = without(h.owed, e)
		notify(h.wake)
	}
}

// pay queues the call that is owed for an entry, if any is.
func (h *handler) pay(e *entry, object client.Object) {
	switch debt := h.owed[e]; debt {
	case owesResync:
		h.push(func() { h.target.OnUpdate(object, object) })
	case owesInitialAdd, owesAdd:
		h.push(func() { h.target.OnAdd(object, debt == owesInitialAdd) })
	}
	h.forgive(e)
}

// payAdd comes before an update or a delete, which must not overtake the object's add.
func (h *handler) payAdd(e *entry, object client.Object) {
	if h.owed[e] > owesResync {
		h.pay(e, object)
	}
}
