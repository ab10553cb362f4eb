//! Dates as health records spell them: whole, partial or packed.

use std::io::Write;

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveTime, TimeDelta, Utc};
use transship_formats::value::moment::{self, DateOrder, DateSpelling, Moment, NANOS_PER_SECOND};

/// Nobody is taken to be older.
const MOST_AGE: i64 = 120;
/// A short year may lie so far ahead, unless it is a birth's.
const YEARS_AHEAD: i64 = 10;
/// Without leading zeros, and as SAS, SQL Server and mail write dates.
const RARE_SPELLINGS: [&str; 4] = ["%Y-%m-%d", "%d%b%Y", "%b %d %Y", "%a, %d %b %Y"];

pub fn this_year() -> i64 {
    Utc::now().year().into()
}

/// A date that starts with its year.
struct Leading<'a> {
    /// For a partial one, the middle of its month or year.
    date: NaiveDate,
    /// How many of the year, the month and the day it has.
    parts: usize,
    separator: &'a str,
    /// Its time and zone.
    rest: &'a [u8],
}

fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + u32::from(digit - b'0')))
}

/// Whether it can be nothing but a time and a zone, and so holds no second date.
fn is_time(rest: &[u8], is_packed: bool) -> bool {
    let (clock, zone) = rest.split_at(rest.iter().position(|byte| b"+-Z".contains(byte)).unwrap_or(rest.len()));
    let digits = |text: &[u8]| {
        let is_plain = text.iter().all(|byte| byte.is_ascii_digit() || *byte == b':');
        is_plain.then(|| text.iter().filter(|byte| byte.is_ascii_digit()).count())
    };
    let clock = match clock {
        [b'T' | b' ', clock @ ..] => clock,
        _ if is_packed || clock.is_empty() => clock,
        _ => return false,
    };
    let mut parts = clock.splitn(2, |byte| *byte == b'.');
    let (whole, fraction) = (digits(parts.next().unwrap_or_default()), parts.next().map(digits));
    matches!((whole, fraction), (Some(0 | 2 | 4 | 6), None) | (Some(6), Some(Some(1..=9))))
        && matches!(
            (zone.first(), digits(zone.get(1..).unwrap_or_default())),
            (None | Some(b'Z'), Some(0)) | (_, Some(2 | 4))
        )
}

impl<'a> Leading<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let (year, rest) = text.split_at_checked(4)?;
        let (separator, month, day, rest) = match rest {
            [] => ("", None, None, rest),
            [b'-', a, b] => ("-", Some([*a, *b]), None, &rest[3..]),
            [b'-', a, b, b'-', c, d, rest @ ..] => ("-", Some([*a, *b]), Some([*c, *d]), rest),
            [a, b] => ("", Some([*a, *b]), None, &rest[2..]),
            [a, b, c, d, rest @ ..] => ("", Some([*a, *b]), Some([*c, *d]), rest),
            _ => return None,
        };
        let parts = 1 + usize::from(month.is_some()) + usize::from(day.is_some());
        // Only a whole date with its dashes cannot be some other number.
        let year = number(year).filter(|year| (1800..2200).contains(year) || (parts, separator) == (3, "-"))?;
        let day = day.map_or(Some(if month.is_some() { 15 } else { 1 }), |day| number(&day))?;
        let date = NaiveDate::from_ymd_opt(year.cast_signed(), month.map_or(Some(7), |month| number(&month))?, day)?;
        is_time(rest, separator.is_empty()).then_some(Self { date, parts, separator, rest })
    }
}

/// With the month first, and with the day first.
fn readings(text: &[u8], short_years: bool) -> [Option<Moment>; 2] {
    [DateOrder::Mdy, DateOrder::Dmy].map(|order| Moment::parse(text, DateSpelling { order: Some(order), short_years }))
}

/// Whether it names a day, in a spelling that is not just digits.
pub fn is_full(text: &[u8]) -> bool {
    readings(text, true).iter().any(Option::is_some) || Leading::parse(text).is_some_and(|own| own.separator == "-")
}

/// Whether it may be a day that is spelt in just digits.
pub fn is_packed(text: &[u8]) -> bool {
    Leading::parse(text).is_some_and(|own| own.parts == 3)
}

/// The time after it may be spelt in any way, since none of that leaves.
fn rare_year(text: &[u8]) -> Option<i64> {
    let text = str::from_utf8(text).ok()?;
    let (date, rest) = RARE_SPELLINGS.iter().find_map(|format| NaiveDate::parse_and_remainder(text, format).ok())?;
    let is_time = rest.is_empty() || (rest.starts_with([' ', 'T', ':']) && rest.contains(':'));
    (is_time && (1800..2200).contains(&date.year())).then_some(i64::from(date.year()))
}

/// As it is written, whatever its zone.
pub fn year(text: &[u8], is_birth: bool, this_year: i64) -> Option<i64> {
    let spelt = |short_years| {
        let [first, second] = readings(text, short_years);
        first.or(second).map(|moment| moment::civil(moment.days.into()).0)
    };
    let usual = Leading::parse(text).map(|leading| i64::from(leading.date.year())).or_else(|| spelt(false));
    usual.or_else(|| rare_year(text)).or_else(|| {
        let latest = this_year + if is_birth { 0 } else { YEARS_AHEAD };
        let year = latest - (latest - spelt(true)?).rem_euclid(100);
        // A child cannot be told from someone a hundred years older.
        (!is_birth || this_year - (year - 100) > MOST_AGE).then_some(year)
    })
}

/// A date that starts with its year keeps its spelling, and any other is written in ISO 8601.
pub fn shift(text: &[u8], days: i64, out: &mut Vec<u8>) -> Option<()> {
    if let Some(Leading { date, parts, separator, rest }) = Leading::parse(text) {
        // The first and the last year stand for "always" and "never", and moving them would give the shift away.
        let days = if (2..9999).contains(&date.year()) { days } else { 0 };
        let date = date.checked_add_signed(TimeDelta::try_days(days)?)?;
        write!(out, "{:04}", date.year()).ok()?;
        [date.month(), date.day()][..parts - 1].iter().try_for_each(|part| write!(out, "{separator}{part:02}")).ok()?;
        out.extend_from_slice(rest);
        return Some(());
    }
    let moment = match readings(text, false) {
        [Some(first), Some(second)] if first != second => return None,
        [first, second] => first.or(second)?,
    };
    let (year, month, day) = moment::civil(i64::from(moment.days) + days);
    write!(out, "{year:04}-{month:02}-{day:02}").ok()?;
    if let Some(nanos) = moment.time {
        let [seconds, nanos] = [nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND].map(|part| part as u32);
        write!(out, "T{}", NaiveTime::from_num_seconds_from_midnight_opt(seconds, nanos)?).ok()?;
    }
    moment.offset.and_then(FixedOffset::east_opt).map_or(Some(()), |offset| write!(out, "{offset}").ok())
}
