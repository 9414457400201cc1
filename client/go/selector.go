// Label selectors and indexes, as the text that informerd takes.

package informerd

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
)

// These keep out whatever would change a selector's meaning. informerd checks the rest of the
// grammar.
var (
	labelKey   = regexp.MustCompile(`^[A-Za-z0-9._/-]+$`)
	labelValue = regexp.MustCompile(`^[A-Za-z0-9._-]*$`)
)

// Paths returns one index over several paths, for [Client.GetByIndex] and [ByIndex].
func Paths(paths ...string) string { return strings.Join(paths, ",") }

// FormatSelector returns the text of a Kubernetes LabelSelector, for [Query] and [Source]. It takes a
// metav1.LabelSelector, or any other value with the same JSON form.
//
// An empty selector selects everything. A nil one selects nothing in Kubernetes, which no text can
// say, so like a malformed one it fails with [ErrInvalidArgument].
func FormatSelector(selector any) (string, error) {
	terms, err := selectorTerms(selector)
	if err != nil {
		return "", &Error{Code: codes.InvalidArgument, Message: "label selector: " + err.Error()}
	}
	return strings.Join(terms, ","), nil
}

type labelSelector struct {
	MatchLabels      map[string]string
	MatchExpressions []requirement
}

type requirement struct {
	Key, Operator string
	Values        []string
}

func selectorTerms(value any) ([]string, error) {
	selector, err := decodeSelector(value)
	if err != nil {
		return nil, err
	}
	var terms []string
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		value := selector.MatchLabels[key]
		if err := checkLabel(key, value); err != nil {
			return nil, err
		}
		terms = append(terms, key+"="+value)
	}
	for _, expression := range selector.MatchExpressions {
		term, err := expression.term()
		if err != nil {
			return nil, err
		}
		terms = append(terms, term)
	}
	return terms, nil
}

func decodeSelector(value any) (*labelSelector, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	// A misspelled field would otherwise select everything.
	decoder.DisallowUnknownFields()
	var selector *labelSelector
	if err := decoder.Decode(&selector); err != nil {
		return nil, fmt.Errorf("want an object with matchLabels or matchExpressions: %w", err)
	}
	if selector == nil {
		return nil, errors.New("it is nil")
	}
	return selector, nil
}

func (r requirement) term() (string, error) {
	if err := checkLabel(r.Key, r.Values...); err != nil {
		return "", err
	}
	switch r.Operator {
	case "In", "NotIn":
		if len(r.Values) == 0 {
			return "", fmt.Errorf("%s on %q needs a value", r.Operator, r.Key)
		}
		return fmt.Sprintf("%s %s (%s)", r.Key, strings.ToLower(r.Operator), strings.Join(r.Values, ",")), nil
	case "Exists", "DoesNotExist":
		if len(r.Values) > 0 {
			return "", fmt.Errorf("%s on %q takes no values", r.Operator, r.Key)
		}
		if r.Operator == "Exists" {
			return r.Key, nil
		}
		return "!" + r.Key, nil
	default:
		return "", fmt.Errorf("the operator %q is none of In, NotIn, Exists and DoesNotExist", r.Operator)
	}
}

func checkLabel(key string, values ...string) error {
	if !labelKey.MatchString(key) {
		return fmt.Errorf("%q is not a label's key", key)
	}
	for _, value := range values {
		if !labelValue.MatchString(value) {
			return fmt.Errorf("%q is not a label's value", value)
		}
	}
	return nil
}
