package explain

var approve = Action{"Read the device key's fingerprint on the node itself. This shows the one that the centre got, and asks.", "tidelock node approve {node}"}

var nodeAdvice = map[string]Advice{
	"Attested":          advise("The node has shown an approved key, and a back end and build that the policy accepts."),
	"NotApproved":       advise("The node runs nothing until its device key is approved.", approve),
	"Waiting":           advise("The node runs nothing until its device key is approved.", approve),
	"ApprovalWithdrawn": advise("The node's key is no longer approved, so it loses its instances.", approve),
	"Approved":          advise("The approval takes effect at the node's next attestation.", do("Wait for the policy's attestEvery."), checkAgent),
	"NoReport":          advise("The verifier has had no evidence from this node since it started.", checkAgent, checkVerifier),
	"NodeNotFound": advise("Only a machine that has joined the cluster under this name can attest.",
		Action{"Join the machine, or if it is gone for good, delete its SecureNode. That also undoes a revocation.", "kubectl delete securenode {node}"}),
	"EvidenceOverdue": advise("The node has not attested for twice the policy's attestEvery. It is off, cut off, or its agent has stopped.", checkAgent),
	"Revoked": advise("Someone revoked this node, so it has no instances, whatever key it shows.",
		Action{"To take it back, approve it again.", "tidelock node approve {node}"}),
	"DeviceKeyChanged": advise("The node's TEE was reset or replaced, or another machine uses its name.",
		Action{"If you know why, read the new fingerprint on the node itself, and approve it.", "tidelock node approve {node}"},
		Action{"If you do not, revoke the node.", "tidelock node revoke {node}"}),
	"BackendNotAccepted": advise("The node runs a kind of TEE that the policy does not list.",
		Action{"Have its agent use a back end of the policy, or add this one to spec.backends.", editPolicy}),
	"BuildNotAccepted": advise("The node runs a build of the TA that the policy does not list.",
		Action{"Install a listed build. If this one is yours, add it to spec.builds.", editPolicy}),
}
