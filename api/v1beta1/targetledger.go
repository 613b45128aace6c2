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
	// Peak is set while fewer targets serve than did a short while ago. Only format 2 has it.
	Peak *LedgerPeak `json:"peak,omitempty"`
	// Rules are the bindings' security group rules. Since format 2.
	// +listType=atomic
	Rules []LedgerRule `json:"rules,omitempty"`

	// The fields below are new in format 3.

	// PackedOthers lists the foreign targets, as PackedTargets does ours. They count towards the floor.
	PackedOthers []byte `json:"packedOthers,omitempty"`
	// Contested names a foreign target that came back after Exclusive had removed it.
	Contested string `json:"contested,omitempty"`
	// Holding means that a target which serves is held, so that time does not lower the floor.
	Holding bool `json:"holding,omitempty"`
}

// LedgerPeak is the moment at which the most targets served. The floor is a share of those targets,
// so without this record each restart would halve it.
type LedgerPeak struct {
	At metav1.Time `json:"at"`
	// Holding means that the floor holds a target, so that the peak does not expire.
	Holding bool `json:"holding,omitempty"`
	// Unlisted counts the targets that served then and are not in the ledger, such as foreign ones.
	Unlisted int32 `json:"unlisted,omitempty"`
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
	// Protocol is TCP, UDP or SCTP. Since format 2.
	Protocol string `json:"protocol,omitempty"`
	// QUIC means that its targets have server IDs. Since format 2.
	QUIC bool `json:"quic,omitempty"`
	// Assumed means that the cloud would not describe the pool.
	Assumed bool `json:"assumed,omitempty"`
	// CheckPort is the port of its health check, or 0 for each target's own. Since format 3.
	CheckPort *int32 `json:"checkPort,omitempty"`
	// Ranges are the addresses of its network, if they have been read. Since format 3.
	// +listType=atomic
	Ranges []string `json:"ranges,omitempty"`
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
	// Revision is a hash of the Service's selector and port.
	Revision string `json:"revision,omitempty"`
	// SwitchedAt is when that last changed. Only formats 1 and 2 have it.
	SwitchedAt *metav1.Time `json:"switchedAt,omitempty"`
	// MinServing is the binding's floor, as text. Since format 2.
	MinServing string `json:"minServing,omitempty"`
	// Zone is the binding's aws.zone. Since format 2.
	Zone Zone `json:"zone,omitempty"`
	// Service is what the binding resolved to when it last worked. Since format 2.
	// +optional
	Service LedgerService `json:"service,omitzero"`

	// The fields below are new in format 3.

	// Version changes with each edit of the binding. Created is when it was made, in seconds since 1970.
	Version string `json:"version,omitempty"`
	Created int64  `json:"created,omitempty"`
	// Withdrawn means that it is known to have been deleted or moved on purpose.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// Inherited means that the ledger has the targets that another controller left to it.
	Inherited bool `json:"inherited,omitempty"`
	// NoClaim means that it does not make its namespace an owner of the pool: it is refused, or gone.
	NoClaim bool `json:"noClaim,omitempty"`
	// LetGo means that it has left targets in the pool as foreign ones, which still need its security group rules.
	LetGo bool `json:"letGo,omitempty"`
}

// LedgerService tells a deleted Service from a mistyped name, and a renamed port from a mistyped one.
type LedgerService struct {
	Name string `json:"name,omitempty"`
	// PortRef is the binding's spec.service.port. Port and PortName are the port that it meant.
	PortRef  string `json:"portRef,omitempty"`
	Port     int32  `json:"port,omitempty"`
	PortName string `json:"portName,omitempty"`
	// AutoMode is set if the mode Auto was resolved by what the pool held when the binding was new.
	AutoMode Mode `json:"autoMode,omitempty"`
	// Selector is the last of the Service's selectors that had pods, unless those have gone by themselves.
	// It tells a selector that has lost its pods from a workload that was scaled to zero.
	Selector string `json:"selector,omitempty"`
	// LostLabels means that the last pods of that selector lived on, with other labels.
	LostLabels bool `json:"lostLabels,omitempty"`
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

	// The fields below are new in format 2.

	// PodUID is the start of the pod's UID, which tells it from a later pod of the same name.
	PodUID string `json:"podUID,omitempty"`
	// ServerID is set in a QUIC group.
	ServerID string `json:"serverID,omitempty"`
	// Node is set if the target is a node.
	Node string `json:"node,omitempty"`
	// Revisions has, for each of Bindings, the revision that last wanted the target.
	// It is left out if those are the bindings' present ones.
	// +listType=atomic
	Revisions []string `json:"revisions,omitempty"`
	// HealthFrom is when the target's health stops being that of an earlier pod at its address.
	HealthFrom *metav1.Time `json:"healthFrom,omitempty"`
	// Misplaced means that its zone is from before the binding's was changed.
	Misplaced bool `json:"misplaced,omitempty"`
	// InPeak means that it served at the ledger's peak. Only format 2 has it.
	InPeak bool `json:"inPeak,omitempty"`
	// Departed means that it is no longer ours, and is listed only because it counts towards the floor.
	Departed bool `json:"departed,omitempty"`

	// The fields below are new in format 3. Their times are in milliseconds since 1970.

	// Via is the namespace and name of the Service through which it was wanted.
	// It is left out if that is the Service of its first binding.
	Via string `json:"via,omitempty"`
	// Slice is the EndpointSlice that lists it, if that is hand-written. Mirrored means that Kubernetes copies that.
	Slice    string `json:"slice,omitempty"`
	Mirrored bool   `json:"mirrored,omitempty"`
	// NodePort means that its port is the Service's node port.
	NodePort bool `json:"nodePort,omitempty"`
	// NodeUID is the start of the node's UID, which tells it from a later node of the same name.
	NodeUID string `json:"nodeUID,omitempty"`
	// Adopted means that it was in the pool before a binding wanted it.
	Adopted bool `json:"adopted,omitempty"`
	// Reused means that more than one pod has answered there, and HandedOverAt is when the last began to.
	Reused       bool  `json:"reused,omitempty"`
	HandedOverAt int64 `json:"handedOverAt,omitempty"`
	// TrustedFrom takes the place of HealthFrom.
	TrustedFrom int64 `json:"trustedFrom,omitempty"`
	// Cause is why it is not wanted, and Since is when that began to apply.
	Cause string `json:"cause,omitempty"`
	Since int64  `json:"since,omitempty"`
	// Served has the start and the end of each time at which it counted towards the floor. An end of 0 means not yet.
	// +listType=atomic
	Served []int64 `json:"served,omitempty"`
	// Uncounted means that the next read of the pool decides whether it served while it was still wanted.
	Uncounted bool `json:"uncounted,omitempty"`
	// Eviction is Begun or Done for a foreign target that Exclusive removes.
	Eviction string `json:"eviction,omitempty"`
}

// TargetLedgerList is a list of TargetLedgers.
// +kubebuilder:object:root=true
type TargetLedgerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TargetLedger `json:"items"`
}
