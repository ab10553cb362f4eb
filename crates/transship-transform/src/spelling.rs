//! A column's `format`: how its dates or numbers are spelt.

use std::fmt::Write;

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{DateTime, SecondsFormat};
use serde::Deserialize;
use transship_core::ColumnType;
use transship_formats::value::number::{self, Notation};

use crate::ordinal::instant;
use crate::{Line, Ordinal};

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Spelling {
    pub written: String,
    /// The type of what is spelt so.
    pub implies: ColumnType,
    kind: Kind,
}

#[derive(Debug, Clone)]
enum Kind {
    Calendar {
        items: Vec<Item<'static>>,
        length: Option<usize>,
        has_day: bool,
    },
    /// A count of so many nanoseconds from 1970.
    Epoch(i128),
    Number {
        prefix: String,
        notation: Notation,
        suffix: String,
    },
}

/// The longer before the shorter. `M` after an hour is the minute.
const WORDS: [(&str, &str); 22] = [
    ("YYYY", "%Y"),
    ("YY", "%y"),
    ("MONTH", "%B"),
    ("MON", "%b"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("MI", "%M"),
    ("M", "%-m"),
    ("DD", "%d"),
    ("D", "%-d"),
    ("HH24", "%H"),
    ("HH", "%H"),
    ("H", "%-H"),
    (".SSS", "%.f"),
    (",SSS", ",%3f"),
    ("SS", "%S"),
    ("S", "%-S"),
    ("AM/PM", "%p"),
    ("AM", "%p"),
    ("A", "%p"),
    ("Z", "%#z"),
];

/// `DD.MM.YYYY` as `%d.%m.%Y`. `None` if it has a letter that means nothing.
pub fn in_percents(mut pattern: &str) -> Option<String> {
    let (mut percents, mut follows_hour) = (String::new(), false);
    while let Some(first) = pattern.chars().next() {
        let starts = |word: &str| pattern.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        pattern = match WORDS.into_iter().find(|(word, _)| starts(word)) {
            Some((word, percent)) => {
                percents += &if follows_hour { percent.replace('m', "M") } else { percent.to_owned() };
                follows_hour = word.starts_with('H');
                pattern[word.len()..].trim_start_matches(|next| word == ".SSS" && next == 'S')
            }
            None if first.is_ascii_alphabetic() && first != 'T' => return None,
            None => {
                percents.push(first);
                &pattern[first.len_utf8()..]
            }
        };
    }
    Some(if percents.contains("%p") { percents.replace('H', "I") } else { percents })
}

fn calendar(pattern: &str) -> Option<(ColumnType, Kind)> {
    // Elsewhere `%f` is a fraction, but chrono counts nanoseconds with it.
    let own = || pattern.replace(".%f", "%.f").replace(",%f", ",%3f");
    let percents = if pattern.contains('%') { own() } else { in_percents(pattern)? };
    let has = |letters: &str| {
        let mut fields = percents.split('%').skip(1).map(|rest| rest.trim_start_matches(['-', '_', '0', '#', ':']));
        fields.any(|rest| rest.starts_with(|letter| letters.contains(letter)))
    };
    let implies = match (has("YyFDGcs+"), has("HIklTRXrcs+"), has("zs+")) {
        // A zone's name is skipped, not understood.
        _ if has("Zf") => return None,
        (false, false, _) => return None,
        (false, true, _) => ColumnType::Time,
        (true, false, _) => ColumnType::Date,
        (true, true, false) => ColumnType::Timestamp,
        (true, true, true) => ColumnType::TimestampTz,
    };
    let items = StrftimeItems::new(&percents).parse_to_owned().ok()?;
    // Where only their widths keep numbers apart, all must have their full width.
    let is_packed = items.windows(2).any(|pair| matches!(pair, [Item::Numeric(..), Item::Numeric(..)]));
    let is_fixed = items.iter().all(|item| !matches!(item, Item::Fixed(_)));
    let length =
        (is_packed && is_fixed).then(|| DateTime::UNIX_EPOCH.format_with_items(items.iter()).to_string().len());
    Some((implies, Kind::Calendar { items, length, has_day: has("dejFDcs+aAuw") }))
}

/// An example such as `1.234,56 €`, or a pattern such as `#,##0.00`.
fn example(pattern: &str) -> Option<(ColumnType, Kind)> {
    let is_digit = |c: char| c.is_ascii_digit() || c == '#';
    let (start, end) = (pattern.find(is_digit)?, pattern.rfind(is_digit)? + 1);
    let digits = &pattern[start..end];
    digits.chars().all(|c| is_digit(c) || ".,' \u{a0}\u{202f}\u{2019}".contains(c)).then_some(())?;
    let last = digits.rfind(['.', ',']).map(|at| (&digits[at..=at], digits.len() - at - 1));
    // A lone mark before three digits parts thousands, but not after a 0. A lone point there may mean either.
    let is_grouping =
        |mark: &str, after| after == 3 && !digits.starts_with('0') && digits.replace(mark, "").chars().all(is_digit);
    let (has_comma, scale) = match last {
        Some((".", after)) if is_grouping(".", after) && digits.matches('.').count() == 1 => return None,
        Some((mark, after)) if is_grouping(mark, after) => (mark == ".", 0),
        Some((mark, after)) => (mark == ",", u8::try_from(after).ok().filter(|scale| *scale <= 38)?),
        None => (false, 0),
    };
    let implies = if scale == 0 { ColumnType::Integer } else { ColumnType::Decimal { digits: 38, scale } };
    let (prefix, suffix) = (pattern[..start].trim().to_owned(), pattern[end..].trim().to_owned());
    Some((
        implies,
        Kind::Number { prefix, notation: if has_comma { Notation::Comma } else { Notation::Point }, suffix },
    ))
}

impl TryFrom<String> for Spelling {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let epoch = |nanos| Some((ColumnType::TimestampTz, Kind::Epoch(nanos)));
        let found = match written.as_str() {
            "unix" => epoch(1_000_000_000),
            "unix_ms" => epoch(1_000_000),
            pattern => {
                example(pattern).filter(|_| !pattern.trim_end_matches('%').contains('%')).or_else(|| calendar(pattern))
            }
        };
        let (implies, kind) = found.ok_or_else(|| {
            format!("{written:?} is not a format; write it like DD.MM.YYYY, %d.%m.%Y %H:%M, unix, unix_ms, 1.234,56 or 0.000")
        })?;
        Ok(Self { written, implies, kind })
    }
}

