// The one watch that feeds a scope from informerd, through reconnects.

package informerdcache

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	informerd "informerd/client/go"
)

const (
	minRetryDelay = 50 * time.Millisecond
	maxRetryDelay = 2 * time.Second
	// After probeTimeout without an answer, the cause is logged and the probe is sent again.
	probeTimeout = 10 * time.Second
	// If a live cache is behind the table this many times in a row, for 3 s each, then etcd has been
	// restored to an earlier state, and the table has to go back too.
	maxTimesBehind = 10
)

type stream struct {
	scope *scope
	token string
	// latest is the highest version in any event so far. A replica that is behind it has to catch up.
	latest      string
	timesBehind int
	delay       time.Duration
	isStale     bool
}

// run returns nil when ctx ends, or else informerd's refusal to serve the scope.
func (s *stream) run(ctx context.Context) error {
	for {
		err := s.connect(withNeeds(ctx))
		if ctx.Err() != nil {
			return nil
		}
		if refusal := asRefusal(err); refusal != nil {
			return refusal
		}
		s.fail(ctx, err)
		s.delay = min(max(2*s.delay, minRetryDelay), maxRetryDelay)
		pause(ctx, wait.Jitter(s.delay/2, 1))
	}
}

// asRefusal returns nil for an error that is worth a retry.
func asRefusal(err error) error {
	var e *informerd.Error
	switch {
	case !errors.As(err, &e):
		return nil
	case e.Reason == "UNKNOWN_INDEX":
		return errors.New("this informerd is too old to look up objects by key")
	case e.Reason == "NOT_SERVED":
		// The apiserver would not serve it either.
		return nil
	case e.Code == codes.FailedPrecondition, e.Code == codes.PermissionDenied, e.Reason == "TOO_MANY_CACHES":
		return err
	default:
		return nil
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

// connect follows the scope until that fails.
func (s *stream) connect(ctx context.Context) error {
	if err := s.probe(ctx); err != nil {
		return err
	}
	if !isClosed(s.scope.synced) {
		// The table has no use for bodies. The watch below resumes where this snapshot ends.
		keys := s.scope.query
		keys.Fields = nil
		keys.KeysOnly = true
		if err := s.watch(ctx, keys); err != nil {
			return err
		}
	}
	return s.watch(ctx, s.scope.query)
}

// probe checks that informerd will serve the scope's bodies. Only a server that honours [withNeeds]
// has the index of keys.
func (s *stream) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := s.scope.informer.cache.client.GetByIndex(ctx, s.scope.query, keyIndex, "")
	return err
}

// watch applies events until it fails. A watch of keys alone ends with its snapshot, and returns nil.
func (s *stream) watch(ctx context.Context, query informerd.Query) error {
	// snapshot is not nil while one is arriving.
	var snapshot table
	if s.token == "" {
		snapshot = table{}
	}
	query.MinResourceVersion = s.latest
	options := informerd.WatchOptions{ResumeToken: s.token, WithOld: true}
	for batch, err := range s.scope.informer.cache.client.Watch(ctx, query, options) {
		if err != nil {
			return err
		}
		if err := s.checkState(ctx, batch.State); err != nil {
			return err
		}
		for _, event := range batch.Events {
			if event.Object != nil {
				s.latest = laterVersion(s.latest, event.Object.ResourceVersion)
			}
			switch {
			case event.Type == informerd.Reset:
				snapshot = table{}
			case event.Type == informerd.Synced:
			case snapshot == nil:
				s.apply(event)
			case event.Type == informerd.Deleted:
				snapshot.remove(event.Object.Key())
			default:
				snapshot.set(s.newEntry(event.Object))
			}
		}
		// The first token marks the end of a snapshot.
		s.token = batch.ResumeToken
		if snapshot != nil && s.token != "" {
			s.scope.replace(snapshot)
			snapshot = nil
			if query.KeysOnly {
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
	return &entry{scope: s.scope, key: raw.Key(), uid: raw.UID, version: raw.ResourceVersion}
}

func (s *stream) apply(event informerd.Event) {
	scope := s.scope
	switch {
	case event.Type != informerd.Deleted:
		scope.put(s.newEntry(event.Object), scope.decode(event.Object), s.oldObject(event.Old))
	case event.DeleteReason == informerd.LeftSelector:
		// The apiserver reports this with the old body at the new version.
		last := scope.decode(event.Old).object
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
