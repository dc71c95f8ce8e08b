package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// A StreamRelay gives MQTT topics end-to-end encryption beside a stock broker. The TEE of each selected node
// opens what publishers have sealed, and seals it again for each subscriber that may have it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=srl,categories=tidelock
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Verdict",type=string,JSONPath=`.status.verdict`
// +kubebuilder:printcolumn:name="Trust",type=string,JSONPath=`.status.trust`
// +kubebuilder:printcolumn:name="Instances",type=integer,JSONPath=`.status.instances.total`
// +kubebuilder:printcolumn:name="Running",type=integer,JSONPath=`.status.instances.running`
// +kubebuilder:printcolumn:name="Clients",type=integer,JSONPath=`.status.clients`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Open-Findings",type=integer,JSONPath=`.status.open.count`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Grants",type=integer,JSONPath=`.status.grants`,priority=1
// +kubebuilder:printcolumn:name="Revoke-Within",type=string,JSONPath=`.status.revokeWithin`,priority=1
// +kubebuilder:printcolumn:name="Broker",type=string,JSONPath=`.spec.broker.url`,priority=1
type StreamRelay struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec StreamRelaySpec `json:"spec"`

	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status StreamRelayStatus `json:"status,omitzero"`
}

// StreamRelayList is a list of StreamRelay objects.
//
// +kubebuilder:object:root=true
type StreamRelayList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []StreamRelay `json:"items"`
}

// StreamRelaySpec is a relay's nodes, broker and topics. Its clients are the StreamClients that name it.
// `tidelock check` validates one without a cluster.
type StreamRelaySpec struct {
	// Placement selects the nodes, each of which runs its own instance. The default is every approved node.
	// +optional
	Placement *RelayPlacement `json:"placement,omitempty"`

	// Broker carries the sealed messages.
	Broker RelayBroker `json:"broker"`

	// Topics are the filters of all that the relay carries. A client's grant counts only within them.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	Topics []TopicFilter `json:"topics"`

	// RevokeWithin is how soon a removed client is shut out even if a node holds the change back. A node that is cut
	// off from the centre stops relaying within it too. The default is 1h, and status.revokeWithin is what holds.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than 0s"
	// +optional
	RevokeWithin Duration `json:"revokeWithin,omitempty"`

	// RotateKeysEvery is how long publishers and nodes seal under one key. It is at least 1s, and the default is 1h.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than 0s"
	// +optional
	RotateKeysEvery Duration `json:"rotateKeysEvery,omitempty"`

	// Freshness is how long the evidence of a message may take to reach the centre, from the moment
	// it was published. A later verdict is Stale. The default is 10s.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than 0s"
	// +optional
	Freshness Duration `json:"freshness,omitempty"`

	// SecureMemory is the relay's budget on each node, from 768Ki to 64Gi. More of it caches more clients' keys. The default is 2Mi.
	// +kubebuilder:validation:XValidation:rule="!isQuantity(self) || !quantity(self).isLessThan(quantity('768Ki')) && !quantity(self).isGreaterThan(quantity('64Gi'))",message="must be from 768Ki to 64Gi"
	// +optional
	SecureMemory Size `json:"secureMemory,omitempty"`

	// Suspend stops the relay on every node.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// RelayPlacement selects nodes.
type RelayPlacement struct {
	// NodeSelector holds the labels that a node must all have.
	// +kubebuilder:validation:MaxProperties=32
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
}

// NodeSelector is empty if every approved node is selected.
func (s *StreamRelaySpec) NodeSelector() map[string]string {
	if s.Placement == nil {
		return nil
	}
	return s.Placement.NodeSelector
}

// RelayBroker is an MQTT broker.
type RelayBroker struct {
	// URL is the broker's address, as the node's agent reaches it: mqtt://HOST[:PORT], or mqtts:// for TLS.
	// A login goes in files on the node, and never here.
	// +kubebuilder:validation:XValidation:rule="!self.contains('@')",message="holds a login, and a relay is no secret; put the login in files on the node"
	// +kubebuilder:validation:MaxLength=1024
	URL string `json:"url"`
}

// A TopicFilter is MQTT's: + stands for one level, and # for all the rest. YAML takes a bare # for a comment, so quote it.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=256
// +kubebuilder:validation:XValidation:rule="self.matches('^(([+]|[^+#/]*)/)*([+#]|[^+#/]*)$')",message="must have + only as a whole level, and # only as the last"
type TopicFilter string

// StreamRelayStatus sums up a relay's instances and its access list.
type StreamRelayStatus struct {
	WorkloadStatus `json:",inline"`

	// Clients counts the StreamClients that are in the access list.
	// +optional
	Clients int32 `json:"clients"`

	// Grants counts the access list's entries: one for each client, direction and filter.
	// +optional
	Grants int32 `json:"grants"`

	// RevokeWithin is the time that is in force: spec.revokeWithin, but at least twice the AttestationPolicy's
	// attestEvery, and at most its certificateLifetime.
	// +optional
	RevokeWithin Duration `json:"revokeWithin,omitempty"`

	// LastCompiledSpec is the newest spec that compiled. It stays in force while a later one does not.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	LastCompiledSpec *StreamRelaySpec `json:"lastCompiledSpec,omitempty"`
}
