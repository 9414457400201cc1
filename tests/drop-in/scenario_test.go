package dropin

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"informerd/tests/rig"
)

// gone stands for the value of an object that was deleted.
const gone = "gone"

// A scenario changes objects under a running program, while informerd restarts and relists. Each
// object carries a value, which the program must learn.
type scenario struct {
	*lab
	// objects is the path of the objects, and document returns one of them as JSON.
	objects  string
	document func(name, value string) string
	// watches has the number of watches that the program keeps on each resource that it needs here.
	watches map[string]float64
	// view returns the value of each object, as far as the program's work shows it.
	view func() map[string]string
	// events, if set, returns a line "NAME VALUE" for each event that the program got.
	events func() string
	// check, if set, runs whenever the program is known to be on the cache.
	check func()

	values  map[string]string
	history map[string][]string
	writes  int
}

func (s *scenario) run() {
	s.put("kept")
	s.put("before-sigterm")
	s.caughtUp("at its start")
	s.onTheCache("at its start")

	s.informerd.Stop(s.t)
	s.changeAll("before-sigterm", "before-sigkill")
	s.serve()
	s.caughtUp("after SIGTERM")
	s.onTheCache("after SIGTERM")

	s.informerd.Kill()
	s.changeAll("before-sigkill", "before-relist")
	s.serve()
	s.caughtUp("after SIGKILL")
	s.onTheCache("after SIGKILL")

	// A relist may merge changes, as it does on the apiserver. A restart may not.
	if s.events != nil {
		s.untilEqual("the program has had every event, in order", func() any { return histories(s.events()) }, s.history)
	}

	relists := map[string]float64{}
	for resource := range s.watches {
		relists[resource] = s.cacheMetric("relists_total", resource)
	}
	s.upstream.expire(func() { s.changeAll("before-relist", "last") })
	for resource, before := range relists {
		s.until("informerd has listed "+resource+" again", func() bool {
			return s.cacheMetric("relists_total", resource) > before
		})
	}
	s.caughtUp("after a relist")
	s.onTheCache("after a relist")
}

// changeAll makes every kind of change, including those that a list would not show.
func (s *scenario) changeAll(deleted, created string) {
	s.put("kept")
	s.put("kept")
	s.remove(deleted)
	s.put(created)
	s.put("brief-" + created)
	s.remove("brief-" + created)
}

func (s *scenario) caughtUp(when string) {
	s.t.Helper()
	s.untilEqual("the program has caught up "+when, func() any { return s.view() }, s.values)
}

// onTheCache waits until the cache serves all of the program's watches, and requires that a change
// then reaches the program.
func (s *scenario) onTheCache(when string) {
	s.t.Helper()
	for resource := range s.watches {
		s.until("informerd caches "+resource+" "+when, func() bool {
			s.upstream.timeOut(resource)
			return s.cacheMetric("synced", resource) > 0
		})
	}
	// This gives the program a version that the change log reaches.
	s.put("kept")
	s.caughtUp(when)
	s.untilEqual("the cache serves the program's watches "+when, func() any {
		served := map[string]float64{}
		for resource := range s.watches {
			s.upstream.timeOut(resource)
			served[resource] = s.cacheMetric("watchers", resource)
		}
		return served
	}, s.watches)
	s.until("a served watch is counted "+when, func() bool { return s.served("watch") > 0 })
	s.put("kept")
	s.caughtUp("through the cache " + when)
	if s.check != nil {
		s.check()
	}
}

// put gives an object a new value. Like every change here, it goes straight to the apiserver.
func (s *scenario) put(name string) {
	if s.writes == 0 {
		s.values, s.history = map[string]string{}, map[string][]string{}
	}
	s.writes++
	value := strconv.Itoa(s.writes)
	if _, exists := s.values[name]; exists {
		s.Patch(s.t, s.objects+"/"+name, s.document(name, value))
	} else {
		s.Create(s.t, s.objects, s.document(name, value))
	}
	s.values[name] = value
	s.history[name] = append(s.history[name], value)
}

func (s *scenario) remove(name string) {
	s.Delete(s.t, s.objects+"/"+name)
	delete(s.values, name)
	s.history[name] = append(s.history[name], gone)
}

// labelled returns a function that makes objects of a kind, with their value in a label.
func labelled(apiVersion, kind string) func(name, value string) string {
	return func(name, value string) string {
		return fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "metadata": {"name": %q, "labels": {"value": %q}}}`,
			apiVersion, kind, name, value)
	}
}

// histories returns the values that each object had in some events. A value counts once, since an
// operator's own writes repeat it.
func histories(events string) map[string][]string {
	all := map[string][]string{}
	for line := range strings.Lines(events) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), " "); ok {
			all[name] = slices.Compact(append(all[name], value))
		}
	}
	return all
}

// latest returns the state to which some events lead.
func latest(events string) map[string]string {
	values := map[string]string{}
	for name, history := range histories(events) {
		values[name] = history[len(history)-1]
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == gone })
	return values
}

// An item has the fields of an object that show a program's work.
type item struct {
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Spec   struct{ NodeName string }
	Status struct{ Seen string }
}

// list returns the objects at a path, straight from the apiserver.
func (l *lab) list(path string) []item {
	status, body := l.Do(l.t, http.MethodGet, path, "", "")
	rig.Equal(l.t, "status of "+path, status, http.StatusOK)
	var list struct{ Items []item }
	rig.Check(l.t, json.Unmarshal([]byte(body), &list))
	return list.Items
}
