// Package controller has the reconciler of Bundles. Nothing in it knows of informerd.
package controller

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	examplev1 "informerd/examples/bundle-operator/api/v1"
)

const sourcesIndex = ".spec.sources"

// BundleReconciler keeps the ConfigMap of each Bundle.
type BundleReconciler struct {
	client.Client
	Scheme *runtime.Scheme
}

// +kubebuilder:rbac:groups=example.informerd.dev,resources=bundles,verbs=list;watch
// +kubebuilder:rbac:groups=example.informerd.dev,resources=bundles/status;bundles/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=list;watch;create;update

// Reconcile merges a Bundle's sources.
func (r *BundleReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var bundle examplev1.Bundle
	if err := r.Get(ctx, request.NamespacedName, &bundle); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	data := map[string]string{}
	var missing []string
	for _, name := range bundle.Spec.Sources {
		var source corev1.ConfigMap
		err := r.Get(ctx, client.ObjectKey{Namespace: bundle.Namespace, Name: name}, &source)
		if apierrors.IsNotFound(err) {
			missing = append(missing, name)
		} else if err != nil {
			return ctrl.Result{}, err
		}
		maps.Copy(data, source.Data)
	}

	merged := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: bundle.Namespace, Name: bundle.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, merged, func() error {
		merged.Data = data
		return ctrl.SetControllerReference(&bundle, merged, r.Scheme)
	})
	if err != nil {
		return ctrl.Result{}, err
	}

	if bundle.Status.ObservedGeneration == bundle.Generation && slices.Equal(bundle.Status.Missing, missing) {
		return ctrl.Result{}, nil
	}
	bundle.Status = examplev1.BundleStatus{Missing: missing, ObservedGeneration: bundle.Generation}
	return ctrl.Result{}, r.Status().Update(ctx, &bundle)
}

// SetupWithManager has a Bundle reconciled when it, its ConfigMap or one of its sources changes.
func (r *BundleReconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &examplev1.Bundle{}, sourcesIndex, func(o client.Object) []string {
		return o.(*examplev1.Bundle).Spec.Sources
	})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&examplev1.Bundle{}).
		Owns(&corev1.ConfigMap{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(r.bundlesOf),
			builder.WithPredicates(predicate.ResourceVersionChangedPredicate{})).
		Complete(r)
}

// bundlesOf returns the Bundles that have a ConfigMap among their sources.
func (r *BundleReconciler) bundlesOf(ctx context.Context, source client.Object) []ctrl.Request {
	var bundles examplev1.BundleList
	err := r.List(ctx, &bundles, client.InNamespace(source.GetNamespace()), client.MatchingFields{sourcesIndex: source.GetName()})
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Can't find the Bundles of a ConfigMap")
	}
	var requests []ctrl.Request
	for _, bundle := range bundles.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&bundle)})
	}
	return requests
}
