package explain

var (
	approve = Action{"Read the device key's fingerprint on the node itself. This shows the one that the centre got, and asks.", "tidelock node approve {node}"}
	repin   = Action{"If you know why, accept the change. A key that the policy pins is changed there.", "tidelock node approve {node} --repin"}
	suspect = Action{"If you find no cause, revoke the node.", "tidelock node revoke {node}"}
)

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
		Action{"If you know why, read the new fingerprint on the node itself, and approve it.", "tidelock node approve {node}"}, suspect),
	"BackendNotAccepted": advise("The node runs a kind of TEE that the policy does not list.",
		Action{"Have its agent use a back end of the policy, or add this one to spec.backends.", editPolicy}),
	"BuildNotAccepted": advise("The node runs a build of the TA that the policy does not list.",
		Action{"Install a listed build. If this one is yours, add it to spec.builds.", editPolicy}),
	"MeasurementNotAccepted": advise("The node's quote has a digest that the policy does not list.",
		Action{"Install a listed build. If this one is yours, add its digest to spec.measurements: take it from the build, never from the node.", editPolicy}),
	"WrongFlavour": advise("The node shows one of its two TAs in the place of the other. An honest agent does so only if a TA was built under the wrong UUID.",
		do("Install both TAs as `make ta-optee` signs them."), suspect),
	"QuoteInvalid": advise("The quote was altered or made for other evidence, or its key is too short.",
		do("Check that OP-TEE's CFG_ATTESTATION_PTA_KEY_SIZE is 2048 or more."), suspect),
	"QuoteOfWrongKind":      advise("The quote does not measure the TA's memory, and Tidelock's TA asks for no other kind.", revoke),
	"QuoteMissing":          advise("The node has a pinned attestation key, and gave no quote. OP-TEE may have been rebuilt without its pseudo-TA.", repin, suspect),
	"AttestationKeyChanged": advise("The quote is not under the pinned key. OP-TEE may have lost its secure storage.", repin, suspect),

	"EvidenceInvalid": advise("The node's last good evidence is overdue. What came since is malformed, or not signed by its own device key.", checkAgent, suspect),
	"NonceNotFresh":   advise("The node's last good evidence is overdue. What came since was late, or a replay.", checkAgent, suspect),
	"WrongNode":       advise("The node's last good evidence is overdue. What came since is another node's.", checkAgent, suspect),
	"WrongFleet":      advise("The node's agent has another fleet's key.", do("Give the agent this fleet's fleet.pub, and restart it."), checkAgent),
}
