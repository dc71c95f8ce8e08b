//! What `c/libc.h` leaves to Rust: arithmetic, and numbers as text. These give the same bits on every processor.

use core::fmt::{self, Write};
use core::{slice, str};

#[repr(C)]
pub struct Host {
    math: extern "C" fn(i32, f64, f64) -> f64,
    parse: unsafe extern "C" fn(*const u8, usize, &mut f64) -> usize,
    format: unsafe extern "C" fn(*const u8, usize, u64, *const u8, *mut u8, usize) -> usize,
}

pub const HOST: Host = Host { math, parse, format };

extern "C" fn math(function: i32, x: f64, y: f64) -> f64 {
    match function {
        0 => libm::floor(x),
        1 => libm::ceil(x),
        2 => libm::sqrt(x),
        3 => libm::ldexp(x, y as i32),
        4 => libm::frexp(x).0,
        5 => libm::frexp(x).1.into(),
        6 => libm::sin(x),
        7 => libm::cos(x),
        8 => libm::tan(x),
        9 => libm::asin(x),
        10 => libm::acos(x),
        11 => libm::atan2(x, y),
        12 => libm::exp(x),
        13 => libm::log(x),
        14 => libm::log2(x),
        15 => libm::log10(x),
        16 => libm::pow(x, y),
        _ => libm::fmod(x, y),
    }
}

/// `strtod` for Lua, which refuses a numeral that anything but spaces follows. Returns how many bytes it took.
unsafe extern "C" fn parse(text: *const u8, size: usize, number: &mut f64) -> usize {
    // SAFETY: the caller has measured the text.
    let text = unsafe { slice::from_raw_parts(text, size) };
    let start = text.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
    let size = text[start..].iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'));
    let end = start + size.count();
    let Some(parsed) = str::from_utf8(&text[start..end]).ok().and_then(|text| text.parse().ok()) else { return 0 };
    *number = parsed;
    end
}

/// `snprintf` of one value, without the NUL. If there is a `text`, `word` is its size.
unsafe extern "C" fn format(
    form: *const u8,
    form_size: usize,
    word: u64,
    text: *const u8,
    into: *mut u8,
    room: usize,
) -> usize {
    // SAFETY: the caller has measured all three, and the room is a buffer of its own.
    let (form, text, bytes) = unsafe {
        let text = if text.is_null() { &[] } else { slice::from_raw_parts(text, word as usize) };
        (slice::from_raw_parts(form, form_size), text, slice::from_raw_parts_mut(into, room))
    };
    let mut out = Text { bytes, size: 0 };
    let percent = form.iter().position(|&byte| byte == b'%').unwrap_or(0);
    let (conversion, rest) = Conversion::read(&form[percent + 1..]);
    out.put(&form[..percent]);
    conversion.write(word, text, &mut out);
    out.put(rest);
    out.size
}

/// Lua leaves room for all that it asks for. If it did not, this would cut.
struct Text<'a> {
    bytes: &'a mut [u8],
    size: usize,
}

impl Text<'_> {
    fn put(&mut self, bytes: &[u8]) {
        self.insert(self.size, bytes.iter().copied());
    }

    fn insert(&mut self, at: usize, bytes: impl ExactSizeIterator<Item = u8>) {
        let count = bytes.len().min(self.bytes.len() - self.size);
        self.bytes.copy_within(at..self.size, at + count);
        self.bytes[at..at + count].iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
        self.size += count;
    }

    fn find(&self, from: usize, wanted: u8) -> Option<usize> {
        (from..self.size).find(|&at| self.bytes[at] == wanted)
    }
}

impl Write for Text<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text.as_bytes());
        Ok(())
    }
}

/// What follows a `%`. Lua has checked it.
struct Conversion<'a> {
    flags: &'a [u8],
    width: usize,
    precision: Option<usize>,
    letter: u8,
}

