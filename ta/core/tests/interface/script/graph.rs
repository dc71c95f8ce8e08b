//! What version 2 adds to a plan: branches, unions, joins, orders, state and shifts. They mostly keep to the rules.

use super::dice::Dice;
use super::plan::stage;
use crate::plans::{COLUMN, Field, PANE, Stage};

const TWO_DAYS: i64 = 2 * 86_400_000_000;

pub fn shifts(dice: &mut Dice) -> Vec<[i64; 2]> {
    let offset = |dice: &mut Dice| dice.pick(&[1, -1, 37, -PANE, TWO_DAYS, -TWO_DAYS, 0, TWO_DAYS + 1]);
    let few = if dice.rarely() { dice.several(4, |dice| [dice.number(), offset(dice)]) } else { vec![] };
    let count = if few.is_empty() { 0 } else { dice.mostly(few.len(), &[1024, 1025]) };
    few.into_iter().cycle().take(count).collect()
}

fn width(stage: &Stage) -> usize {
    stage.columns.len() + stage.folds.len()
}

/// The stages whose sinks have the layout of this one's.
fn alike(stages: &[Stage], to: usize) -> u64 {
    let layout = |stage: &Stage| {
        let columns: Vec<_> = stage.columns.iter().map(|cell| cell.1).collect();
        let folds: Vec<_> = stage.folds.iter().map(|(function, cell)| (*function, cell.1)).collect();
        (stage.grouped, columns, folds, stage.order.clone(), stage.limit, stage.per)
    };
    (0..stages.len()).filter(|&other| layout(&stages[other]) == layout(&stages[to])).map(|other| 1 << other).sum()
}

/// The most keys that two stages could be joined by.
fn most_keys(left: &Stage, right: &Stage) -> usize {
    let ascends = |stage: &Stage, column| stage.grouped || stage.order.get(column) == Some(&false);
    let pairs = left.columns.iter().zip(&right.columns).enumerate();
    pairs.take_while(|(column, (a, b))| a.1.0 == b.1.0 && ascends(left, *column) && ascends(right, *column)).count()
}

/// A stage with its ops and its sink, which has yet to be told what it reads.
fn body(dice: &mut Dice, columns: usize, last: bool) -> Stage {
    let mut stage = stage(dice, 2, columns, last);
    stage.by = dice.below(stage.ops.len().max(1)) as u16;
    if dice.mostly(!last && !stage.grouped, &[true]) {
        let ordered = stage.columns.len().saturating_sub(dice.below(3)) + usize::from(dice.rarely());
        let descending = dice.pick(&[0, 0, 2, 1, 0xff]);
        stage.order = (0..ordered).map(|column| descending >> (column % 8) & 1 == 1).collect();
        stage.limit = if ordered > 0 { dice.pick(&[0, 0, 0, 1, 3, u32::MAX]) } else { dice.mostly(0, &[1]) };
        stage.per = dice.below(ordered + 1) as u16;
    }
    stage
}

fn later(dice: &mut Dice, earlier: &[Stage], last: bool) -> Stage {
    let [left, right] = [(); 2].map(|()| earlier.len() - 1 - dice.below(earlier.len()));
    let (from, also) = (left as u16, alike(earlier, left) & !(1 << left));
    match dice.below(5) {
        0 | 1 => Stage { from, also, ..body(dice, width(&earlier[left]), last) },
        2 | 3 => {
            let most = most_keys(&earlier[left], &earlier[right]);
            let keys = if earlier[right].grouped { most } else { most.saturating_sub(dice.below(3)) } as u16;
            let columns = width(&earlier[left]) + width(&earlier[right]) + 1;
            Stage { from, also, join: alike(earlier, right), keys, ..body(dice, columns, last) }
        }
        _ => Stage { previous: true, ..body(dice, 4, last) },
    }
}

pub fn stages(dice: &mut Dice, sources: &[Vec<Field>], window_size: i64) -> Vec<Stage> {
    let fed = sources.len() + dice.below(2);
    let count = fed + if window_size == 0 { dice.mostly(0, &[1]) } else { dice.pick(&[1, 2, 3, 4, 0]) };
    let mut stages: Vec<Stage> = Vec::new();
    for index in 0..count {
        let (from, last) = (index % sources.len(), index + 1 == count || window_size == 0);
        let stage = match stages.last() {
            Some(twin) if index >= sources.len() && (window_size == 0 || !last && dice.below(4) == 3) => twin.clone(),
            _ if index < fed => {
                Stage { from_source: true, from: from as u16, ..body(dice, 1 + sources[from].len(), last) }
            }
            _ => later(dice, &stages, last),
        };
        stages.push(stage);
    }
    // The output is sure to be plain, so it is what crosses to the next window.
    let carried = width(&stages[count - 1]).max(1) as u16;
    for stage in stages.iter_mut().filter(|stage| stage.previous) {
        stage.from = count as u16 - 1;
        stage.ops.iter_mut().filter(|op| op.0 == COLUMN).for_each(|op| op.1[0] %= carried);
    }
    if dice.rarely() {
        let (stage, any) = (&mut stages[dice.below(count)], dice.byte());
        match dice.below(6) {
            0 => stage.from = any.into(),
            1 => stage.also ^= 1 << (any % 64),
            2 => stage.join ^= 1 << (any % 64),
            3 => stage.keys = any.into(),
            4 => stage.by = any.into(),
            _ => stage.previous ^= true,
        }
    }
    stages
}
