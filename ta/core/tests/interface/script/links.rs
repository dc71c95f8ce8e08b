//! Outlets, and frames from the centre. They have dice of their own, so a script does much the same with them as without.

use super::dice::Dice;
use super::frame;
use crate::documents::{SENDER, bytes, cargo, parcel};
use crate::lane::word;
use crate::plans::{Field, Outlet, Plan, STRING};

pub struct Links<'a> {
    dice: Dice<'a>,
    cargo: bool,
}

impl<'a> Links<'a> {
    /// The highest bit of a script's first byte gives the plan outlets, and the next a source that reads a pipeline.
    pub fn new(script: &'a [u8], plan: &mut Plan) -> Self {
        let (mut dice, first) = (Dice(&script[script.len() / 2..]), Dice(script).byte());
        if first & 0x80 != 0 {
            let width = plan.stages.last().map_or(0, |output| output.columns.len());
            let few: Vec<_> = (0..=dice.below(2)).map(|_| outlet(&mut dice, width)).collect();
            // As a reader does, each costs the fuzzer a millisecond.
            let count = dice.mostly(few.len(), &[3, 3, 3, 3, 32, 33]);
            plan.outlets = few.into_iter().cycle().take(count).collect();
        }
        let cargo = first & 0x40 != 0;
        plan.from_centre = cargo && !dice.rarely();
        if cargo && !dice.rarely() {
            plan.sources.iter_mut().filter_map(|fields| fields.last_mut()).for_each(|node| *node = (STRING, 8));
        }
        Self { dice, cargo }
    }

    pub fn brings_cargo(&mut self) -> bool {
        self.cargo && !self.dice.rarely()
    }

    /// Makes a parcel of the rows that a sender's frame would have had.
    pub fn cargo(&mut self, rows: &mut Dice, fields: &[Field], headers: &[Vec<u8>]) -> Vec<u8> {
        let (dice, plain) = (&mut self.dice, frame::columns(rows, &fields[..fields.len().saturating_sub(1)]));
        let (count, time_bytes) = (u16::from_le_bytes([plain[28], plain[29]]), 4 << plain[38]);
        let failure = dice.pick(&[0, 0, 0, 0, 0, 1, 2, 3]);
        let columns = bytes![[failure], count.to_le_bytes(), plain[39 + usize::from(count) * time_bytes..]];
        let sealed = parcel(&dice.pick(headers), dice.spoil(columns));
        let sealed = if dice.rarely() { vec![] } else { dice.spoil(sealed) };
        let node = dice.mostly("aaaaaaaa", &["", "longer than its field"]);
        cargo([0, 8, 16, 30].map(|at| word(&plain, at) as i64), &[dice.byte(); 48], node, &sealed)
    }
}

fn outlet(dice: &mut Dice, width: usize) -> Outlet {
    let column = |dice: &mut Dice| dice.below(width.max(1)) as u16;
    let (by, mut columns) = (dice.several(3, column), (0..width as u16).collect());
    if dice.rarely() {
        // One column many times over is more than a parcel has room for.
        let usual = column(dice);
        columns = vec![dice.mostly(usual, &[width as u16, 256]); dice.pick(&[0, 1, 128, 129])];
    }
    let (partition, partitions) = dice.pick(&[(0, 1), (0, 2), (1, 2), (0, 0), (7, 3), (0, u16::MAX)]);
    Outlet { to: SENDER.points.clone(), partition, partitions, by, columns }
}
