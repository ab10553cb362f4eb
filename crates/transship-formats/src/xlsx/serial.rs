//! Dates, times and durations as Excel keeps them: numbers of days, good to a millisecond.

use std::io::Write;

use super::cell::Kind;
use crate::value::moment::{NANOS_PER_SECOND, SECONDS_PER_DAY};
use crate::value::{print_clock, print_date};

const MILLIS_PER_DAY: i64 = SECONDS_PER_DAY * 1000;
const NANOS_PER_MILLI: i64 = NANOS_PER_SECOND / 1000;
/// The serial number of 1970-01-01 in each date system.
const EPOCH_1900: i64 = 25_569;
const EPOCH_1904: i64 = 24_107;
/// Excel counts a 29 February in 1900, which had none.
const FALSE_LEAP_DAY: i64 = 60;
/// 9999-12-31, in days since 1970.
const LAST_DAY: i64 = 2_932_896;

/// 0001-01-01 in the 1900 system. Excel shows no day before 1900, but other programs count back from 1899-12-30.
const FIRST_SERIAL: f64 = -693_593.0;

/// Whether the number format of a date shows a time of day.
pub fn shows_time(format: &str) -> bool {
    let mut letters = format.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '"' => drop(letters.find(|end| *end == '"')),
            '[' => drop(letters.find(|end| *end == ']')),
            '\\' | '_' | '*' => drop(letters.next()),
            'h' | 'H' | 's' | 'S' => return true,
            _ => {}
        }
    }
    false
}

fn millis(serial: f64) -> i64 {
    (serial * MILLIS_PER_DAY as f64).round() as i64
}

/// `None`, with nothing written, for a number that is no date. A time is never dropped because the format hides it.
pub fn print_moment(serial: f64, shows_time: bool, is_1904: bool, out: &mut Vec<u8>) -> Option<Kind> {
    let millis = (serial >= 0.0 || (!is_1904 && (FIRST_SERIAL..=-1.0).contains(&serial))).then(|| millis(serial))?;
    let (day, time) = (millis.div_euclid(MILLIS_PER_DAY), millis.rem_euclid(MILLIS_PER_DAY));
    let clock = |out: &mut Vec<u8>| print_clock(time / 1000, time % 1000 * NANOS_PER_MILLI, out);
    if day == 0 && (shows_time || !is_1904) {
        clock(out);
        return Some(Kind::Time);
    }
    let is_false = day == FALSE_LEAP_DAY && !is_1904;
    match day {
        _ if is_false => out.extend_from_slice(b"1900-02-29"),
        _ if is_1904 => print_date(Some(day - EPOCH_1904).filter(|day| *day <= LAST_DAY)?, out),
        0..FALSE_LEAP_DAY => print_date(day - EPOCH_1900 + 1, out),
        _ => print_date(Some(day - EPOCH_1900).filter(|day| *day <= LAST_DAY)?, out),
    }
    let mut kind = Kind::Date;
    if shows_time || time != 0 {
        out.push(b' ');
        clock(out);
        kind = Kind::Timestamp;
    }
    Some(if is_false { Kind::Text } else { kind })
}

/// As ISO 8601 text, in hours: `PT255H10M10S`.
pub fn print_duration(serial: f64, out: &mut Vec<u8>) -> Option<Kind> {
    let millis = (serial.abs() < 1e7).then(|| millis(serial))?;
    let (sign, length) = (if millis < 0 { "-" } else { "" }, millis.abs());
    let seconds = (length % 60_000) as f64 / 1000.0;
    write!(out, "{sign}PT{}H{}M{seconds}S", length / 3_600_000, length / 60_000 % 60).ok().map(|()| Kind::Text)
}

/// The serial number of a day since 1970, if any, and nanoseconds since midnight. `None` if Excel cannot hold them.
///
/// Spreadsheet programs disagree about the days before March 1900.
pub fn of(day: Option<i32>, nanos: i64) -> Option<f64> {
    let is_held = |day: &i64| *day <= LAST_DAY && day + EPOCH_1900 > FALSE_LEAP_DAY;
    let day = day.map_or(Some(0), |day| Some(i64::from(day)).filter(is_held).map(|day| day + EPOCH_1900))?;
    let millis = day * MILLIS_PER_DAY + nanos / NANOS_PER_MILLI;
    (nanos % NANOS_PER_MILLI == 0).then(|| millis as f64 / MILLIS_PER_DAY as f64)
}
