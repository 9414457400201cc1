package conformance

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	pb "informerd/client/go/informerdv1"
	"informerd/tests/rig"
)

// vectors reads a file of vectors/. README.md describes their fields.
func vectors[Vector any](w *world, file string) []Vector {
	w.t.Helper()
	decoder := json.NewDecoder(strings.NewReader(rig.ReadFile(w.t, "vectors/"+file)))
	decoder.DisallowUnknownFields()
	var all []Vector
	rig.Check(w.t, decoder.Decode(&all))
	return all
}

// follow starts an op that follows a watch through reconnects.
func (w *world) follow(d *driver, op string, more fields) {
	w.t.Helper()
	request := w.configMaps(more)
	if op == "watch" {
		request["reconnect"] = true
	}
	d.begin(op, request)
}

type eventVector struct {
	Name    string
	Request fields
	Streams []struct {
		ResumeToken   string `json:"resume_token"`
		Responses     []json.RawMessage
		Watch, Inform []string
	}
}

// hasStaleness reports whether the vector says what the staleness callback prints.
func (v eventVector) hasStaleness() bool {
	for _, stream := range v.Streams {
		if slices.Contains(stream.Inform, "stale") {
			return true
		}
	}
	return false
}

func playEvents(w *world) {
	server := w.script()
	d := w.driver(w.unix)
	for _, vector := range vectors[eventVector](w, "events.json") {
		for _, op := range []string{"watch", "inform"} {
			what := op + ": " + vector.Name
			request := with(fields{}, vector.Request)
			if op == "inform" && vector.hasStaleness() {
				request["callbacks"] = true
			}
			w.follow(d, op, request)
			var c *call
			for i, stream := range vector.Streams {
				var sent pb.WatchRequest
				if i > 0 {
					c.end(status.Error(codes.Unavailable, "the script goes on in the next stream"))
				}
				want := map[string][]string{"watch": stream.Watch, "inform": stream.Inform}[op]
				if len(want) > 0 && want[0] == "stale" {
					// This one line comes between the streams.
					d.stale(true)
					want = want[1:]
				}
				c = server.next(d, what, &sent)
				rig.Equal(w.t, what+": resume_token", sent.ResumeToken, stream.ResumeToken)
				if i > 0 && stream.ResumeToken == "" {
					rig.Equal(w.t, what+": skip_initial, where a snapshot is owed", sent.SkipInitial, false)
				}
				for _, text := range stream.Responses {
					var response pb.WatchResponse
					rig.Check(w.t, protojson.Unmarshal(text, &response))
					response.State = cmp.Or(response.State, &pb.State{ResourceVersion: "1"})
					c.send(&response)
				}
				d.prints(what, want)
			}
			d.fails(what, c, statusVector{Code: "PERMISSION_DENIED", Domain: "informerd"})
		}
	}
}

// prints requires lines in the short form of events.json. An informer's "synced" comes from another
// thread, so it may come later than the lines that follow it.
func (d *driver) prints(what string, want []string) {
	d.t.Helper()
	const synced = "synced"
	var got []string
	for len(got) < len(want) {
		l, ok := d.within(rig.Patience)
		if !ok {
			d.t.Fatalf("%s:\n got %q\nwant %q", what, got, want)
		}
		got = append(got, l.short())
	}
	rig.Equal(d.t, what, moveToEnd(got, synced), moveToEnd(want, synced))
}

func moveToEnd(lines []string, moved string) []string {
	var others, last []string
	for _, each := range lines {
		if each == moved {
			last = append(last, each)
		} else {
			others = append(others, each)
		}
	}
	return append(others, last...)
}

func (l line) short() string {
	switch {
	case l.Stale != nil && *l.Stale:
		return "stale"
	case l.Stale != nil:
		return "fresh"
	case l.DeleteReason == "OBSERVED":
		return l.Event + " " + l.name() + " OBSERVED"
	case l.Event != "":
		return strings.TrimSpace(l.Event + " " + l.name())
	}
	return l.String()
}

type statusVector struct {
	Code string
	// Domain is that of the ErrorInfo. It is empty for a status with none.
	Domain string
	Retry  bool
}

const scriptedReason, scriptedMessage = "SCRIPTED", "the script ends this stream"

func (v statusVector) String() string {
	return fmt.Sprintf("%s with the domain %q", v.Code, v.Domain)
}

