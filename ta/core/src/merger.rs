//! Reads several tapes as one: in their sink's order, with equal groups combined and the limit applied.
//! With no order, it reads one tape after another.

use crate::array::row_words;
use crate::sink::Sink;
use crate::store::Store;
use crate::tape::{Flow, Tape, Wants};
use core::ops::Range;

/// The tapes are the leaves of a tournament, whose match `i` has its winner in the `i`th tape.
pub struct Merger {
    tapes: Range<usize>,
    /// The tapes that have moved since they last played.
    moved: Range<usize>,
    /// How many columns the tapes are ordered by.
    columns: usize,
    limit: u32,
    /// Whether it will never be rewound.
    one_way: bool,
    /// Where it copies a row that must outlast its tape's next step, or 0 if rows stay where they are.
    room: usize,
    /// The row that was last chosen under a limit or for a group, and whether it has yet to be taken.
    held: usize,
    ready: bool,
    /// How many rows so far were equal to it, in the columns that the limit goes by.
    equal: u64,
}

impl Merger {
    /// Unless `in_order`, it ignores the sink's order and limit.
    pub fn new(
        store: &mut Store,
        tapes: Range<usize>,
        sink: &Sink,
        in_order: bool,
        one_way: bool,
        room: usize,
    ) -> Self {
        let (columns, limit) = if in_order { (sink.order.columns, sink.order.limit) } else { (0, 0) };
        store.tapes[tapes.clone()].iter_mut().for_each(|tape| tape.winner = 0);
        Self { moved: tapes.clone(), tapes, columns, limit, one_way, room, held: 0, ready: false, equal: 0 }
    }

    /// Returns the offset of the next row in the arena. It is good until the next call.
    #[inline(always)]
    pub fn peek(&mut self, store: &mut Store, sink: &Sink) -> Flow<Option<usize>> {
        if self.limit == 0 && self.room == 0 { self.least(store, sink) } else { self.reduce(store, sink) }
    }

    /// Moves past the row that `peek` gave.
    #[inline(always)]
    pub fn take(&mut self, store: &mut Store) {
        if !core::mem::take(&mut self.ready) {
            self.step(store);
        }
    }

    /// Remembers the row that `peek` gave. Neither this nor `rewind` suits a merger that limits or combines.
    pub fn mark(&self, store: &mut Store) {
        store.tapes[self.tapes.clone()].iter_mut().for_each(|tape| tape.mark = tape.place);
    }

    pub fn rewind(&mut self, store: &mut Store) {
        for tape in &mut store.tapes[self.tapes.clone()] {
            (tape.place, tape.row, tape.digit) = (tape.mark, 0, u64::MAX);
        }
        self.moved = self.tapes.clone();
    }

    fn reduce(&mut self, store: &mut Store, sink: &Sink) -> Flow<Option<usize>> {
        let columns = if sink.grouped { sink.columns.len() } else { sink.order.per.into() };
        while sink.grouped || !self.ready {
            let Some(row) = self.least(store, sink)? else { break };
            let words = &mut *store.arena.words;
            let equal = self.held != 0 && sink.compare(&words[self.held..], sink, &words[row..], columns).is_eq();
            match self.ready {
                true if equal => sink.combine(words, self.held, row),
                true => break,
                false => {
                    self.equal = if equal { self.equal + 1 } else { 0 };
                    if self.limit == 0 || self.equal < self.limit.into() {
                        (self.held, self.ready) = (if self.room == 0 { row } else { self.room }, true);
                        words.copy_within(row..row + row_words(words[row]), self.held);
                    }
                }
            }
            self.step(store);
        }
        Ok(self.ready.then_some(self.held))
    }

    #[inline(always)]
    fn step(&mut self, store: &mut Store) {
        let first = self.tapes.start + winner(&store.tapes[self.tapes.clone()], 1);
        store.tapes[first].step(store.arena.words);
        self.moved = first..first + 1;
    }

    /// The least of the tapes' next rows.
    #[inline(always)]
    fn least(&mut self, store: &mut Store, sink: &Sink) -> Flow<Option<usize>> {
        let tapes = &mut store.tapes[self.tapes.clone()];
        while !self.moved.is_empty() {
            let leaf = self.moved.start - self.tapes.start;
            let found = tapes[leaf].find(&mut store.arena, store.keys, self.one_way);
            let row = found.map_err(|chunk| Wants { tape: self.moved.start, chunk })?;
            tapes[leaf].row = row as u32;
            if tapes.len() > 1 {
                self.play(tapes, leaf, store.arena.words, sink);
            }
            self.moved.start += 1;
        }
        let row = if tapes.is_empty() { 0 } else { tapes[winner(tapes, 1)].row as usize };
        Ok((row != 0).then_some(row))
    }

    /// Plays the matches between a tape and the final. First digits decide most, and rows the rest.
    fn play(&self, tapes: &mut [Tape], leaf: usize, words: &[u64], sink: &Sink) {
        tapes[leaf].digit = match tapes[leaf].row as usize {
            0 => u64::MAX,
            _ if self.columns == 0 => leaf as u64,
            row => sink.digit(&words[row..], (0, 0)).0.unwrap_or(u64::MAX),
        };
        let (mut node, mut best) = (tapes.len() + leaf, leaf);
        while node > 1 {
            let rival = winner(tapes, node ^ 1);
            let (a, b) = (&tapes[rival], &tapes[best]);
            let loses = match (a.row as usize, b.row as usize) {
                _ if a.digit != b.digit => a.digit < b.digit,
                (0, _) | (_, 0) => a.row != 0,
                (a, b) => sink.compare(&words[a..], sink, &words[b..], self.columns).is_lt(),
            };
            (node, best) = (node / 2, core::hint::select_unpredictable(loses, rival, best));
            tapes[node].winner = best as u16;
        }
    }
}

#[inline(always)]
fn winner(tapes: &[Tape], node: usize) -> usize {
    node.checked_sub(tapes.len()).unwrap_or_else(|| tapes[node].winner.into())
}
