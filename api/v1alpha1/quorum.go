package v1alpha1

// Quorum holds at most one rule; none means a majority. A read quorum elects a leader, and a write quorum
// commits. Members are named by the ordinals of their pods.
//
// +kubebuilder:validation:XValidation:rule="[has(self.threshold), has(self.weighted), has(self.hierarchical), has(self.grid), has(self.explicit)].filter(set, set).size() <= 1",message="quorum holds more than one rule: keep one of threshold, weighted, hierarchical, grid and explicit"
type Quorum struct {
	// +optional
	Threshold *ThresholdRule `json:"threshold,omitempty"`
	// +optional
	Weighted *WeightedRule `json:"weighted,omitempty"`
	// +optional
	Hierarchical *HierarchicalRule `json:"hierarchical,omitempty"`
	// +optional
	Grid *GridRule `json:"grid,omitempty"`
	// +optional
	Explicit *ExplicitRule `json:"explicit,omitempty"`
}

// ThresholdRule commits on a number of voters. An election needs voters - write + 1.
type ThresholdRule struct {
	// Write is how many voters commit an entry.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16
	Write int32 `json:"write"`
}

// WeightedRule commits on voters of a given weight. An election needs total - write + 1.
type WeightedRule struct {
	// Weights go from 1 to 1000, by ordinal. The other voters weigh 1.
	// +kubebuilder:validation:MaxProperties=16
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^([0-9]|1[0-5])$'))",message="the keys of quorum.weighted.weights must be ordinals from 0 to 15, without sign or leading zero"
	// +kubebuilder:validation:XValidation:rule="self.all(k, self[k] >= 1 && self[k] <= 1000)",message="each of quorum.weighted.weights must be from 1 to 1000"
	Weights map[string]int32 `json:"weights"`

	// Write is the weight that commits an entry.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16000
	Write int32 `json:"write"`
}

// HierarchicalRule needs a majority at every level, such as most members of most zones.
type HierarchicalRule struct {
	// TopologyKeys are labels of Kubernetes nodes, the widest place first.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=12
	// +kubebuilder:validation:items:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="self.all(k, !format.qualifiedName().validate(k).hasValue())",message="quorum.hierarchical.topologyKeys must be label keys, such as topology.kubernetes.io/zone"
	TopologyKeys []string `json:"topologyKeys"`
}

// GridRule lays the voters out in rows, by ordinal. A full row elects, and one voter from each row commits.
type GridRule struct {
	// Columns is the length of a row. Replicas past the last full row are learners.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16
	Columns int32 `json:"columns"`
}

// ExplicitRule lists the quorums themselves. They may name 16 ordinals in all.
//
// +kubebuilder:validation:XValidation:rule="self.read.all(r, self.write.all(w, sets.intersects(r, w)))",message="quorum.explicit has a read quorum and a write quorum that share no member: add one, so that each read quorum meets each write quorum"
type ExplicitRule struct {
	// Read are the sets that elect a leader.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=48
	Read []Ordinals `json:"read"`

	// Write are the sets that commit an entry.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=48
	Write []Ordinals `json:"write"`
}

// Ordinals name the members of one quorum.
//
// +kubebuilder:validation:MinItems=1
// +kubebuilder:validation:MaxItems=16
// +kubebuilder:validation:items:Minimum=0
// +kubebuilder:validation:items:Maximum=63
type Ordinals []int32
