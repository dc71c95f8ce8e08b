package explain

import (
	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
)

// relayAdviceFor knows nothing for a subject that is no relay's.
func relayAdviceFor(reason string, s view.Subject) (Advice, bool) {
	if !s.IsRelay() {
		return Advice{}, false
	}
	if finding, known := relayFindings[reason]; known {
		return finding.Advice, true
	}
	advice, known := relayAdvice[reason]
	return advice, known
}

var askSubscribers = do("Look at what the subscribers have reported: only they know which messages did not arrive.")

// relayAdvice stands in for what would speak of rows and windows, for a relay and its instances.
var relayAdvice = map[string]Advice{
	"Verified": advise("An attested TA opened every one of the publishers' latest messages, under the signed access list and on time. " +
		"Only a subscriber knows whether they arrived."),
	"NoResults":    advise("The instance runs, and no message has come.", Action{"Publish one.", "tidelock relay pub {name} --namespace {namespace} -L mqtt://BROKER/TOPIC -m TEXT --key CLIENT.key"}),
	"NotCertified": advise("Publishers give the node nothing until it has attested to this plan.", explainNode, checkAgent),
	"NoNodes":      advise("The relay runs nowhere.", pipelineAdvice["NoNodes"].Next...),
	"Suspended":    advise("The relay is stopped on purpose, and carries no message meanwhile.", resume),
	"BrokerUnreachable": advise("A node says that it cannot use the relay's broker. Nothing proves that. Its agent keeps trying, and relays nothing meanwhile.",
		do("Check spec.broker.url, the broker, and the login in the agent's --brokers-dir."), checkAgent),
	"InstanceFailed": advise("This is the node's own word, which nothing proves. Its agent keeps trying.", checkAgent),
	"Acknowledged":   advise(instanceAdvice["Acknowledged"].Meaning, do("Wait for the next message, which gives the instance its verdict.")),
	"NodeQuiet":      advise("A running instance sends audit segments even when it has no messages. The node is off, cut off, or its agent has stopped.", checkAgent),
	"EvidenceOverdue": advise("Some of the node's evidence has not come, or the node has stopped attesting. Clients stop using it once its certificate expires.",
		explainNode, checkAgent),
	"CertificateRevoked": advise("The node's evidence is refused or overdue. Clients stop using it within the relay's revokeWithin.", explainNode),
	"DiskFull":           advise("A node says that its disk is full. Nothing proves that. Its agent keeps trying.", do("Make room in the agent's state folder on that node.")),
	"VerifierSilent":     advise("The verifier has stopped renewing its reports and certificates. The relay stops within its revokeWithin.", checkVerifier),
}

// relayFindings does the same for findings.
var relayFindings = map[string]findingKind{
	"ResultLate": {
		verdict: v1alpha1.VerdictStale, expected: "The evidence of a message reaches the centre within the relay's freshness, from when it was published.",
		Advice: advise("The TA opened the messages, and their evidence came later than the relay's freshness allows.",
			do("Compare the publisher's clock with the centre's, and check the broker, and the node's load and link."),
			Action{"If the delay is acceptable, raise spec.freshness.", editPipeline}),
	},
	"RolledBack": {
		verdict: v1alpha1.VerdictIncorrect, expected: findingAdvice["RolledBack"].expected,
		Advice: advise("The node went back to an older plan, and so to an older access list. An honest node never causes this.",
			saveExplanation, exportEvidence, revoke, do("Assume that a client which you removed kept its access for the relay's revokeWithin.")),
	},
	"RevisionOutdated": {
		verdict: v1alpha1.VerdictPartial, expected: "The node takes up an access list within quietAfter of being certified for it.",
		Advice: advise("The node went on relaying under an old access list. A client that you removed may have kept its access, and a new one may have got nothing.",
			do("If it happens again, suspect the node."), checkAgent),
	},
	"Overloaded": {
		expected: findingAdvice["Overloaded"].expected,
		Advice: advise("The instance passed a limit of the verifier, which judges no more of its messages.",
			do("Spread the publishers over more relays. If other nodes cope with the same load, suspect this one.")),
	},
}
