package wire

import "time"

// State is what a verdict says of a result, or a report of an instance.
type State string

// The states. docs/verdicts.md gives their meanings.
const (
	Verified  State = "Verified"
	Stale     State = "Stale"
	Partial   State = "Partial"
	Incorrect State = "Incorrect"
	Pending   State = "Pending"
)

// Correct reports whether a result in this state is right and whole.
func (s State) Correct() bool { return s == Verified || s == Stale }

// Counts holds the number of results in each state.
type Counts struct {
	Verified  int64 `json:"Verified"`
	Stale     int64 `json:"Stale"`
	Partial   int64 `json:"Partial"`
	Incorrect int64 `json:"Incorrect"`
	Pending   int64 `json:"Pending"`
}

// Add counts one result.
func (c *Counts) Add(state State) {
	switch state {
	case Verified:
		c.Verified++
	case Stale:
		c.Stale++
	case Partial:
		c.Partial++
	case Incorrect:
		c.Incorrect++
	case Pending:
		c.Pending++
	}
}

// AllCorrect reports whether every result is Verified or only Stale.
func (c Counts) AllCorrect() bool { return c.Partial+c.Incorrect+c.Pending == 0 }

// RowCounts are running totals over an instance's senders. Read includes the other two.
type RowCounts struct {
	Read     int64 `json:"read"`
	Rejected int64 `json:"rejected"`
	Late     int64 `json:"late"`
}

// A Window is half-open.
type Window struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// A Finding says why something is not Verified.
type Finding struct {
	// Reason is one word that programs can match, such as FrameMissing.
	Reason  string  `json:"reason"`
	Message string  `json:"message"`
	Window  *Window `json:"window,omitempty"`
	Step    string  `json:"step,omitempty"`
	Sender  string  `json:"sender,omitempty"`
	// Frames lists sequence numbers, such as "3, 7-9".
	Frames string `json:"frames,omitempty"`
	// Upstream is set if the fault is not this instance's own, but came with what another gave it.
	Upstream *Peer     `json:"upstream,omitempty"`
	At       time.Time `json:"at"`
}

// A Verdict is the verifier's judgement of one result, or of the lack of one.
// It holds all that a reader needs to open the result.
type Verdict struct {
	Instance
	Pipeline string `json:"pipeline"`
	Revision uint64 `json:"revision"`
	// Number counts an instance's verdicts from 1, so a reader can tell that it has missed none.
	Number uint64 `json:"number"`
	// Cause is where in the log the verdict fell due. A verifier that restarts goes on from there.
	Cause  LogPosition `json:"cause"`
	State  State       `json:"state"`
	Window *Window     `json:"window,omitempty"`
	// Result is absent when there is nothing to open.
	Result *ResultRef `json:"result,omitempty"`
	// Drained marks a notice and not a result: every sender has ended, and all that they sent is judged.
	Drained bool `json:"drained,omitempty"`
	// Passed marks one that is only for the pipelines that read this one. It is no result, and is not counted.
	Passed bool `json:"passed,omitempty"`
	// Handover is what those pipelines get.
	Handover *Handover `json:"handover,omitempty"`
	// Frontier is where judgement has reached: a window that ends by then and has no verdict had no rows.
	Frontier time.Time `json:"frontier,omitzero"`
	// Delay runs from the stamp of the frame that closed the window to the result's arrival.
	Delay time.Duration `json:"delay,omitempty"`
	// OutputDelay is the part of that which passed in the TEE, by its own clock and in whole milliseconds: from when
	// it had taken that frame to when it had sealed the result. It is nil if that is unknown, as after a restart.
	OutputDelay *time.Duration `json:"outputDelay,omitempty"`
	Expected    []string       `json:"expected,omitempty"`
	Present     []string       `json:"present,omitempty"`
	Rows        RowCounts      `json:"rows"`
	Trust       Trust          `json:"trust"`
	Sealed      bool           `json:"sealed"`
	Findings    []Finding      `json:"findings,omitempty"`
}

// Counted reports whether the verdict is of a result, or of the lack of one.
func (v *Verdict) Counted() bool { return !v.Drained && !v.Passed }

// A LogPosition is a bundle's sequence number in the stream, and a verdict's index among those that the bundle completed.
type LogPosition struct {
	Sequence uint64 `json:"sequence"`
	Index    int    `json:"index"`
}

// After reports whether p comes later than other.
func (p LogPosition) After(other LogPosition) bool {
	return p.Sequence > other.Sequence || (p.Sequence == other.Sequence && p.Index > other.Index)
}

// A ResultRef binds a verdict to the bytes of a result.
type ResultRef struct {
	ResultID
	Parts   uint32   `json:"parts"`
	Digest  Digest   `json:"digest"`
	Columns []Column `json:"columns"`
	Steps   []string `json:"steps,omitempty"`
	Ordered bool     `json:"ordered,omitempty"`
	// NumericBy is the manifest's.
	NumericBy []string `json:"numericBy,omitempty"`
}

func (Verdict) kind() Kind { return KindVerdict }
