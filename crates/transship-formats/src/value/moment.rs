//! Dates and times as text.

use arrow_schema::{DataType, TimeUnit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use transship_core::column_type::timestamp;

pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub const SECONDS_PER_DAY: i64 = 86_400;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Which comes first in a date such as `03/04/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// The day.
    Dmy,
    /// The month.
    Mdy,
}

/// How the dates of a column are written. Those with the year first or a month's name are always understood.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DateSpelling {
    pub order: Option<DateOrder>,
    /// Whether `69` to `99` mean 1969 to 1999, and `00` to `68` mean 2000 to 2068.
    pub short_years: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// Since 1970.
    pub days: i32,
    /// Nanoseconds since midnight.
    pub time: Option<i64>,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

pub fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => NANOS_PER_SECOND,
    }
}

/// `nanos` in `unit`, if nothing is lost.
#[inline(always)]
pub fn in_unit(nanos: i64, unit: TimeUnit) -> Option<i64> {
    let exactly = |step: i64| (nanos % step == 0).then_some(nanos / step);
    match unit {
        TimeUnit::Second => exactly(NANOS_PER_SECOND),
        TimeUnit::Millisecond => exactly(1_000_000),
        TimeUnit::Microsecond => exactly(1_000),
        TimeUnit::Nanosecond => Some(nanos),
    }
}

impl Moment {
    /// Ticks of `unit` since 1970, in UTC where there is an offset.
    #[inline(always)]
    pub fn ticks(&self, unit: TimeUnit) -> Option<i64> {
        let seconds = i64::from(self.days) * SECONDS_PER_DAY - i64::from(self.offset.unwrap_or(0));
        let ticks = i128::from(seconds) * i128::from(per_second(unit));
        i64::try_from(ticks + i128::from(in_unit(self.time.unwrap_or(0), unit)?)).ok()
    }

    /// Reads only what starts like `2024-`.
    pub fn parse_iso(text: &[u8]) -> Option<Self> {
        Self::parse(text, DateSpelling::default()).filter(|_| text.get(4) == Some(&b'-'))
    }

    #[inline(always)]
    pub fn parse(text: &[u8], spelling: DateSpelling) -> Option<Self> {
        let (days, rest) = match *text {
            [a, b, c, d, b'-', e, f, b'-', g, h, ref rest @ ..] => {
                (days(pair(a, b)? * 100 + pair(c, d)?, pair(e, f)?, pair(g, h)?)?, rest)
            }
            _ => spelt_date(text, spelling)?,
        };
        let (time, rest) = match rest {
            [] => return Some(Self { days, time: None, offset: None }),
            [b',', b' ', rest @ ..] | [b'T' | b't' | b' ', rest @ ..] => clock(rest)?,
            _ => return None,
        };
        let offset = if rest.is_empty() { None } else { Some(offset(rest)?) };
        Some(Self { days, time: Some(time), offset })
    }
}

/// Nanoseconds since midnight of `HH:MM:SS`. Shorter forms may be scores or durations.
pub fn time_of_day(text: &[u8]) -> Option<i64> {
    let (time, rest) = clock(text)?;
    (rest.is_empty() && matches!(text, [_, _, b':', _, _, b':', ..])).then_some(time)
}

#[inline(always)]
fn pair(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| u32::from(tens * 10 + ones))
}

/// The value and length of up to nine leading digits, and what follows them.
fn digits(text: &[u8]) -> Option<(u32, usize, &[u8])> {
    let length = text.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
    let value = text[..length].iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
    (length > 0).then(|| (value, length, &text[length..]))
}

#[inline(always)]
fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    const LENGTH: [u32; 12] = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    const BEFORE: [u32; 12] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
    let index = month.wrapping_sub(1) as usize;
    let is_leap = || year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    if year == 0 || day.wrapping_sub(1) >= *LENGTH.get(index)? || ((month, day) == (2, 29) && !is_leap()) {
        return None;
    }
    let leap_years = year - u32::from(month <= 2);
    let leap_days = leap_years / 4 - leap_years / 100 + leap_years / 400;
    Some(((year - 1) * 365 + leap_days + BEFORE[index] + day - 1).cast_signed() - 719_162)
}

/// Year, month and day, for any number of days since 1970.
pub fn civil(days: i64) -> (i64, u32, u32) {
    // Counts 400-year eras from March of year 0, so that a leap day ends its year.
    let (era, day) = ((days + 719_468).div_euclid(146_097), (days + 719_468).rem_euclid(146_097) as u32);
    let year = (day - day / 1_460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let since_march = (5 * day + 2) / 153;
    let month = if since_march < 10 { since_march + 3 } else { since_march - 9 };
    (era * 400 + i64::from(year) + i64::from(month <= 2), month, day - (153 * since_march + 2) / 5 + 1)
}

fn month_name(text: &[u8]) -> Option<(u32, &[u8])> {
    let (word, rest) = text.split_at(text.iter().take(10).take_while(|byte| byte.is_ascii_alphabetic()).count());
    let is_word = |name: &str| word.eq_ignore_ascii_case(name.as_bytes());
    MONTHS.iter().zip(1..).find(|(name, _)| is_word(name) || is_word(&name[..3])).map(|(_, month)| (month, rest))
}

fn spelt_date(text: &[u8], spelling: DateSpelling) -> Option<(i32, &[u8])> {
    if let [sign @ (b'+' | b'-'), rest @ ..] = text {
        // ISO 8601 gives a sign to years beyond 1 to 9999. The calendar repeats every 400 years.
        let (year, 4..=7, &[b'-', a, b, b'-', c, d, ref rest @ ..]) = digits(rest)? else { return None };
        let year = if *sign == b'-' { -i64::from(year) } else { year.into() };
        let within_cycle = i64::from(days(year.rem_euclid(400) as u32 + 400, pair(a, b)?, pair(c, d)?)?);
        return Some(((within_cycle + (year.div_euclid(400) - 1) * 146_097).try_into().ok()?, rest));
    }
    if let Some((month, rest)) = month_name(text) {
        let (day, _, rest) = digits(rest.strip_prefix(b" ")?)?;
        let (year, 4, rest) = digits(rest.strip_prefix(b",").unwrap_or(rest).strip_prefix(b" ")?)? else { return None };
        return Some((days(year, month, day)?, rest));
    }
    let (first, first_length, [separator @ (b'/' | b'.' | b'-' | b' '), rest @ ..]) = digits(text)? else {
        return None;
    };
    let named = month_name(rest);
    let (second, second_length, rest) = match named {
        Some((month, rest)) => (month, 2, rest),
        None => digits(rest).filter(|(_, length, _)| *length <= 2 && *separator != b' ')?,
    };
    let (third, third_length, rest) = digits(rest.strip_prefix(&[*separator])?)?;
    // Without its leading zeros, a dotted date is more likely a version number.
    let unlike_version = *separator == b'/' || (first_length.min(second_length).min(third_length) >= 2);
    let year = match (first_length, third_length) {
        (4, 1 | 2) if unlike_version => return Some((days(first, second, third)?, rest)),
        (1 | 2, 4) => third,
        (1 | 2, 2) if spelling.short_years && unlike_version => third + if third < 69 { 2000 } else { 1900 },
        _ => return None,
    };
    let (month, day) = match spelling.order {
        _ if named.is_some() || first == second => (second, first),
        Some(DateOrder::Dmy) => (second, first),
        Some(DateOrder::Mdy) => (first, second),
        None => return None,
    };
    Some((days(year, month, day)?, rest))
}

#[inline(always)]
fn clock(text: &[u8]) -> Option<(i64, &[u8])> {
    let (mut hour, minute, rest) = match *text {
        [a, b, b':', c, d, ref rest @ ..] => (pair(a, b)?, pair(c, d)?, rest),
        [b, b':', c, d, ref rest @ ..] => (pair(b'0', b)?, pair(c, d)?, rest),
        _ => return None,
    };
    let (second, nanos, mut rest) = match *rest {
        [b':', a, b, b'.', ref rest @ ..] => {
            let (fraction, length, rest) = digits(rest)?;
            (pair(a, b)?, fraction * 10u32.pow(9 - length as u32), rest)
        }
        [b':', a, b, ref rest @ ..] => (pair(a, b)?, 0, rest),
        _ => (0, 0, rest),
    };
    if let [b' ', half @ (b'A' | b'P' | b'a' | b'p'), b'M' | b'm', after @ ..] = rest {
        hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + 12 * u32::from(half | 0x20 == b'p');
        rest = after;
    }
    let seconds = i64::from(hour * 3600 + minute * 60 + second);
    (hour < 24 && minute < 60 && second < 60).then_some((seconds * NANOS_PER_SECOND + i64::from(nanos), rest))
}

fn offset(text: &[u8]) -> Option<i32> {
    let (sign, hours, minutes) = match *text.strip_prefix(b" ").unwrap_or(text) {
        [b'Z' | b'z'] | [b'U', b'T', b'C'] => return Some(0),
        [sign @ (b'+' | b'-'), a, b] => (sign, pair(a, b)?, 0),
        [sign @ (b'+' | b'-'), a, b, c, d] | [sign @ (b'+' | b'-'), a, b, b':', c, d] => {
            (sign, pair(a, b)?, pair(c, d)?)
        }
        _ => return None,
    };
    let seconds = (hours * 3600 + minutes * 60).cast_signed();
    (hours < 24 && minutes < 60).then_some(if sign == b'-' { -seconds } else { seconds })
}

/// What a column's dates and times need of its type.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct MomentEvidence {
    dates: bool,
    local: bool,
    zoned: bool,
    /// Whether any offset is not that of UTC.
    pub offsets: bool,
    nanos: bool,
    beyond_nanos: bool,
}

impl MomentEvidence {
    pub fn observe(&mut self, moment: Moment) {
        self.dates |= moment.time.is_none();
        self.local |= moment.time.is_some() && moment.offset.is_none();
        self.zoned |= moment.offset.is_some();
        self.offsets |= moment.offset.is_some_and(|offset| offset != 0);
        self.nanos |= moment.ticks(TimeUnit::Microsecond).is_none();
        self.beyond_nanos |= moment.ticks(TimeUnit::Nanosecond).is_none();
    }

    pub fn absorb(&mut self, other: &Self) {
        self.dates |= other.dates;
        self.local |= other.local;
        self.zoned |= other.zoned;
        self.offsets |= other.offsets;
        self.nanos |= other.nanos;
        self.beyond_nanos |= other.beyond_nanos;
    }

    /// `None` for a mixture, to which any one type would add a time or a zone.
    pub fn data_type(&self) -> Option<DataType> {
        let unit = if self.nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        match (self.dates, self.local, self.zoned) {
            _ if self.nanos && self.beyond_nanos => None,
            (true, false, false) => Some(DataType::Date32),
            (false, local, zoned) if local != zoned => Some(timestamp(unit, zoned)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str, order: Option<DateOrder>) -> Option<Moment> {
        Moment::parse(text.as_bytes(), DateSpelling { order, short_years: false })
    }

    #[test]
    fn the_calendar_agrees_with_arrows() {
        for day in (-719_162..2_932_897).step_by(37) {
            let date = arrow_array::temporal_conversions::date32_to_datetime(day).unwrap().date().to_string();
            assert_eq!(parsed(&date, None).unwrap().days, day);
            let (year, month, day) = civil(day.into());
            assert_eq!(format!("{year:04}-{month:02}-{day:02}"), date);
        }
    }

    #[test]
    fn reads_the_spellings_that_people_use() {
        let iso = parsed("2024-12-25T13:05:00", None);
        for text in ["25.12.2024 13:05", "2024/12/25 13:05:00.000", "25 Dec 2024 1:05 PM", "December 25, 2024, 13:05"] {
            assert_eq!(parsed(text, Some(DateOrder::Dmy)), iso, "{text}");
        }
    }

    #[test]
    fn refuses_what_is_impossible_or_ambiguous() {
        for text in ["2023-02-29", "0000-01-01", "03/04/2024", "2024.1.2", "2024-01-01 24:00", "2024-01-01 10:00:60"] {
            assert_eq!(parsed(text, None), None, "{text}");
        }
    }
}
