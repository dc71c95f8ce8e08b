//! The plaintext of frames that fit a source. A few bytes of a script can stand for thousands of rows.

use super::dice::{Dice, EDGES};
use crate::documents::{DAWN, bytes};
use crate::plans::{Field, PANE, STRING};

/// A frame must fit the TA's buffer.
const MOST_BYTES: usize = 250 << 10;

pub fn columns(dice: &mut Dice, fields: &[Field]) -> Vec<u8> {
    let sizes: Vec<usize> =
        fields.iter().map(|&(_, max_bytes)| dice.pick(&[3, 0, 9, max_bytes]).min(max_bytes).into()).collect();
    let most = MOST_BYTES / (8 + sizes.iter().map(|size| size + 9).sum::<usize>());
    let rows = dice.pick(&[3, 0, 1, 9, 40, 70, 513, 1100]);
    let rows = dice.mostly(rows, &[5000, usize::MAX]).min(most);

    let mut instant = || if dice.rarely() { dice.number() } else { DAWN }.to_le_bytes();
    let progress = bytes![instant(), instant(), instant(), [dice.byte(); 4], (rows as u16).to_le_bytes()];
    let base = if dice.rarely() { dice.number() } else { dice.pick(&[0, PANE, -PANE, 5 * PANE]) };
    let (wide, step) = (dice.flip(), dice.pick(&[0, 1, PANE as u64, 37, 1 << 31, 1 << 49, u64::MAX]));
    let period = dice.pick(&[usize::MAX, 2, 7, 600]);
    let mut plain = bytes![progress, base.to_le_bytes(), [u8::from(wide)]];
    for row in 0..rows {
        let offset = step.wrapping_mul((row % period) as u64) & ((1 << 59) - 1);
        plain.extend_from_slice(&offset.to_le_bytes()[..if wide { 8 } else { 4 }]);
    }
    for (&(kind, _), size) in fields.iter().zip(sizes) {
        column(dice, kind, size, rows, &mut plain);
    }
    plain
}

fn column(dice: &mut Dice, kind: u8, string_bytes: usize, rows: usize, plain: &mut Vec<u8>) {
    let nulls = dice.pick(&[0, 0, 0x11, 0xff]);
    plain.push(u8::from(nulls != 0));
    plain.resize(plain.len() + if nulls != 0 { rows.div_ceil(8) } else { 0 }, nulls);

    let (pattern, first) = (dice.below(4), dice.number());
    let values = (0..rows).map(|row| match pattern {
        0 => first.wrapping_add(row as i64),
        1 => first,
        2 => first.wrapping_add(row as i64 % 3),
        _ => EDGES[row % EDGES.len()],
    });
    if kind != STRING {
        let width = match kind {
            1 => 1,
            2 | 4 => 4,
            _ => 8,
        };
        return values.for_each(|value| plain.extend_from_slice(&value.to_le_bytes()[..width]));
    }
    let mut text = Vec::new();
    for value in values {
        let end = text.len() + string_bytes.saturating_sub(value as usize & 1);
        text.extend_from_slice(&value.to_le_bytes());
        text.resize(end, b'a');
        plain.extend_from_slice(&(end as u32).to_le_bytes());
    }
    plain.extend(text);
}
