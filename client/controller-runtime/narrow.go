// Keeping informerd from downloading what an operator's selectors leave out.

package informerdcache

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	operators "k8s.io/apimachinery/pkg/selection"

	pb "informerd/client/go/informerdv1"
)

// checkNarrow refuses a scope with selectors, unless a configured cache holds it. A cache on demand
// would download all that the selectors are there to leave out.
func (s *scope) checkNarrow(ctx context.Context) error {
	if !s.hasSelectors() {
		return nil
	}
	for {
		status, err := s.informer.cache.client.Status(ctx)
		if err != nil {
			return err
		}
		configured := slices.DeleteFunc(status.Caches, (*pb.CacheStatus).GetOnDemand)
		if slices.ContainsFunc(configured, s.isWithin) {
			return nil
		}
		if !slices.ContainsFunc(configured, isStarting) {
			return refusal("a cache on demand would ignore the kind's selectors: name the kind, with those selectors, in informerd's config file")
		}
		pause(ctx, fetchRetryDelay)
	}
}

// isStarting says that a cache may not know its resource's full name, or its namespaces, yet.
func isStarting(cache *pb.CacheStatus) bool {
	passing := []pb.State_Reason{pb.State_SYNCING, pb.State_UNREACHABLE, pb.State_THROTTLED}
	return cache.Phase == pb.CacheStatus_SYNCING && slices.Contains(passing, cache.GetState().GetReason())
}

// hasSelectors ignores the terms that only say which namespaces belong to which scope.
func (s *scope) hasSelectors() bool {
	narrows := func(term fields.Requirement) bool {
		if term.Field != namespaceField {
			return true
		}
		return term.Operator == operators.NotEquals && s.informer.scopes[term.Value] == nil
	}
	return s.query.LabelSelector != "" || slices.ContainsFunc(s.config.FieldSelector.Requirements(), narrows)
}

// isWithin says whether a cache of informerd holds every object of the scope.
func (s *scope) isWithin(cache *pb.CacheStatus) bool {
	held := cache.GetScope()
	if cache.Resource != s.query.Resource || held.GetMetadataOnly() && s.informer.kind.form != metadataForm {
		return false
	}
	holdsAll := len(held.GetNamespaces()) == 0 && held.GetNamespaceSelector() == ""
	if !holdsAll && !slices.Contains(held.GetNamespaces(), s.query.Namespace) {
		return false
	}
	heldLabels, labelErr := labels.ParseToRequirements(held.GetLabelSelector())
	heldFields, fieldErr := fields.ParseSelector(held.GetFieldSelector())
	if labelErr != nil || fieldErr != nil {
		return false
	}
	ownLabels, _ := s.config.LabelSelector.Requirements()
	return includes(ownLabels, heldLabels, isSameLabelTerm) &&
		includes(s.config.FieldSelector.Requirements(), heldFields.Requirements(), isSameFieldTerm)
}

// includes says whether each of some terms is among all.
func includes[T any](all, some []T, isSame func(a, b T) bool) bool {
	for _, wanted := range some {
		if !slices.ContainsFunc(all, func(term T) bool { return isSame(term, wanted) }) {
			return false
		}
	}
	return true
}

// synonyms has the usual spelling of each operator that has several.
var synonyms = map[operators.Operator]operators.Operator{
	operators.Equals:       operators.In,
	operators.DoubleEquals: operators.In,
	operators.NotEquals:    operators.NotIn,
}

func isSameOperator(a, b operators.Operator) bool {
	return cmp.Or(synonyms[a], a) == cmp.Or(synonyms[b], b)
}

func isSameLabelTerm(a, b labels.Requirement) bool {
	return a.Key() == b.Key() && isSameOperator(a.Operator(), b.Operator()) && a.Values().Equal(b.Values())
}

func isSameFieldTerm(a, b fields.Requirement) bool {
	return a.Field == b.Field && isSameOperator(a.Operator, b.Operator) && a.Value == b.Value
}
