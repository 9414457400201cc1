// When a scope leaves informerd for controller-runtime's own cache.

package informerdcache

import (
	"context"
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	informerd "informerd/client/go"
)

// A refusal says why informerd can't serve a scope. It is never retried.
type refusal string

func (r refusal) Error() string { return string(r) }

// asRefusal returns false for an error that is worth a retry.
func asRefusal(err error) (refusal, bool) {
	e, fromServer := errors.AsType[*informerd.Error](err)
	if !fromServer {
		return errors.AsType[refusal](err)
	}
	// The apiserver would not serve such a resource to any other cache either.
	if e.Reason == "NOT_SERVED" {
		return "", false
	}
	isFinal := e.Code == codes.FailedPrecondition || e.Code == codes.PermissionDenied || e.Reason == "TOO_MANY_CACHES"
	return refusal(e.Error()), isFinal
}

// checkWhole refuses an object that an Update would damage. An Update without managedFields leaves
// them as they are, and metadata objects can't be updated at all.
func (s *scope) checkWhole(ctx context.Context, object *informerd.Object) error {
	if !object.Partial || s.informer.kind.form == metadataForm {
		return nil
	}
	status, err := s.informer.cache.client.Status(ctx)
	if err != nil {
		return err
	}
	// The object does not say which cache it is from, so every cache of its resource must be harmless.
	var dropped []string
	for _, cache := range status.Caches {
		if cache.Resource == s.query.Resource {
			dropped = append(dropped, cache.GetScope().GetDrop()...)
		}
	}
	if len(dropped) == 0 {
		return refusal("informerd drops fields, and does not show this caller which")
	}
	dropped = slices.DeleteFunc(dropped, func(path string) bool { return path == ".metadata.managedFields" })
	if len(dropped) > 0 {
		return refusal("an Update would erase what informerd drops: " + strings.Join(dropped, ", "))
	}
	return nil
}
