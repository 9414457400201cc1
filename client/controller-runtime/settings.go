// What cache.Options mean for each kind and namespace. controller-runtime keeps these rules private.

package informerdcache

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

const namespaceField = "metadata.namespace"

// lastResort has controller-runtime's defaults.
var lastResort = cache.Config{
	LabelSelector:         labels.Everything(),
	FieldSelector:         fields.Everything(),
	UnsafeDisableDeepCopy: new(false),
	SyncPeriod:            new(10 * time.Hour),
}

type settings struct {
	// Options always has a Scheme, a Mapper and an HTTPClient.
	cache.Options
	restConfig *rest.Config
	byKind     map[schema.GroupVersionKind]cache.ByObject
	fallback   map[schema.GroupKind]bool
}

func newSettings(config *rest.Config, opts cache.Options, fallback []client.Object) (*settings, error) {
	if config == nil {
		return nil, errors.New("the rest.Config is nil")
	}
	if config.Impersonate.UserName != "" {
		return nil, errors.New("the rest.Config impersonates a user, but informerd reads as itself")
	}
	s := &settings{
		Options:    opts,
		restConfig: rest.CopyConfig(config),
		byKind:     map[schema.GroupVersionKind]cache.ByObject{},
		fallback:   map[schema.GroupKind]bool{},
	}
	s.DefaultNamespaces = maps.Clone(opts.DefaultNamespaces)
	if err := s.fillClients(); err != nil {
		return nil, err
	}
	configs := append(slices.Collect(maps.Values(s.DefaultNamespaces)), s.defaults())
	for object, byObject := range opts.ByObject {
		if err := s.addKind(object, byObject); err != nil {
			return nil, fmt.Errorf("ByObject of %T: %w", object, err)
		}
		configs = slices.AppendSeq(append(configs, configOf(byObject)), maps.Values(byObject.Namespaces))
	}
	for _, config := range configs {
		if config.EnableWatchBookmarks != nil && !*config.EnableWatchBookmarks {
			return nil, errors.New("EnableWatchBookmarks is false, but informerd always asks for bookmarks")
		}
	}
	for _, object := range fallback {
		gvk, err := apiutil.GVKForObject(object, s.Scheme)
		if err != nil {
			return nil, fmt.Errorf("Fallback of %T: %w", object, err)
		}
		s.fallback[gvk.GroupKind()] = true
	}
	return s, nil
}

func (s *settings) fillClients() (err error) {
	s.Scheme = cmp.Or(s.Scheme, scheme.Scheme)
	s.restConfig.UserAgent = cmp.Or(s.restConfig.UserAgent, rest.DefaultKubernetesUserAgent())
	if s.HTTPClient == nil {
		if s.HTTPClient, err = rest.HTTPClientFor(s.restConfig); err != nil {
			return err
		}
	}
	if s.Mapper == nil {
		s.Mapper, err = apiutil.NewDynamicRESTMapper(s.restConfig, s.HTTPClient)
	}
	return err
}

func (s *settings) addKind(object client.Object, byObject cache.ByObject) error {
	gvk, err := apiutil.GVKForObject(object, s.Scheme)
	if err != nil {
		return err
	}
	namespaced, err := apiutil.IsGVKNamespaced(gvk, s.Mapper)
	if err != nil {
		return err
	}
	if !namespaced && byObject.Namespaces != nil {
		return errors.New("the kind is not namespaced, but Namespaces is set")
	}
	byObject.Namespaces = maps.Clone(byObject.Namespaces)
	s.byKind[gvk] = byObject
	return nil
}

// configs returns the complete config of each namespace that is cached of a kind. The key
// [cache.AllNamespaces] stands for those that have no key of their own.
func (s *settings) configs(gvk schema.GroupVersionKind, namespaced bool) map[string]cache.Config {
	byObject := s.byKind[gvk]
	namespaces := byObject.Namespaces
	if namespaces == nil && namespaced {
		namespaces = s.DefaultNamespaces
	}
	if len(namespaces) == 0 {
		return map[string]cache.Config{cache.AllNamespaces: merge(configOf(byObject), s.defaults())}
	}
	configs := map[string]cache.Config{}
	for namespace, own := range namespaces {
		config := merge(own, configOf(byObject), s.DefaultNamespaces[namespace], s.defaults())
		if namespace == cache.AllNamespaces {
			config.FieldSelector = excluding(namespaces, config.FieldSelector)
		}
		configs[namespace] = config
	}
	return configs
}

// excluding narrows a selector to the namespaces that have no config of their own.
func excluding(namespaces map[string]cache.Config, selector fields.Selector) fields.Selector {
	var terms []fields.Selector
	for _, name := range slices.Sorted(maps.Keys(namespaces)) {
		if name != cache.AllNamespaces {
			terms = append(terms, fields.OneTermNotEqualSelector(namespaceField, name))
		}
	}
	if !selector.Empty() {
		terms = append(terms, selector)
	}
	return fields.AndSelectors(terms...)
}

// merge takes each setting from the first config that has it.
func merge(configs ...cache.Config) cache.Config {
	merged := lastResort
	for _, config := range slices.Backward(configs) {
		if config.LabelSelector != nil {
			merged.LabelSelector = config.LabelSelector
		}
		if config.FieldSelector != nil {
			merged.FieldSelector = config.FieldSelector
		}
		if config.Transform != nil {
			merged.Transform = config.Transform
		}
		merged.UnsafeDisableDeepCopy = cmp.Or(config.UnsafeDisableDeepCopy, merged.UnsafeDisableDeepCopy)
		merged.SyncPeriod = cmp.Or(config.SyncPeriod, merged.SyncPeriod)
	}
	return merged
}

func (s *settings) defaults() cache.Config {
	return cache.Config{
		LabelSelector:         s.DefaultLabelSelector,
		FieldSelector:         s.DefaultFieldSelector,
		Transform:             s.DefaultTransform,
		UnsafeDisableDeepCopy: s.DefaultUnsafeDisableDeepCopy,
		EnableWatchBookmarks:  s.DefaultEnableWatchBookmarks,
		SyncPeriod:            s.SyncPeriod,
	}
}

func configOf(o cache.ByObject) cache.Config {
	return cache.Config{
		LabelSelector:         o.Label,
		FieldSelector:         o.Field,
		Transform:             o.Transform,
		UnsafeDisableDeepCopy: o.UnsafeDisableDeepCopy,
		EnableWatchBookmarks:  o.EnableWatchBookmarks,
		SyncPeriod:            o.SyncPeriod,
	}
}
