package explain

import (
	"strings"

	"tidelock.dev/tidelock/cli/view"
)

// Advice is what a reason means, and what to do about it.
type Advice struct {
	Meaning string   `json:"meaning,omitempty"`
	Next    []Action `json:"next,omitempty"`
}

// An Action is one thing to do, with its command line if it has one.
type Action struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}

func advise(meaning string, next ...Action) Advice { return Advice{meaning, next} }

func do(text string) Action { return Action{Text: text} }

// ownAdvice is by the kind of subject. A relay is rolled out as a pipeline is.
var ownAdvice = map[string]map[string]Advice{
	kindNode: nodeAdvice, kindPipeline: pipelineAdvice, kindRelay: pipelineAdvice, kindInstance: instanceAdvice, kindResult: resultAdvice,
}

// adviceFor fills in the subject's names. Nothing that a node or a sender wrote gets into a command.
func adviceFor(kind, reason string, s view.Subject) Advice {
	advice, known := relayAdviceFor(reason, s)
	if !known {
		advice, known = ownAdvice[kind][reason]
	}
	if !known && kind != kindNode {
		var f findingKind
		f, known = findingAdvice[reason]
		advice = f.Advice
	}
	if !known && kind == kindInstance { // it takes the reason of a node that is refused
		advice, known = nodeAdvice[reason]
	}
	if !known {
		advice, known = commonAdvice[reason]
	}
	if !known {
		advice, known = luaAdvice[reason]
	}
	if !known {
		advice, known = linkAdvice[reason]
	}
	if !known {
		advice = unknownReason
	}
	names := strings.NewReplacer("{node}", s.Node, "{pipeline}", s.Pipeline, "{resource}", "stream"+s.Noun(), "{name}", s.Name(), "{namespace}", s.Namespace)
	filled := Advice{Meaning: advice.Meaning}
	for _, action := range advice.Next {
		if kind != kindPipeline && kind != kindRelay || !strings.Contains(action.Command, "{node}") {
			filled.Next = append(filled.Next, Action{action.Text, names.Replace(action.Command)})
		}
	}
	return filled
}

var unknownReason = advise("This tidelock does not know the reason, so go by the message.", do("Use a tidelock that is as new as the operator."))

// pods does not assume the chart's namespace.
func pods(component string) string {
	return "kubectl get pods -A -l app.kubernetes.io/name=tidelock,app.kubernetes.io/component=" + component
}

var (
	checkAgent      = Action{"Check that the node's agent runs and reaches NATS, and read its log.", pods("agent") + " --field-selector spec.nodeName={node}"}
	checkVerifier   = Action{"Check that the verifier runs and reaches NATS, and read its log.", pods("verifier")}
	checkOperator   = Action{"Check that the operator runs and reaches NATS, and read its log.", pods("operator")}
	explainNode     = Action{"See how the node stands.", "tidelock explain node/{node}"}
	revoke          = Action{"Treat the node as compromised, and revoke it.", "tidelock node revoke {node}"}
	resume          = Action{"Resume it when you are ready.", `kubectl patch {resource} {name} -n {namespace} --type=merge -p '{"spec":{"suspend":false}}'`}
	exportEvidence  = Action{"Save the evidence, which anyone can check with `tidelock verify` and the fleet's public key.", "tidelock evidence export evidence-{node} --pipeline {pipeline} --node {node} -n {namespace}"}
	saveExplanation = do("Save this explanation first: revoking a node deletes its instances, with their findings.")
	listClients     = "kubectl get streamclients -n {namespace}"
	editPolicy      = "kubectl edit attestationpolicy default"
	editPipeline    = "kubectl edit {resource} {name} -n {namespace}"
)

// commonAdvice is for the reasons that any kind can have.
var commonAdvice = map[string]Advice{
	"StatusExpired": advise("Nobody vouches for this status any more, so it says nothing of the present.",
		Action{"See what the operator's heartbeat says, and compare its time with this machine's clock.", "kubectl get fleetstatus default"}, checkOperator),
	"ClusterLost":    advise("This is what the API server last said, and it may have changed.", Action{"Check the connection and your login.", "kubectl version"}),
	"NoStatus":       advise("The resource is new, or no operator runs.", checkOperator),
	"VerifierSilent": advise("The verifier has stopped renewing its reports. Nodes go on, and readers wait for verdicts.", checkVerifier),
	"UnknownState":   advise("The verifier is newer than the operator.", do("Upgrade the operator to the verifier's version.")),
	"SecureMemoryFull": advise("A node says that its other pipelines leave too little secure memory for this one. Nothing proves that.",
		Action{"Lower spec.secureMemory, here or in another pipeline of that node, or deselect the node.", editPipeline}),
	"Suspended": advise("The pipeline is stopped on purpose, and its nodes prove nothing meanwhile.", resume),
}

var pipelineAdvice = map[string]Advice{
	"RolledOut": advise("The rollout is done. The verdict is the worst among the instances."),
	"NoNodes": advise("The pipeline runs nowhere.",
		Action{"Compare spec.placement.nodeSelector with the nodes' labels.", "kubectl get nodes --show-labels"},
		Action{"Look for nodes that wait for approval.", "tidelock status"}),
	"NoReachableNodes": advise("The plans wait for their nodes, so nothing runs.", Action{"See why the nodes are not Attested.", "tidelock status -n {namespace}"}),
	"RollingOut":       advise("Some nodes have yet to prove that they run their plan.", do("Wait. If the message keeps naming one node, explain the instance there.")),
	"RolloutFailed":    advise("The operator could not write to NATS or the API server, and tries again within 5 s.", checkOperator),
	"InvalidSpec": advise("The spec does not compile. The last one that did, if any, stays in force.",
		Action{"Mend the field that the message names. `tidelock check` tests a file beforehand.", editPipeline}),
	"RolloutHalted": advise("A node did badly with the new spec, so all nodes keep what they have.",
		Action{"Mend the spec, or apply the one from before. To try the same one again, change a field of spec.rollout.", editPipeline},
		do("If the node is at fault and not the spec, first revoke or deselect it.")),
	"TooManySpecs": advise("Unfinished rolling updates have left the nodes on too many specs, so the newest is not in force.",
		Action{"Remove spec.rollout, which gives one spec to all nodes at once.", editPipeline}),
	"NodeFull": advise("A node already has as many instances as it may. The other nodes go on.",
		Action{"Deselect that node, or take another pipeline off it.", editPipeline}),
	"PlanTooLarge": advise("One node's plan is over the limit. The other nodes go on.", do("Give that node fewer senders, or make the pipeline smaller.")),
}

var resultAdvice = map[string]Advice{
	"NoFinding":   advise("A window without rows has no result, and nor has one from before the instance began.", readVerdicts),
	"NotJudged":   advise("A window is judged once every sender has passed its end. The status follows some time later.", readVerdicts),
	"NotOnRecord": advise("The status does not settle this result's verdict.", readVerdicts),
}

var readVerdicts = Action{"A reader gets each result's own signed verdict.", "tidelock watch {pipeline} -n {namespace} --key READER.key"}
