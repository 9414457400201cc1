package informerd

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"
)

// play feeds a new informer one batch for each step, "TYPE [namespace/name uid version]", and
// returns the calls to its handlers. The step "LOST" breaks the stream.
func play(state State, skipInitial bool, steps ...string) (calls []string) {
	describe := func(o *Object) string { return o.Name + " " + o.UID + " " + o.ResourceVersion }
	informer := new(Client).NewInformer(Query{}, InformerOptions{
		OnAdd:       func(o *Object) { calls = append(calls, "add "+describe(o)) },
		OnUpdate:    func(old, o *Object) { calls = append(calls, "update "+describe(old)+" to "+o.ResourceVersion) },
		OnDelete:    func(o *Object, why DeleteReason) { calls = append(calls, "delete "+describe(o)+" "+string(why)) },
		OnState:     func(s State) { calls = append(calls, "state "+s.Reason) },
		SkipInitial: skipInitial,
	})
	for _, step := range steps {
		if step == "LOST" {
			informer.streamLost(ErrUnavailable)
			continue
		}
		words := strings.Fields(step)
		batch := Batch{Events: []Event{{Type: EventType(words[0])}}, State: state}
		if len(words) > 1 {
			namespace, name, _ := strings.Cut(words[1], "/")
			batch.Events[0].Object = &Object{Namespace: namespace, Name: name, UID: words[2], ResourceVersion: words[3]}
		}
		informer.apply(batch)
	}
	return calls
}

func TestInformerTurnsEventsIntoCalls(t *testing.T) {
	for name, test := range map[string]struct {
		state       State
		skipInitial bool
		steps, want []string
	}{
		"a snapshot that is cut short deletes nothing": {
			steps: []string{"ADDED n/a u 1", "SYNCED", "RESET", "RESET", "ADDED n/a u 1", "SYNCED"},
			want:  []string{"add a u 1"},
		},
		"what only an abandoned snapshot had is gone": {
			steps: []string{"ADDED n/a u 1", "RESET", "SYNCED"},
			want:  []string{"add a u 1", "delete a u 1 INFERRED"},
		},
		"the end of a replay deletes nothing": {
			steps: []string{"ADDED n/a u 1", "SYNCED", "MODIFIED n/a u 2", "SYNCED", "SYNCED"},
			want:  []string{"add a u 1", "update a u 1 to 2"},
		},
		"a resync is an update to the same version": {
			steps: []string{"ADDED n/a u 1", "SYNCED", "RESYNC n/a u 1"},
			want:  []string{"add a u 1", "update a u 1 to 1"},
		},
		"an object in a namespace that the snapshot left out may still exist": {
			state: State{MissingNamespaces: []string{"n"}},
			steps: []string{"ADDED n/a u 1", "SYNCED", "RESET", "SYNCED"},
			want:  []string{"state ", "add a u 1", "delete a u 1 LEFT_SCOPE"},
		},
		"SkipInitial also skips a first snapshot that starts again": {
			skipInitial: true,
			steps:       []string{"ADDED n/a u 1", "ADDED n/b v 1", "RESET", "ADDED n/a u 2", "SYNCED", "MODIFIED n/a u 3"},
			want:        []string{"update a u 2 to 3"},
		},
		"the view is stale until the handlers have caught up": {
			steps: []string{"SYNCED", "LOST", "ADDED n/a u 1", "LOST", "ADDED n/b v 2", "SYNCED"},
			want:  []string{"state UNREACHABLE", "add a u 1", "add b v 2", "state "},
		},
		"staleness is reported once": {
			state: State{Stale: true, Reason: "UNREACHABLE"},
			steps: []string{"ADDED n/a u 1", "SYNCED"},
			want:  []string{"state UNREACHABLE", "add a u 1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if calls := play(test.state, test.skipInitial, test.steps...); !slices.Equal(calls, test.want) {
				t.Errorf("got %q, want %q", calls, test.want)
			}
		})
	}
}

func TestOnStateHearsOfALostStreamAndOfItsReturn(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	var states []State
	informer := connect(t, serve(t)).NewInformer(Query{}, InformerOptions{OnState: func(s State) {
		if states = append(states, s); len(states) == 2 {
			cancel()
		}
	}})
	if err := informer.Run(ctx); err != nil || len(states) != 2 {
		t.Fatalf("got %+v, %v", states, err)
	}
	if lost, back := states[0], states[1]; !lost.Stale || lost.Reason != "UNREACHABLE" || lost.ResourceVersion != "7" || back.Stale {
		t.Errorf("got %+v", states)
	}
}
