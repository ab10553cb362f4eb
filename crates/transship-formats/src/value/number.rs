//! Numbers as text: reading every digit, and finding the type that holds a column of them.

use arrow_schema::{DataType, Field};
use transship_core::{tag, widen};

/// `1.50` as `1.5`, since a number is the same at any scale. Any other text stays as it is.
pub fn without_end_zeros(text: &[u8]) -> &[u8] {
    if !text.contains(&b'.') || !text.iter().all(|own| own.is_ascii_digit() || b"-.".contains(own)) {
        return text;
    }
    let digits = &text[..text.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1)];
    digits.strip_suffix(b".").unwrap_or(digits)
}

/// How the numbers of a column are written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Notation {
    /// As in JSON.
    #[default]
    Json,
    /// `1234.5` or `1'234.5`. A comma is not understood, because nothing has shown what it means.
    Plain,
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

impl Notation {
    pub fn mark(self) -> u8 {
        if self == Self::Comma { b',' } else { b'.' }
    }
}

pub const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// The common case: at most 18 digits with an optional minus and mark. Gives the digits and how many follow the mark.
#[inline(always)]
pub fn short(text: &[u8], mark: u8) -> Option<(i64, usize)> {
    let (negative, text) = match text {
        [b'-', rest @ ..] => (true, rest),
        _ => (false, text),
    };
    if text.len() > 18 || matches!(text, [] | [b'0', b'0'..=b'9', ..]) {
        return None;
    }
    let (mut value, mut scale) = (0i64, 0);
    for (index, &byte) in text.iter().enumerate() {
        let digit = byte.wrapping_sub(b'0');
        if digit < 10 {
            value = value * 10 + i64::from(digit);
        } else if byte == mark && scale == 0 && index > 0 && index + 1 < text.len() {
            scale = text.len() - index - 1;
        } else {
            return None;
        }
    }
    if negative { (value != 0).then_some((-value, scale)) } else { Some((value, scale)) }
}

/// Like [`short`], for a fraction of up to 36 digits in all, as programs print floats.
pub fn long_fraction(text: &[u8], mark: u8) -> Option<(i128, usize)> {
    let (head, tail) = text.split_at_checked(18).filter(|(_, tail)| tail.len() <= 18)?;
    let (value, scale) = short(head, mark).filter(|(_, scale)| *scale > 0)?;
    let rest = tail.iter().try_fold(0, |rest, byte| Some(rest * 10 + i64::from(char::from(*byte).to_digit(10)?)))?;
    Some((
        i128::from(value) * POWERS[tail.len()] + i128::from(if value < 0 { -rest } else { rest }),
        scale + tail.len(),
    ))
}

