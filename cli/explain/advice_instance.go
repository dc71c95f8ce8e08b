package explain

import "tidelock.dev/tidelock/api/v1alpha1"

var instanceAdvice = map[string]Advice{
	"Verified":     advise("The latest result was computed by an attested TA, by this plan, over every frame of every sender exactly once, and on time."),
	"NoResults":    advise("The instance runs, and no window with rows has closed.", do("Send rows. A window closes once every sender has passed its end, plus maxDelay.")),
	"NoReport":     advise("The instance is new, or the verifier is not following it.", explainNode, checkVerifier),
	"NotCertified": advise("Senders give the node nothing until it has attested to this plan.", explainNode, checkAgent),
	"NotStarted":   advise("The node is certified for this plan, and has sent no audit segment yet.", checkAgent),
	"EarlierEpoch": advise("The computation has changed, and the node has yet to prove that it runs the new one.", checkAgent),
	"DiskFull": advise("A node says that its disk has no room for the open windows. Nothing proves that. Its agent keeps trying, and senders keep their rows.",
		do("Make room in the agent's state folder on that node, or use a shorter window.")),
	"InstanceFailed": advise("This is the node's own word, which nothing proves. Its agent keeps trying.",
		Action{"If the message is about memory, give the pipeline fewer groups or shorter windows.", editPipeline}, checkAgent),
	"Overloaded": advise("The instance passed a limit of the verifier, which judges none of its results until the computation changes.",
		Action{"Make the pipeline's results smaller or fewer.", editPipeline}, do("If other nodes cope with the same load, suspect this one.")),
	"CertificateRevoked": advise("The node's evidence is refused or overdue, so nothing that it computes counts.", explainNode),
	"NodeQuiet":          advise("A running instance sends audit segments even when it has no rows. The node is off, cut off, or its agent has stopped.", checkAgent),
	"EvidenceOverdue":    advise("Some of the node's evidence has not come, or the node has stopped attesting. Readers get no rows meanwhile.", explainNode, checkAgent),
	"ResultOverdue":      advise("The node is behind, or is holding a result back.", checkAgent, do("Compare the senders' clocks with the centre's.")),
	"SenderQuiet": advise("Windows wait for every sender. This one has stopped, cannot reach the node, or the node is keeping its frames out.",
		do("Check the sender that the message names. One with little to say needs `tidelock send --live`."),
		Action{"If it is gone for good, remove its grant, and windows close without it.", "kubectl get streamclients -n {namespace}"}),
}

// A findingKind is a reason that the verifier gives against a result.
type findingKind struct {
	verdict v1alpha1.Verdict
	Advice
}

func incorrect(meaning string) findingKind {
	return findingKind{v1alpha1.VerdictIncorrect, advise(meaning+" An honest node never causes this.",
		do("Save this explanation first: revoking a node deletes its instances, with their findings."), revoke,
		do("Do not use the result, and keep the instance's log in NATS, which is the evidence."))}
}

func partial(meaning string, next ...Action) findingKind {
	return findingKind{v1alpha1.VerdictPartial, advise(meaning+" The result is correct over what it covers.", next...)}
}

var findingAdvice = map[string]findingKind{
	"ResultLate": {v1alpha1.VerdictStale, advise("The result is correct, and came later than the pipeline's freshness allows.",
		do("Compare the sender's clock with the centre's, and check the node's load and link."),
		Action{"If the delay is acceptable, raise spec.freshness.", editPipeline})},

	"FramesLost": partial("The node says that it lost frames which their sender can no longer send again.",
		checkAgent, do("Keep the agent's state folder across restarts. A node that often loses frames may be choosing which.")),
	"SenderRestarted": partial("A sender started again without having ended, so rows that it had taken may be lost.",
		do("Find out why the sender died. An interrupt, unlike a kill, lets it end.")),
	"SenderRemoved":      partial("A sender lost its grant while the window was open.", do("To avoid this, let a sender end before you remove its grant.")),
	"ComputationChanged": partial("The pipeline's computation changed while windows were open.", do("Wait: the windows that began after the change are whole.")),
	"RevisionOutdated": partial("The node closed the window under an old plan, without a sender that the new one adds.",
		do("That can happen once as a sender is added. If it goes on, suspect the node."), checkAgent),
	"RowsAfterClose": partial("Rows came for a window that already had its verdict, and are in no result.",
		do("Check whether the sender was added or restarted with old rows.")),
	"StateIncomplete": partial("A `smooth` step carries values from window to window, and rows are missing from an earlier one or the node lost those values. "+
		"Every later result has the same finding.",
		Action{"To start afresh, let the senders end, change the pipeline's steps, and start the senders again.", editPipeline}),

	"FrameMissing":   incorrect("The node left frames out, and did not say so."),
	"FrameRepeated":  incorrect("The node counted frames more than once."),
	"ClosedEarly":    incorrect("The node closed the window while a sender could still have rows for it."),
	"SenderMissing":  incorrect("The node closed the window without one of its senders."),
	"ResultWithheld": incorrect("The node kept back the result of a window that has rows."),
	"ResultAltered":  incorrect("The result was changed after the TA had made it."),
	"RowsDiscarded":  incorrect("The node had rows counted as late while their windows were open."),
	"OffPlan":        incorrect("The node had the TA use data where the plan does not allow it."),
	"SpentArray":     incorrect("The node had the TA use data that had been given up."),
	"InputMissing":   incorrect("The node ran a step without all that the steps before it had made."),
	"InputRepeated":  incorrect("The node gave a step some of its input more than once."),
	"BranchesDiffer": incorrect("The node gave two branches of the pipeline different rows of one source."),
	"StateWrong":     incorrect("The node gave a `smooth` step values that are not those of the window before."),
	"RolledBack":     incorrect("The node went back to an older plan."),

	"EvidenceRejected": {"", advise("Something in the node's log was malformed, unsigned or out of order, and was ignored. It changes no verdict.",
		do("If there are many of these, suspect the node."))},
}
