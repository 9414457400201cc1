package conformance

import (
	"fmt"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "informerd/client/go/informerdv1"
	"informerd/tests/rig"
)

type count struct {
	Total, Ungrouped uint64
	Groups           []struct {
		Value string
		Count uint64
	}
	Stale bool
}

// String is as "3: db=1 web=1 ungrouped=1 stale".
func (c count) String() string {
	text := fmt.Sprintf("%d:", c.Total)
	for _, group := range c.Groups {
		text += fmt.Sprintf(" %s=%d", group.Value, group.Count)
	}
	if c.Ungrouped > 0 {
		text += fmt.Sprintf(" ungrouped=%d", c.Ungrouped)
	}
	if c.Stale {
		text += " stale"
	}
	return text
}

// counts requires the next line to be this count.
func (d *driver) counts(want string) {
	d.t.Helper()
	l := d.next()
	d.require(l.Count != nil && l.Count.String() == want, "the count "+want, l)
}

// names joins the names of a line's objects with spaces.
func (l line) names() string {
	var names []string
	for _, each := range l.Objects {
		names = append(names, each.Name)
	}
	return strings.Join(names, " ")
}

func countsFollowTheCache(w *world) {
	w.webAndOthers()
	w.serve()
	d := w.driver(w.unix)
	d.begin("count", w.configMaps(nil))
	d.counts("3:")
	d.begin("count", w.configMaps(fields{"label_selector": "tier", "filter": isWeb, "group_by": "cel(object.metadata.name)"}))
	d.counts("1: a=1")
	byTier := w.configMaps(fields{"group_by": "label:tier"})
	d.begin("count", byTier)
	d.counts("3: db=1 web=1 ungrouped=1")

	d.begin("watch_count", byTier)
	d.counts("3: db=1 web=1 ungrouped=1")
	w.configMap("c", "web")
	d.counts("4: db=1 web=2 ungrouped=1")
	w.delete("configmaps/b")
	d.counts("3: web=2 ungrouped=1")
	w.sidecar.Kill()
	d.counts("3: web=2 ungrouped=1 stale")
	w.setLabel("a", "tier", "db")
	w.delete("configmaps/c")
	w.serve()
	d.counts("2: db=1 ungrouped=1")
}

func liveCountJoinsItsStreams(w *world) {
	server := w.script()
	d := w.driver(w.unix)
	overShare, err := status.New(codes.Unavailable, "the caller is past its share").
		WithDetails(&errdetails.ErrorInfo{Domain: "informerd", Reason: "OVER_SHARE"})
	rig.Check(w.t, err)
	next := func(why string, isConsistent bool) *call {
		w.t.Helper()
		var sent pb.WatchCountRequest
		c := server.next(d, why, &sent)
		rig.Equal(w.t, "consistent "+why, sent.Consistent, isConsistent)
		return c
	}
	fresh := &pb.State{ResourceVersion: "1", Consistent: true}
	group := func(value string, count uint64) *pb.Group { return &pb.Group{Value: value, Count: count} }

	d.begin("watch_count", w.configMaps(consistent))
	next("at the start", true).end(overShare.Err())
	c := next("after a refusal", true)
	c.send(&pb.WatchCountResponse{Total: 3, Groups: []*pb.Group{group("9", 1), group("10", 2)}, State: fresh, Complete: true})
	d.counts("3: 9=1 10=2")
	// A message that changes nothing is not passed on.
	c.send(&pb.WatchCountResponse{Total: 3, State: &pb.State{ResourceVersion: "2"}})
	c.send(&pb.WatchCountResponse{Total: 3, Groups: []*pb.Group{group("1", 1), group("9", 0)}, State: fresh})
	d.counts("3: 10=2 1=1")
	c.send(&pb.WatchCountResponse{Total: 3, State: &pb.State{ResourceVersion: "3", Stale: true}})
	d.counts("3: 10=2 1=1 stale")
	c.send(&pb.WatchCountResponse{Total: 1, Groups: []*pb.Group{group("", 1)}, State: fresh, Complete: true})
	d.counts("1: =1")

	c.end(nil)
	d.counts("1: =1 stale")
	next("after the first count", false).end(overShare.Err())
	c = next("after another refusal", false)
	c.send(&pb.WatchCountResponse{Total: 1, Groups: []*pb.Group{group("", 1)}, State: fresh, Complete: true})
	d.counts("1: =1")
	d.fails("watch_count", c, statusVector{Code: "PERMISSION_DENIED", Domain: "informerd"})
}

func pagesAreOfOneSnapshot(w *world) {
	for name, size := range map[string]int{"a": 10, "b": 9, "c": 100, "d": 2} {
		w.create("configmaps", fmt.Sprintf(`{metadata: {name: %s}, data: {count: "%d"}}`, name, size))
	}
	w.serve()
	d := w.driver(w.unix)
	page := func(request fields, want string, total uint64) line {
		w.t.Helper()
		l := d.call("page", request)
		d.require(l.names() == want && l.Total == total, fmt.Sprintf("%s of %d", want, total), l)
		return l
	}
	sorted := w.configMaps(fields{"sort_by": ".data.count"})
	rig.Equal(w.t, "the token of a whole list", page(sorted, "d b a c", 4).NextPageToken, "")
	largest := page(with(sorted, fields{"reverse": true, "limit": 2, "keys_only": true}), "c a", 4)
	d.require(largest.Objects[0].Body == nil, "no bodies", largest)
	page(w.configMaps(fields{"sort_by": "cel(-int(object.data.count))", "filter": `object.metadata.name != "c"`}), "a b d", 3)

	paged := with(sorted, fields{"page_size": 3})
	second := with(paged, fields{"page_token": page(paged, "d b a", 4).NextPageToken})
	w.delete("configmaps/c")
	rig.Eventually(w.t, "the cache has the deletion", func() bool { return d.call("get", w.ask("get", "c", nil)).Absent })
	// A dashboard's next request may come to another process.
	d = w.driver(w.unix)
	rig.Equal(w.t, "the token of the last page", page(second, "c", 4).NextPageToken, "")

	w.sidecar.Kill()
	w.serve()
	l := d.call("page", second)
	d.require(l.Error.Code == "ABORTED" && l.Error.Reason == "PAGE_EXPIRED", "PAGE_EXPIRED", l)
}
