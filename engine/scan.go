package engine

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// fewerInputs is how many a scan takes when a huge plan has left the lane little heap.
const fewerInputs = 64

// nexts follow each step of a scan, so that one switch of worlds brings as many chunks as its output holds.
var nexts = slices.Repeat([]wire.Command{{Kind: wire.CommandNext}}, 21)

// An input is a piece as a scan reads it.
type input struct {
	*piece
	right, spent bool
}

// scan has the lane run, export or emit the inputs. It lends take the documents of each call, and
// returns the reference that a run ends with. After wire.StatusFull nothing has changed.
func (l *lane) scan(inputs []input, command wire.Command, take func(documents [][]byte) error) (_ wire.Reference, err error) {
	defer func() {
		for i := 0; err != nil && i < len(inputs); i++ {
			l.suspect(inputs[i].piece, err)
		}
	}()
	sealed := newSupply(l, inputs)
	defer sealed.close()
	commands := append(make([]wire.Command, 0, len(inputs)+2+len(nexts)), usage)
	for i, in := range inputs {
		given := wire.Command{Kind: wire.CommandInput, Right: in.right}
		if in.lane == l {
			given.Array, given.Spent = in.array, in.spent
		} else if given.Document, err = sealed.tapes[i].Chunk(0); err != nil {
			return 0, err
		}
		commands = append(commands, given)
	}
	replies, err := l.call(append(append(commands, command), nexts...)...)
	if err != nil {
		return 0, err
	}
	if len(replies) <= len(commands) || replies[len(commands)].Status.Refused() {
		return 0, refusal(replies)
	}
	if command.Kind == wire.CommandRun {
		l.freeBytes -= l.mostOutput(inputs, command.Stage)
	}
	for _, in := range inputs {
		if in.spent {
			l.disown(in.piece)
		}
	}
	return l.follow(command.Kind, replies[len(commands):], sealed, take)
}

// follow takes a scan from its first replies to its end.
func (l *lane) follow(kind wire.CommandKind, replies []wire.Reply, sealed *supply, take func([][]byte) error) (wire.Reference, error) {
	for {
		var documents [][]byte
		var last wire.Reply
		for _, last = range replies {
			if last.Status == wire.StatusMore || last.Status == wire.StatusDone && kind != wire.CommandRun {
				documents = append(documents, last.Answer)
			}
			if last.Status != wire.StatusMore {
				break // what follows the end is the refusal of a surplus next
			}
		}
		if last.Status.Refused() {
			return 0, fmt.Errorf("a scan on lane %v broke off: %w", l.ID, brokenScan(last.Status))
		}
		err := take(documents)
		if err != nil || last.Status == wire.StatusDone {
			return last.Reference(), err
		}
		if replies, err = l.goOn(last, sealed); err != nil {
			return 0, err
		}
	}
}

// goOn makes the call that follows a scan's last reply.
func (l *lane) goOn(last wire.Reply, sealed *supply) (replies []wire.Reply, err error) {
	var offers []wire.Command
	first := nexts[0]
	if last.Status == wire.StatusWants {
		input, chunk := last.Wanted()
		first, err = sealed.answer(wire.Want{Input: input, Chunk: chunk})
	}
	if err == nil && l.takesOffers {
		offers, err = sealed.offers()
	}
	if err == nil {
		err = l.checkAbandoned()
	}
	if err == nil {
		replies, err = l.Step(slices.Concat(offers, []wire.Command{first}, nexts)...)
	}
	if err != nil {
		return nil, err
	}
	sealed.note(replies)
	return replies[min(len(offers), len(replies)-1):], nil
}

// brokenScan is a status as an error. A scan that has begun cannot be tried again, so it must not pass for a full lane.
func brokenScan(status wire.Status) error {
	if status == wire.StatusFull {
		return errors.New(status.Error())
	}
	return status
}

// mostOutput bounds what a run can take of the free memory. For a small window that spares the next stage a call to ask.
func (l *lane) mostOutput(inputs []input, index int) int {
	bytes := float64(l.arenaBytes - l.freeBytes)
	for _, in := range inputs {
		bytes += float64(in.weight())
	}
	// A row takes a word at least, and as much again as its size may go to blocks' ends and an index.
	stage, rows := &l.program.Stages[index], bytes/8
	if stage.Join != 0 {
		rows *= rows
	}
	return int(min(float64(l.freeBytes), (rows+1)*float64(2*stage.Sink.MaxRowBytes()+32)+1024))
}

// roomFor is what the lane sets aside to hold so many bytes.
func roomFor(bytes int) int { return 1 << bits.Len(uint(max(bytes, 512)-1)) }

// rowRoom is what a scan needs to hold one row of a stage apart from its inputs.
func (l *lane) rowRoom(stage int) int { return roomFor(l.program.Stages[stage].Sink.MaxRowBytes()) }

// chunkRoom is the most that one sealed input of a stage holds during a scan.
func (l *lane) chunkRoom(stage int) int { return max(wire.PackedChunkBytes, l.rowRoom(stage)) }

// room is what a piece holds during a scan, beyond what it holds anyway.
func (l *lane) room(p *piece) int {
	if p.lane != nil {
		return 0
	}
	return min(roomFor(p.weight()), l.chunkRoom(p.stage))
}

// narrow says that a scan of so many inputs did not fit an empty lane, and returns how many to try.
func (l *lane) narrow(count int) int {
	if count > fewerInputs {
		l.maxInputs = fewerInputs
	}
	return min(count-1, fewerInputs)
}

// scanFirst calls scan for as many of the first pieces, which are of one stage, as fit in so many bytes, but for no
// fewer than least. It makes room as need be, and returns how many it took.
func (l *lane) scanFirst(pieces []*piece, least, bytes int, scan func([]*piece) error) (int, error) {
	for limit := l.maxInputs; ; {
		count, needed := 0, l.rowRoom(pieces[0].stage)
		for ; count < min(len(pieces), limit) && (count < least || needed+l.room(pieces[count]) <= bytes); count++ {
			needed += l.room(pieces[count])
			l.touch(pieces[count])
		}
		if count > 1 || pieces[0].lane == nil {
			if err := l.makeRoom(needed); err != nil {
				return 0, err
			}
		}
		switch err := scan(pieces[:count]); {
		case !isFull(err):
			return count, err
		case len(l.resident) > 0:
			if err := l.spill(l.pieces()); err != nil {
				return 0, err
			}
		case count > least:
			limit = l.narrow(count)
		default:
			return 0, errCramped
		}
	}
}
