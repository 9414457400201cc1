// The one watch that feeds a scope from informerd, through reconnects.

package informerdcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	informerd "informerd/client/go"
)

const (
	minRetryDelay = 50 * time.Millisecond
	maxRetryDelay = 2 * time.Second
	// A call waits in silence while informerd is down. If a probe or a watch has had no answer for
	// answerTimeout, the cause is logged and the stream starts again.
	answerTimeout = 10 * time.Second
	// If a live cache is behind the table this many times in a row, for 3 s each, then etcd has been
	// restored to an earlier state, and the table has to go back too.
	maxTimesBehind = 10
)

// noAnswer is what is known when a call ends with no word from informerd.
const noAnswer = "no answer yet: check that informerd runs, and that INFORMERD_ADDRESS names it"

var errTooOld = errors.New("this informerd is too old for the controller-runtime cache, " +
	"which needs the index " + keyIndex + ": upgrade informerd")

type stream struct {
	scope *scope
	token string
	// latest is the highest version in any event so far. A replica that is behind it has to catch up.
	latest      string
	timesBehind int
	delay       time.Duration
	isStale     bool
}

// run returns when ctx ends, which a refusal brings about.
func (s *stream) run(ctx context.Context) {
	for ctx.Err() == nil {
		err := s.connect(ctx)
		if reason, isRefusal := asRefusal(err); isRefusal {
			s.scope.refuse(reason)
		}
		if err != nil && ctx.Err() == nil {
			s.fail(ctx, err)
			s.delay = min(max(2*s.delay, minRetryDelay), maxRetryDelay)
			pause(ctx, wait.Jitter(s.delay/2, 1))
		}
	}
}

func (s *stream) fail(ctx context.Context, err error) {
	s.scope.report(err)
	if handle := s.scope.informer.cache.settings.DefaultWatchErrorHandler; handle != nil {
		// The handler expects a reflector, by which to name the informer.
		names := toolscache.ReflectorOptions{Name: "informerd", TypeDescription: s.scope.informer.kind.String()}
		handle(ctx, toolscache.NewReflectorWithOptions(&toolscache.ListWatch{}, nil, nil, names), err)
	}
	if e, ok := errors.AsType[*informerd.Error](err); ok && e.Reason == "NOT_CAUGHT_UP" && !e.State.Stale {
		s.timesBehind++
	}
	if s.timesBehind == maxTimesBehind {
		s.latest = ""
		s.timesBehind = 0
	}
}

// connect follows the scope until that fails. It returns nil if the stream needs a new snapshot.
func (s *stream) connect(ctx context.Context) error {
	if err := s.probe(ctx); err != nil {
		return err
	}
	if s.token != "" {
		return s.watch(ctx, s.scope.query, leaveAtReset)
	}
	// The table has no use for a snapshot's bodies. The second watch resumes where the first ends.
	keys := s.scope.query
	keys.Fields = nil
	keys.KeysOnly = true
	if err := s.watch(ctx, keys, leaveAfterSnapshot); err != nil {
		return err
	}
	// Another cache may serve the bodies, and refuse the token. To leave for that would never end.
	return s.watch(ctx, s.scope.query, stay)
}

// probe checks that informerd can serve the scope's bodies.
func (s *stream) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, err := s.scope.informer.cache.client.GetByIndex(ctx, s.scope.query, keyIndex, "")
	if e, ok := errors.AsType[*informerd.Error](err); ok && e.Reason == "UNKNOWN_INDEX" {
		s.scope.informer.markTooOld()
		return errTooOld
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%s: %w", noAnswer, err)
	}
	return err
}

// An exit says when a watch ends without an error.
type exit int

const (
	stay exit = iota
	leaveAtReset
	leaveAfterSnapshot
)

