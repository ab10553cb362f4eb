//! Arrow values as literals. Those that the server would round, cut or refuse are refused here, where their row is known.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_schema::{DataType, Field};
use transship_core::{Error, Kind as ErrorKind, Result, excerpt};
use transship_formats::value::moment::{Moment, NANOS_PER_SECOND, SECONDS_PER_DAY};
use transship_formats::value::number::Number;
use transship_formats::value::{Renderer, Style};

use super::types::TypeName;
use crate::sql::source::Kind;

/// The seconds from 1970 that a TIMESTAMP spans.
const INSTANTS: std::ops::RangeInclusive<i64> = 1..=i32::MAX as i64;
/// MariaDB takes no deeper JSON.
const JSON_DEPTH: usize = 31;

pub fn escaped(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'\'');
    let mut done = 0;
    for at in memchr::memchr3_iter(b'\'', b'\\', 0, bytes) {
        out.extend_from_slice(&bytes[done..at]);
        out.extend([b'\\', if bytes[at] == 0 { b'0' } else { bytes[at] }]);
        done = at + 1;
    }
    out.extend_from_slice(&bytes[done..]);
    out.push(b'\'');
}

pub fn binary(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"_binary");
    escaped(bytes, out);
}

/// Whether `text` has digits where `pattern` has a 9, and is otherwise the same.
fn is_like(text: &[u8], pattern: &[u8]) -> bool {
    let is_same = |(own, wanted): (&u8, &u8)| if *wanted == b'9' { own.is_ascii_digit() } else { own == wanted };
    text.len() == pattern.len() && text.iter().zip(pattern).all(is_same)
}

