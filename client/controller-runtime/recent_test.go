package informerdcache

import (
	"slices"
	"testing"
)

func TestRecentBodiesStayWithinTheirBoundAndTheOldestGoesFirst(t *testing.T) {
	r := newRecent(30)
	entries := []*entry{{}, {}, {}, {}, {}}
	expect := func(want ...int) {
		t.Helper()
		var kept []int
		for n, e := range entries {
			if r.elements[e] != nil {
				kept = append(kept, n)
			}
		}
		if !slices.Equal(kept, want) {
			t.Fatalf("kept %v, want %v", kept, want)
		}
	}
	for _, n := range []int{0, 1, 1, 2} {
		r.add(entries[n], body{size: 10})
	}
	expect(0, 1, 2)
	r.get(entries[0])
	r.add(entries[3], body{size: 10})
	expect(0, 2, 3)
	r.remove(entries[3])
	r.add(entries[1], body{size: 10})
	expect(0, 1, 2)
	r.add(entries[4], body{size: 100})
	expect(4)
	r.add(entries[0], body{size: 10})
	expect(0)
}
