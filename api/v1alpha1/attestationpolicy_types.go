package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PolicyName is the name of a cluster's only AttestationPolicy.
const PolicyName = "default"

// An AttestationPolicy says what the fleet accepts from its nodes. A cluster has at most one, named
// `default`. Having none is the same as having one with an empty spec.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=atp,categories=tidelock
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'default'",message="a cluster has one AttestationPolicy, and its name is default"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Backends",type=string,JSONPath=`.spec.backends`
// +kubebuilder:printcolumn:name="Attest-Every",type=string,JSONPath=`.spec.attestEvery`
// +kubebuilder:printcolumn:name="Quiet-After",type=string,JSONPath=`.spec.quietAfter`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type AttestationPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec AttestationPolicySpec `json:"spec"`

	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status AttestationPolicyStatus `json:"status,omitzero"`
}

// AttestationPolicyList is a list of AttestationPolicy objects.
//
// +kubebuilder:object:root=true
type AttestationPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AttestationPolicy `json:"items"`
}

// AttestationPolicySpec holds the accepted TEEs and keys, and how soon silence shows.
//
// +kubebuilder:validation:XValidation:rule="!has(self.attestEvery) || !has(self.certificateLifetime) || (self.certificateLifetime.endsWith('d') ? int(self.certificateLifetime.substring(0, size(self.certificateLifetime) - 1)) * int(duration('24h')) : int(duration(self.certificateLifetime))) >= 2 * (self.attestEvery.endsWith('d') ? int(self.attestEvery.substring(0, size(self.attestEvery) - 1)) * int(duration('24h')) : int(duration(self.attestEvery)))",message="certificateLifetime must be at least twice attestEvery, or certificates would run out between attestations"
type AttestationPolicySpec struct {
	// Backends are the accepted kinds of TEE.
	// +kubebuilder:default={simulated,optee}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +listType=set
	// +optional
	Backends []Backend `json:"backends,omitempty"`

	// Builds are the accepted builds of the TA, the small one and the one with Lua alike. With none, any build is accepted.
	// +kubebuilder:validation:MaxItems=64
	// +listType=set
	// +optional
	Builds []Build `json:"builds,omitempty"`

	// Measurements are the accepted digests of the TA's memory. With any, a node that gives a quote must show
	// one of them. With none, no quote counts as measured evidence. They do not bind a node that gives no quote
	// and has no pinned attestation key.
	// +kubebuilder:validation:MaxItems=64
	// +listType=set
	// +optional
	Measurements []Measurement `json:"measurements,omitempty"`

	// Devices are device keys approved beforehand. A node may have several.
	// +kubebuilder:validation:MaxItems=4096
	// +listType=atomic
	// +optional
	Devices []Device `json:"devices,omitempty"`

	// ForbidLua refuses the second, larger TA on every node. Pipelines with Lua steps then do not run, and all others go on.
	// +optional
	ForbidLua bool `json:"forbidLua,omitempty"`

	// AttestEvery is how often a node attests. Its evidence is overdue after twice as long.
	// +kubebuilder:default="1m"
	// +optional
	AttestEvery Period `json:"attestEvery,omitempty"`

	// QuietAfter is how long a node, a sender or the verifier may say nothing before it shows as Stale.
	// +kubebuilder:default="30s"
	// +optional
	QuietAfter Period `json:"quietAfter,omitempty"`

	// CertificateLifetime bounds both how long senders go on while a node is cut off from the
	// centre, and how long a revocation can take to reach them.
	// +kubebuilder:default="24h"
	// +optional
	CertificateLifetime Period `json:"certificateLifetime,omitempty"`
}

// A Device is one node's device key.
//
// +kubebuilder:validation:XValidation:rule="!has(self.luaFingerprint) || self.luaFingerprint != self.fingerprint",message="the TA with Lua has a device key of its own"
type Device struct {
	// Node names the Kubernetes Node, which need not exist yet.
	Node ObjectName `json:"node"`

	// Fingerprint is that of the node's device key.
	Fingerprint Fingerprint `json:"fingerprint"`

	// LuaFingerprint is that of the device key of the node's TA with Lua. A simulated node needs none.
	// +optional
	LuaFingerprint Fingerprint `json:"luaFingerprint,omitempty"`

	// Hardware vouches that these keys are on a board with secure boot, secure memory and a secret hardware unique
	// key, which no evidence can show. It does nothing for a simulated node or a publicly known key.
	// +optional
	Hardware bool `json:"hardware,omitempty"`

	// AttestationKey pins the key of the board's attestation pseudo-TA, by its fingerprint. The node must then give quotes.
	// +optional
	AttestationKey Fingerprint `json:"attestationKey,omitempty"`
}

// Backend is a kind of TEE.
// +kubebuilder:validation:Enum=simulated;optee
type Backend string

// A Build identifies a build of the TA by 64 hex digits, as a SecureNode's status shows it.
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
type Build = string

// A Measurement is OP-TEE's digest of the TA's read-only memory, in 64 hex digits.
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
type Measurement = string

// A Period is a second or more, in whole days (7d) or in h, m, s and ms (30s, 1h30m).
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h)){1,4})$`
// +kubebuilder:validation:XValidation:rule="self.endsWith('d') ? int(self.substring(0, size(self) - 1)) >= 1 : duration(self) >= duration('1s')",message="must be at least 1s"
type Period string

// AttestationPolicyStatus says whether the operator has taken up the policy.
type AttestationPolicyStatus struct {
	Progress `json:",inline"`
}
