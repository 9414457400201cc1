package conformance

import (
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "informerd/client/go/informerdv1"
	"informerd/tests/rig"
)

const (
	isWeb        = `object.metadata.labels.tier == "web"`
	countGoesUp  = `int(object.data.count) > int(oldObject.data.count)`
	failureInLog = "an expression failed"
)

// A report is an ExpressionReport.
type report struct {
	Errors     uint64
	FirstError string `json:"first_error"`
}

// warned requires that the library has logged so many failures of an expression.
func (d *driver) warned(times int) {
	d.t.Helper()
	var got int
	rig.Eventually(d.t, "the log has the warnings", func() bool {
		got = strings.Count(d.Logged(d.t, `(?s).*`), failureInLog)
		return got >= times
	})
	rig.Equal(d.t, "warnings", got, times)
}

// webAndOthers creates a ConfigMap that isWeb matches, one that it does not, and one on which it fails.
func (w *world) webAndOthers() {
	w.configMap("a", "web")
	w.configMap("b", "db")
	w.create("configmaps", "metadata: {name: unlabelled}")
}

func readsTakeExpressions(w *world) {
	w.webAndOthers()
	w.serve()
	d := w.driver(w.unix)
	filter := fields{"filter": isWeb}
	rig.Equal(w.t, "a match", d.call("get", w.ask("get", "a", filter)).name(), "a")
	rig.Equal(w.t, "no match is absent", d.call("get", w.ask("get", "b", filter)).Absent, true)
	d.warned(0)

	byName := fields{"index": "cel(object.metadata.name + '!')", "values": []string{"a!", "b!", "unlabelled!"}}
	for _, l := range []line{d.call("list", w.configMaps(filter)), d.call("get_by_index", w.configMaps(with(filter, byName)))} {
		rig.Equal(w.t, "the matches", l.names(), "a")
		failures := l.State.Expressions
		d.require(failures != nil && failures.Errors == 1 && strings.Contains(failures.FirstError, "unlabelled"), "one failure", l)
	}
	d.warned(2)

	for _, op := range []string{"list", "count", "page", "watch", "inform", "watch_count"} {
		l := d.call(op, w.configMaps(fields{"filter": "object.("}))
		d.require(l.Error.Code == "INVALID_ARGUMENT" && l.Error.Reason == "INVALID_EXPRESSION", op+": INVALID_EXPRESSION", l)
	}
}

func streamsTakeExpressions(w *world) {
	w.webAndOthers()
	w.serve()
	source := w.configMaps(fields{"filter": isWeb, "changed_when": countGoesUp})
	informer := w.driver(w.unix)
	informer.begin("inform", source)
	informer.event("add", "a")
	synced := informer.event("synced", "")
	// Rust's informer can't be asked while it runs its handlers.
	if w.library != "rust" {
		informer.require(synced.Expressions != nil && synced.Expressions.Errors == 1, "one failure", synced)
	}
	worker := w.driver(w.unix)
	worker.begin("control", fields{"queue": "q", "primary": source})
	worker.succeed("a")

	w.setCount("a", -1)
	w.setLabel("b", "tier", "web")
	informer.event("add", "b")
	worker.succeed("b")
	w.setCount("a", 1)
	informer.event("update", "a")
	worker.succeed("a")
	w.setLabel("b", "tier", "db")
	informer.event("delete", "b")
	rig.Equal(w.t, "a key that left the filter", worker.item("b").Absent, "NOT_SELECTED")
	informer.warned(1)
	worker.warned(1)
}

// A filteredRequest is the request of any read or watch.
type filteredRequest interface {
	proto.Message
	GetFilter() string
}

