// A scope that is fed by controller-runtime's own cache. Its entries point to that cache's objects,
// so its handlers, indexes and reads work as those of any other scope, and never fetch.

package informerdcache

import (
	"context"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	informerd "informerd/client/go"
)

// runFallback returns when ctx ends, or if the cache can't be made.
func (s *scope) runFallback(ctx context.Context) error {
	settings := s.informer.cache.settings
	options := cache.Options{
		HTTPClient:               settings.HTTPClient,
		Scheme:                   settings.Scheme,
		Mapper:                   settings.Mapper,
		DefaultWatchErrorHandler: settings.DefaultWatchErrorHandler,
		DefaultLabelSelector:     s.config.LabelSelector,
		DefaultFieldSelector:     s.config.FieldSelector,
		DefaultTransform:         s.config.Transform,
		// The handlers have resyncs of their own.
		SyncPeriod: new(time.Duration(0)),
	}
	if s.query.Namespace != "" {
		options.DefaultNamespaces = map[string]cache.Config{s.query.Namespace: {}}
	}
	stock, err := cache.New(settings.restConfig, options)
	if err != nil {
		return err
	}
	source, err := stock.GetInformer(ctx, s.informer.decoder.empty())
	if err != nil {
		return err
	}
	registration, err := source.AddEventHandler(fallbackHandler{s})
	if err != nil {
		return err
	}
	s.informer.running.Go(func() {
		select {
		case <-registration.HasSyncedChecker().Done():
			s.dropUnpinned()
		case <-ctx.Done():
		}
	})
	return stock.Start(ctx)
}

type fallbackHandler struct{ scope *scope }

func (f fallbackHandler) OnAdd(added any, _ bool) { f.OnUpdate(nil, added) }

func (f fallbackHandler) OnUpdate(old, updated any) {
	if object, ok := updated.(client.Object); ok {
		e := &entry{
			scope:   f.scope,
			key:     keyOf(object),
			uid:     string(object.GetUID()),
			version: object.GetResourceVersion(),
			pinned:  object,
		}
		oldObject, _ := old.(client.Object)
		f.scope.put(e, body{object: object}, oldObject)
	}
}

func (f fallbackHandler) OnDelete(deleted any) {
	tombstone, inferred := deleted.(toolscache.DeletedFinalStateUnknown)
	if inferred {
		deleted = tombstone.Obj
	}
	if last, ok := deleted.(client.Object); ok {
		f.scope.delete(keyOf(last), last, inferred)
	}
}

func keyOf(object client.Object) informerd.Key {
	return informerd.Key{Namespace: object.GetNamespace(), Name: object.GetName()}
}
