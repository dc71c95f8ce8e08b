package wire

import "fmt"

// Entry is one of the TA's entry points. The fourth, close, is the end of the TEE's session.
type Entry uint32

// The entries.
const (
	EntryAttest Entry = iota
	EntryOpen
	EntryCall
)

// AttestRequest is the input of EntryAttest, which answers with evidence for these pipelines.
func AttestRequest(fleet Public, node string, nonce Nonce, uids []string) []byte {
	e := begin(KindRequest)
	e.public(fleet)
	e.text(node)
	e.raw(nonce[:])
	e.count(len(uids))
	for _, uid := range uids {
		e.text(uid)
	}
	return e
}

// The bounds of a lane's budget of secure memory.
const (
	MinLaneBytes = 768 << 10
	MaxLaneBytes = 1 << 30
)

// OpenRequest is the input of EntryOpen, which answers with the lane start.
func OpenRequest(fleet Public, budgetBytes int, plan []byte) []byte {
	e := begin(KindRequest)
	e.public(fleet)
	e.u32(uint32(budgetBytes))
	e.raw(plan)
	return e
}

// A Reference is how the engine names an array of one lane. It is never 0.
type Reference uint64

// CommandKind says what a command asks for.
type CommandKind uint8

// The commands, with the fields of Command that each reads, and what it answers.
//
// A run, an export or an emit whose reference is 0 is a scan: it reads the inputs that were given just
// before it, merged in their sink's order, a chunk at a time. It goes on with CommandNext after each
// StatusMore, which brings a document, and with CommandSupply after each StatusWants. Any other
// command but an offer, and any refusal, abandons it and its inputs.
//
//   - An export takes arrays of one stage and window, and gives one packed sealed array.
//   - An emit gives their rows one array after another. Without a window, both take only one array.
//   - A run takes all that its stage reads, which may be nothing. Once it has begun it cannot be short
//     of memory, for it seals what it has made as packed arrays, whose chunks come with StatusMore.
//     It ends with the reference of the rest, or 0. A plain sink gives exactly one array, sealed or not.
const (
	CommandSession CommandKind = iota + 1 // Sender, Time (the floor), Document (a hello)
	CommandIngest                         // Sender, Document (a frame); see Reply.Ingested
	CommandMerge                          // Array (or 0 for a new one), From; a reference
	CommandRun                            // Stage, Time (the window's start), From; a reference
	CommandExport                         // Array; a chunk
	CommandImport                         // Document (a chunk); after the last, a reference
	CommandEmit                           // Time (the window's start), Array, Last; a part
	CommandRelease                        // Array
	CommandCite                           // ID, Number
	CommandGap                            // Sender, ID, Number; see also TimeOut
	CommandForget                         // ID, Number
	CommandFlush                          // a segment, even if it is empty
	CommandNext                           // the next chunk or part, after StatusMore
	CommandInput                          // Array and Spent, or Document (chunk 0 of a packed array); Right
	CommandSupply                         // Document (the chunk that is wanted); as the scan goes on
	CommandSettle                         // Time: no window that starts before it will be computed or read again
	CommandUsage                          // see Reply.PeakBytes and Reply.FreeBytes
	CommandOffer                          // Want, Document (that chunk), in case a scan wants it later in this call

	// A relay's commands name a client's key by a handle that the host chooses, which is never 0. Those that
	// need a key which is not in the TA's cache are refused with StatusNoSuchArray.

	CommandIssue   // Document (see IssueDocument); see Reply.Issued
	CommandAdmit   // Handle, Document (a pass and its ticket); one byte, unless the cache had the handle
	CommandTake    // Handle, Document (a message)
	CommandDeliver // Handle; a delivery of the message that was taken last, if only admits and delivers have come since
)

// A Want names a chunk of one of a scan's inputs, which count from 0 in the order given.
type Want struct{ Input, Chunk int }

// A Command names a step and its inputs. It has no room for a constant, a column or code.
type Command struct {
	Kind        CommandKind
	Sender      int
	Stage       int
	Time        int64
	Array, From Reference
	Last        bool
	// Right puts an input on the right of a join. Those on the left must come first.
	Right bool
	// Spent is the hint that nothing else will read the array. It is gone once the scan has begun, which a
	// refusal of the scan's own command has not, and the lane reuses its memory as the scan passes it.
	Spent    bool
	ID       ID
	Number   uint64
	Want     Want
	Handle   uint64
	Document []byte
}

const commandBytes = 32

// Size is how many bytes Append adds.
func (c *Command) Size() int { return commandBytes + len(c.Document) }

