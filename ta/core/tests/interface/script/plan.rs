//! Plans that no compiler would make. Their indexes are mostly in range, and their types are anything at all.

use super::dice::Dice;
use super::graph;
use crate::plans::{CHECK, COLUMN, Cell, Field, Op, PANE, Plan, Stage};

const TEXT_OP: u8 = 3;
const LONGEST: i64 = 1 << 59;

pub fn plan(dice: &mut Dice) -> Plan {
    let version = dice.pick(&[1, 2, 2, 2]);
    let (size, every) = match dice.rarely() {
        true => (dice.number(), dice.number()),
        false => dice.pick(&[(2 * PANE, PANE), (PANE, PANE), (0, 0), (3, 1), (LONGEST, 1), (LONGEST, LONGEST)]),
    };
    let sources: Vec<Vec<Field>> = (0..dice.mostly(1, &[2, 3])).map(|_| few_or_many(dice, field)).collect();
    let stages = if version == 1 { chain(dice, &sources, size) } else { graph::stages(dice, &sources, size) };
    let shifts = if version == 1 { vec![] } else { graph::shifts(dice) };
    Plan {
        version,
        size,
        every,
        shifts,
        max_delay: dice.pick(&[1_000_000, 0, 1, PANE, LONGEST]),
        text: b"a0b1".repeat(dice.mostly(4, &[0, 4 << 10, (4 << 10) + 1])),
        senders: dice.mostly(sources.len(), &[0, 2, 256, 257]),
        fed_sources: sources.len(),
        // Each reader costs the fuzzer a millisecond.
        readers: dice.mostly(0, &[1, 1, 1, 2, 2, 2, 32, 33]),
        sources,
        stages,
        ..Plan::default()
    }
}

fn chain(dice: &mut Dice, sources: &[Vec<Field>], size: i64) -> Vec<Stage> {
    let mut stages: Vec<Stage> = Vec::new();
    let later = if size == 0 { dice.mostly(0, &[1]) } else { dice.pick(&[1, 0, 2, 3]) };
    for index in 0..sources.len() + later {
        let from_source = index < sources.len();
        let from = if from_source { index } else { dice.mostly(index - 1, &[0]) };
        let columns =
            if from_source { 1 + sources[from].len() } else { stages[from].columns.len() + stages[from].folds.len() };
        let last = index + 1 == sources.len() + later;
        stages.push(Stage { from_source, from: from as u16, ..stage(dice, 1, columns, last) });
    }
    stages
}

/// A few items, which are rarely repeated up to a limit on columns, or past it.
fn few_or_many<T: Clone>(dice: &mut Dice, item: impl FnMut(&mut Dice) -> T) -> Vec<T> {
    let few = dice.several(5, item);
    let count = dice.mostly(few.len(), &[48, 49, 64, 113, 128, 129]);
    few.into_iter().cycle().take(count).collect()
}

fn field(dice: &mut Dice) -> Field {
    let max_bytes = dice.pick(&[8, 0, 1, 9, 64]);
    (dice.pick(&[3, 6, 5, 1, 2, 4, 7, 6]), dice.mostly(max_bytes, &[255, 3000, 16_000, 32_744, u16::MAX]))
}

pub fn stage(dice: &mut Dice, version: u8, columns: usize, last: bool) -> Stage {
    let mut ops: Vec<Op> = (0..columns.min(5)).map(|back| (COLUMN, [(columns - 1 - back) as u16, 0, 0], 0)).collect();
    for _ in 0..dice.below(12) {
        let code = 1 + dice.below(if version == 1 { 40 } else { 41 }) as u8;
        let count = if code == COLUMN { columns } else { ops.len() }.max(1);
        let operands = dice.bytes().map(|back| (count - 1 - usize::from(back) % count) as u16);
        let value = match code {
            CHECK => dice.mostly(3, &[0, 0xfffe, 0xffff]),
            TEXT_OP => (dice.below(8) << 32 | dice.below(8)) as u64,
            _ if code < TEXT_OP => dice.number() as u64,
            _ => 0,
        };
        ops.push((code, operands, value));
    }
    let registers = ops.len().max(1);
    // A long stage has short batches.
    ops.resize(dice.mostly(ops.len(), &[17, 100, 1024, 1025]).max(ops.len()), (4, [0; 3], 0));

    let cell = |dice: &mut Dice| -> Cell { ((registers - 1 - dice.below(registers)) as u16, field(dice)) };
    let grouped = if last { dice.mostly(false, &[false, true]) } else { !dice.flip() };
    let columns = few_or_many(dice, cell);
    let functions = if version == 1 { 5 } else { 8 };
    let folds = if grouped { few_or_many(dice, |dice| (1 + dice.below(functions) as u8, cell(dice))) } else { vec![] };
    Stage { ops, grouped, columns, folds, ..Stage::default() }
}
