package conformance

import (
	"slices"
	"time"

	pb "informerd/client/go/informerdv1"
	"informerd/tests/rig"
)

func workers(count uint32) func(*pb.QueueStatus) bool {
	return func(q *pb.QueueStatus) bool { return q.Workers == count }
}

// workerID waits until the queue has one worker, and returns its id.
func (w *world) workerID() string {
	w.t.Helper()
	details := w.awaitQueue("the queue has one worker", workers(1)).WorkerDetails
	if len(details) != 1 || details[0].WorkerId == "" {
		w.t.Fatalf("want one worker with an id, got %v", details)
	}
	return details[0].WorkerId
}

func controllerRestarts(w *world) {
	w.configMap("fails", "web")
	w.configMap("succeeds", "web")
	w.serve()
	// With no lease and no single_active, the leadership callback is never called.
	join := w.join(fields{"concurrency": 2, "callbacks": true})
	everyKeyComes := func(d *driver) {
		w.t.Helper()
		attempts := map[string]int{}
		for range 2 {
			item := d.anyItem()
			attempts[item.Name] = item.Attempt
			rig.Equal(w.t, "START is among the triggers", slices.Contains(item.Triggers, trigger{Cause: "START"}), true)
		}
		rig.Equal(w.t, "attempts", attempts, map[string]int{"fails": 1, "succeeds": 1})
	}

	link := startRelay(w.t, w.tcp)
	old := w.driver(link.address)
	old.begin("control", join)
	everyKeyComes(old)
	old.done("succeeds", nil)
	old.done("fails", fields{"error": "give up", "terminal": true})
	w.awaitQueue("the key has failed for good", func(q *pb.QueueStatus) bool { return idle(q) && failedWith(q, "give up") })
	id := w.workerID()

	link.sever()
	w.awaitQueue("the worker has left", workers(0))
	link.heal()
	rig.Equal(w.t, "the id after a reconnect", w.workerID(), id)
	old.silent("a reconnect repeats nothing")
	rig.Equal(w.t, "the callback's calls at a stop", old.stop(), nil)

	restarted := w.driver(w.unix)
	restarted.begin("control", join)
	everyKeyComes(restarted)
	rig.Equal(w.t, "a restart keeps the id", w.workerID() == id, false)

	restarted.done("succeeds", nil)
	w.awaitQueue("one key is in flight", func(q *pb.QueueStatus) bool { return q.InFlight == 1 })
	restarted.Kill()
	w.awaitQueue("the key shows as lost", func(q *pb.QueueStatus) bool {
		return len(q.LastErrors) == 1 && q.LastErrors[0].Name == "fails" && q.LastErrors[0].Losses == 1
	})
}

func handlersTimeOut(w *world) {
	// The runner has to answer some items within this time, also on a loaded machine.
	const timeout = 3 * time.Second
	w.configMap("slow", "web")
	w.serve()
	join := w.join(fields{"item_timeout": timeout.Seconds(), "backoff": fields{"max": 0.25}})

	d := w.driver(w.unix)
	d.begin("control", join)
	d.item("slow")
	d.cancelled("slow")
	rig.Equal(w.t, "the attempt after a timeout", d.item("slow").Attempt, 2)
	queue := w.awaitQueue("the timeout shows as an error", func(q *pb.QueueStatus) bool { return len(q.LastErrors) == 1 })
	d.done("slow", nil)
	rig.Equal(w.t, "losses, where the handler let go", queue.LastErrors[0].Losses, 0)
	rig.Equal(w.t, "item_timeout", queue.WorkerDetails[0].ItemTimeout.AsDuration(), timeout)
	d.stop()

	// The stubborn handler takes the only slot, so another key can come only on another stream.
	d = w.driver(w.unix)
	d.begin("control", with(join, fields{"stubborn": true}))
	d.item("slow")
	w.configMap("other", "web")
	l := d.next()
	if w.library == "rust" && l.Cancelled == "slow" {
		// Dropping a future ends it, whatever it wants.
		d.succeed("other", "slow")
		return
	}
	d.require(l.Item != nil && l.Item.Name == "other", "the item other", l)
	d.done("other", nil)
	w.awaitQueue("the key fails while its handler runs", func(q *pb.QueueStatus) bool {
		return failedWith(q, "an earlier handler for this key is still running")
	})
	d.silent("the key still has a handler")
	d.done("slow", nil)
	d.succeed("slow")
	w.awaitQueue("the key has recovered", func(q *pb.QueueStatus) bool { return idle(q) && len(q.LastErrors) == 0 })
}

func controllersHandOver(w *world) {
	w.configMap("a", "web")
	w.serve()
	join := w.join(fields{"single_active": true, "callbacks": true})
	old := w.driver(w.unix)
	old.begin("control", join)
	old.leading(true)
	old.item("a")

	next := w.driver(w.unix)
	next.begin("control", with(join, fields{"owns": []fields{{"resource": "secrets", "namespace": w.namespace}}}))
	w.awaitQueue("the changed definition is accepted", workers(2))
	standby := w.driver(w.unix)
	standby.begin("control", join)
	w.awaitQueue("two workers stand by", workers(3))
	rig.Equal(w.t, "the callback's calls in a worker that never led", standby.stop(), nil)

	old.send(fields{"op": "stop"})
	stopping := old.next()
	old.require(stopping.Stopping, "stopping", stopping)
	next.silent("the old worker has an item in flight")
	old.done("a", nil)
	old.leading(false)
	stopped := old.next()
	old.require(stopped.Stopped, "stopped", stopped)

	next.leading(true)
	rig.Equal(w.t, "the attempt after a handover", next.item("a").Attempt, 1)
	queue := w.awaitQueue("the old workers have left", workers(1))
	rig.Equal(w.t, "owns in the definition in force", len(queue.GetDefinition().GetOwns()), 1)

	w.sidecar.Kill()
	next.deposed("a")
	w.serve()
	next.leading(true)
	next.succeed("a")
}
