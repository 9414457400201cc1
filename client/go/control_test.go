package informerd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	pb "informerd/client/go/informerdv1"
)

func outcome(t *testing.T, handle Handler) *pb.Done {
	t.Helper()
	outcomes := make(chan *pb.Done)
	go reconcile(t.Context(), &Item{}, slog.New(slog.DiscardHandler), handle, func(done *pb.Done) { outcomes <- done })
	done := <-outcomes
	if _, err := proto.Marshal(done); err != nil {
		t.Fatalf("the outcome can't be sent: %v", err)
	}
	return done
}

func TestHoweverAHandlerFailsItsItemIsRetried(t *testing.T) {
	for want, handle := range map[string]Handler{
		"panic: boom":    func(context.Context, *Item) error { panic("boom") },
		"did not return": func(context.Context, *Item) error { runtime.Goexit(); return nil },
		"bad \uFFFD":     func(context.Context, *Item) error { return errors.New("bad \xff") },
		"世":              func(context.Context, *Item) error { return errors.New(strings.Repeat("世", 1<<20)) },
	} {
		done := outcome(t, handle)
		if text := done.GetError(); !strings.Contains(text, want) || len(text) > 2*maxErrorBytes || done.Terminal {
			t.Errorf("want a short error with %q, got %.100v", want, done)
		}
	}
}

func TestAWrappedTerminalErrorIsTerminal(t *testing.T) {
	done := outcome(t, func(context.Context, *Item) error { return fmt.Errorf("apply: %w", Terminal(errors.New("no"))) })
	if !done.Terminal || done.GetError() != "apply: no" {
		t.Errorf("got %v", done)
	}
}

func TestAStopGivesUpOnAStreamThatNeverEnds(t *testing.T) {
	client := connect(t, serve(t))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() {
		ended <- client.Control(ctx, Queue{}, func(context.Context, *Item) error { stop(); return nil })
	}()
	select {
	case err := <-ended:
		if err != nil {
			t.Error(err)
		}
	case <-time.After(30 * time.Second):
		t.Error("Control did not return")
	}
}

type written struct{ version string }

func (*written) GetNamespace() string         { return "shop" }
func (w *written) GetResourceVersion() string { return w.version }

func TestAFailedWriteNotesNothing(t *testing.T) {
	done := outcome(t, func(_ context.Context, item *Item) error {
		for _, result := range []Written{nil, (*written)(nil), &written{}, &written{"7"}} {
			item.Wrote("pods", result)
		}
		return nil
	})
	want := &pb.Done{Wrote: []*pb.Write{{Resource: "pods", Namespace: "shop", ResourceVersion: "7"}}}
	if !proto.Equal(done, want) {
		t.Errorf("got %v, want %v", done, want)
	}
}

func TestAHandlerThatOverranFailsWhateverItReturns(t *testing.T) {
	for want, result := range map[string]error{
		"the handler overran ItemTimeout":     nil,
		"the handler overran ItemTimeout: no": Terminal(errors.New("no")),
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		var log strings.Builder
		var done *pb.Done
		handle := func(_ context.Context, item *Item) error {
			item.Wrote("pods", &written{"7"})
			item.RequeueAfter(time.Hour)
			cancel(errItemTimeout)
			return result
		}
		reconcile(ctx, &Item{}, slog.New(slog.NewTextHandler(&log, nil)), handle, func(d *pb.Done) { done = d })
		if done.GetError() != want || done.Terminal || done.RequeueAfter != nil || len(done.Wrote) != 1 {
			t.Errorf("want the error %q and the write, got %v", want, done)
		}
		if !strings.Contains(log.String(), want) {
			t.Errorf("want %q in the log, got %q", want, &log)
		}
	}
}

func TestLeadershipIsLoggedWithNoCallback(t *testing.T) {
	var log strings.Builder
	w := worker{controller: &controller{queue: Queue{SingleActive: true}, log: slog.New(slog.NewTextHandler(&log, nil))}}
	for _, leading := range []bool{false, true, true, false} {
		w.setLeading(leading)
	}
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	if len(lines) != 2 || !strings.Contains(lines[0], "started leading") || !strings.Contains(lines[1], "stopped leading") {
		t.Errorf("got %q", lines)
	}
}
