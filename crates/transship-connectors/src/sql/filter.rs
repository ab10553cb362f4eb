//! The engine's conditions as ranges of values, from which each database makes a WHERE clause.

use std::cmp::Ordering::{Equal, Greater, Less};

use transship_core::{Bound, ColumnType, Condition, Wishes, names};
use transship_formats::value::moment::{self, NANOS_PER_SECOND, SECONDS_PER_DAY};

use super::source::Kind;

/// What is asked of one column.
pub struct Range<'a> {
    pub ends: Vec<End<'a>>,
    pub wants_nulls: bool,
    /// Whether values of another kind than the bounds are wanted.
    pub wants_others: bool,
}

pub struct End<'a> {
    pub bound: &'a Bound,
    pub is_lower: bool,
    pub is_strict: bool,
    /// Whether the bound is the only value that is wanted.
    pub is_point: bool,
}

impl End<'_> {
    pub fn operator(&self) -> String {
        format!("{}{}", if self.is_lower { ">" } else { "<" }, if self.is_strict { "" } else { "=" })
    }

    /// `value` in whole steps, rounded so that the range does not shrink.
    pub fn in_steps(&self, value: i128, step: i128) -> i128 {
        let is_rounded_up = !self.is_lower && value.rem_euclid(step) > 0;
        if is_rounded_up { value.div_euclid(step) + 1 } else { value.div_euclid(step) }
    }

    /// The comparison for a column of this kind. `moment` spells a time such as `2024-01-31 08:00:00`, with `decimals`.
    pub fn compare(&self, kind: Kind, decimals: u32, moment: impl Fn(&str) -> String) -> Option<String> {
        let operator = self.operator();
        Some(match (kind, self.bound) {
            (Kind::Integer, &Bound::Number { digits, scale }) => {
                format!("{operator} {}", self.in_steps(digits, 10i128.checked_pow(scale.into())?))
            }
            // Without an exponent, which would make it a float.
            (Kind::Decimal, &Bound::Number { digits, scale }) => {
                let (unit, sign) = (10u128.checked_pow(scale.into())?, if digits < 0 { "-" } else { "" });
                let (whole, fraction) = (digits.unsigned_abs() / unit, digits.unsigned_abs() % unit);
                format!("{operator} {sign}{whole}.{fraction:0width$}", width = scale.into())
            }
            (Kind::Float, &Bound::Number { digits, scale }) => self.near(digits, scale, 1e-6),
            (Kind::Moment | Kind::Instant, &Bound::Moment(nanos)) => {
                let per_second = 10i128.pow(decimals);
                let ticks = self.in_steps(nanos, i128::from(NANOS_PER_SECOND) / per_second);
                let (seconds, per_day) = (ticks.div_euclid(per_second), i128::from(SECONDS_PER_DAY));
                let (day, seconds) = (iso_day(seconds.div_euclid(per_day))?, seconds.rem_euclid(per_day));
                let time = format!("{day} {:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
                let fraction = format!(".{:0width$}", ticks.rem_euclid(per_second), width = decimals as usize);
                format!("{operator} {}", moment(&if decimals == 0 { time } else { time + &fraction }))
            }
            _ => return None,
        })
    }

    /// A comparison with a float, loosened by the `error` with which floats may stand for decimals.
    pub fn near(&self, digits: i128, scale: u8, error: f64) -> String {
        let value = digits as f64 / 10f64.powi(scale.into());
        let margin = value.abs() * error + 1e-40;
        format!("{} {:e}", self.operator(), if self.is_lower { value - margin } else { value + margin })
    }
}

impl Range<'_> {
    /// A test that `name` is within the ends that `compare` can spell, passes one of the `others`, or is a wanted null.
    pub fn test(&self, name: &str, compare: impl Fn(&End) -> Option<String>, others: &[&str]) -> Option<String> {
        let inside: Vec<String> = self.ends.iter().filter_map(compare).map(|test| format!("{name} {test}")).collect();
        let others = others.iter().chain(self.wants_nulls.then_some(&"is null")).map(|test| format!("{name} {test}"));
        (!inside.is_empty()).then(|| [inside.join(" and ")].into_iter().chain(others).collect::<Vec<_>>().join(" or "))
    }
}

fn ends(condition: &Condition) -> impl Iterator<Item = End<'_>> {
    let Condition { wanted, bound, .. } = condition;
    let (is_strict, is_point) = (!wanted.contains(&Equal), *wanted == [Equal]);
    let sides = [(Less, true), (Greater, false)].into_iter().filter(|(beyond, _)| !wanted.contains(beyond));
    sides.map(move |(_, is_lower)| End { bound, is_lower, is_strict, is_point })
}

/// The place of each of `columns` that has a range, and that range.
pub fn ranges<'a>(wishes: &'a Wishes, columns: &[impl AsRef<str>]) -> Vec<(usize, Range<'a>)> {
    let places: Vec<_> = wishes.conditions.iter().map(|each| names::line_up(&[&each.column], columns)[0]).collect();
    let range = |(index, declared): (usize, Option<ColumnType>)| {
        let conditions = || wishes.conditions.iter().zip(&places).filter(|(_, place)| **place == Some(index));
        let ends: Vec<End> = conditions().flat_map(|(condition, _)| ends(condition)).collect();
        let wants_nulls = conditions().all(|(condition, _)| condition.or_unknown);
        let wants_others = conditions().any(|(condition, _)| condition.or_unknown);
        // These casts can change how values compare.
        let is_recast = matches!(declared, Some(ColumnType::Float | ColumnType::Text | ColumnType::Json));
        (!ends.is_empty() && !is_recast).then_some((index, Range { ends, wants_nulls, wants_others }))
    };
    wishes.declared_types(columns).into_iter().enumerate().filter_map(range).collect()
}

pub const NANOS_PER_DAY: i128 = (SECONDS_PER_DAY * NANOS_PER_SECOND) as i128;

/// A day counted from 1970 as `2024-01-31`, if its year has four digits.
pub fn iso_day(days: i128) -> Option<String> {
    let (year, month, day) = moment::civil(i32::try_from(days).ok()?.into());
    (1..=9999).contains(&year).then(|| format!("{year:04}-{month:02}-{day:02}"))
}

/// `where` and all the tests, or nothing.
pub fn clause<'a>(tests: impl IntoIterator<Item = &'a String>) -> String {
    let tests: Vec<String> = tests.into_iter().map(|test| format!("({test})")).collect();
    if tests.is_empty() { String::new() } else { format!("where {}", tests.join(" and ")) }
}
