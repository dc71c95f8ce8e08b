package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The types of condition. The first three follow kstatus: Reconciling and Stalled are present only while true.
const (
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
	// ConditionVerified carries the verdict of a pipeline, a relay or an instance, which Ready leaves out.
	ConditionVerified = "Verified"
)

// Progress is the part of a status that every resource has.
type Progress struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, and Reconciling or Stalled while they hold. Pipelines and instances also have Verified.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Validity dates a status that passes on the verifier's word.
type Validity struct {
	// UpdatedAt is when the operator last wrote this status.
	// +optional
	UpdatedAt *metav1.Time `json:"updatedAt,omitempty"`

	// ValidUntil is when this status turns Stale, should the operator stop renewing it.
	// A status that is Stale or Pending claims nothing, and has none.
	// +optional
	ValidUntil *metav1.Time `json:"validUntil,omitempty"`
}

// Expired reports whether nobody vouches for the status at this time.
func (v Validity) Expired(now time.Time) bool {
	return v.ValidUntil == nil || now.After(v.ValidUntil.Time)
}

// Verdict is the verifier's judgement of an instance, or the worst among a pipeline's instances.
// +kubebuilder:validation:Enum=Verified;Pending;Stale;Partial;Incorrect
type Verdict string

// The verdicts.
const (
	VerdictVerified  Verdict = "Verified"
	VerdictPending   Verdict = "Pending"
	VerdictStale     Verdict = "Stale"
	VerdictPartial   Verdict = "Partial"
	VerdictIncorrect Verdict = "Incorrect"
)

// Severity orders verdicts: the higher, the worse. An unknown one ranks as Pending.
func (v Verdict) Severity() int {
	switch v {
	case VerdictVerified:
		return 0
	case VerdictStale:
		return 2
	case VerdictPartial:
		return 3
	case VerdictIncorrect:
		return 4
	default:
		return 1
	}
}

// Trust says what a node's TEE is worth. Only hardware protects anything.
// +kubebuilder:validation:Enum=hardware;development;simulated
type Trust string

// The levels of trust.
const (
	TrustHardware    Trust = "hardware"
	TrustDevelopment Trust = "development"
	TrustSimulated   Trust = "simulated"
)

// ResultCounts holds the number of results with each verdict.
type ResultCounts struct {
	Verified  int64 `json:"verified"`
	Stale     int64 `json:"stale"`
	Partial   int64 `json:"partial"`
	Incorrect int64 `json:"incorrect"`
	Pending   int64 `json:"pending"`
}

// OpenCounts count the findings that nobody has acknowledged.
type OpenCounts struct {
	// Count is the number of open findings.
	Count int64 `json:"count"`
	// Incorrect is how many of them belong to an Incorrect verdict.
	Incorrect int64 `json:"incorrect"`
}

// Add counts another instance's too.
func (c *OpenCounts) Add(other OpenCounts) {
	c.Count, c.Incorrect = c.Count+other.Count, c.Incorrect+other.Incorrect
}

// RowCounts are running totals over senders. Read includes the other two.
type RowCounts struct {
	Read     int64 `json:"read"`
	Rejected int64 `json:"rejected"`
	Late     int64 `json:"late"`
}
