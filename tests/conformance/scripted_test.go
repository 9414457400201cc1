package conformance

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/proto"

	pb "informerd/client/go/informerdv1"
	"informerd/tests/rig"
)

// A scripted server stands in for a sidecar, to send what a real one can't be made to send. It hands
// every call to the step, which answers it.
type scripted struct {
	t     *testing.T
	calls chan *call
}

// A call is a stream of any method. It stays open until the step ends it.
type call struct {
	t      *testing.T
	stream grpc.ServerStream
	result chan error
}

// script serves the world's Unix socket.
func (w *world) script() *scripted {
	listener, err := net.Listen("unix", w.file("grpc.sock"))
	rig.Check(w.t, err)
	s := &scripted{w.t, make(chan *call, 100)}
	allowPings := grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true})
	server := grpc.NewServer(allowPings, grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		c := &call{w.t, stream, make(chan error, 1)}
		s.calls <- c
		select {
		case err := <-c.result:
			return err
		case <-stream.Context().Done():
			return nil
		}
	}))
	go server.Serve(listener)
	w.t.Cleanup(server.Stop)
	return s
}

// next waits for a call from a driver that must print nothing but tokens meanwhile, and reads the
// call's first message into request.
func (s *scripted) next(d *driver, why string, request proto.Message) *call {
	s.t.Helper()
	for deadline := time.Now().Add(rig.Patience); len(s.calls) == 0; {
		if l, ok := d.within(5 * time.Millisecond); ok {
			s.t.Fatalf("%s: want a call, but the driver printed %s", why, l)
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("%s: the driver made no call", why)
		}
	}
	c := <-s.calls
	rig.Check(s.t, c.receive(request))
	return c
}

func (c *call) receive(message proto.Message) error {
	giveUp := time.AfterFunc(rig.Patience, func() { c.end(io.ErrNoProgress) })
	defer giveUp.Stop()
	return c.stream.RecvMsg(message)
}

func (c *call) send(message proto.Message) {
	c.t.Helper()
	rig.Check(c.t, c.stream.SendMsg(message))
}

// end ends the call with a status, which is OK for nil.
func (c *call) end(status error) { c.result <- status }

// closesCleanly requires the worker to half-close its stream with no further message, and then to
// wait for the stream's end.
func (c *call) closesCleanly() {
	c.t.Helper()
	rig.Equal(c.t, "what the worker sends next", c.receive(new(pb.WorkRequest)), io.EOF)
	select {
	case <-c.stream.Context().Done():
		c.t.Fatal("the worker cut its stream, and did not read it to its end")
	case <-time.After(silence):
	}
	c.end(nil)
}

// tooOldFor requires the error for an ignored option, whose name is in lower case with no underscore.
func (d *driver) tooOldFor(option string) {
	d.t.Helper()
	l := d.next()
	d.require(l.Error.Code == "FAILED_PRECONDITION" && l.Error.Reason == "SERVER_TOO_OLD", "SERVER_TOO_OLD", l)
	// Each library spells the option in its own way.
	message := strings.ToLower(strings.ReplaceAll(l.Error.Message, "_", ""))
	d.require(strings.Contains(message, option) && strings.Contains(message, "upgrade"), "the option and the remedy", l)
}

func olderServerIsNoticed(w *world) {
	server := w.script()
	items := &pb.WorkResponse{Items: []*pb.Item{{Id: 1, Name: "a", Attempt: 1, Primary: &pb.Item_Absent{Absent: pb.Item_NOT_FOUND}}}}
	for _, each := range []struct {
		option   string
		join     fields
		accepted *pb.Accepted
	}{
		{"singleactive", fields{"single_active": true}, nil},
		{"itemtimeout", fields{"item_timeout": 60}, nil},
		{"itemtimeout", fields{"item_timeout": 60, "single_active": true}, &pb.Accepted{SingleActive: true}},
	} {
		d := w.driver(w.unix)
		d.begin("control", with(w.join(each.join), fields{"callbacks": true}))
		c := server.next(d, "the join", new(pb.WorkRequest))
		c.send(&pb.WorkResponse{Accepted: each.accepted})
		c.send(items)
		c.closesCleanly()
		d.tooOldFor(each.option)
		d.Kill()
	}

	// An older server never says that a worker leads, but only the holder of the lease sends items.
	d := w.driver(w.unix)
	d.begin("control", w.join(fields{"callbacks": true, "lease": fields{"namespace": w.namespace, "name": "leader"}}))
	c := server.next(d, "the join", new(pb.WorkRequest))
	c.send(&pb.WorkResponse{})
	d.silent("the worker may be standing by")
	c.send(items)
	d.leading(true)
	d.item("a")
	c.end(nil)
	d.deposed("a")
}

func itemsTolerateUnknownValues(w *world) {
	server := w.script()
	d := w.driver(w.unix)
	d.begin("control", w.join(nil))
	c := server.next(d, "the join", new(pb.WorkRequest))
	c.send(&pb.WorkResponse{})
	// A cancel can cross the item's done.
	c.send(&pb.WorkResponse{Cancel: []uint64{99}})
	for i, sent := range []*pb.Item{
		{Primary: &pb.Item_Absent{Absent: 99}},
		{Primary: &pb.Item_Absent{Absent: pb.Item_ABSENCE_UNSPECIFIED}},
		{},
	} {
		sent.Id, sent.Name, sent.Attempt = uint64(i+1), "a", 1
		sent.Triggers = []*pb.Trigger{{Cause: "FULL_MOON"}}
		c.send(&pb.WorkResponse{Items: []*pb.Item{sent}})
		l := d.next()
		d.require(l.Item != nil && l.Item.Object == nil && l.Item.Absent != "NOT_FOUND", "an item with an unknown absence", l)
		rig.Equal(w.t, "an unknown cause", l.Item.Triggers, []trigger{{Cause: "FULL_MOON"}})
		d.done("a", nil)
		var request pb.WorkRequest
		rig.Check(w.t, c.receive(&request))
		rig.Equal(w.t, "the id in done", request.GetDone().GetId(), sent.Id)
	}
	d.send(fields{"op": "stop"})
	c.closesCleanly()
}

// The next worker leads as soon as this one has closed its side, so the program must know by then.
func leadEndsBeforeTheStream(w *world) {
	server := w.script()
	d := w.driver(w.unix)
	d.begin("control", w.join(fields{"single_active": true, "callbacks": true}))
	c := server.next(d, "the join", new(pb.WorkRequest))
	c.send(&pb.WorkResponse{Accepted: &pb.Accepted{SingleActive: true}})
	c.send(&pb.WorkResponse{Leading: true})
	d.leading(true)
	d.send(fields{"op": "stop"})
	l := d.next()
	if l.Stopping {
		l = d.next()
	}
	d.require(l.Leading != nil && !*l.Leading, "leading false", l)
	c.closesCleanly()
}
