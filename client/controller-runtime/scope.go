// A scope: the objects of one kind that share a config, which are those of one namespace or of all.

package informerdcache

import (
	"context"
	"fmt"
	"path"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	informerd "informerd/client/go"
)

type scope struct {
	informer *informer
	config   cache.Config
	// query is the same for the stream and for every fetch, so that one cache of informerd serves all.
	query informerd.Query
	// table is changed under the informer's lock, and only by whatever feeds the scope.
	table  table
	synced chan struct{}
	// served ends when informerd is found unable to serve the scope. Its cause is then a [refusal].
	served context.Context
	refuse context.CancelCauseFunc
	// fault is the last error that was logged, until informerd serves the scope again.
	fault atomic.Pointer[string]
	// transforming keeps calls of the Transform apart, as client-go does.
	transforming sync.Mutex
}

func newScope(i *informer, resource schema.GroupVersionResource, namespace string, config cache.Config) *scope {
	if only, ok := config.FieldSelector.RequiresExactMatch(namespaceField); ok && i.namespaced && namespace == "" {
		namespace = only
	}
	query := informerd.Query{
		Resource:      path.Join(resource.Group, resource.Version, resource.Resource),
		Namespace:     namespace,
		LabelSelector: config.LabelSelector.String(),
		FieldSelector: config.FieldSelector.String(),
		CacheSelected: true,
	}
	if i.kind.form == metadataForm {
		query.Fields = []string{".metadata"}
	}
	s := &scope{informer: i, config: config, query: query, table: table{}, synced: make(chan struct{})}
	s.served, s.refuse = context.WithCancelCause(i.ctx)
	return s
}

// run feeds the table until ctx ends: from informerd for as long as it is willing, and then from
// controller-runtime's own cache.
func (s *scope) run(ctx context.Context) {
	if s.informer.cache.settings.fallback[s.informer.kind.gvk.GroupKind()] {
		s.refuse(refusal("Options.Fallback names it"))
	}
	(&stream{scope: s}).run(s.served)
	if ctx.Err() != nil {
		return
	}
	s.informer.logFallback.Do(func() {
		s.informer.log.Info("Using controller-runtime's own cache", "reason", context.Cause(s.served).Error())
	})
	s.fault.Store(nil)
	for ctx.Err() == nil {
		if err := s.runFallback(ctx); err != nil && ctx.Err() == nil {
			s.report(err)
			pause(ctx, maxRetryDelay)
		}
	}
}

// report logs an error that will be retried, unless it was also the last one.
func (s *scope) report(err error) {
	message := err.Error()
	if last := s.fault.Swap(&message); last == nil || *last != message {
		s.informer.log.Error(err, "The cache can't be kept current; retrying", "namespace", s.query.Namespace)
	}
}

// A body is one version of an object, decoded and transformed, or the reason why it can't be.
type body struct {
	object client.Object
	err    error
	// size is the length of its JSON.
	size int
	// private says that only one read has the object, and so need not copy it.
	private bool
}

func (s *scope) decode(raw *informerd.Object) body {
	object, err := s.informer.decoder.decode(raw.JSON)
	if err == nil && s.config.Transform != nil {
		object, err = s.transform(object)
	}
	if err != nil {
		return body{err: fmt.Errorf("decode %s %q: %w", s.informer.kind, raw.Key(), err), size: len(raw.JSON)}
	}
	return body{object: object, size: len(raw.JSON)}
}

func (s *scope) transform(object client.Object) (client.Object, error) {
	s.transforming.Lock()
	defer s.transforming.Unlock()
	result, err := s.config.Transform(object)
	if err != nil {
		return nil, fmt.Errorf("transform: %w", err)
	}
	transformed, ok := result.(client.Object)
	if !ok {
		return nil, fmt.Errorf("the Transform returned %T, which is not an object", result)
	}
	return transformed, nil
}
