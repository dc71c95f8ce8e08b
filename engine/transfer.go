package engine

import (
	"errors"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// seal brings the exports of resident pieces up to date.
func (l *lane) seal(pieces []*piece) error {
	pieces = only(pieces, func(p *piece) bool { return p.dirty })
	for _, p := range pieces {
		l.supersede(p)
	}
	if len(pieces) > 1 && l.arenaBytes-l.freeBytes < len(l.resident)*wire.PackedChunkBytes/2 {
		if err := l.sealSmall(pieces); err != nil {
			return err
		}
	}
	for _, p := range pieces {
		if !p.dirty {
			continue
		}
		if err := l.export([]*piece{p}, p); err != nil {
			return err
		}
	}
	return nil
}

// sealSmall exports many pieces in one switch of worlds. One that turns out to need more than a
// chunk is abandoned by the next one's input, and stays dirty.
func (l *lane) sealSmall(pieces []*piece) error {
	for batch := range slices.Chunk(pieces, 256) {
		commands := make([]wire.Command, 0, 2*len(batch)+1)
		for _, p := range batch {
			commands = append(commands, wire.Command{Kind: wire.CommandInput, Array: p.array}, wire.Command{Kind: wire.CommandExport})
		}
		replies, err := l.call(append(commands, usage)...)
		if err == nil {
			err = refusal(replies)
		}
		for i := 0; err == nil && i < len(batch); i++ {
			reply := replies[2*i+1]
			if reply.Status == wire.StatusDone {
				_, err = l.store(reply.Answer, batch[i])
				continue
			}
			var abandoned wire.ExportID
			abandoned, err = wire.ChunkOrigin(reply.Answer)
			l.forget(abandoned)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// export merges pieces of one stage, and makes the outcome the export of into.
func (l *lane) export(pieces []*piece, into *piece) error {
	inputs := make([]input, len(pieces))
	for i, p := range pieces {
		inputs[i].piece = p
	}
	_, err := l.scan(inputs, wire.Command{Kind: wire.CommandExport}, func(chunks [][]byte) error {
		for _, chunk := range chunks {
			if _, err := l.store(chunk, into); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

// store takes the next chunk of a piece's export, and reports whether it was the last.
func (l *lane) store(chunk []byte, p *piece) (last bool, err error) {
	header, err := wire.DecodeChunkHeader(chunk)
	if err == nil {
		err = l.writer.Add(chunk)
	}
	if err != nil || !header.Last {
		return false, err
	}
	p.origin, p.dirty = header.Origin, false
	p.sealed, err = l.writer.Finish()
	return true, err
}

// load imports those of the pieces that the lane lacks, in one call. If it runs out of memory, those before stay loaded.
func (l *lane) load(pieces []*piece) error {
	pieces = only(pieces, func(p *piece) bool { return p.lane == nil })
	if len(pieces) == 0 {
		return nil
	}
	var commands []wire.Command
	for _, p := range pieces {
		chunks, err := p.sealed.All()
		if err != nil {
			return err
		}
		for _, chunk := range chunks {
			commands = append(commands, wire.Command{Kind: wire.CommandImport, Document: chunk})
		}
	}
	replies, err := l.call(append(commands, usage)...)
	if err != nil {
		return err
	}
	for _, reply := range replies {
		if reply.Status == wire.StatusDone && len(pieces) > 0 {
			l.hold(pieces[0], reply.Reference())
			pieces = pieces[1:]
		}
	}
	if err = refusal(replies); len(pieces) > 0 {
		l.suspect(pieces[0], err)
	}
	return err
}

// evict seals pieces and frees their secure memory.
func (l *lane) evict(pieces []*piece) error {
	if err := l.seal(pieces); err != nil {
		return err
	}
	for _, p := range pieces {
		l.release(l.disown(p))
	}
	return nil
}

// spill evicts pieces for want of memory.
func (l *lane) spill(pieces []*piece) error {
	dirty := only(pieces, func(p *piece) bool { return p.dirty })
	if err := l.evict(pieces); err != nil {
		return err
	}
	for _, p := range dirty {
		l.spilledBytes.Add(p.sealed.Bytes())
	}
	return nil
}

// spillSome spills the eighth of the lane's pieces that has gone unused for longest. When rows come
// in any order of time, most of their panes so stay at hand.
func (l *lane) spillSome() error {
	pieces := l.pieces()
	return l.spill(pieces[:(len(pieces)+7)/8])
}

// makeRoom spills until so many bytes and a slot are free, or the lane is empty.
func (l *lane) makeRoom(bytes int) error {
	lacking := func() bool {
		return len(l.resident) > 0 && (l.freeBytes < bytes || len(l.resident) == wire.MaxLaneArrays)
	}
	for lacking() {
		if _, err := l.call(usage); err != nil || !lacking() {
			return err
		}
		if err := l.spillSome(); err != nil {
			return err
		}
	}
	return nil
}

func isFull(err error) bool { return errors.Is(err, wire.StatusFull) }
