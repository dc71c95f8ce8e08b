//! The quick way through a join on one integer. A merge guesses wrong at every other row. So the join takes a *band*,
//! a range of keys whose rows are few and all in the lane, and pairs those through a hash table that stays in cache.

use crate::array::{GOLDEN, copy_words};
use crate::join::Batch;
use crate::limits::BATCH_ROWS;
use crate::merger::Merger;
use crate::sink::Sink;
use crate::store::Store;
use bytemuck::cast_slice_mut;
use core::ops::Range;

const SLOTS: usize = 4 * BATCH_ROWS;

/// A row's lead, and its offset.
type Member = [u64; 2];

pub fn suits(mergers: [&Merger; 2], sinks: [&Sink; 2]) -> bool {
    mergers.iter().zip(sinks).all(|(merger, sink)| sink.fixed && merger.goes_by_leads(sink))
}

/// Puts the next band's pairs in an empty batch and moves the tapes past it, unless they do not fit.
/// Each tape must have found its next row. Returns whether the band had enough rows to be worth its cost.
pub fn pair(batch: &mut Batch, store: &mut Store, sides: [Range<usize>; 2], sinks: [&Sink; 2]) -> bool {
    let (words, keys, sizes) = (&*store.arena.words, &*store.keys, sinks.map(|sink| sink.max_words));
    let most = batch.capacity.min(batch.room.len() / (sizes[0] + sizes[1]));
    let tapes = |side: usize| {
        let reach = most.div_ceil(sides[side].len());
        let aheads = store.tapes[sides[side].clone()].iter().map(move |tape| tape.ahead(words, keys, sizes[side]));
        aheads.map(move |ahead| (ahead.count.min(reach), ahead))
    };
    let member = |side: usize, row: usize| [sinks[side].lead(&words[row..]), row as u64];

    // The band ends before the last row in reach of any tape, as more with that key may follow.
    let mut end = u64::MAX;
    for side in 0..2 {
        for (reach, ahead) in tapes(side).filter(|(reach, _)| *reach > 0) {
            end = end.min(member(side, ahead.row(words, reach - 1))[0]);
        }
    }
    let (members, rest) = store.row.split_at_mut(2 * 2 * BATCH_ROWS);
    let (members, rest) = (cast_slice_mut::<u64, Member>(members), cast_slice_mut::<u64, u16>(rest));
    let (slots, rest) = rest.split_at_mut(SLOTS);
    let (links, steps) = rest.split_at_mut(BATCH_ROWS);
    let (mut ends, mut count) = ([0; 2], 0);
    for side in 0..2 {
        for ((reach, ahead), step) in tapes(side).zip(&mut steps[sides[side].clone()]) {
            let rows = (0..reach).map(|at| member(side, ahead.row(words, at))).take_while(|row| row[0] < end);
            *step = members[count..].iter_mut().zip(rows).map(|(member, row)| *member = row).count() as u16;
            count += usize::from(*step);
        }
        ends[side] = count;
    }

    // A slot or a link is one more than a left row's index, or 0.
    let (lefts, rights) = members[..count].split_at(ends[0]);
    let slot = |lead: u64| (lead.wrapping_mul(GOLDEN) >> (64 - SLOTS.ilog2())) as usize;
    slots.fill(0);
    for ((left, link), number) in lefts.iter().zip(&mut *links).zip(1..) {
        *link = core::mem::replace(&mut slots[slot(left[0])], number);
    }
    let mut pairs = 0;
    for right in rights {
        let (mut next, mut rank) = (slots[slot(right[0])], 0);
        while let Some(index) = usize::from(next).checked_sub(1) {
            if lefts[index][0] == right[0] {
                if pairs == most {
                    return false;
                }
                (batch.lefts[pairs], batch.rights[pairs], batch.ranks[pairs]) =
                    (lefts[index][1] as u32, right[1] as u32, rank);
                (pairs, rank) = (pairs + 1, rank + 1);
            }
            next = links[index];
        }
    }

    let mut at = batch.room.start;
    for (rows, size) in [&mut batch.lefts, &mut batch.rights].into_iter().zip(sizes) {
        for row in &mut rows[..pairs] {
            copy_words(&words[*row as usize..], &mut batch.text[at..batch.room.end], size);
            (*row, at) = (at as u32, at + size);
        }
    }
    batch.count = pairs;
    let moved = store.tapes[..sides[1].end].iter_mut().zip(steps).filter(|(_, step)| **step > 0);
    moved.for_each(|(tape, step)| tape.step(words, usize::from(*step)));
    count >= 2 * sides[1].end
}
