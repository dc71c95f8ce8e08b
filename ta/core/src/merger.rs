//! Reads several tapes as one: in their sink's order, with equal groups combined and the limit applied.
//! With no order, it reads one tape after another.

use crate::array::{copy_row, copy_words, row_words};
use crate::sink::Sink;
use crate::store::Store;
use crate::tape::{Flow, Side, Wants};
use core::hint::select_unpredictable;
use core::ops::Range;

/// The tapes are the leaves of a tournament, whose match `i` is kept in the `i`th tape. Match 1 is the final.
pub struct Merger {
    tapes: Range<usize>,
    /// Those among them that have moved since they last played.
    moved: Range<usize>,
    /// The one that won, and the offset of its row or 0.
    winner: usize,
    row: usize,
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
    pub fn new(tapes: Range<usize>, sink: &Sink, in_order: bool, one_way: bool, room: usize) -> Self {
        let (columns, limit) = if in_order { (sink.order.columns, sink.order.limit) } else { (0, 0) };
        let moved = 0..tapes.len();
        Self { tapes, moved, winner: 0, row: 0, columns, limit, one_way, room, held: 0, ready: false, equal: 0 }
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
            self.step(store, 1);
        }
    }

    /// Copies and takes the row that `peek` gave, and as many more of its size as fit and need no comparing. Returns how many.
    #[inline(always)]
    pub fn pour(&mut self, store: &mut Store, sink: &Sink, row: usize, into: &mut [u64], most: usize) -> usize {
        if self.ready || !sink.fixed || (self.columns > 0 && self.tapes.len() > 1) {
            copy_row(&store.arena.words[row..], into);
            self.take(store);
            return 1;
        }
        let (words, size) = (&*store.arena.words, row_words(store.arena.words[row]));
        let ahead = store.tapes[self.tapes.start + self.winner].ahead(words, store.keys, size);
        let count = ahead.count.min(most).min(into.len() / size);
        (0..count).for_each(|at| copy_words(&words[ahead.row(words, at)..], &mut into[at * size..], size));
        self.step(store, count);
        count
    }

    /// Whether it gives each row of its tapes, in an order that their leads decide unless they are null.
    pub fn goes_by_leads(&self, sink: &Sink) -> bool {
        self.limit == 0 && !sink.grouped && sink.order.decisive(self.columns) > 0
    }

    /// Lends its tapes, to be moved on.
    pub fn lend(&mut self) -> Range<usize> {
        self.moved = 0..self.tapes.len();
        self.tapes.clone()
    }

    /// Remembers the row that `peek` gave. Neither this nor `rewind` suits a merger that limits or combines.
    pub fn mark(&self, store: &mut Store) {
        store.tapes[self.tapes.clone()].iter_mut().for_each(|tape| tape.mark = tape.place);
    }

    pub fn rewind(&mut self, store: &mut Store) {
        store.tapes[self.lend()].iter_mut().for_each(|tape| (tape.place, tape.row) = (tape.mark, 0));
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
                        if self.held != row {
                            words.copy_within(row..row + row_words(words[row]), self.held);
                        }
                    }
                }
            }
            self.step(store, 1);
        }
        Ok(self.ready.then_some(self.held))
    }

    #[inline(always)]
    fn step(&mut self, store: &mut Store, rows: usize) {
        store.tapes[self.tapes.start + self.winner].step(store.arena.words, rows);
        self.moved = self.winner..self.winner + 1;
    }

    /// The least of the tapes' next rows.
    #[inline(always)]
    fn least(&mut self, store: &mut Store, sink: &Sink) -> Flow<Option<usize>> {
        while !self.moved.is_empty() {
            let tape = self.tapes.start + self.moved.start;
            self.play(store, sink).map_err(|chunk| Wants { tape, chunk })?;
        }
        Ok((self.row != 0).then_some(self.row))
    }

    /// Plays the matches between the first tape that has moved and the final. Leads decide most, and rows the rest.
    #[inline(never)]
    fn play(&mut self, store: &mut Store, sink: &Sink) -> Result<(), u32> {
        let (tapes, leaf) = (&mut store.tapes[self.tapes.clone()], self.moved.start);
        let row = tapes[leaf].find(&mut store.arena, store.keys, sink, self.one_way)?;
        (tapes[leaf].row, self.row) = (row as u32, row);
        self.moved.start += 1;
        if tapes.len() == 1 {
            return Ok(());
        }
        let (words, decisive) = (&*store.arena.words, sink.order.decisive(self.columns));
        let lead = match row {
            0 => u64::MAX,
            _ if self.columns == 0 => leaf as u64,
            _ => sink.lead(&words[row..]),
        };
        let (mut node, mut best) = (tapes.len() + leaf, Side { lead, tape: leaf });
        while node > 1 {
            let sides = &mut tapes[node / 2].sides;
            let rival = sides[!node % 2];
            sides[node % 2] = best;
            let loses = match best.lead < decisive || rival.lead != best.lead {
                true => rival.lead < best.lead,
                false => self.precedes(words, sink, tapes[rival.tape].row, tapes[best.tape].row),
            };
            (node, best) = (node / 2, select_unpredictable(loses, rival, best));
        }
        (self.winner, self.row) = (best.tape, tapes[best.tape].row as usize);
        Ok(())
    }

    fn precedes(&self, words: &[u64], sink: &Sink, a: u32, b: u32) -> bool {
        a != 0
            && (b == 0 || sink.compare_columns(&words[a as usize..], sink, &words[b as usize..], self.columns).is_lt())
    }
}
