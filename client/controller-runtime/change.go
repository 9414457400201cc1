// The changes that a stream or the fallback makes to a scope. Each one changes the table and the
// indexes, and queues the handlers' calls, under one hold of the lock.

package informerdcache

import (
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	informerd "informerd/client/go"
)

// put records a new object or a new version. If old is nil, the handlers are told of an add.
func (s *scope) put(e *entry, now body, old client.Object) {
	i := s.informer
	i.mu.Lock()
	defer i.mu.Unlock()
	previous := s.table.get(e.key)
	for h := range i.handlers {
		if old != nil {
			h.payAdd(previous, old)
		}
		switch {
		case now.err != nil:
		case old != nil:
			h.push(func() { h.target.OnUpdate(old, now.object) })
		default:
			initial := !isClosed(s.synced)
			h.push(func() { h.target.OnAdd(now.object, initial) })
		}
	}
	s.insert(e, previous)
	i.index(e, now)
	if e.pinned == nil {
		i.cache.recent.add(e, now)
	}
}

// delete records that an object has gone. last is its last body, and nil if that is lost. inferred
// says that the apiserver did not report the deletion.
func (s *scope) delete(key informerd.Key, last client.Object, inferred bool) {
	s.informer.mu.Lock()
	defer s.informer.mu.Unlock()
	e := s.table.get(key)
	if e == nil {
		return
	}
	if last == nil {
		s.bury(e)
		return
	}
	var gone any = last
	if inferred {
		gone = toolscache.DeletedFinalStateUnknown{Key: key.String(), Obj: last}
	}
	for h := range s.informer.handlers {
		h.payAdd(e, last)
		h.push(func() { h.target.OnDelete(gone) })
	}
	s.evict(e)
}

// replace makes the table equal a snapshot, whose entries have no bodies.
func (s *scope) replace(snapshot table) {
	s.informer.mu.Lock()
	defer s.informer.mu.Unlock()
	for known := range s.table.in("") {
		if e := snapshot.get(known.key); e == nil || e.uid != known.uid {
			s.bury(known)
		}
	}
	debt := owesInitialAdd
	if isClosed(s.synced) {
		debt = owesAdd
	}
	for e := range snapshot.in("") {
		previous := s.table.get(e.key)
		if previous != nil && previous.version == e.version {
			continue
		}
		s.insert(e, previous)
		for h := range s.informer.handlers {
			h.owe(e, debt)
		}
	}
	s.finishSync()
}

// dropUnpinned ends the fallback's first list. What that list did not have is gone.
func (s *scope) dropUnpinned() {
	s.informer.mu.Lock()
	defer s.informer.mu.Unlock()
	for e := range s.table.in("") {
		if e.pinned == nil {
			s.bury(e)
		}
	}
	s.finishSync()
}

// finishSync follows a snapshot. Any snapshot but the first means that events were missed.
func (s *scope) finishSync() {
	i := s.informer
	if isClosed(s.synced) {
		if len(i.handlers) > 0 {
			notify(i.cache.gaps)
		}
		return
	}
	close(s.synced)
	for _, other := range i.scopes {
		if !isClosed(other.synced) {
			return
		}
	}
	close(i.synced)
	for h := range i.handlers {
		notify(h.wake)
	}
}

// insert puts an entry, not yet indexed, in the place of the previous one, which may be nil.
func (s *scope) insert(e, previous *entry) {
	if previous != nil {
		// A tombstone needs this, should the object go before its body has been read.
		e.summary = previous.summary
		s.evict(previous)
	}
	s.table.set(e)
	s.informer.unindexed[e] = struct{}{}
}

// bury removes an object whose last body is lost.
func (s *scope) bury(e *entry) {
	for h := range s.informer.handlers {
		h.push(func() { h.target.OnDelete(e.tombstone()) })
	}
	s.evict(e)
}

// evict removes every trace of an entry.
func (s *scope) evict(e *entry) {
	i := s.informer
	s.table.remove(e.key)
	e.leaveBuckets()
	delete(i.unindexed, e)
	for h := range i.handlers {
		h.forgive(e)
	}
	i.cache.recent.remove(e)
	close(i.changed)
	i.changed = make(chan struct{})
}
