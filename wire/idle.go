package wire

import "time"

// IdleTimeout returns how long windows wait for a silent sender, given by its index. With 0 they wait for ever.
func (p *Plan) IdleTimeout(sender int) time.Duration {
	if len(p.Manifest.IdleTimeouts) == 0 {
		return 0
	}
	return p.Manifest.IdleTimeouts[p.Manifest.Sources[p.Senders[sender].Source].Name]
}

// TimeOut returns the engine's statement that the windows which end by until close without a sender.
// It is a gap of no incarnation, which every TA can already put on record.
func TimeOut(sender int, until int64) Command {
	return Command{Kind: CommandGap, Sender: sender, Number: uint64(until)}
}

// TimeOut reports whether the record is of such a statement.
func (r *Record) TimeOut() (until int64, ok bool) {
	return int64(r.Number), r.Kind == RecordGap && r.ID == ID{}
}

// HasRows reports whether a sealed frame of this source holds a row. Its size tells, as that of an empty one is fixed.
func (l *Layout) HasRows(frame []byte) bool {
	if len(frame) >= headerBytes && frame[headerBytes-1] == frameWithCargo {
		return len(frame) > emptyCargoBytes
	}
	return len(frame) > frameHeaderBytes+progressBytes+len(l.Fields)+tagBytes
}