/// `NaN` and the infinities, as programs write them.
pub fn special(text: &[u8]) -> Option<f64> {
    match text {
        b"NaN" | b"nan" => Some(f64::NAN),
        b"Infinity" | b"inf" | b"Inf" => Some(f64::INFINITY),
        b"-Infinity" | b"-inf" | b"-Inf" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

fn leading_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

/// A number of any length: `significand` times ten to the `exponent`.
#[derive(Debug, Clone, Copy)]
pub struct Number {
    /// Signed, without trailing zeros, and meaningless beyond 38 `digits`.
    significand: i128,
    digits: i64,
    exponent: i64,
    /// Digits after the point, counting the trailing zeros of a number without an exponent.
    pub written_scale: u32,
}

impl Number {
    /// Reads a number without an exponent, which could as well be a code such as `1E5`.
    pub fn parse_plain(text: &[u8]) -> Option<Self> {
        Self::parse(text).filter(|_| !text.iter().any(u8::is_ascii_alphabetic))
    }

    /// Reads a JSON number.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let (whole, rest) = leading_digits(unsigned);
        let (fraction, rest) = match rest {
            [b'.', rest @ ..] => Some(leading_digits(rest)).filter(|(fraction, _)| !fraction.is_empty())?,
            _ => (&[][..], rest),
        };
        let shift: i64 = match rest {
            [] => 0,
            [b'e' | b'E', power @ ..] => str::from_utf8(power).ok()?.parse::<i32>().ok()?.into(),
            _ => return None,
        };
        if matches!(whole, [] | [b'0', _, ..]) {
            return None;
        }
        let (mut significand, mut digits, mut zeros) = (0i128, 0i64, 0i64);
        for &byte in whole.iter().chain(fraction) {
            if byte == b'0' {
                zeros += i64::from(digits > 0);
                continue;
            }
            digits += zeros + 1;
            if digits <= 38 {
                significand = significand * POWERS[zeros as usize + 1] + i128::from(byte - b'0');
            }
            zeros = 0;
        }
        let exponent = if digits == 0 { 0 } else { shift + zeros - fraction.len() as i64 };
        let written_scale = if rest.is_empty() { fraction.len() as i64 } else { -exponent };
        Some(Self {
            significand: if unsigned.len() < text.len() { -significand } else { significand },
            digits,
            exponent,
            written_scale: written_scale.clamp(0, u32::MAX.into()) as u32,
        })
    }

    pub fn whole_digits(&self) -> u32 {
        (self.digits + self.exponent).clamp(0, u32::MAX.into()) as u32
    }

    /// Digits after the point, without trailing zeros.
    pub fn scale(&self) -> i64 {
        (-self.exponent).max(0)
    }

    /// Whether no digit lies more than `scale` places after the point. A negative scale counts before it.
    pub fn ends_by(&self, scale: i64) -> bool {
        self.digits == 0 || self.exponent + scale >= 0
    }

    /// The number times ten to the `scale`, if that is whole and has at most 38 digits.
    pub fn scaled(&self, scale: i64) -> Option<i128> {
        if self.digits == 0 {
            return Some(0);
        }
        let shift = self.exponent + scale;
        (shift >= 0 && self.digits + shift <= 38).then(|| self.significand * POWERS[shift as usize])
    }

    /// Whether `float`, printed as briefly as it can be, is this same number.
    pub fn is(&self, float: impl ryu::Float) -> bool {
        let value = |number: &Self| (number.significand, number.digits, number.exponent);
        Self::parse(ryu::Buffer::new().format(float).as_bytes()).is_some_and(|printed| value(&printed) == value(self))
    }

    /// Whether any number of this length and size survives a 64-bit float.
    pub fn is_brief(&self) -> bool {
        self.digits <= 15 && self.exponent.abs() < 290
    }
}

/// The 64-bit float that prints as the JSON number `text`.
pub fn exact_float(text: &[u8]) -> Option<f64> {
    let number = Number::parse(text)?;
    let float: f64 = str::from_utf8(text).ok()?.parse().ok()?;
    (number.is_brief() || number.is(float)).then_some(float)
}

/// Writes a number that a person spelt into `json`.
///
/// Spellings that are more often codes than numbers (`0042`, `+4930123`, `12E3`, `10.100.200.123`) are refused
/// unless the column is `declared` to hold numbers.
pub fn respell(text: &[u8], notation: Notation, declared: bool, json: &mut Vec<u8>) -> Option<()> {
    json.clear();
    let (negative, accounting, text) = match text {
        [b'-', rest @ ..] | [0xe2, 0x88, 0x92, rest @ ..] => (true, false, rest),
        [b'(', rest @ .., b')'] | [rest @ .., b'-'] => (true, true, rest),
        [b'+', rest @ ..] if declared => (false, false, rest),
        _ => (false, false, text),
    };
    json.extend(negative.then_some(b'-'));

    let (first, mut rest) = leading_digits(text);
    let zeros = first.iter().take_while(|digit| **digit == b'0').count().min(first.len().saturating_sub(1));
    if !declared && zeros > 0 {
        return None;
    }
    json.extend_from_slice(if first.is_empty() { b"0" } else { &first[zeros..] });

    let other_mark = match notation {
        Notation::Point => Some(","),
        Notation::Comma => Some("."),
        _ => None,
    };
    let mut separators = other_mark.into_iter().chain(["'", "\u{2019}", " ", "\u{a0}", "\u{202f}"]);
    let separator = separators.find(|separator| rest.starts_with(separator.as_bytes()));
    while let Some(after) = separator.and_then(|separator| rest.strip_prefix(separator.as_bytes())) {
        let (group, after) = leading_digits(after);
        if group.len() != 3 || !matches!(first, [b'1'..=b'9', ..] if first.len() <= 3) {
            return None;
        }
        json.extend_from_slice(group);
        rest = after;
    }

    let has_fraction = rest.first() == Some(&notation.mark());
    if has_fraction {
        let (fraction, after) = leading_digits(&rest[1..]);
        json.push(b'.');
        json.extend_from_slice(fraction);
        rest = after;
    }
    let scientific = first.len() == 1 && (has_fraction || matches!(rest, [_, b'+' | b'-', ..]));
    let has_exponent = matches!(rest, [b'e' | b'E', ..]) && (scientific || declared);
    json.extend_from_slice(rest);

    let is_address = separator == Some(".") && str::from_utf8(text).ok()?.parse::<std::net::Ipv4Addr>().is_ok();
    let is_telephone = separator == Some(" ") && !has_fraction && notation == Notation::Plain;
    let is_code = is_address || is_telephone || json == b"-0" || (accounting && !has_fraction && separator.is_none());
    let is_whole = (rest.is_empty() || has_exponent) && (has_fraction || !first.is_empty());
    (is_whole && (declared || !is_code)).then_some(())
}

/// What a column's numbers need of its type.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct NumberEvidence {
    pub any_finite: bool,
    pub scale: u32,
    whole_digits: u32,
    beyond_integer: bool,
    beyond_float: bool,
    any_special: bool,
}

