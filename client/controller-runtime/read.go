// Get and List. Each returns the table as it was at one moment.

package informerdcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	informerd "informerd/client/go"
)

// A read that fetches more bodies than this does not keep them, for they would only push out others.
const maxKept = 256

func (c *informerCache) Get(ctx context.Context, key client.ObjectKey, out client.Object, opts ...client.GetOption) error {
	kind, err := kindOf(out, c.settings.Scheme)
	if err != nil {
		return err
	}
	i, err := c.reader(kind)
	if err != nil {
		return err
	}
	if !i.namespaced {
		key.Namespace = ""
	}
	scope := i.scopeOf(key.Namespace)
	if scope == nil {
		return fmt.Errorf("unable to get: %v because of unknown namespace for the cache", key)
	}
	if err := i.await(ctx, scope.synced); err != nil {
		return err
	}
	options := (&client.GetOptions{}).ApplyOptions(opts)
	objects, err := i.read(ctx, options.UnsafeDisableDeepCopy, func() ([]*entry, error) {
		if e := scope.table.get(informerd.Key(key)); e != nil {
			return []*entry{e}, nil
		}
		// controller-runtime too puts the kind where the resource belongs.
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: kind.gvk.Group, Resource: kind.gvk.Kind}, key.Name)
	})
	if err != nil {
		return err
	}
	if reflect.TypeOf(objects[0]) != reflect.TypeOf(out) {
		return fmt.Errorf("cache had type %T, but %T was asked for", objects[0], out)
	}
	reflect.ValueOf(out).Elem().Set(reflect.ValueOf(objects[0]).Elem())
	return nil
}

func (c *informerCache) List(ctx context.Context, out client.ObjectList, opts ...client.ListOption) error {
	kind, err := kindOf(out, c.settings.Scheme)
	if err != nil {
		return err
	}
	kind.gvk.Kind = strings.TrimSuffix(kind.gvk.Kind, "List")
	i, err := c.reader(kind)
	if err != nil {
		return err
	}
	options := (&client.ListOptions{}).ApplyOptions(opts)
	selection, err := i.newSelection(options)
	if err != nil {
		return err
	}
	for _, scope := range selection.scopes {
		if err := i.await(ctx, scope.synced); err != nil {
			return err
		}
	}
	objects, err := i.read(ctx, options.UnsafeDisableDeepCopy, selection.entries)
	if err != nil {
		return err
	}
	if err := meta.SetList(out, objects); err != nil {
		return err
	}
	out.SetContinue("continue-not-supported")
	return nil
}

// reader returns the informer that answers reads of a kind.
func (c *informerCache) reader(kind kind) (*informer, error) {
	if c.settings.ReaderFailOnMissingInformer && c.find(kind) == nil {
		return nil, &cache.ErrResourceNotCached{GVK: kind.gvk}
	}
	informer, err := c.findOrAdd(kind)
	if err == nil && !isClosed(c.started) {
		return nil, &cache.ErrCacheNotStarted{}
	}
	return informer, err
}

// scopeOf returns nil for a namespace that is not cached.
func (i *informer) scopeOf(namespace string) *scope {
	return cmp.Or(i.scopes[namespace], i.scopes[cache.AllNamespaces])
}

// A chooser picks a read's entries. It is called under the informer's lock.
type chooser func() ([]*entry, error)

// read returns the objects of the chosen entries. It fetches and chooses again until it has every
// body of one choice. While informerd is away it waits, because a handler's mapping function that
// got an error would lose its event.
func (i *informer) read(ctx context.Context, skipCopy *bool, choose chooser) ([]runtime.Object, error) {
	held := map[*entry]body{}
	for {
		entries, missing, err := i.gather(choose, held)
		switch {
		case errors.Is(err, errUnindexed):
			i.backfill(ctx, someOf(i, &i.unindexed), nil)
		case err != nil:
			return nil, err
		case len(missing) > 0:
			maps.Copy(held, i.keep(i.fetch(ctx, missing)))
		default:
			return i.handOut(entries, held, skipCopy != nil && *skipCopy)
		}
		if err := i.interrupted(ctx); err != nil {
			return nil, err
		}
	}
}

// gather chooses entries, adds the recent bodies among them to held, and names those that it lacks.
func (i *informer) gather(choose chooser, held map[*entry]body) (entries, missing []*entry, err error) {
	i.mu.RLock()
	defer i.mu.RUnlock()
	entries, err = choose()
	for _, e := range entries {
		if _, isHeld := held[e]; isHeld || e.pinned != nil {
			continue
		}
		if body, isRecent := i.cache.recent.get(e); isRecent {
			held[e] = body
		} else {
			missing = append(missing, e)
		}
	}
	return entries, missing, err
}

// keep adds fetched bodies to the recent ones, or else marks them as private.
func (i *informer) keep(bodies map[*entry]body) map[*entry]body {
	i.mu.RLock()
	defer i.mu.RUnlock()
	for e, body := range bodies {
		if len(bodies) > maxKept {
			body.private = true
			bodies[e] = body
		} else if e.isCurrent() && !i.IsStopped() {
			i.cache.recent.add(e, body)
		}
	}
	return bodies
}

// handOut returns objects that the caller may change, unless it has asked for no copies.
func (i *informer) handOut(entries []*entry, held map[*entry]body, skipCopy bool) ([]runtime.Object, error) {
	objects := make([]runtime.Object, 0, len(entries))
	for _, e := range entries {
		body := held[e]
		if body.err != nil {
			return nil, body.err
		}
		var object runtime.Object = body.object
		if e.pinned != nil {
			object = e.pinned
		}
		if !skipCopy && !*e.scope.config.UnsafeDisableDeepCopy {
			if !body.private {
				object = object.DeepCopyObject()
			}
			object.GetObjectKind().SetGroupVersionKind(i.kind.gvk)
		}
		objects = append(objects, object)
	}
	return objects, nil
}
