// A stream bears only the token with which it began. informerd lets it go on under the newest token
// that its connection has shown, so a rotated one is shown while streams are open.

package informerd

import (
	"context"
	"sync"
	"time"

	pb "informerd/client/go/informerdv1"
)

const (
	tokenLookInterval = 5 * time.Second
	tokenCallTimeout  = 10 * time.Second
)

// A rotation runs one goroutine for all the streams of a client.
type rotation struct {
	// file is nil for a client with no token.
	file  *tokenFile
	cache pb.CacheClient

	mu      sync.Mutex
	streams int
	stop    context.CancelFunc
}

// follow shows informerd each new token until release is called. Call it before a stream opens, so
// that no later token is missed.
func (r *rotation) follow() (release func()) {
	if r.file == nil {
		return func() {}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.streams++
	if r.streams == 1 {
		// If the file is unusable, the stream reports that.
		shown, _ := r.file.read()
		var ctx context.Context
		ctx, r.stop = context.WithCancel(context.Background())
		go r.showNewTokens(ctx, shown)
	}
	return r.release
}

func (r *rotation) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.streams--
	if r.streams == 0 {
		r.stop()
	}
}

func (r *rotation) showNewTokens(ctx context.Context, shown string) {
	for {
		select {
		case <-time.After(tokenLookInterval):
		case <-ctx.Done():
			return
		}
		token, err := r.file.read()
		if err != nil || token == shown {
			continue
		}
		callCtx, cancel := context.WithTimeout(ctx, tokenCallTimeout)
		_, err = r.cache.Status(callCtx, &pb.StatusRequest{}, failFast)
		cancel()
		if err == nil {
			shown = token
		}
	}
}
