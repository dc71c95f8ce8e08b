package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FleetStatusName is the name of a cluster's only FleetStatus.
const FleetStatusName = "default"

// A FleetStatus is the operator's heartbeat. Once it has expired, no other status is to be believed,
// whatever its own validUntil says: one write then stands for the renewal of thousands.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=fls
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'default'",message="a cluster has one FleetStatus, and its name is default"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Last-Heartbeat",type=date,JSONPath=`.status.updatedAt`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Valid-Until",type=string,JSONPath=`.status.validUntil`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type FleetStatus struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status Heartbeat `json:"status,omitzero"`
}

// FleetStatusList is a list of FleetStatus objects.
//
// +kubebuilder:object:root=true
type FleetStatusList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []FleetStatus `json:"items"`
}

// A Heartbeat says that the other statuses are current. While they are not, Ready is false and says
// why, and there is no validUntil.
type Heartbeat struct {
	Progress `json:",inline"`
	Validity `json:",inline"`
}
