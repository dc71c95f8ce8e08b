package explain

import (
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// linkRestarted is SenderRestarted where the sender stands for an upstream instance, and so no process has died.
const linkRestarted = "SenderRestarted upstream"

// adviceKey is what a finding's advice is listed under. No StreamClient's name has a colon.
func adviceKey(f v1alpha1.Finding) string {
	if f.Reason == "SenderRestarted" && strings.Contains(f.Sender, ":") {
		return linkRestarted
	}
	return f.Reason
}

// adviceKey is that of the newest finding that has the explanation's reason, or else the reason.
func (e *Explanation) adviceKey() string {
	for _, f := range e.Findings {
		if f.Reason == e.Reason {
			return adviceKey(f.Finding)
		}
	}
	return e.Reason
}

var (
	explainPipeline = Action{"The pipeline's status says what the link lacks.", "tidelock explain {pipeline} -n {namespace}"}
	listPipelines   = "kubectl get streampipelines -n {namespace}"
)

// linkAdvice is for the reasons of a pipeline or an instance that reads another, or is read.
var linkAdvice = map[string]Advice{
	"UpstreamMissing": advise("The pipeline reads one that is not there, or has never compiled. No window closes without it.",
		Action{"Apply that pipeline in this namespace, or mend its spec or the name in the source.", listPipelines}),
	"NoConsent": advise("A pipeline's results go only to those that it lists. This one gets none, and no window closes without them.",
		do("Ask the owner of the pipeline that the message names to add this one to its spec.readBy.")),
	"UpstreamChanged": advise("A pipeline that this one reads no longer gives what this one needs, and so seals nothing for it. No window closes meanwhile.",
		Action{"Mend the field that the message names, or undo the other pipeline's change.", editPipeline}),
	"Cycle":        advise("Results would come back to the pipeline that made them. The spec is not in force.", Action{"Take out one source of the ring.", editPipeline}),
	"ChainTooLong": advise("A row would pass through too many pipelines. The spec is not in force.", do("Join two of them into one, as steps of a single pipeline.")),
	"TooManyOutlets": advise("The pipeline that this one reads cannot seal for so many instances, and seals for none of these. Its other readers go on.",
		Action{"Set spec.placement.workers, or select fewer nodes.", editPipeline}),
	"TooManySenders": advise("Each instance of a pipeline that this one reads counts as a sender, and they are too many. None is read, and they all go on.",
		do("Split the upstream nodes among several pipelines, sum up each, and read those sums.")),
	"TooFewNodes": advise("Some partitions have no worker, so results lack their rows, and pipelines that read this one wait.",
		Action{"Lower spec.placement.workers, or select or approve more nodes.", editPipeline}),
	"Linking": advise("Some reachable nodes upstream have yet to prove that they seal for this pipeline. What they close until then does not reach it.",
		do("Wait before you send rows. If the message keeps naming one node, explain the instance there.")),

	"NotLinked": advise("An instance that this one reads does not seal its results for it, so windows wait. That is usual for some seconds after a change.", explainPipeline),
	"FallingBehind": advise("Results wait at the centre for this instance. Nothing is lost, but past a limit their senders are held back.",
		checkAgent, Action{"If the node is too slow, give the pipeline more workers.", editPipeline}),
	"HeldBack": advise("An instance that reads this one has fallen behind, so this one takes no rows until it catches up. Senders keep theirs.",
		Action{"If that reader is gone for good, take its pipeline out of spec.readBy, or deselect its node.", editPipeline}),
}

// upstreamScope is that of a finding that came with what another instance gave.
var upstreamScope = Scope{Window: "any that needs upstream's result", Step: "none of this pipeline", Frames: "those that carried the result"}