func ignoredExpressionsAreNoticed(w *world) {
	server := w.script()
	d := w.driver(w.unix)
	a := &pb.Object{Name: "a", Uid: "a", ResourceVersion: "1", Json: "{}"}
	ignored := &pb.State{ResourceVersion: "1"}
	absent, err := status.New(codes.NotFound, "not found").
		WithDetails(&errdetails.ErrorInfo{Domain: "informerd", Reason: "OBJECT_NOT_FOUND"}, ignored)
	rig.Check(w.t, err)
	missing := status.Error(codes.Unimplemented, "")
	for _, each := range []struct {
		op, option string
		request    filteredRequest
		reply      proto.Message
		end        error
	}{
		{"get", "filter", new(pb.GetRequest), &pb.GetResponse{Object: a, State: ignored}, nil},
		{"get", "filter", new(pb.GetRequest), nil, absent.Err()},
		{"list", "filter", new(pb.ListRequest), &pb.ListResponse{Objects: []*pb.Object{a}, State: ignored}, nil},
		{"get_by_index", "filter", new(pb.GetByIndexRequest), &pb.GetByIndexResponse{State: ignored}, nil},
		{"count", "counts", new(pb.CountRequest), nil, missing},
		{"watch_count", "counts", new(pb.WatchCountRequest), nil, missing},
		{"page", "pages", new(pb.PageRequest), nil, missing},
	} {
		d.begin(each.op, w.ask(each.op, "a", fields{"filter": isWeb}))
		c := server.next(d, each.op, each.request)
		rig.Equal(w.t, each.op+": filter", each.request.GetFilter(), isWeb)
		if each.reply != nil {
			c.send(each.reply)
		}
		c.end(each.end)
		d.tooOldFor(each.option)
	}

	// Each stream begins on a current server, and finds an older one when it reconnects.
	confirmed := &pb.State{ResourceVersion: "1", Expressions: &pb.ExpressionReport{}}
	for option, request := range map[string]fields{"filter": {"filter": isWeb}, "changedwhen": {"changed_when": countGoesUp}} {
		for op, synced := range map[string]string{"watch": "SYNCED", "inform": "synced"} {
			w.follow(d, op, request)
			c := server.next(d, op, new(pb.WatchRequest))
			c.send(&pb.WatchResponse{Events: []*pb.Event{{Type: pb.Event_SYNCED}}, ResumeToken: "token", State: confirmed})
			d.event(synced, "")
			c.end(nil)
			c = server.next(d, op, new(pb.WatchRequest))
			c.send(&pb.WatchResponse{Events: []*pb.Event{{Type: pb.Event_ADDED, Object: a}}, State: ignored})
			d.tooOldFor(option)
		}
	}
	mapped := fields{"source": w.configMaps(fields{"changed_when": countGoesUp}), "key": fields{"name": "a"}}
	for option, join := range map[string]fields{
		"filter":      {"owns": []fields{w.configMaps(fields{"filter": isWeb})}},
		"changedwhen": {"watches": []fields{mapped}},
	} {
		d = w.driver(w.unix)
		d.begin("control", w.join(join))
		c := server.next(d, "the join", new(pb.WorkRequest))
		c.send(&pb.WorkResponse{Accepted: &pb.Accepted{Expressions: true}})
		c.end(nil)
		c = server.next(d, "the second join", new(pb.WorkRequest))
		c.send(&pb.WorkResponse{Items: []*pb.Item{{Id: 1, Name: "a", Attempt: 1}}})
		c.closesCleanly()
		d.tooOldFor(option)
		d.Kill()
	}
}

func failuresAreReportedOnce(w *world) {
	server := w.script()
	d := w.driver(w.unix)
	failed := func(errors uint64) *pb.State {
		return &pb.State{ResourceVersion: "1", Expressions: &pb.ExpressionReport{Errors: errors, FirstError: "a:\nforged"}}
	}
	filter := fields{"filter": isWeb}
	d.begin("list", w.configMaps(filter))
	c := server.next(d, "list", new(pb.ListRequest))
	c.send(&pb.ListResponse{State: failed(1)})
	c.send(&pb.ListResponse{State: failed(3)})
	c.end(nil)
	rig.Equal(w.t, "the last message's report", d.next().State.Expressions, &report{3, "a:\nforged"})
	d.warned(1)

	w.follow(d, "watch", filter)
	c = server.next(d, "watch", new(pb.WatchRequest))
	for range 2 {
		c.send(&pb.WatchResponse{Events: []*pb.Event{{Type: pb.Event_SYNCED}}, ResumeToken: "token", State: failed(1)})
		d.event("SYNCED", "")
		c.end(nil)
		c = server.next(d, "watch", new(pb.WatchRequest))
	}
	d.fails("watch", c, statusVector{Code: "PERMISSION_DENIED", Domain: "informerd"})
	d.warned(2)

	d.begin("control", w.join(nil))
	for range 2 {
		c = server.next(d, "the join", new(pb.WorkRequest))
		c.send(&pb.WorkResponse{ExpressionError: "a:\nforged", Items: []*pb.Item{{Id: 1, Name: "a", Attempt: 1}}})
		d.item("a")
		c.end(nil)
		d.cancelled("a")
	}
	d.warned(3)
	rig.Equal(w.t, "a failure forges a line of the log", strings.Contains(d.Logged(w.t, `(?s).*`), "\nforged"), false)
}
