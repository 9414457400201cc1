// Which entries a List is about.

package informerdcache

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	operators "k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// errUnindexed says that a selection can't be made until more entries are indexed.
var errUnindexed = errors.New("some entries are not indexed")

type selection struct {
	informer *informer
	scopes   []*scope
	// namespace is empty for all.
	namespace string
	// labels is nil if any will do.
	labels labels.Selector
	fields fields.Requirements
	limit  int
}

// newSelection refuses what controller-runtime's own cache refuses, in its words.
func (i *informer) newSelection(options *client.ListOptions) (*selection, error) {
	if options.Continue != "" {
		return nil, errors.New("continue list option is not supported by the cache")
	}
	s := &selection{informer: i, namespace: options.Namespace, limit: int(options.Limit)}
	if options.LabelSelector != nil && !options.LabelSelector.Empty() {
		s.labels = options.LabelSelector
	}
	if options.FieldSelector != nil {
		s.fields = options.FieldSelector.Requirements()
		isInexact := func(term fields.Requirement) bool {
			return term.Operator != operators.Equals && term.Operator != operators.DoubleEquals
		}
		if len(s.fields) == 0 || slices.ContainsFunc(s.fields, isInexact) {
			return nil, errors.New("non-exact field matches are not supported by the cache")
		}
	}
	if s.namespace == "" {
		s.scopes = slices.Collect(maps.Values(i.scopes))
	} else if only := i.scopeOf(s.namespace); only != nil {
		s.scopes = []*scope{only}
	} else {
		return nil, fmt.Errorf("unable to list: %v because of unknown namespace for the cache", s.namespace)
	}
	return s, nil
}

// entries is a [chooser].
func (s *selection) entries() ([]*entry, error) {
	var buckets []*bucket
	for _, term := range s.fields {
		index := s.informer.indexes[fieldPrefix+term.Field]
		if index == nil {
			return nil, fmt.Errorf("Index with name %s%s does not exist", fieldPrefix, term.Field)
		}
		buckets = append(buckets, index.buckets[term.Value])
	}
	if len(s.informer.unindexed) > 0 && (s.labels != nil || len(buckets) > 0) {
		return nil, errUnindexed
	}
	if slices.Contains(buckets, nil) {
		return nil, nil
	}
	var entries []*entry
	if len(buckets) > 0 {
		entries = slices.Collect(maps.Keys(buckets[0].entries))
	} else {
		for _, scope := range s.scopes {
			entries = slices.AppendSeq(entries, scope.table.in(s.namespace))
		}
	}
	entries = slices.DeleteFunc(entries, func(e *entry) bool { return !s.matches(e, buckets) })
	if 0 < s.limit && s.limit < len(entries) {
		// A read chooses again after it has fetched, and should choose the same.
		slices.SortFunc(entries, func(a, b *entry) int {
			return cmp.Or(cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.key.Name, b.key.Name))
		})
		entries = entries[:s.limit]
	}
	return entries, nil
}

func (s *selection) matches(e *entry, buckets []*bucket) bool {
	if s.namespace != "" && e.key.Namespace != s.namespace {
		return false
	}
	for _, bucket := range buckets {
		if !bucket.has(e) {
			return false
		}
	}
	return s.labels == nil || s.labels.Matches(e.summary)
}
