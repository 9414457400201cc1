// Package informerdcache puts a controller-runtime operator on informerd:
//
//	mgr, err := ctrl.NewManager(cfg, ctrl.Options{NewCache: informerdcache.New})
//
// The objects then live in informerd. The operator keeps their names, versions, labels and owners,
// its indexes, and a few megabytes of the objects that it met last.
//
// A kind that informerd won't serve goes to controller-runtime's own cache, with one line in the log.
package informerdcache

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	informerd "informerd/client/go"
)

const defaultRecentBytes = 4 << 20

// Options are the settings that [cache.Options] has no place for.
type Options struct {
	// Fallback names kinds to keep in controller-runtime's own cache. Name a kind here if each
	// reconcile lists thousands of its objects.
	Fallback []client.Object
	// RecentBytes bounds the objects that are kept decoded, counted by the size of their JSON.
	// 0 means 4 MiB.
	RecentBytes int
}

// New is a [cache.NewCacheFunc]. It finds informerd as [informerd.New] does, by INFORMERD_ADDRESS,
// INFORMERD_CA_FILE and INFORMERD_TOKEN_FILE. informerd must read the cluster that config names.
func New(config *rest.Config, opts cache.Options) (cache.Cache, error) {
	return NewFunc(nil, Options{})(config, opts)
}

// NewFunc returns a variant of [New] with a client and options of your own. The client stays open
// when the cache stops. If it is nil, the cache connects as New does.
func NewFunc(client *informerd.Client, options Options) cache.NewCacheFunc {
	return func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
		log := logf.Log.WithName("informerd")
		if opts.NewInformer != nil {
			log.Info("Using controller-runtime's own cache", "kind", "all", "reason", "NewInformer is set")
			return cache.New(config, opts)
		}
		if options.RecentBytes < 0 {
			return nil, errors.New("informerdcache: RecentBytes is negative")
		}
		settings, err := newSettings(config, opts, options.Fallback)
		if err != nil {
			return nil, fmt.Errorf("informerdcache: %w", err)
		}
		c := &informerCache{
			settings:  settings,
			client:    client,
			log:       log,
			recent:    newRecent(cmp.Or(options.RecentBytes, defaultRecentBytes)),
			informers: map[kind]*informer{},
			started:   make(chan struct{}),
			gaps:      make(chan struct{}, 1),
		}
		if client == nil {
			c.ownsClient = true
			if c.client, err = informerd.New(); err != nil {
				return nil, err
			}
		}
		return c, nil
	}
}
