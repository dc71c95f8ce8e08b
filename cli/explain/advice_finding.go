package explain

import (
	"cmp"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// A findingKind is a reason that the verifier gives against a result.
type findingKind struct {
	verdict v1alpha1.Verdict
	Advice
	expected string
	// scope stands in for what a finding of this kind does not name.
	scope Scope
}

func incorrect(meaning, expected string) findingKind {
	return findingKind{verdict: v1alpha1.VerdictIncorrect, expected: expected, Advice: advise(meaning+" An honest node never causes this.",
		saveExplanation, exportEvidence, revoke,
		do("Do not use the result, and keep the instance's log in NATS."))}
}

func partial(meaning, expected string, next ...Action) findingKind {
	return findingKind{verdict: v1alpha1.VerdictPartial, expected: expected, Advice: advise(meaning+" The result is correct over what it covers.", next...)}
}

func (k findingKind) about(scope Scope) findingKind {
	k.scope = scope
	return k
}

// unnamed is empty for a reason that this release does not know.
func (k findingKind) unnamed(f v1alpha1.Finding) (s Scope) {
	if k.expected == "" {
		return s
	}
	if f.WindowStart == nil {
		s.Window = cmp.Or(k.scope.Window, "no single one")
	}
	if f.Step == "" {
		s.Step = cmp.Or(k.scope.Step, "none is at fault")
	}
	if f.Frames == "" {
		s.Frames = cmp.Or(k.scope.Frames, "all that the result rests on")
	}
	return s
}

const fedWindows = "any that these frames had rows for"

var findingAdvice = map[string]findingKind{
	"ResultLate": {
		verdict: v1alpha1.VerdictStale, expected: "The result reaches the centre within the pipeline's freshness, from the frame that made it due.",
		scope: Scope{Frames: "none is missing"},
		Advice: advise("The result is correct, and came later than the pipeline's freshness allows.",
			do("Compare the sender's clock with the centre's, and check the node's load and link."),
			Action{"If the delay is acceptable, raise spec.freshness.", editPipeline}),
	},

	"FramesLost": partial("The node says that it lost frames which their sender can no longer send again.",
		"The node keeps what it has made of a frame, once it has told the sender to drop it.",
		checkAgent, do("Keep the agent's state folder across restarts. A node that often loses frames may be choosing which."),
	).about(Scope{Window: fedWindows}),
	"SenderRestarted": partial("A sender started again without having ended, so rows that it had taken may be lost.",
		"A sender sends its end frame before it starts again.",
		do("Find out why the sender died. An interrupt, unlike a kill, lets it end."),
	).about(Scope{Window: "those that the sender had open"}),
	"SenderIdle": partial("The node says that a sender was silent for its source's idleTimeout, and closed the window without it. "+
		"Rows that the sender brings for it later are counted as late.",
		"A sender gives rows, or moves its watermark, within its idleTimeout.",
		do("Check the sender and its link to the node. If it was sending, suspect the node: nothing proves a silence."),
		Action{"If the sender is only quiet, run it with --live, or raise the source's idleTimeout.", editPipeline},
	).about(Scope{Frames: "any that had not reached the node"}),
	"SenderRemoved": partial("A sender lost its grant while the window was open.",
		"A sender that has given rows to a window stays until it has passed the window's end.",
		do("To avoid this, let a sender end before you remove its grant."),
	).about(Scope{Frames: "any that the sender had yet to send"}),
	"ComputationChanged": partial("The pipeline's computation changed while windows were open.",
		"One computation takes a window from its first frame to its result.",
		do("Wait: the windows that began after the change are whole."),
	).about(Scope{Window: "those that were open at the change", Frames: "those from before the change"}),
	"RevisionOutdated": partial("The node closed the window under an old plan, without a sender that the new one adds.",
		"A window waits for every sender of the revision that the node is certified for.",
		do("That can happen once as a sender is added. If it goes on, suspect the node."), checkAgent,
	).about(Scope{Frames: "all of the sender's"}),
	"RowsAfterClose": partial("Rows came for a window that already had its verdict, and are in no result. "+
		"If windows slide, those that overlap it may lack them too.",
		"All rows of a window come before it closes.",
		do("Check whether the sender was added or restarted with old rows."),
	).about(Scope{Window: "those that hold the pane in the message"}),
	"StateIncomplete": partial("A `smooth` step carries values from window to window, and rows are missing from an earlier one or the node lost those values. "+
		"Every later result has the same finding.",
		"The step goes on from values that hold all rows of every earlier window.",
		Action{"To start afresh, let the senders end, change the pipeline's steps, and start the senders again.", editPipeline},
	).about(Scope{Frames: "some of an earlier window's"}),

	"FrameMissing": incorrect("The node left frames out, and did not say so.",
		"Every frame of the sender goes through the step, or the node declares it lost.").about(Scope{Window: fedWindows}),
	"FrameRepeated": incorrect("The node counted frames more than once.",
		"Each frame of the sender counts exactly once.").about(Scope{Window: fedWindows}),
	"ClosedEarly": incorrect("The node closed the window while a sender could still have rows for it.",
		"The window stays open until the sender's watermark reaches its end."),
	"SenderMissing": incorrect("The node closed the window without one of its senders.",
		"The window waits for every sender of the plan.").about(Scope{Frames: "all of the sender's"}),
	"ResultWithheld": incorrect("The node kept back the result of a window that has rows.",
		"A window with rows has its result before any later window does.").about(Scope{Frames: "all that gave rows to the window"}),
	"ResultAltered": incorrect("The result was changed after the TA had made it.",
		"The result's bytes have the digest that the TA signed."),
	"RowsDiscarded": incorrect("The node had rows counted as late while their windows were open.",
		"A sender that joins loses rows only for windows that already have their verdicts.",
	).about(Scope{Window: "those still open before the time in the message", Frames: "any of the sender's with rows before that time"}),
	"OffPlan": incorrect("The node had the TA use data where the plan does not allow it.",
		"Each step reads only the inputs that the plan gives it, and only of its own window."),
	"SpentArray": incorrect("The node had the TA use data that had been given up.",
		"Data is not used once the node has given it up, or its windows have closed."),
	"InputMissing": incorrect("The node ran a step without all that the steps before it had made.",
		"The step reads the whole output of each step that feeds it."),
	"InputRepeated": incorrect("The node gave a step some of its input more than once.",
		"Each part of a step's output is read exactly once."),
	"BranchesDiffer": incorrect("The node gave two branches of the pipeline different rows of one source.",
		"Every path to the step holds the same frames, and goes on from the same state."),
	"StateWrong": incorrect("The node gave a `smooth` step values that are not those of the window before.",
		"The step goes on from the whole state of the last earlier window that had rows.").about(Scope{Frames: "those of the earlier windows"}),
	"RolledBack": incorrect("The node went back to an older plan.",
		"Once the node has run a revision, it runs no older one.",
	).about(Scope{Window: "any that the older plan computes", Step: "the whole plan", Frames: "any that the older plan takes"}),

	"MessagesMissing": {
		verdict: v1alpha1.VerdictPartial, expected: "The TA opens every message of a publisher's run.",
		Advice: advise("Some of a publisher's messages did not reach the TA, or had no grant. No subscriber got them.",
			Action{"Check that the publisher's StreamClient covers each topic on which it publishes.", listClients},
			do("Publish at QoS 1, with a broker that keeps its sessions and has room in its queues. If messages still go missing, suspect the broker or the node."),
			askSubscribers),
	},
	"PublisherQuiet": {
		verdict: v1alpha1.VerdictStale, expected: "Until it closes, a publisher follows a message with another or a mark within quietAfter, and goes on sending marks.",
		Advice: advise("A publisher has fallen silent without closing. It has died or lost the broker, or the broker or the node is keeping its messages out.",
			do("Check the publisher that the message names. An interrupt, unlike a kill, lets it close."), askSubscribers,
			do("If it is gone for good, do nothing: the next message of any publisher brings a new verdict.")),
	},

	"UpstreamIncorrect": {
		verdict: v1alpha1.VerdictIncorrect, expected: "Every result that it rests on is correct.", scope: upstreamScope,
		Advice: advise("An instance that this one reads has an Incorrect verdict, and a result is no better than its inputs.",
			do("Do not use the result. Do not revoke this node for it: deal with the one where the fault arose."), exportEvidence),
	},
	"UpstreamPartial": partial("It rests on a result that is Partial.", "Every result that it rests on is complete.",
		do("The finding upstream names what is missing.")).about(upstreamScope),
	"UpstreamMissed": partial("Some results upstream came before the link or this computation began, or after their window here had closed.",
		"Every result upstream that falls in the window reaches it.",
		Action{"After a change, wait for the pipeline to be Ready before you send rows.", "kubectl wait --for=condition=Ready streampipeline/{pipeline} -n {namespace}"},
	).about(upstreamScope),
	linkRestarted: partial("An instance that this one reads began another computation, or sealed nothing for this one for a time.",
		"Upstream keeps its computation and its link while a window is open.",
		do("Look for a change to the pipeline that this one reads, or to its readBy. Later windows are whole again.")).about(upstreamScope),
	"UpstreamStale": {
		verdict: v1alpha1.VerdictStale, expected: "Every instance that it reads is on time.", scope: upstreamScope,
		Advice: advise("An instance that this one reads is offline or late. Windows wait for it, and nothing is lost.",
			Action{"To close windows without a site that is away, as Partial, set the source's idleTimeout.", editPipeline}),
	},

	"EvidenceRejected": {
		expected: "Everything in the log is well formed, signed by its maker, and in order.",
		scope:    Scope{Window: "any that needs this evidence stays Pending", Frames: "not known"},
		Advice: advise("Something in the node's log was malformed, unsigned or out of order, and was ignored. It changes no verdict.",
			do("If there are many of these, suspect the node.")),
	},
	"Overloaded": {
		expected: "The instance stays within the verifier's limits, of which the message names one.",
		scope:    Scope{Window: "all that had no verdict yet", Frames: "all from then on"},
		Advice: advise("The instance passed a limit of the verifier, which judges none of its results until the computation changes.",
			Action{"Make the pipeline's results smaller or fewer.", editPipeline}, do("If other nodes cope with the same load, suspect this one.")),
	},
}
