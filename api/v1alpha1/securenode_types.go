package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// A SecureNode is the TEE of the Node that has its name. The operator makes it when the node first
// attests, and a user approves its device key.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=sn,categories=tidelock
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Trust",type=string,JSONPath=`.status.trust`
// +kubebuilder:printcolumn:name="Backend",type=string,JSONPath=`.status.backend`
// +kubebuilder:printcolumn:name="Last-Attested",type=date,JSONPath=`.status.attestedAt`
// +kubebuilder:printcolumn:name="Fingerprint",type=string,JSONPath=`.status.fingerprint`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Lua",type=string,JSONPath=`.status.lua.state`,priority=1
type SecureNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec SecureNodeSpec `json:"spec"`

	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status SecureNodeStatus `json:"status,omitzero"`
}

// SecureNodeList is a list of SecureNode objects.
//
// +kubebuilder:object:root=true
type SecureNodeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []SecureNode `json:"items"`
}

// SecureNodeSpec is a user's approval.
type SecureNodeSpec struct {
	// ApprovedFingerprint is that of the device key to accept from this node. `tidelock node approve`
	// sets it. Removing it withdraws the approval, unless the AttestationPolicy lists the node.
	// +optional
	ApprovedFingerprint Fingerprint `json:"approvedFingerprint,omitempty"`

	// HardwareFingerprint vouches that this device key is on a board with secure boot, secure memory and a secret
	// hardware unique key. `tidelock node approve --hardware` sets it. It names the key, so that it cannot pass
	// to the node's next one. It approves nothing, and does nothing for a simulated node or a publicly known key.
	// +optional
	HardwareFingerprint Fingerprint `json:"hardwareFingerprint,omitempty"`

	// AttestationKey pins the key of the board's attestation pseudo-TA, by its fingerprint. The node must then give
	// quotes. `tidelock node approve` sets it if the node shows one.
	// +optional
	AttestationKey Fingerprint `json:"attestationKey,omitempty"`

	// Revoked refuses the node, whatever key it shows and whatever the AttestationPolicy lists.
	// `tidelock node revoke` sets it, and `tidelock node approve` clears it.
	// +optional
	Revoked bool `json:"revoked,omitempty"`

	// Lua is about the node's second, larger TA, which runs the pipelines that have Lua steps.
	// +optional
	Lua LuaApproval `json:"lua,omitzero"`
}

// LuaApproval is a user's word on the TA with Lua, which has a device key of its own.
type LuaApproval struct {
	// ApprovedFingerprint is that of the key to accept from this TA. `tidelock node approve --lua-fingerprint` sets it.
	// A simulated node needs none.
	// +optional
	ApprovedFingerprint Fingerprint `json:"approvedFingerprint,omitempty"`

	// HardwareFingerprint vouches for this TA's key, as spec.hardwareFingerprint does for the small one's.
	// +optional
	HardwareFingerprint Fingerprint `json:"hardwareFingerprint,omitempty"`

	// Revoked refuses this TA alone. `tidelock node revoke --lua` sets it, and approving its key clears it.
	// +optional
	Revoked bool `json:"revoked,omitempty"`
}

// A Fingerprint identifies a public key: "sha256:" and 64 hex digits.
// +kubebuilder:validation:MaxLength=71
// +kubebuilder:validation:Pattern=`^sha256:[0-9a-f]{64}$`
type Fingerprint = string

// NodeState is the outcome of appraising a node's latest evidence.
// +kubebuilder:validation:Enum=Attested;Waiting;Refused;Stale;Pending
type NodeState string

// The states of a node.
const (
	NodeAttested NodeState = "Attested"
	NodeWaiting  NodeState = "Waiting" // for approval
	NodeRefused  NodeState = "Refused"
	NodeStale    NodeState = "Stale"   // its evidence is overdue, or the verifier is silent
	NodePending  NodeState = "Pending" // the verifier has no report on it
)

// EvidenceKind says who vouches for the TA's code.
// +kubebuilder:validation:Enum=signer;measured
type EvidenceKind string

// The kinds of evidence.
const (
	EvidenceSigner   EvidenceKind = "signer"   // the TA states its own build
	EvidenceMeasured EvidenceKind = "measured" // a pinned attestation key also signs a measurement that the policy lists
)

// SecureNodeStatus is the verifier's view of a node.
type SecureNodeStatus struct {
	Progress `json:",inline"`
	Validity `json:",inline"`

	// State is the outcome of appraising the node's latest evidence.
	// +optional
	State NodeState `json:"state,omitempty"`

	// Fingerprint is that of the device key that the node showed.
	// +optional
	Fingerprint Fingerprint `json:"fingerprint,omitempty"`

	// Backend is the kind of TEE that the node showed, which may be one that no policy can accept.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Backend string `json:"backend,omitempty"`

	// Build is the build of the TA that the node showed.
	// +optional
	Build Build `json:"build,omitempty"`

	// Evidence is measured if a pinned attestation key signed a measurement that the policy lists, and otherwise signer.
	// +optional
	Evidence EvidenceKind `json:"evidence,omitempty"`

	// AttestationKey is the fingerprint of the key in the node's quote, if it gave one.
	// +optional
	AttestationKey Fingerprint `json:"attestationKey,omitempty"`

	// Measurement is the digest in the node's quote, if it gave one.
	// +optional
	Measurement Measurement `json:"measurement,omitempty"`

	// Trust says what the TEE is worth. Only hardware protects anything.
	// +optional
	Trust Trust `json:"trust,omitempty"`

	// AttestedAt is when the verifier appraised the node's latest evidence.
	// +optional
	AttestedAt *metav1.Time `json:"attestedAt,omitempty"`

	// Lua is the view of the TA with Lua, if the node has shown one. All else is about the small TA, and Ready does not depend on this.
	// +optional
	Lua *LuaStatus `json:"lua,omitempty"`
}

// LuaStatus is the verifier's view of a node's TA with Lua.
type LuaStatus struct {
	// State is the outcome of appraising this TA's latest evidence. It is Attested only while the node is.
	// +optional
	State NodeState `json:"state,omitempty"`

	// Reason names the cause of the state.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Reason string `json:"reason,omitempty"`

	// Message says more.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Message string `json:"message,omitempty"`

	// Fingerprint is that of the device key that this TA showed.
	// +optional
	Fingerprint Fingerprint `json:"fingerprint,omitempty"`

	// Build is the build that this TA showed.
	// +optional
	Build Build `json:"build,omitempty"`

	// Evidence is measured or signer, as for the small TA.
	// +optional
	Evidence EvidenceKind `json:"evidence,omitempty"`

	// Measurement is the digest in this TA's quote, if it gave one.
	// +optional
	Measurement Measurement `json:"measurement,omitempty"`

	// Trust is what the results of pipelines with Lua get on this node.
	// +optional
	Trust Trust `json:"trust,omitempty"`

	// AttestedAt is when the verifier appraised this TA's latest evidence.
	// +optional
	AttestedAt *metav1.Time `json:"attestedAt,omitempty"`
}