impl<'a> Conversion<'a> {
    fn read(mut form: &'a [u8]) -> (Self, &'a [u8]) {
        let mut take = |set: &[u8]| {
            let taken;
            (taken, form) = form.split_at(form.iter().take_while(|byte| set.contains(byte)).count());
            taken
        };
        let number = |digits: &[u8]| digits.iter().fold(0, |number, digit| 10 * number + usize::from(digit - b'0'));
        let (flags, width) = (take(b"-+ #0"), number(take(b"0123456789")));
        let precision = (!take(b".").is_empty()).then(|| number(take(b"0123456789")));
        take(b"l");
        let (&letter, rest) = form.split_first().unwrap_or((&b's', form));
        (Self { flags, width, precision, letter }, rest)
    }

    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn write(&self, word: u64, text: &[u8], out: &mut Text) {
        let start = out.size;
        // Zeros can pad a number, after its sign.
        let zeros_at = match self.letter.to_ascii_lowercase() {
            b'e' | b'f' | b'g' => self.float(f64::from_bits(word), out),
            b'c' => {
                out.put(&[word as u8]);
                None
            }
            b's' => {
                out.put(&text[..text.len().min(self.precision.unwrap_or(usize::MAX))]);
                None
            }
            _ => self.integer(word, out),
        };
        if self.letter.is_ascii_uppercase() {
            out.bytes[start..out.size].make_ascii_uppercase();
        }
        let (at, padding) = match zeros_at {
            _ if self.has(b'-') => (out.size, b' '),
            Some(at) if self.has(b'0') => (at, b'0'),
            _ => (start, b' '),
        };
        out.insert(at, core::iter::repeat_n(padding, self.width.saturating_sub(out.size - start)));
    }

    fn sign(&self, negative: bool, out: &mut Text) {
        let signs = [(negative, b'-'), (self.has(b'+'), b'+'), (self.has(b' '), b' ')];
        out.put(signs.iter().find(|(due, _)| *due).map(|(_, sign)| *sign).as_slice());
    }

    fn integer(&self, mut word: u64, out: &mut Text) -> Option<usize> {
        let letter = self.letter.to_ascii_lowercase();
        if matches!(letter, b'd' | b'i') {
            self.sign((word as i64) < 0, out);
            word = (word as i64).unsigned_abs();
        } else if letter == b'x' && self.has(b'#') && word != 0 {
            out.put(b"0x");
        }
        let start = out.size;
        _ = match letter {
            _ if word == 0 => Ok(()),
            b'x' => write!(out, "{word:x}"),
            b'o' => write!(out, "{word:o}"),
            _ => write!(out, "{word}"),
        };
        let zeros = self.precision.unwrap_or(1).saturating_sub(out.size - start);
        out.insert(start, core::iter::repeat_n(b'0', zeros.max(usize::from(letter == b'o' && self.has(b'#')))));
        self.precision.is_none().then_some(start)
    }

    /// A NaN's sign differs between processors, so it has none here.
    fn float(&self, number: f64, out: &mut Text) -> Option<usize> {
        self.sign(number.is_sign_negative() && !number.is_nan(), out);
        if !number.is_finite() {
            out.put(if number.is_nan() { b"nan" } else { b"inf" });
            return None;
        }
        let (start, number, letter) = (out.size, number.abs(), self.letter.to_ascii_lowercase());
        let (mut places, mut exponent) = (self.precision.unwrap_or(6), None);
        if letter != b'f' {
            places = places.saturating_sub(usize::from(letter == b'g'));
            _ = write!(out, "{number:.places$e}");
            let mark = out.find(start, b'e')?;
            let power: isize = str::from_utf8(&out.bytes[mark + 1..out.size]).ok()?.parse().ok()?;
            match letter == b'g' && (-4..=places as isize).contains(&power) {
                true => (places, out.size) = (places.wrapping_add_signed(-power), start),
                false => (exponent, out.size) = (Some(power), mark),
            }
        }
        if exponent.is_none() {
            _ = write!(out, "{number:.places$}");
        }
        match out.find(start, b'.') {
            None if self.has(b'#') => out.put(b"."),
            Some(point) if letter == b'g' && !self.has(b'#') => {
                out.size = (point + 1..out.size).rfind(|&at| out.bytes[at] != b'0').map_or(point, |last| last + 1);
            }
            _ => {}
        }
        if let Some(power) = exponent {
            _ = write!(out, "e{power:+03}");
        }
        Some(start)
    }
}