// watch applies events until it fails, or comes to its exit.
func (s *stream) watch(ctx context.Context, query informerd.Query, exit exit) error {
	// snapshot is not nil while one is arriving.
	var snapshot table
	if s.token == "" {
		snapshot = table{}
	}
	// A watch changes caches only with a reset, so one check lasts until the next.
	isChecked := false
	query.MinResourceVersion = s.latest
	options := informerd.WatchOptions{ResumeToken: s.token, WithOld: true}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	unanswered := time.AfterFunc(answerTimeout, cancel)
	defer unanswered.Stop()
	isAnswered := false
	for batch, err := range s.scope.informer.cache.client.Watch(ctx, query, options) {
		if !isAnswered && !unanswered.Stop() {
			return errors.New(noAnswer)
		}
		isAnswered = true
		if err != nil {
			return err
		}
		if err := s.checkState(ctx, batch.State); err != nil {
			return err
		}
		for _, event := range batch.Events {
			switch {
			case event.Type == informerd.Reset:
				s.token = ""
				if exit == leaveAtReset {
					return nil
				}
				snapshot = table{}
				isChecked = false
			case event.Object == nil:
			case snapshot != nil:
				s.collect(snapshot, event)
			default:
				if !isChecked {
					if err := s.scope.checkWhole(ctx, event.Object); err != nil {
						return err
					}
					isChecked = true
				}
				s.apply(event)
			}
		}
		// The first token marks the end of a snapshot.
		s.token = batch.ResumeToken
		if snapshot != nil && s.token != "" {
			s.scope.replace(snapshot)
			snapshot = nil
			if exit == leaveAfterSnapshot {
				break
			}
		}
	}
	return nil
}

// checkState reports an outage behind informerd. It fails if the watch should start again, because a
// new call may be refused or go to another cache.
func (s *stream) checkState(ctx context.Context, state informerd.State) error {
	if len(state.MissingNamespaces) > 0 {
		// The deletes that follow the token are of objects that still exist.
		s.token = ""
		return fmt.Errorf("informerd no longer caches the namespaces %v", state.MissingNamespaces)
	}
	if state.Reason == "FORBIDDEN" {
		return fmt.Errorf("informerd is forbidden to read: %s", state.Message)
	}
	s.delay = 0
	s.timesBehind = 0
	isStale := state.Stale && state.Reason != "SYNCING"
	if !isStale {
		s.scope.fault.Store(nil)
	} else if !s.isStale {
		s.fail(ctx, fmt.Errorf("informerd is out of touch with the apiserver: %s", state.Message))
	}
	s.isStale = isStale
	return nil
}

func (s *stream) newEntry(raw *informerd.Object) *entry {
	key := raw.Key()
	// Entries share the text of their namespace.
	key.Namespace = unique.Make(key.Namespace).Value()
	return &entry{scope: s.scope, key: key, uid: raw.UID, version: raw.ResourceVersion}
}

func (s *stream) collect(snapshot table, event informerd.Event) {
	s.latest = laterVersion(s.latest, event.Object.ResourceVersion)
	if event.Type == informerd.Deleted {
		snapshot.remove(event.Object.Key())
	} else {
		snapshot.set(s.newEntry(event.Object))
	}
}

func (s *stream) apply(event informerd.Event) {
	s.latest = laterVersion(s.latest, event.Object.ResourceVersion)
	scope := s.scope
	switch {
	case event.Type != informerd.Deleted:
		scope.put(s.newEntry(event.Object), scope.decode(event.Object), s.oldObject(event.Old))
	case event.DeleteReason == informerd.LeftSelector:
		// The apiserver reports this with the old body at the new version.
		last := scope.decode(cmp.Or(event.Old, event.Object)).object
		if last != nil {
			last.SetResourceVersion(event.Object.ResourceVersion)
		}
		scope.delete(event.Object.Key(), last, false)
	default:
		scope.delete(event.Object.Key(), scope.decode(event.Object).object, event.DeleteReason == informerd.Inferred)
	}
}

// oldObject returns nil if there is no old version, or no handler to show it to. A handler that is
// added meanwhile has not seen the object, and so is rightly told of an add.
func (s *stream) oldObject(raw *informerd.Object) client.Object {
	if raw == nil {
		return nil
	}
	i := s.scope.informer
	i.mu.RLock()
	hasHandlers := len(i.handlers) > 0
	old, isRecent := i.cache.recent.get(s.scope.table.get(raw.Key()))
	i.mu.RUnlock()
	if hasHandlers && !isRecent {
		old = s.scope.decode(raw)
	}
	return old.object
}
