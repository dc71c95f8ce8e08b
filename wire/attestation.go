package wire

import "time"

// Backend is the kind of TEE that a TA runs in.
type Backend string

// The back ends.
const (
	Simulated Backend = "simulated"
	OPTEE     Backend = "optee"
)

// Trust says what a node's TEE is worth. Only TrustHardware protects anything.
type Trust string

// The levels of trust.
const (
	TrustHardware    Trust = "hardware"
	TrustDevelopment Trust = "development"
	TrustSimulated   Trust = "simulated"
)

// An Admission is the operator's word to the verifier on what to accept from one node.
type Admission struct {
	Node string `json:"node"`
	// Fingerprints are the approved device keys. With none, the node waits.
	Fingerprints []string  `json:"fingerprints,omitempty"`
	Backends     []Backend `json:"backends"`
	// Hardware are the device keys that a person vouches to be secret, and on a board with secure boot.
	Hardware []string `json:"hardware,omitempty"`
	// AttestationKeys are the pinned keys of quotes, by fingerprint. With any, the node must give a quote under one.
	AttestationKeys []string `json:"attestationKeys,omitempty"`
	// Measurements are the accepted digests of quotes, in hex. With none, no quote counts as measured evidence.
	Measurements []string `json:"measurements,omitempty"`
	// Builds are the accepted TA builds, in hex. With none, any build is accepted.
	Builds []string `json:"builds,omitempty"`
	// Revoked refuses the node whatever it shows. Such an admission has no Fingerprints.
	Revoked bool `json:"revoked,omitempty"`
	// Lua is what differs for the large TA. Fingerprints is for the small one alone, and all else holds for both.
	Lua LuaAdmission `json:"lua,omitzero"`
	Timing
}

// A LuaAdmission says whether a node may use the TA with Lua.
type LuaAdmission struct {
	// Fingerprints are the approved device keys of that TA. A simulated node needs none.
	Fingerprints []string `json:"fingerprints,omitempty"`
	// Forbidden is the policy's word on every node, and Revoked a user's on this one.
	Forbidden bool `json:"forbidden,omitempty"`
	Revoked   bool `json:"revoked,omitempty"`
}

// Timing says how soon silence shows.
type Timing struct {
	// AttestEvery is how often a node attests. Evidence is overdue after twice as long.
	AttestEvery time.Duration `json:"attestEvery"`
	// QuietAfter is how long a node, a sender or the verifier may say nothing.
	QuietAfter time.Duration `json:"quietAfter"`
	// CertificateLifetime bounds both offline ingestion and the delay of a revocation.
	CertificateLifetime time.Duration `json:"certificateLifetime"`
}

// DefaultTiming holds where no policy says otherwise.
var DefaultTiming = Timing{AttestEvery: time.Minute, QuietAfter: 30 * time.Second, CertificateLifetime: 24 * time.Hour}

// Heartbeat is how often to speak so as not to seem quiet.
func (t Timing) Heartbeat() time.Duration { return t.QuietAfter / 3 }

// An Appraisal is the verifier's answer to evidence.
type Appraisal struct {
	State   NodeState `json:"state"`
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
	// Lua is how the large TA stands, if the node has ever shown it. It has no Timing.
	Lua *Appraisal `json:"lua,omitempty"`
	Timing
}

// NonceNotFresh is the reason for refusing a replay. An honest node meets it when the verifier restarts after the challenge.
const NonceNotFresh = "NonceNotFresh"

// A Certificate says that Key lives in an attested TA on an approved node, and which plan is current.
type Certificate struct {
	Instance
	Key      Public    `json:"key"`
	Revision uint64    `json:"revision"`
	Plan     Digest    `json:"plan"`
	Trust    Trust     `json:"trust"`
	Issued   time.Time `json:"issued"`
	Timing
	// Flavour is the TA that holds Key, which is always the one that Plan needs.
	Flavour Flavour `json:"flavour,omitempty"`
	// Evidence is what the verifier appraised, for auditors.
	Evidence []byte `json:"evidence"`
	// Revoked is set only in an instance's log, where it marks the point from which Key is not believed.
	Revoked bool `json:"revoked,omitempty"`
}

// Expires returns when senders must stop sealing to this certificate.
func (c *Certificate) Expires() time.Time { return c.Issued.Add(c.CertificateLifetime) }

func (Admission) kind() Kind   { return KindAdmission }
func (Appraisal) kind() Kind   { return KindAppraisal }
func (Certificate) kind() Kind { return KindCertificate }