// Append adds the command to the input of EntryCall.
func (c *Command) Append(input []byte) []byte {
	e := encoder(input)
	e.u8(uint8(c.Kind))
	e.u32(uint32(len(c.Document)))
	switch c.Kind {
	case CommandSession, CommandIngest:
		e.count(c.Sender)
		e.i64(c.Time)
	case CommandMerge, CommandExport, CommandRelease:
		e.u64(uint64(c.Array))
		e.u64(uint64(c.From))
	case CommandRun:
		e.count(c.Stage)
		e.i64(c.Time)
		e.u64(uint64(c.From))
	case CommandEmit:
		e.i64(c.Time)
		e.u64(uint64(c.Array))
		e.flag(c.Last)
	case CommandInput:
		e.u64(uint64(c.Array))
		e.flag(c.Right)
		e.flag(c.Spent)
	case CommandOffer:
		e.count(c.Want.Input)
		e.u32(uint32(c.Want.Chunk))
	case CommandAdmit, CommandTake, CommandDeliver:
		e.u64(c.Handle)
	case CommandSettle:
		e.i64(c.Time)
	case CommandGap:
		e.count(c.Sender)
		fallthrough
	case CommandCite, CommandForget:
		e.raw(c.ID[:])
		e.u64(c.Number)
	}
	e.raw(make([]byte, commandBytes-(len(e)-len(input))))
	return append(e, c.Document...)
}

// Status is the outcome of a command or an entry. All but Done, More and Wants are refusals.
type Status uint8

// The statuses.
const (
	StatusDone Status = iota
	// StatusMore means that the command is under way. An ingest goes on when it is repeated, an
	// import with its next chunk, and an export or emit with CommandNext.
	StatusMore
	StatusFull
	StatusMalformed
	StatusNoSuchArray
	StatusNotInPlan
	StatusUnauthentic
	StatusOutdated
	StatusOutOfOrder
	StatusPlatform
	// StatusWants means that a scan needs a chunk. See Reply.Wanted.
	StatusWants
	// StatusPaused means that an ingest has run scripts for long. It lacks nothing, and goes on when it is repeated.
	StatusPaused

	statusTaken   Status = 0xfe
	statusSegment Status = 0xff
)

var refusals = map[Status]string{
	StatusFull:        "secure memory is full",
	StatusMalformed:   "the input is malformed",
	StatusNoSuchArray: "the lane has no such array",
	StatusNotInPlan:   "the plan does not allow it",
	StatusUnauthentic: "a signature or a seal is wrong",
	StatusOutdated:    "it was made under a newer plan",
	StatusOutOfOrder:  "it is out of order",
	StatusPlatform:    "the TEE failed",
}

func (s Status) Error() string {
	if refusal, ok := refusals[s]; ok {
		return "the TA refused: " + refusal
	}
	return fmt.Sprintf("the TA answered with status %d", uint8(s))
}

// Refused reports whether the status is a refusal.
func (s Status) Refused() bool { return s > StatusMore && s != StatusWants && s != StatusPaused }

// A Reply is the outcome of one command.
type Reply struct {
	Status Status
	Answer []byte
	// Taken are the offers that the command has used.
	Taken []Want
}

type replyFormat struct{}

func (replyFormat) String() string { return "reply of the TA" }

// DecodeReplies splits the output of EntryCall. A call stops after a refusal, a StatusWants or an ingest's
// StatusMore or StatusPaused, and when its output is nearly full, so there may be fewer replies than commands.
func DecodeReplies(output []byte) (replies []Reply, segments [][]byte, err error) {
	d := &decoder{rest: output}
	var taken []Want
	for len(d.rest) > 0 {
		switch reply := (Reply{Status: Status(d.u8()), Answer: d.blob(), Taken: taken}); reply.Status {
		case statusSegment:
			segments = append(segments, reply.Answer)
		case statusTaken:
			input, chunk := reply.Wanted()
			taken = append(taken, Want{input, chunk})
		default:
			replies, taken = append(replies, reply), nil
		}
	}
	return replies, segments, d.end(replyFormat{})
}

// Reference reads the answer of a merge, a run or an import.
func (r Reply) Reference() Reference { return Reference((&decoder{rest: r.Answer}).u64()) }

// Wanted reads the answer that comes with StatusWants. Inputs count from 0 in the order given.
// A join may want a chunk again.
func (r Reply) Wanted() (input, chunk int) {
	d := &decoder{rest: r.Answer}
	return int(d.u16()), int(d.u32())
}

// PeakBytes reads the answer of CommandUsage: the most that the lane's arrays and scans have held at once.
func (r Reply) PeakBytes() int { return int((&decoder{rest: r.Answer}).u64()) }

// FreeBytes reads the same answer: how much of the memory for arrays and chunks is free now.
func (r Reply) FreeBytes() int {
	d := &decoder{rest: r.Answer}
	d.u64()
	return int(d.u64())
}

// A PaneReference is an array that an ingest added to.
type PaneReference struct {
	Pane  int64
	Array Reference
	Stage int
}

// Ingested reads the answer of an ingest: the sender's watermark after the frame, rounded down to
// a pane, and the arrays that got rows. Without a window there is one pane, at 0.
func (r Reply) Ingested() (watermark int64, outputs []PaneReference) { return r.IngestedUnder(1) }

// IngestedUnder is Ingested for a program of any version, and not only the first.
func (r Reply) IngestedUnder(version int) (watermark int64, outputs []PaneReference) {
	d := &decoder{rest: r.Answer}
	watermark = d.i64()
	for len(d.rest) > 0 {
		output := PaneReference{Pane: d.i64(), Array: Reference(d.u64())}
		if version > 1 {
			output.Stage = int(d.u16())
		}
		outputs = append(outputs, output)
	}
	return watermark, outputs
}
