// The cache: an informer for each kind, made on first use.

package informerdcache

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	informerd "informerd/client/go"
)

// replayDelay lets one replay serve all the streams that one restart of informerd broke.
const replayDelay = time.Second

type informerCache struct {
	settings   *settings
	client     *informerd.Client
	ownsClient bool
	log        logr.Logger
	recent     *recent
	// started is closed by Start.
	started chan struct{}
	// gaps holds a value while a replay is due.
	gaps    chan struct{}
	running sync.WaitGroup

	mu        sync.RWMutex
	informers map[kind]*informer
	stopped   bool
}

// Start runs the informers until ctx ends.
func (c *informerCache) Start(ctx context.Context) error {
	if err := c.startInformers(); err != nil {
		return err
	}
	c.replayAfterGaps(ctx)

	c.mu.Lock()
	c.stopped = true
	c.mu.Unlock()
	for _, informer := range c.all() {
		informer.stop()
	}
	c.running.Wait()
	if c.ownsClient {
		return c.client.Close()
	}
	return nil
}

func (c *informerCache) startInformers() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if isClosed(c.started) {
		return errors.New("informer already started")
	}
	close(c.started)
	for _, informer := range c.informers {
		c.running.Go(informer.run)
	}
	return nil
}

// replayAfterGaps gives every handler every object again after a stream has missed events, as a
// restart of the operator would. A missed event has no old object by which to find whom it concerns,
// and that may be an object of any kind. It returns when ctx ends.
func (c *informerCache) replayAfterGaps(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.gaps:
		}
		pause(ctx, replayDelay)
		select {
		case <-c.gaps:
		default:
		}
		c.log.Info("Events may have been missed, so every handler gets every object again")
		for _, informer := range c.all() {
			informer.replay()
		}
	}
}

// NeedLeaderElection lets the cache run on a replica that does not lead.
func (*informerCache) NeedLeaderElection() bool { return false }

// WaitForCacheSync waits until the cache has started, and the informers that it has then have synced.
func (c *informerCache) WaitForCacheSync(ctx context.Context) bool {
	if !isClosed(c.started) {
		select {
		case <-c.started:
		case <-ctx.Done():
			return false
		}
	}
	for _, informer := range c.all() {
		select {
		case <-informer.synced:
		case <-informer.ctx.Done():
		case <-ctx.Done():
		}
		// An informer that was removed meanwhile no longer counts.
		if !informer.HasSynced() && c.find(informer.kind) == informer {
			return false
		}
	}
	return true
}

func (c *informerCache) GetInformer(ctx context.Context, object client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	kind, err := kindOf(object, c.settings.Scheme)
	if err != nil {
		return nil, err
	}
	return c.getInformer(ctx, kind, opts)
}

func (c *informerCache) GetInformerForKind(ctx context.Context, gvk schema.GroupVersionKind, opts ...cache.InformerGetOption) (cache.Informer, error) {
	object, err := c.settings.Scheme.New(gvk)
	if err != nil {
		return nil, err
	}
	return c.getInformer(ctx, kind{gvk, formOf(object)}, opts)
}

func (c *informerCache) getInformer(ctx context.Context, kind kind, opts []cache.InformerGetOption) (cache.Informer, error) {
	options := cache.InformerGetOptions{BlockUntilSynced: new(true)}
	for _, apply := range opts {
		apply(&options)
	}
	informer, err := c.findOrAdd(kind)
	if err != nil {
		return nil, err
	}
	blocks := options.BlockUntilSynced == nil || *options.BlockUntilSynced
	if blocks && isClosed(c.started) {
		if err := informer.await(ctx, informer.synced); err != nil {
			return nil, err
		}
	}
	return informer, nil
}

func (c *informerCache) RemoveInformer(_ context.Context, object client.Object) error {
	kind, err := kindOf(object, c.settings.Scheme)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if informer := c.informers[kind]; informer != nil {
		informer.stop()
		delete(c.informers, kind)
	}
	return nil
}

func (c *informerCache) IndexField(_ context.Context, object client.Object, field string, extract client.IndexerFunc) error {
	kind, err := kindOf(object, c.settings.Scheme)
	if err != nil {
		return err
	}
	informer, err := c.findOrAdd(kind)
	if err != nil {
		return err
	}
	return informer.addIndexes(map[string]client.IndexerFunc{fieldPrefix + field: extract})
}

func (c *informerCache) all() []*informer {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.informers))
}

// find returns nil if the kind has no informer.
func (c *informerCache) find(kind kind) *informer {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.informers[kind]
}

func (c *informerCache) findOrAdd(kind kind) (*informer, error) {
	if informer := c.find(kind); informer != nil {
		return informer, nil
	}
	// This may ask the apiserver, so it comes before the lock.
	informer, err := newInformer(c, kind)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier := c.informers[kind]; earlier != nil {
		return earlier, nil
	}
	c.informers[kind] = informer
	if c.stopped {
		informer.stop()
	} else if isClosed(c.started) {
		c.running.Go(informer.run)
	}
	return informer, nil
}