impl NumberEvidence {
    /// Takes a JSON number or a [`special`] one. False if `text` is neither.
    pub fn observe(&mut self, text: &[u8]) -> bool {
        if let Some(short) = short(text, b'.') {
            self.observe_short(short);
            return true;
        }
        let Some(number) = Number::parse(text) else {
            return special(text).inspect(|_| self.any_special = true).is_some();
        };
        self.any_finite = true;
        self.scale = self.scale.max(number.written_scale);
        self.whole_digits = self.whole_digits.max(number.whole_digits());
        if number.whole_digits() > 18 {
            self.beyond_integer |= number.scaled(0).is_none_or(|whole| i64::try_from(whole).is_err());
        }
        // A float would print these digits with an exponent.
        self.beyond_float |= number.whole_digits() > 38 && memchr::memchr2(b'e', b'E', text).is_none();
        self.beyond_float = self.beyond_float || !(number.is_brief() || exact_float(text).is_some());
        true
    }

    /// Takes what [`short`] gave.
    pub fn observe_short(&mut self, (digits, scale): (i64, usize)) {
        let length = digits.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1);
        self.any_finite = true;
        self.scale = self.scale.max(scale as u32);
        self.whole_digits = self.whole_digits.max(length.saturating_sub(scale as u32));
        if length > 15 && !self.beyond_float {
            self.beyond_float = exact_float(format!("{digits}e-{scale}").as_bytes()).is_none();
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.any_finite |= other.any_finite;
        self.scale = self.scale.max(other.scale);
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.beyond_integer |= other.beyond_integer;
        self.beyond_float |= other.beyond_float;
        self.any_special |= other.any_special;
    }

    /// The first of integer, decimal, float and text that holds them all.
    /// With `as_written`, fractions are text, so that `1.5` does not become `1.50` on its way to a text file.
    pub fn field(&self, name: &str, as_written: bool) -> Field {
        let exact = match self.scale {
            _ if self.any_special => None,
            0 if !self.beyond_integer => Some(DataType::Int64),
            _ if as_written => None,
            // Printed floats have longer fractions the smaller they are, which a sample would not show.
            15..=24 if !self.beyond_float && self.whole_digits <= 14 => Some(DataType::Decimal128(38, 24)),
            scale => widen::decimal(self.whole_digits, scale),
        };
        let data_type = exact.or((!self.beyond_float && !as_written).then_some(DataType::Float64));
        data_type.map_or_else(|| tag::long_number(name), |data_type| Field::new(name, data_type, true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respelt(text: &str, notation: Notation) -> Option<String> {
        let mut json = Vec::new();
        respell(text.as_bytes(), notation, false, &mut json)?;
        Number::parse(&json).and(String::from_utf8(json).ok())
    }

    #[test]
    fn reads_the_spellings_that_people_use() {
        for (text, notation, json) in [
            ("1.234,56", Notation::Comma, "1234.56"),
            ("1'234.56", Notation::Plain, "1234.56"),
            ("1\u{a0}234,5", Notation::Comma, "1234.5"),
            ("(1,234.50)", Notation::Point, "-1234.50"),
            ("-.5", Notation::Plain, "-0.5"),
            ("12.5-", Notation::Plain, "-12.5"),
            ("\u{2212}3", Notation::Plain, "-3"),
            ("1.2345E+03", Notation::Plain, "1.2345E+03"),
        ] {
            assert_eq!(respelt(text, notation).as_deref(), Some(json), "{text}");
        }
    }

    #[test]
    fn leaves_codes_alone() {
        for text in ["0042", "+4930123", "12E3", "1e5", "10.100.200.123", "(12)", "-0", "1,23,456", "1.", "-", ""] {
            assert_eq!((respelt(text, Notation::Point), respelt(text, Notation::Comma)), (None, None), "{text}");
        }
    }

    #[test]
    fn picks_the_first_type_that_holds_every_number() {
        for (numbers, expected) in [
            ("1 -9223372036854775808", DataType::Int64),
            ("1 9223372036854775808", DataType::Decimal128(38, 0)),
            ("1.50 2e2", DataType::Decimal128(18, 2)),
            ("12345678901234567.89", DataType::Decimal128(38, 2)),
            ("0.1 1e300", DataType::Float64),
            ("0.1 NaN", DataType::Float64),
            ("9007199254740993 1e300", DataType::Utf8),
            ("1e400", DataType::Utf8),
        ] {
            let mut evidence = NumberEvidence::default();
            assert!(numbers.split(' ').all(|number| evidence.observe(number.as_bytes())));
            assert_eq!(evidence.field("n", false).data_type(), &expected, "{numbers}");
        }
    }
}
