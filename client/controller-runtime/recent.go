package informerdcache

import (
	"container/list"
	"sync"
)

// recent keeps the bodies that were read or changed last, up to a number of bytes. They are kept by
// entry, so a read of the current version can never find an older one.
type recent struct {
	mu       sync.Mutex
	room     int
	byAge    list.List
	elements map[*entry]*list.Element
}

type recentBody struct {
	entry *entry
	body  body
}

func newRecent(bytes int) *recent {
	return &recent{room: bytes, elements: map[*entry]*list.Element{}}
}

func (r *recent) get(e *entry) (body, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	element := r.elements[e]
	if element == nil {
		return body{}, false
	}
	r.byAge.MoveToFront(element)
	return element.Value.(recentBody).body, true
}

// add always keeps the new body, even one that is over the bound alone: a read may be waiting for it.
func (r *recent) add(e *entry, body body) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(r.elements[e])
	r.elements[e] = r.byAge.PushFront(recentBody{e, body})
	r.room -= body.size
	for r.room < 0 && r.byAge.Len() > 1 {
		r.drop(r.byAge.Back())
	}
}

func (r *recent) remove(e *entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(r.elements[e])
}

func (r *recent) drop(element *list.Element) {
	if element == nil {
		return
	}
	dropped := r.byAge.Remove(element).(recentBody)
	delete(r.elements, dropped.entry)
	r.room += dropped.body.size
}
