//! Drops most of the rows that a sink's limit would, as they come, so that they are never stored or sorted.
//!
//! Beside its rows, the array holds a *tally* for each group. After the key it has a count, and the best *scores* so
//! far, the best last. A score is the inverted first digit of the column after the key, so zero is both the worst and none.
//! A row that scores below the first of them has a full limit of rows before it.
//!
//! If that column is a number and the only other one, and the array began with a tally, the scores *are* the rows, and only
//! nulls are stored too. A tally then sorts as a row whose value is its count, and ends with room to spell out one of its rows.

use crate::array::{Array, Cursor, Grouping, row_words};
use crate::eval::VALUE;
use crate::kernel;
use crate::limits::{BATCH_ROWS, TALLIED_ROWS, TALLIED_WORDS};
use crate::order::{number, prefix, value_of};
use crate::place::Rows;
use crate::plan::Type;
use crate::sink::Sink;
use crate::store::Store;

/// Marks a tally's header. A tallied sink has too few columns for it to be a null's bit.
const BADGE: u64 = 1 << 63;

/// Tallies begin with a batch, or an array, of so many rows. A pane with fewer would only grow by them.
const FEW_ROWS: usize = 32;

#[derive(Clone, Copy)]
pub struct Tally {
    /// The words after the key.
    words: u16,
    /// Whether the scores can stand for the rows.
    whole: bool,
}

impl Tally {
    /// Returns the tally for a sink, if one pays.
    pub fn of(sink: &Sink) -> Option<Self> {
        let (limit, keys) = (sink.order.limit as usize, usize::from(sink.order.per));
        let ranked = sink.columns[..sink.order.columns].get(keys)?;
        let whole = sink.columns.len() == keys + 1 && ranked.field.kind != Type::String;
        let pays = (1..=TALLIED_ROWS).contains(&limit) && sink.max_words <= TALLIED_WORDS && sink.columns.len() < 48;
        pays.then(|| Self { words: (1 + limit + if whole { sink.max_words } else { 0 }) as u16, whole })
    }

    /// The bit that is set in the header of whatever stands for no row, in the array that starts here.
    pub fn hidden(self, words: &[u64], mut start: Cursor) -> u64 {
        if self.whole && start.next(words).is_none_or(|first| words[first] & BADGE != 0) { 0 } else { BADGE }
    }

    /// Does what `Sink::add` does.
    ///
    /// A whole batch's tallies could fill a small lane before any of its rows is stored, and do so again after each spill.
    /// So an empty array takes one row, and then twice as many each time.
    pub fn add(self, sink: &Sink, store: &mut Store, array: &mut Array, rows: Rows) -> usize {
        let (mut added, mut most) = (0, if array.rows() == 0 { 1 } else { BATCH_ROWS });
        while added < rows.chosen.len() {
            let chosen = &rows.chosen[added..rows.chosen.len().min(added + most)];
            let more = self.add_at_once(sink, store, array, Rows { chosen, ..rows });
            (added, most) = (added + more, 2 * most);
            if more < chosen.len() {
                break;
            }
        }
        added
    }

    fn add_at_once(self, sink: &Sink, store: &mut Store, array: &mut Array, rows: Rows) -> usize {
        let (limit, keys) = (sink.order.limit as usize, usize::from(sink.order.per));
        let (cell, flip) = (&sink.columns[keys], !sink.order.direct(keys, 0));
        let (input, whole) = (rows.registers.get(cell.register), self.hidden(store.arena.words, array.cursor()) == 0);
        if input.values.len().max(array.rows()) < FEW_ROWS && (!whole || array.rows() == 0) {
            return rows.push(&sink.columns, store, array);
        }
        let grouping = Grouping { fold_words: self.words.into(), badge: BADGE, seed: store.seed };
        let mut tallies = [0; BATCH_ROWS];
        let placed = rows.group(&sink.columns[..keys], grouping, store, array, &mut tallies[..rows.chosen.len()]);

        let is_null = |at: usize| input.states[usize::from(rows.chosen[at])] != VALUE;
        let (mut scores, mut contends, mut contenders) = ([0; BATCH_ROWS], [0; BATCH_ROWS], [0; BATCH_ROWS]);
        for (score, row) in scores.iter_mut().zip(rows.chosen.iter().map(|&row| usize::from(row))) {
            *score = match cell.field.kind {
                _ if input.states[row] != VALUE => 0,
                Type::String => flip ^ prefix(cell.bytes(rows, input.values[row])),
                kind => flip ^ number(kind, cell.word(input.values[row])),
            };
        }
        for ((contends, score), &tally) in contends.iter_mut().zip(&scores).zip(&tallies[..placed]) {
            *contends = u8::from(*score >= store.arena.words[tally as usize + 1]);
            kernel::prefetch(store.arena.words, tally as usize + limit);
        }
        let count = kernel::select(&contends[..placed], &mut contenders);
        for at in contenders[..count].iter().map(|&at| usize::from(at)) {
            let (tally, score) = (tallies[at] as usize, scores[at]);
            // A row is stored before it is counted, or it would count again when it is tried again.
            let stored = (!whole || is_null(at)) && score >= store.arena.words[tally + 1];
            if stored && (Rows { chosen: &rows.chosen[at..=at], ..rows }).push(&sink.columns, store, array) == 0 {
                return at;
            }
            let tally = &mut store.arena.words[tally..][..=limit];
            tally[0] = (tally[0] + u64::from(!is_null(at))).min(limit as u64);
            tally[1..].iter_mut().rfold(score, |score, kept| score.min(core::mem::replace(kept, score.max(*kept))));
        }
        placed
    }

    /// Returns the offset of one of the rows that the row or tally at `at` stands for, if it has so many.
    #[inline(always)]
    pub fn row(self, sink: &Sink, words: &mut [u64], at: usize, rank: usize) -> Option<usize> {
        if words[at] & BADGE == 0 {
            return (rank == 0).then_some(at);
        }
        let (limit, keys) = (sink.order.limit as usize, usize::from(sink.order.per));
        let key_words = row_words(words[at]) - usize::from(self.words);
        let (tally, room) = words[at..].split_at_mut(key_words + 1 + limit);
        let score = tally.iter().rev().take(tally[key_words] as usize).nth(rank)?;
        if rank == 0 {
            room[..key_words].copy_from_slice(&tally[..key_words]);
            room[0] = room[0] - BADGE - u64::from(self.words) + 1;
        }
        room[key_words] = value_of(sink.columns[keys].field.kind, sink.order.direct(keys, !score));
        Some(at + tally.len())
    }
}
