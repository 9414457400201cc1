// What the cache returns: objects, unparsed, and how current they are.

package informerd

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	pb "informerd/client/go/informerdv1"
)

// A Key names an object. Namespace is empty for a cluster-scoped one.
type Key struct {
	Namespace, Name string
}

// String returns "namespace/name", or the name alone.
func (k Key) String() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

// An Object is one version of one Kubernetes object.
type Object struct {
	Namespace, Name string
	// UID tells the object from an earlier one of the same name.
	UID             string
	ResourceVersion string
	// JSON is the body, with apiVersion and kind. It is empty with [Query.KeysOnly].
	JSON string
	// Partial says that fields may be missing: writing the object back whole would erase them.
	Partial bool
}

// Key returns the object's namespace and name.
func (o *Object) Key() Key { return Key{o.Namespace, o.Name} }

// Decode parses the body into a type of k8s.io/api, an unstructured.Unstructured, a struct of
// your own or a map. Numbers in an untyped value are [json.Number], so that none is rounded.
func (o *Object) Decode(into any) error {
	if o.JSON == "" {
		return fmt.Errorf("informerd: %s has no body to decode", o.Key())
	}
	decoder := json.NewDecoder(strings.NewReader(o.JSON))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("informerd: decode %s: %w", o.Key(), err)
	}
	return nil
}

func newObject(o *pb.Object) *Object {
	if o == nil {
		return nil
	}
	body := o.Json
	if o.Value != nil {
		// AsMap yields only values that JSON can hold.
		text, _ := json.Marshal(o.Value.AsMap())
		body = string(text)
	}
	return &Object{o.Namespace, o.Name, o.Uid, o.ResourceVersion, body, o.Partial}
}

// A State says how current an answer is.
type State struct {
	// ResourceVersion is the version of this resource up to which the answer has every change.
	ResourceVersion string
	// Stale says that an upstream watch is down, so that changes may be missing.
	Stale bool
	// LastContact is when the apiserver was last heard from, or the current time while the watch is
	// live.
	LastContact time.Time
	// Reason is why the cache is stale, such as "UNREACHABLE" or "FORBIDDEN".
	Reason string
	// Message is the cause, for people.
	Message string
	// MissingNamespaces were asked for and are left out. See [Query.CachedScope].
	MissingNamespaces []string
	// Consistent confirms [Query.Consistent]. On a watch, it speaks of the start of the current stream.
	Consistent bool
	// Expressions is nil unless the request has a CEL expression.
	Expressions *ExpressionReport
}

// An ExpressionReport says how a request's CEL expressions have fared. On a watch, it speaks of the
// current stream.
type ExpressionReport struct {
	// Errors counts the times that an expression failed on an object, as it does on a missing field.
	Errors uint64
	// FirstError is the first failure, for people.
	FirstError string
}

func newState(s *pb.State) State {
	state := State{
		ResourceVersion:   s.GetResourceVersion(),
		Stale:             s.GetStale(),
		Reason:            enumName[string](s.GetReason()),
		Message:           s.GetMessage(),
		MissingNamespaces: s.GetMissingNamespaces(),
		Consistent:        s.GetConsistent(),
	}
	if contact := s.GetLastContact(); contact != nil {
		state.LastContact = contact.AsTime()
	}
	if report := s.GetExpressions(); report != nil {
		state.Expressions = &ExpressionReport{Errors: report.Errors, FirstError: report.FirstError}
	}
	return state
}

type enum interface {
	~int32
	String() string
}

// enumName returns a value's name in the contract, or "" for the unspecified one.
func enumName[Name ~string, E enum](value E) Name {
	if value == 0 {
		return ""
	}
	return Name(value.String())
}
