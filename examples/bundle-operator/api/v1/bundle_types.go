package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BundleSpec says what to merge.
type BundleSpec struct {
	// Sources are ConfigMaps in the Bundle's namespace. Where two have a key, the later one wins.
	Sources []string `json:"sources,omitempty"`
}

// BundleStatus says how the last merge went.
type BundleStatus struct {
	// Missing are the sources that do not exist.
	Missing []string `json:"missing,omitempty"`
	// ObservedGeneration is the generation of the spec that was merged.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// A Bundle keeps a ConfigMap of its own name, with the data of several others.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type Bundle struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   BundleSpec   `json:"spec,omitzero"`
	Status BundleStatus `json:"status,omitzero"`
}

// BundleList is a list of Bundles.
// +kubebuilder:object:root=true
type BundleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Bundle `json:"items"`
}