fn json_depth(text: &[u8]) -> usize {
    let (mut depth, mut deepest, mut is_quoted, mut bytes) = (0usize, 0, false, text.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_quoted = !is_quoted,
            b'[' | b'{' if !is_quoted => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            b']' | b'}' if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

/// Writes one column of a batch.
pub struct Encoder<'a> {
    name: &'a str,
    target: &'a TypeName,
    kind: Kind,
    /// Of an integer.
    span: Option<std::ops::Range<i128>>,
    /// For text and bytes.
    most_bytes: usize,
    texts: Renderer,
    bytes: Option<&'a BinaryArray>,
}

impl<'a> Encoder<'a> {
    pub fn new(field: &'a Field, array: &'a ArrayRef, target: &'a TypeName) -> Result<Self> {
        let span = |bits: u32| if target.is_signed() { -(1 << (bits - 1))..1 << (bits - 1) } else { 0..1 << bits };
        let most_bytes = match target.base.as_str() {
            "tinytext" | "tinyblob" => (1 << 8) - 1,
            "text" | "blob" => (1 << 16) - 1,
            "mediumtext" | "mediumblob" => (1 << 24) - 1,
            "binary" | "varbinary" => target.size(0) as usize,
            _ => usize::MAX,
        };
        Ok(Self {
            name: field.name(),
            target,
            kind: target.kind(),
            span: target.bits().map(span),
            most_bytes,
            texts: Renderer::new(field, array, Style::Plain)?,
            bytes: (array.data_type() == &DataType::Binary && target.holds_bytes()).then(|| array.as_binary()),
        })
    }

    /// `printed` is room to work in.
    pub fn write(&self, row: usize, printed: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
        let written = match self.bytes {
            _ if self.texts.is_null(row) => {
                out.extend_from_slice(b"null");
                Some(())
            }
            Some(values) => self.bytes(values.value(row), out),
            None => self.literal(self.texts.get(row, printed).unwrap_or_default(), out),
        };
        written.ok_or_else(|| {
            let shown = excerpt(self.texts.get(row, printed).unwrap_or_default());
            let error =
                Error::new(ErrorKind::Unfit, format!("{shown} does not fit the type {:.80}", self.target.whole));
            error.in_column(self.name).in_batch_row(row)
        })
    }

    fn bytes(&self, bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
        // BINARY pads what is shorter.
        let fits = bytes.len() == self.most_bytes || (bytes.len() < self.most_bytes && self.target.base != "binary");
        fits.then(|| binary(bytes, out))
    }

    fn literal(&self, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
        match (&self.span, self.kind) {
            (Some(span), _) => {
                let number = match text {
                    b"true" | b"false" => i128::from(text == b"true"),
                    _ => Number::parse(text)?.scaled(0)?,
                };
                let is_year = self.target.base != "year" || number == 0 || (1901..=2155).contains(&number);
                (span.contains(&number) && is_year).then(|| _ = write!(out, "{number}"))
            }
            (_, Kind::Decimal) => self.has_digits(text).then(|| escaped(text, out)),
            (_, Kind::Float) => {
                let spelt = str::from_utf8(text).ok()?;
                let is_single = self.target.base == "float";
                let number = if is_single { spelt.parse::<f32>().ok()?.into() } else { spelt.parse::<f64>().ok()? };
                // There is no negative zero.
                let is_signed = number.is_sign_positive() || (number != 0.0 && self.target.is_signed());
                let fits =
                    f64::is_finite(number) && is_signed && (self.target.sizes.len() < 2 || self.has_digits(text));
                fits.then(|| _ = write!(out, "{number:e}"))
            }
            (_, Kind::Moment | Kind::Instant) => self.moment(text, out),
            _ if self.target.holds_bytes() => None,
            _ => self.holds_text(text).then(|| escaped(text, out)),
        }
    }

    fn has_digits(&self, text: &[u8]) -> bool {
        let (digits, scale) = (self.target.size(0), self.target.size(1));
        let fits = |number: Number| number.ends_by(scale.into()) && number.whole_digits() + scale <= digits;
        Number::parse(text).is_some_and(fits) && (self.target.is_signed() || !text.starts_with(b"-"))
    }

    /// What is before the fraction of a second, if the column keeps all of that fraction.
    fn whole_seconds<'t>(&self, text: &'t [u8]) -> Option<&'t [u8]> {
        let (whole, fraction) = memchr::memchr(b'.', text).map_or((text, &[][..]), |at| (&text[..at], &text[at + 1..]));
        let is_kept =
            |(at, digit): (usize, &u8)| *digit == b'0' || (digit.is_ascii_digit() && at < self.target.size(0) as usize);
        fraction.iter().enumerate().all(is_kept).then_some(whole)
    }

    /// Takes what Arrow's types print, and dates with a zero in them.
    fn moment(&self, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let (is_instant, bare) = (self.kind == Kind::Instant, text.strip_suffix(b"Z").unwrap_or(text));
        let (day, time) = self.whole_seconds(bare)?.split_at_checked(10)?;
        let has_time = is_like(time, b" 99:99:99") || is_like(time, b"T99:99:99");
        let is_spelt = is_like(day, b"9999-99-99") && (time.is_empty() || (has_time && self.target.base != "date"));
        let fits = match Moment::parse_iso(text).filter(|_| is_spelt) {
            Some(Moment { days, time, offset }) if is_instant => {
                let seconds = i64::from(days) * SECONDS_PER_DAY + time? / NANOS_PER_SECOND;
                offset.is_some() && INSTANTS.contains(&seconds)
            }
            Some(moment) => moment.offset.is_none(),
            None if is_instant => bare == b"0000-00-00 00:00:00",
            None => is_spelt && (day.starts_with(b"0000") || &day[5..7] == b"00" || day.ends_with(b"00")),
        };
        fits.then(|| escaped(bare, out))
    }

    fn holds_text(&self, text: &[u8]) -> bool {
        let TypeName { base, labels, .. } = self.target;
        let is_short = || {
            let most = self.target.size(0) as usize;
            text.len() <= most || text.iter().filter(|byte| **byte & 0xc0 != 0x80).count() <= most
        };
        match base.as_str() {
            "varchar" => is_short(),
            // CHAR drops final spaces.
            "char" => is_short() && !text.ends_with(b" "),
            "enum" => labels.iter().any(|label| label.as_bytes() == text),
            // A set is kept in the order of its labels.
            "set" => {
                let mut labels = labels.iter();
                text.is_empty()
                    || text.split(|byte| *byte == b',').all(|own| labels.any(|label| label.as_bytes() == own))
            }
            "time" => self.whole_seconds(text.strip_prefix(b"-").unwrap_or(text)).is_some_and(|time| {
                is_like(time, b"99:99:99") || (is_like(time, b"999:99:99") && time <= &b"838:59:59"[..])
            }),
            "json" => json_depth(text) <= JSON_DEPTH,
            _ => text.len() <= self.most_bytes,
        }
    }
}
