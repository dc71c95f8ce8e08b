package bus

import (
	"fmt"
	"strings"

	"tidelock.dev/tidelock/wire"
)

// token turns a name into one subject token. Kubernetes names may hold dots but no underscores,
// so they map one to one. Any other byte is written as "=" and hex, and so can never act as a wildcard.
func token(name string) string {
	var out strings.Builder
	for _, c := range []byte(name) {
		switch {
		case c == '.':
			out.WriteByte('_')
		case c == '-', '0' <= c && c <= '9', 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z':
			out.WriteByte(c)
		default:
			fmt.Fprintf(&out, "=%02x", c)
		}
	}
	return out.String()
}

// NodeKey is a node's key in a bucket.
func NodeKey(node string) string { return token(node) }

// InstanceKey is an instance's key in a bucket.
func InstanceKey(i wire.Instance) string { return token(i.Node) + "." + token(i.UID) }

// NodeInstances matches the InstanceKey of every instance on a node.
func NodeInstances(node string) string { return token(node) + ".*" }

// AccessKey is the key of one page, from 0, of an instance's access list.
func AccessKey(i wire.Instance, page int) string { return fmt.Sprintf("%s.%d", InstanceKey(i), page) }

// NodeAccess matches every AccessKey of a node.
func NodeAccess(node string) string { return token(node) + ".*.*" }

// PipelineInstances matches the InstanceKey of every instance of a pipeline.
func PipelineInstances(uid string) string { return "*." + token(uid) }

// PipelineKey is a pipeline's key in the Pipelines bucket.
func PipelineKey(namespace, name string) string { return token(namespace) + "." + token(name) }

// LogSubject carries an instance's bundles.
func LogSubject(i wire.Instance) string { return dataSubject(i) + ".log" }

// LogKey returns the InstanceKey of the instance whose LogSubject this is, or "".
func LogKey(subject string) string {
	tokens := strings.Split(subject, ".")
	if len(tokens) != 5 || tokens[0] != "tidelock" || tokens[1] != "data" || tokens[4] != "log" {
		return ""
	}
	return tokens[3] + "." + tokens[2]
}

// AllLogs matches every LogSubject.
const AllLogs = "tidelock.data.*.*.log"

// SnapshotSubject carries the verifier's snapshots of an instance. No token can be "=snapshot", so no reader's filter matches it.
func SnapshotSubject(i wire.Instance) string { return snapshotSubject(i) + ".head" }

// SnapshotChunkSubject carries what does not fit in those.
func SnapshotChunkSubject(i wire.Instance) string { return snapshotSubject(i) + ".chunk" }

func snapshotSubject(i wire.Instance) string {
	return "tidelock.data.=snapshot." + token(i.UID) + "." + token(i.Node)
}

// VerdictSubject carries an instance's verdicts.
func VerdictSubject(i wire.Instance) string { return dataSubject(i) + ".verdict" }

func dataSubject(i wire.Instance) string {
	return "tidelock.data." + token(i.UID) + "." + token(i.Node)
}

// PipelineSubjects matches the logs and verdicts of a pipeline on all nodes.
func PipelineSubjects(uid string) string { return "tidelock.data." + token(uid) + ".>" }

// The verifier answers a request on a challenge subject with a nonce, and one on an evidence subject
// with a wire.Appraisal. One on a failure subject brings a wire.Failure. The last token is the node's NodeKey.
const (
	ChallengePrefix = "tidelock.challenge."
	EvidencePrefix  = "tidelock.evidence."
	FailurePrefix   = "tidelock.failure."
)

// FetchPrefix is followed by a NodeKey too. A request there is a wire.Fetch, for what other pipelines have given the node's.
const FetchPrefix = "tidelock.fetch."

// InstanceSubjects matches an instance's log and verdicts.
func InstanceSubjects(i wire.Instance) string { return dataSubject(i) + ".*" }
