// One kind's informer.
//
// Its table has an entry for the current version of each object, but no body. A stream for each
// scope keeps the table current. The table alone decides what a read returns and what a handler is
// told, and it changes before any handler hears of the change. So a read is never older than an
// event that a handler has seen.
//
// The body of an entry comes with its event, or else is fetched from informerd when a read, a
// handler or an index needs it.

package informerdcache

import (
	"context"
	"fmt"
	"iter"
	"sync"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"
)

type informer struct {
	cache      *informerCache
	kind       kind
	decoder    decoder
	namespaced bool
	log        logr.Logger
	// scopes are by the namespace of their config, and never change.
	scopes map[string]*scope
	// synced is closed once every scope has synced.
	synced chan struct{}
	// tooOld is closed by markTooOld, once an informerd has turned out to lack what the cache needs.
	tooOld      chan struct{}
	markTooOld  func()
	ctx         context.Context
	stop        context.CancelFunc
	running     sync.WaitGroup
	logFallback sync.Once

	// mu guards what follows, and the tables, entries and handlers.
	mu       sync.RWMutex
	handlers map[*handler]struct{}
	indexes  map[string]*index
	// unindexed are the entries whose labels, owners and index values are still to be read from their
	// bodies.
	unindexed map[*entry]struct{}
	// changed is closed, and replaced, when an entry leaves a table.
	changed chan struct{}
}

func newInformer(c *informerCache, kind kind) (*informer, error) {
	mapping, err := c.settings.Mapper.RESTMapping(kind.gvk.GroupKind(), kind.gvk.Version)
	if err != nil {
		return nil, err
	}
	decoder, err := newDecoder(kind, c.settings.Scheme)
	if err != nil {
		return nil, err
	}
	i := &informer{
		cache:      c,
		kind:       kind,
		decoder:    decoder,
		namespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace,
		log:        c.log.WithValues("kind", kind.String()),
		scopes:     map[string]*scope{},
		synced:     make(chan struct{}),
		tooOld:     make(chan struct{}),
		handlers:   map[*handler]struct{}{},
		indexes:    map[string]*index{},
		unindexed:  map[*entry]struct{}{},
		changed:    make(chan struct{}),
	}
	i.markTooOld = sync.OnceFunc(func() { close(i.tooOld) })
	i.ctx, i.stop = context.WithCancel(context.Background())
	for namespace, config := range c.settings.configs(kind.gvk, i.namespaced) {
		i.scopes[namespace] = newScope(i, mapping.Resource, namespace, config)
	}
	return i, nil
}

// run keeps the tables current until the informer is stopped.
func (i *informer) run() {
	for _, scope := range i.scopes {
		i.running.Go(func() { scope.run(i.ctx) })
	}
	<-i.ctx.Done()
	// Once this has had the lock, no handler can be added any more.
	i.mu.Lock()
	clear(i.handlers)
	i.mu.Unlock()
	i.running.Wait()
	// A fallback's cache may still deliver an event after it has stopped.
	i.mu.RLock()
	defer i.mu.RUnlock()
	for entry := range i.entries() {
		i.cache.recent.remove(entry)
	}
}

// entries yields the entries of every scope. The caller holds the lock.
func (i *informer) entries() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for _, scope := range i.scopes {
			for entry := range scope.table.in("") {
				if !yield(entry) {
					return
				}
			}
		}
	}
}

// await waits until the channel of a sync is closed, unless informerd is too old for that.
func (i *informer) await(ctx context.Context, synced <-chan struct{}) error {
	if isClosed(synced) {
		return nil
	}
	select {
	case <-synced:
		return nil
	case <-i.tooOld:
		return fmt.Errorf("can't cache %s: %w", i.kind, errTooOld)
	case <-ctx.Done():
	case <-i.ctx.Done():
	}
	return i.interrupted(ctx)
}

// interrupted returns the error for a call that has to stop waiting, and nil for one that may go on.
func (i *informer) interrupted(ctx context.Context) error {
	if i.IsStopped() {
		return apierrors.NewServiceUnavailable(fmt.Sprintf("the informer of %s has stopped", i.kind))
	}
	if ctx.Err() == nil {
		return nil
	}
	message := fmt.Sprintf("failed waiting for informerd to serve %s", i.kind)
	for _, scope := range i.scopes {
		if fault := scope.fault.Load(); fault != nil {
			return apierrors.NewTimeoutError(message+": "+*fault, 0)
		}
	}
	return apierrors.NewTimeoutError(message+": "+noAnswer, 0)
}

func (i *informer) HasSynced() bool { return isClosed(i.synced) }

func (i *informer) HasSyncedChecker() toolscache.DoneChecker {
	return checker{"the informer of " + i.kind.String(), i.synced}
}

func (i *informer) IsStopped() bool { return isClosed(i.ctx.Done()) }
