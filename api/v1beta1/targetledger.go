package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// TargetLedger records which targets of one pool this cluster registered.
// Hawser writes it, in its own namespace. Do not edit it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=tl;tledger,categories=hawser
// +kubebuilder:printcolumn:name="Targets",type=integer,JSONPath=`.spec.count`
// +kubebuilder:printcolumn:name="Pool",type=string,JSONPath=`.spec.pool.id`
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.cluster`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type TargetLedger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec TargetLedgerSpec `json:"spec"`
}

// TargetLedgerSpec holds all that cleaning up a pool needs.
//
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule="self.pool.id == oldSelf.pool.id",message="a ledger's pool cannot change"
type TargetLedgerSpec struct {
	// FormatVersion is the version of this record. A ledger of a newer version is never overwritten.
	// +kubebuilder:validation:Minimum=1
	FormatVersion int32 `json:"formatVersion"`
	// Cluster is the UID of the kube-system namespace of the cluster that wrote it.
	Cluster types.UID  `json:"cluster"`
	Pool    LedgerPool `json:"pool"`
	// +listType=atomic
	Bindings []LedgerBinding `json:"bindings,omitempty"`
	// Count is the number of targets.
	// +optional
	Count int32 `json:"count"`
	// +listType=atomic
	Targets []LedgerTarget `json:"targets,omitempty"`
	// PackedTargets takes the place of a long list of targets. It is that list as gzipped JSON.
	PackedTargets []byte `json:"packedTargets,omitempty"`
}

// LedgerPool names the pool, with those of its facts that cannot change, so
// that a new leader needs no cloud read before it acts.
type LedgerPool struct {
	Cloud string `json:"cloud"`
	// +kubebuilder:validation:MaxLength=2048
	ID        string   `json:"id"`
	Instances bool     `json:"instances,omitempty"`
	Family    string   `json:"family,omitempty"`
	Network   string   `json:"network,omitempty"`
	Balancer  Balancer `json:"balancer,omitempty"`
	// Assumed means that the cloud would not describe the pool.
	Assumed bool `json:"assumed,omitempty"`
}

// LedgerBinding is what cleaning up needs to know of a binding that may be gone by then.
type LedgerBinding struct {
	Namespace      string         `json:"namespace"`
	Name           string         `json:"name"`
	DeletionPolicy DeletionPolicy `json:"deletionPolicy"`
	Suspended      bool           `json:"suspended,omitempty"`
	RoleARN        string         `json:"roleARN,omitempty"`
	ExternalID     string         `json:"externalID,omitempty"`
	Credentials    string         `json:"credentials,omitempty"`
	// SourceKind and SourceName name the object that the binding was generated from.
	SourceKind string `json:"sourceKind,omitempty"`
	SourceName string `json:"sourceName,omitempty"`
	// Definition is the UID of the TargetBinding CRD. If it differs now, the
	// binding went with its CRD, and nobody asked for its targets to go.
	Definition types.UID `json:"definition,omitempty"`
	// Revision is a hash of the Service's selector and port, and SwitchedAt is when it last changed.
	Revision   string       `json:"revision,omitempty"`
	SwitchedAt *metav1.Time `json:"switchedAt,omitempty"`
}

// LedgerTarget is one target that this cluster registered or adopted.
type LedgerTarget struct {
	ID   string `json:"id"`
	Port int32  `json:"port"`
	// Bindings are positions in the ledger's list of bindings.
	// +listType=atomic
	Bindings []int32 `json:"bindings"`
	Zone     string  `json:"zone,omitempty"`
	Pod      string  `json:"pod,omitempty"`
	// Pending means that a registration may be on its way.
	Pending bool `json:"pending,omitempty"`
	// Removed means that it was deregistered while a registration may still have been on its way.
	Removed bool `json:"removed,omitempty"`
}

// TargetLedgerList is a list of TargetLedgers.
// +kubebuilder:object:root=true
type TargetLedgerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TargetLedger `json:"items"`
}
