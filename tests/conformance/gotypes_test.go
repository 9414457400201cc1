package conformance

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	informerd "informerd/client/go"
	"informerd/tests/rig"
)

// The Go library does not depend on Kubernetes' types, so its own tests can't pass them to it.
func TestGoLibraryTakesKubernetesTypes(t *testing.T) {
	text, err := informerd.FormatSelector(&metav1.LabelSelector{
		MatchLabels:      map[string]string{"tier": "web"},
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "canary", Operator: metav1.LabelSelectorOpDoesNotExist}},
	})
	rig.Check(t, err)
	rig.Equal(t, "the selector", text, "tier=web,!canary")

	item, err := informerd.NewItem(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "web", DeletionTimestamp: new(metav1.Now()), Finalizers: []string{"example.com/dns"},
	}})
	rig.Check(t, err)
	rig.Equal(t, "the key", item.Key.String(), "shop/web")
	finalizers, err := item.Object.Finalizers()
	rig.Check(t, err)
	rig.Equal(t, "terminating", finalizers.Terminating, true)
	rig.Equal(t, "has the finalizer", finalizers.Has("example.com/dns"), true)
}