func (v statusVector) end(c *call) {
	c.t.Helper()
	number, known := code.Code_value[v.Code]
	rig.Equal(c.t, v.Code+" is a code", known, true)
	s := status.New(codes.Code(number), scriptedMessage)
	if v.Domain != "" {
		var err error
		s, err = s.WithDetails(&errdetails.ErrorInfo{Domain: v.Domain, Reason: scriptedReason})
		rig.Check(c.t, err)
	}
	c.end(s.Err())
}

// fails ends a call with a status, and requires the op to fail with it.
func (d *driver) fails(what string, c *call, v statusVector) {
	d.t.Helper()
	v.end(c)
	l, ok := d.within(rig.Patience)
	// An informer that has synced may first say that it has lost its stream.
	if l.short() == "stale" {
		l, ok = d.within(rig.Patience)
	}
	if !ok {
		d.t.Fatalf("%s: %s must be final, but the driver printed nothing", what, v)
	}
	reason := ""
	if v.Domain == "informerd" {
		reason = scriptedReason
	}
	d.require(strings.Contains(l.Error.Message, scriptedMessage) && l.Error.Reason == reason, what+": the error "+v.String(), l)
}

func playStatuses(w *world) {
	server := w.script()
	all := vectors[statusVector](w, "statuses.json")
	synced := &pb.WatchResponse{Events: []*pb.Event{{Type: pb.Event_SYNCED}}, ResumeToken: "token", State: &pb.State{ResourceVersion: "1"}}
	d := w.driver(w.unix)
	for _, op := range []string{"watch", "inform", "control"} {
		begin := func() {
			if op == "control" {
				// A driver serves one controller in its life.
				d.Kill()
				d = w.driver(w.unix)
				d.begin(op, w.join(nil))
			} else {
				w.follow(d, op, nil)
			}
		}
		next := func(why string) *call {
			w.t.Helper()
			if op == "control" {
				return server.next(d, op+": "+why, new(pb.WorkRequest))
			}
			return server.next(d, op+": "+why, new(pb.WatchRequest))
		}
		accept := func(c *call, first bool) {
			w.t.Helper()
			if op == "control" {
				c.send(&pb.WorkResponse{})
				return
			}
			c.send(synced)
			if op == "watch" {
				d.event("SYNCED", "")
			} else if first {
				d.event("synced", "")
			}
		}

		// One run of the op outlives a full replica's refusal of its first call. Then it outlives every
		// status that is retried: first as the end of a stream that was accepted, and then as a refusal.
		begin()
		statusVector{Code: "RESOURCE_EXHAUSTED", Domain: "informerd"}.end(next("the first call"))
		c := next("a retry after a full replica")
		if op != "watch" {
			// This is how a caller is refused when it is past its share.
			statusVector{Code: "UNAVAILABLE", Domain: "informerd"}.end(c)
			c = next("a retry after a refusal")
		}
		accept(c, true)
		for _, vector := range all {
			if vector.Retry {
				for range 2 {
					vector.end(c)
					c = next("a retry after " + vector.String())
				}
				accept(c, false)
			}
		}
		played := map[string]bool{}
		for _, vector := range all {
			// Each failure of a controller costs a new process, so it gets one final status for each domain.
			if vector.Retry || op == "control" && played[vector.Domain] {
				continue
			}
			played[vector.Domain] = true
			if c == nil {
				begin()
				c = next("the first call")
			}
			d.fails(op, c, vector)
			c = nil
		}
	}
}

type selectorVector struct {
	Name string
	// Selector stays raw, so that its keys keep their order.
	Selector json.RawMessage
	// Text is nil for a selector that is refused.
	Text *string
}

func playSelectors(w *world) {
	server := w.script()
	d := w.driver(w.unix)
	for _, vector := range vectors[selectorVector](w, "selectors.json") {
		d.begin("list", w.configMaps(fields{"label_selector": vector.Selector}))
		if vector.Text == nil {
			l, _ := d.within(rig.Patience)
			ours := l.Error.Reason == "INVALID_SELECTOR" || l.Error.Reason == ""
			d.require(l.Error.Code == "INVALID_ARGUMENT" && ours, vector.Name+": a refusal with no call", l)
			continue
		}
		var request pb.ListRequest
		c := server.next(d, vector.Name, &request)
		rig.Equal(w.t, vector.Name, request.LabelSelector, *vector.Text)
		c.send(&pb.ListResponse{State: &pb.State{ResourceVersion: "1"}})
		c.end(nil)
		d.found(d.next())
	}
}
