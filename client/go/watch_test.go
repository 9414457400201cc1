package informerd

import (
	"context"
	"errors"
	"testing"
)

func TestResetDropsTheToken(t *testing.T) {
	options := WatchOptions{ResumeToken: "token", SkipInitial: true}
	options.advance(Batch{Events: []Event{{Type: Reset}, {Type: Added}}})
	if options.ResumeToken != "" || options.SkipInitial {
		t.Errorf("a reconnect would miss the rest of the snapshot: %+v", options)
	}
}

func TestAReconnectingWatchEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	batches := 0
	var last error
	for _, last = range connect(t, serve(t)).Watch(ctx, Query{}, WatchOptions{Reconnect: true}) {
		if last == nil {
			batches++
		}
		// The mock ends each stream after one batch.
		if batches == 2 {
			cancel()
		}
	}
	if batches != 2 || !errors.Is(last, context.Canceled) {
		t.Errorf("got %d batches, and then %v", batches, last)
	}
}

// Go panics if an iterator yields again after its loop was left.
func TestAWatchCanBeLeftAfterItsContextEnds(t *testing.T) {
	client := connect(t, serve(t))
	for _, reconnect := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		version := ""
		for batch := range client.Watch(ctx, Query{}, WatchOptions{Reconnect: reconnect}) {
			version = batch.State.ResourceVersion
			cancel()
			break
		}
		cancel()
		if version != "7" {
			t.Errorf("with Reconnect %v, got the version %q", reconnect, version)
		}
	}
}
