package conformance

import (
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "informerd/client/go/informerdv1"
	"informerd/tests/rig"
)

var consistent = fields{"consistent": true}

// caughtUp returns the first answer that is not NOT_CAUGHT_UP, which a busy machine can cause.
func (d *driver) caughtUp(op string, request fields) line {
	d.t.Helper()
	l := d.next()
	rig.Eventually(d.t, "the cache has caught up", func() bool {
		if l.Error.Reason == "NOT_CAUGHT_UP" {
			l = d.call(op, request)
		}
		return l.Error.Reason != "NOT_CAUGHT_UP"
	})
	return l
}

func readsAreConsistent(w *world) {
	w.configMap("a", "web")
	w.serve()
	d := w.driver(w.unix)
	plain := d.call("list", w.configMaps(nil))
	d.require(len(plain.Objects) == 1 && !plain.State.Consistent, "an answer that claims no consistency", plain)

	// The scripted steps show that every op sends the option.
	request := w.ask("get", "a", consistent)
	w.relay.hold()
	a := whole(w.setCount("a", 1))
	d.begin("get", request)
	if l, ok := d.within(silence); ok {
		d.require(l.Error.Reason == "NOT_CAUGHT_UP", "no answer while the cache lags", l)
		d.begin("get", request)
	}
	w.relay.heal()
	l := d.caughtUp("get", request)
	rig.Equal(w.t, "the object", d.found(l), []*object{a})
	d.require(l.State.Consistent, "a confirmation", l)

	w.delete("configmaps/a")
	d.begin("get", request)
	l = d.caughtUp("get", request)
	d.require(l.Absent, "absent", l)
}

// A consistentRequest is the request of any read or watch.
type consistentRequest interface {
	proto.Message
	GetConsistent() bool
}

func ignoredConsistentIsNoticed(w *world) {
	server := w.script()
	d := w.driver(w.unix)
	a := &pb.Object{Name: "a", Json: "{}"}
	for _, confirms := range []bool{false, true} {
		state := &pb.State{ResourceVersion: "1", Consistent: confirms}
		absent, err := status.New(codes.NotFound, "not found").
			WithDetails(&errdetails.ErrorInfo{Domain: "informerd", Reason: "OBJECT_NOT_FOUND"}, state)
		rig.Check(w.t, err)
		for _, each := range []struct {
			op      string
			request consistentRequest
			reply   proto.Message
			end     error
		}{
			{"get", new(pb.GetRequest), &pb.GetResponse{Object: a, State: state}, nil},
			{"get", new(pb.GetRequest), nil, absent.Err()},
			{"list", new(pb.ListRequest), &pb.ListResponse{Objects: []*pb.Object{a}, State: state}, nil},
			{"get_by_index", new(pb.GetByIndexRequest), &pb.GetByIndexResponse{State: state}, nil},
		} {
			d.begin(each.op, w.ask(each.op, "a", consistent))
			c := server.next(d, each.op, each.request)
			rig.Equal(w.t, each.op+": consistent", each.request.GetConsistent(), true)
			if each.reply != nil {
				c.send(each.reply)
			}
			c.end(each.end)
			if confirms {
				l := d.next()
				d.require(l.Absent || l.State.Consistent, each.op+": a confirmed answer", l)
			} else {
				d.tooOldFor("consistent")
			}
		}
	}

	snapshot := &pb.WatchResponse{Events: []*pb.Event{{Type: pb.Event_ADDED, Object: a}}, State: &pb.State{ResourceVersion: "1"}}
	for _, each := range []struct {
		op   string
		more fields
	}{{"watch", nil}, {"watch", fields{"reconnect": true}}, {"inform", nil}} {
		d.begin(each.op, with(w.configMaps(consistent), each.more))
		c := server.next(d, each.op, new(pb.WatchRequest))
		c.send(snapshot)
		d.tooOldFor("consistent")
		rig.Eventually(w.t, each.op+" has closed its stream", func() bool { return c.stream.Context().Err() != nil })
	}
}

func consistentEndsWithTheFirstSync(w *world) {
	server := w.script()
	d := w.driver(w.unix)
	cut := status.Error(codes.Unavailable, "the script goes on in the next stream")
	added := func(name string) *pb.Event {
		return &pb.Event{Type: pb.Event_ADDED, Object: &pb.Object{Name: name, Uid: name, ResourceVersion: "1", Json: "{}"}}
	}
	synced := &pb.Event{Type: pb.Event_SYNCED}
	confirmed := &pb.State{ResourceVersion: "1", Consistent: true}
	unconfirmed := &pb.State{ResourceVersion: "1"}
	for op, want := range map[string][3][]string{
		"watch":  {{"ADDED a"}, {"RESET", "ADDED a", "SYNCED"}, {"ADDED b", "SYNCED"}},
		"inform": {{"add a"}, {"synced"}, {"add b"}},
	} {
		next := func(why string, isConsistent bool) *call {
			w.t.Helper()
			var sent pb.WatchRequest
			c := server.next(d, op+": "+why, &sent)
			rig.Equal(w.t, op+": consistent "+why, sent.Consistent, isConsistent)
			return c
		}
		w.follow(d, op, consistent)
		c := next("at the start", true)
		c.send(&pb.WatchResponse{Events: []*pb.Event{added("a")}, State: confirmed})
		d.prints(op, want[0])
		c.end(cut)

		c = next("after half a snapshot", true)
		c.send(&pb.WatchResponse{Events: []*pb.Event{added("a")}, State: confirmed})
		// A stream that informerd has moved to another cache no longer confirms.
		c.send(&pb.WatchResponse{Events: []*pb.Event{synced}, ResumeToken: "token", State: unconfirmed})
		d.prints(op, want[1])
		c.end(cut)

		c = next("after the first sync", false)
		c.send(&pb.WatchResponse{Events: []*pb.Event{added("b"), synced}, ResumeToken: "token", State: unconfirmed})
		d.prints(op, want[2])
		d.fails(op, c, statusVector{Code: "PERMISSION_DENIED", Domain: "informerd"})
	}
}
