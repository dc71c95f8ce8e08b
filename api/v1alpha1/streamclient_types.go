package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// A StreamClient is a sender, a reader, a publisher, a subscriber, or several of them. `tidelock client new` makes one with its key.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=scl,categories=tidelock
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Fingerprint",type=string,JSONPath=`.status.fingerprint`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type StreamClient struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec StreamClientSpec `json:"spec"`

	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status StreamClientStatus `json:"status,omitzero"`
}

// StreamClientList is a list of StreamClient objects.
//
// +kubebuilder:object:root=true
type StreamClientList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []StreamClient `json:"items"`
}

// StreamClientSpec is a public key, and what its holder may do with the pipelines and relays of its namespace.
type StreamClientSpec struct {
	// PublicKey is "tl1:" and 88 more characters.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self.trim().matches('^tl1:[A-Za-z0-9_-]{88}$')",message="must be a public key, which is tl1: and 88 more characters; the private key stays on the device"
	PublicKey string `json:"publicKey"`

	// Send lists where the client may send rows. An instance's windows wait for each of its senders.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	// +optional
	Send []SendGrant `json:"send,omitempty"`

	// Read lists the pipelines whose results the client can open, from all of their nodes.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	// +optional
	Read []ReadGrant `json:"read,omitempty"`

	// Publish lists the topics on which the client may publish through a relay.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	Publish []RelayGrant `json:"publish,omitempty"`

	// Subscribe lists the topics whose messages a relay seals for the client.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	Subscribe []RelayGrant `json:"subscribe,omitempty"`
}

// A SendGrant makes a client a sender of one instance.
type SendGrant struct {
	// Pipeline names a StreamPipeline in the client's namespace.
	Pipeline ObjectName `json:"pipeline"`

	// Node names the node whose instance takes the rows.
	Node ObjectName `json:"node"`

	// Source names one of the pipeline's sources. It may be left out when there is only one.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Source string `json:"source,omitempty"`
}

// A ReadGrant makes a client a reader of one pipeline.
type ReadGrant struct {
	// Pipeline names a StreamPipeline in the client's namespace.
	Pipeline ObjectName `json:"pipeline"`
}

// A RelayGrant makes a client a publisher or a subscriber of one relay, on all of its nodes.
type RelayGrant struct {
	// Relay names a StreamRelay in the client's namespace.
	Relay ObjectName `json:"relay"`

	// Topics are filters. Each counts only as far as it is within the relay's own.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	Topics []TopicFilter `json:"topics"`
}

// An ObjectName is the name of a Kubernetes object.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
type ObjectName = string

// StreamClientStatus says whether all of a client's grants are in force.
type StreamClientStatus struct {
	Progress `json:",inline"`

	// Fingerprint is that of the public key.
	// +optional
	Fingerprint Fingerprint `json:"fingerprint,omitempty"`
}