impl Spelling {
    /// Writes a value that is spelt so in ISO 8601, or as a plain number.
    pub fn read(&self, text: &str, out: &mut String) -> Option<()> {
        match &self.kind {
            Kind::Calendar { items, length, has_day } => {
                let mut parsed = Parsed::new();
                length.is_none_or(|length| text.len() == length).then_some(())?;
                if !has_day {
                    parsed.set_day(1).ok()?;
                }
                chrono::format::parse(&mut parsed, text, items.iter()).ok()?;
                // chrono takes the 24 in 01.02.24 for the year 24 where four digits are asked for.
                parsed.year().is_none_or(|year| year >= 1000).then_some(())?;
                match self.implies {
                    ColumnType::Date => write!(out, "{}", parsed.to_naive_date().ok()?),
                    ColumnType::Time => write!(out, "{}", parsed.to_naive_time().ok()?),
                    ColumnType::Timestamp => write!(out, "{}", parsed.to_naive_datetime_with_offset(0).ok()?),
                    _ => out.write_str(&parsed.to_datetime().ok()?.to_rfc3339()),
                }
                .ok()
            }
            Kind::Epoch(step) => {
                let count = Ordinal::parse(text.as_bytes()).filter(|count| count.line == Line::Numbers)?.value;
                let nanos = count.checked_mul(*step).filter(|nanos| nanos % Ordinal::ONE == 0)? / Ordinal::ONE;
                out.write_str(&instant(nanos)?.to_rfc3339_opts(SecondsFormat::AutoSi, true)).ok()
            }
            Kind::Number { prefix, notation, suffix } => {
                let (bare, mut json) = (text.replacen(prefix, "", 1).replacen(suffix, "", 1), Vec::new());
                number::respell(bare.trim().replacen("- ", "-", 1).as_bytes(), *notation, true, &mut json)?;
                out.write_str(str::from_utf8(&json).ok()?).ok()
            }
        }
    }

    pub fn can_write(&self) -> bool {
        matches!(self.kind, Kind::Calendar { .. })
    }

    /// Spells a moment that is given in ISO 8601.
    pub fn write(&self, text: &str, out: &mut String) -> Option<()> {
        let Kind::Calendar { items, .. } = &self.kind else { return None };
        let nanos = Ordinal::parse(text.as_bytes()).filter(|moment| moment.line == Line::Moments)?.value;
        write!(out, "{}", instant(nanos)?.format_with_items(items.iter())).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_in_doubt_is_refused() {
        assert!(
            ["1.234", "%Y-%m-%d %H:%M %Z", "EEE DD.MM.YYYY"]
                .iter()
                .all(|format| Spelling::try_from(format.to_string()).is_err())
        );
    }

    #[test]
    fn reads_what_is_spelt_so_and_nothing_else() {
        for (format, text, wanted) in [
            ("DD.MM.YYYY", "01.02.2031", Some("2031-02-01")),
            ("DD.MM.YYYY", "01.02.31", None),
            ("DD.MM.YYYY", "30.02.2031", None),
            ("M/d/yy HH:mm", "2/1/31 08:05", Some("2031-02-01 08:05:00")),
            ("YYYYMMDD", "20310201", Some("2031-02-01")),
            ("%d %b %Y %H:%M %z", "1 Feb 2031 08:05 +0100", Some("2031-02-01T08:05:00+01:00")),
            ("unix_ms", "1500", Some("1970-01-01T00:00:01.500Z")),
            ("1.234,56 €", "-1.000,5 €", Some("-1000.5")),
            ("1.234,56", "1,234.56", None),
            ("$#,##0.00", "($1,200.10)", Some("-1200.10")),
            ("1.234.567", "12.000", Some("12000")),
            ("0.000", "12.500", Some("12.500")),
            ("YYYYMMDD", "2031021", None),
            ("%Y-%m-%d %H:%M:%S.%f", "2031-02-01 08:00:05.123000", Some("2031-02-01 08:00:05.123")),
            ("YYYY-MM-DDTH:m:ss.SSSSSS", "2031-02-01T8:5:05.123456", Some("2031-02-01 08:05:05.123456")),
            ("DD-MON-YYYY hh:mm A", "01-FEB-2031 08:05 PM", Some("2031-02-01 20:05:00")),
            ("MMM YYYY", "Feb 2031", Some("2031-02-01")),
        ] {
            let mut out = String::new();
            let read = Spelling::try_from(format.to_owned()).unwrap().read(text, &mut out);
            assert_eq!(read.map(|()| out.as_str()), wanted, "{text} as {format}");
        }
    }
}
