// Package v1alpha1 holds the resources of the tidelock.dev API group. docs/resources.md is their
// reference. The API server that stores them is part of the trusted centre.
//
// +kubebuilder:object:generate=true
// +groupName=tidelock.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "tidelock.dev", Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&StreamPipeline{}, &StreamPipelineList{},
		&StreamRelay{}, &StreamRelayList{},
		&StreamClient{}, &StreamClientList{},
		&AttestationPolicy{}, &AttestationPolicyList{},
		&SecureNode{}, &SecureNodeList{},
		&PipelineInstance{}, &PipelineInstanceList{},
		&FleetStatus{}, &FleetStatusList{},
		&Acknowledgement{}, &AcknowledgementList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
