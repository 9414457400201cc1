// Getting the bodies of entries from informerd.
//
// A body counts only if it is of the entry's own version. If informerd has moved on, the stream is
// about to say so: the fetch waits for that, and its caller looks at the table again.

package informerdcache

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/metadata"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	informerd "informerd/client/go"
)

const (
	keyIndex = "object:key"
	// maxKeys bounds one call, and so the JSON that is held at once.
	maxKeys = 512
	// backfillSize is how many bodies are fetched at a time for handlers and indexes.
	backfillSize = 64
	// A goroutine is started only to decode at least this many objects.
	minDecodeShare = 8
	// fetchRetryDelay follows a failed fetch, and bounds the wait for the stream.
	fetchRetryDelay = 250 * time.Millisecond
)

// laterVersion returns the higher of two versions. It ignores b unless that is a number.
func laterVersion(a, b string) string {
	if a == "" {
		if _, err := resourceversion.CompareResourceVersion(b, b); err == nil {
			return b
		}
	}
	if order, err := resourceversion.CompareResourceVersion(a, b); err == nil && order < 0 {
		return b
	}
	return a
}

// fetch returns the bodies that it could get. It logs a failure, and pauses so that the caller can
// try again at once.
func (i *informer) fetch(ctx context.Context, entries []*entry) map[*entry]body {
	// Any metadata that the caller has for other services must not go to informerd.
	ctx, cancel := context.WithCancel(metadata.NewOutgoingContext(ctx, nil))
	defer cancel()
	defer context.AfterFunc(i.ctx, cancel)()

	bodies := make(map[*entry]body, len(entries))
	byScope := map[*scope][]*entry{}
	for _, e := range entries {
		if e.pinned != nil {
			bodies[e] = body{object: e.pinned}
		} else {
			byScope[e.scope] = append(byScope[e.scope], e)
		}
	}
	for scope, entries := range byScope {
		for some := range slices.Chunk(entries, maxKeys) {
			if err := scope.fetch(ctx, some, bodies); err != nil {
				if reason, isRefusal := errors.AsType[refusal](err); isRefusal {
					scope.refuse(reason)
				} else if ctx.Err() == nil {
					scope.report(err)
				}
				pause(ctx, fetchRetryDelay)
				return bodies
			}
		}
	}
	for _, e := range entries {
		if _, found := bodies[e]; !found && !i.awaitEviction(ctx, e) {
			break
		}
	}
	return bodies
}

// fetch makes one call, and adds what it gets to bodies.
func (s *scope) fetch(ctx context.Context, entries []*entry, bodies map[*entry]body) error {
	query := s.query
	keys := make([]string, len(entries))
	wanted := make(map[informerd.Key]*entry, len(entries))
	for n, e := range entries {
		keys[n] = e.key.String()
		wanted[e.key] = e
		// The call may go to another replica than the stream did.
		query.MinResourceVersion = laterVersion(query.MinResourceVersion, e.version)
	}
	list, err := s.informer.cache.client.GetByIndex(ctx, query, keyIndex, keys...)
	if err != nil {
		return err
	}
	// One call is answered by one cache, so its first object speaks for all.
	if len(list.Objects) > 0 {
		if err := s.checkWhole(ctx, list.Objects[0]); err != nil {
			return err
		}
	}
	found := slices.DeleteFunc(list.Objects, func(raw *informerd.Object) bool {
		e := wanted[raw.Key()]
		return e == nil || e.version != raw.ResourceVersion || e.uid != raw.UID
	})
	for n, body := range s.decodeAll(found) {
		bodies[wanted[found[n].Key()]] = body
	}
	return nil
}

// decodeAll uses several cores, since decoding is most of what a lookup takes.
func (s *scope) decodeAll(raws []*informerd.Object) []body {
	bodies := make([]body, len(raws))
	var taken atomic.Int64
	work := func() {
		for n := taken.Add(1) - 1; n < int64(len(raws)); n = taken.Add(1) - 1 {
			bodies[n] = s.decode(raws[n])
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(raws)/minDecodeShare) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
	return bodies
}

// awaitEviction waits a short while for an entry to leave its table, and says whether it did.
func (i *informer) awaitEviction(ctx context.Context, e *entry) bool {
	ctx, cancel := context.WithTimeout(ctx, fetchRetryDelay)
	defer cancel()
	for {
		i.mu.RLock()
		isCurrent := e.isCurrent()
		changed := i.changed
		i.mu.RUnlock()
		if !isCurrent {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// someOf returns the next entries to backfill, from a map that the informer's lock guards.
func someOf[V any](i *informer, entries *map[*entry]V) []*entry {
	i.mu.RLock()
	defer i.mu.RUnlock()
	var some []*entry
	for e := range *entries {
		if some = append(some, e); len(some) == backfillSize {
			break
		}
	}
	return some
}

// without removes an entry from such a map. It replaces a map that is left empty, because a Go map
// never shrinks, and this one may have had every entry.
func without[V any](entries map[*entry]V, e *entry) map[*entry]V {
	delete(entries, e)
	if len(entries) == 0 {
		return map[*entry]V{}
	}
	return entries
}

// backfill fetches bodies for a handler, or with nil for the indexes. Every index and handler that
// needs them gets them too, so that each is usually decoded once.
func (i *informer) backfill(ctx context.Context, entries []*entry, requester *handler) {
	bodies := i.fetch(ctx, entries)
	i.mu.Lock()
	defer i.mu.Unlock()
	// An entry that was evicted meanwhile is neither unindexed nor owed.
	for e, body := range bodies {
		i.index(e, body)
		for h := range i.handlers {
			if body.err != nil {
				h.forgive(e)
			} else if h == requester || len(h.queue) < maxBacklog {
				h.pay(e, body.object)
			}
		}
	}
}
