//! Tests that leave out only rows which fail the engine's conditions, in a form that an index can serve.
//!
//! Any column can hold any value. Numbers sort before text and text before blobs, and a test keeps all the values
//! of the classes that its bound says nothing about.

use rusqlite::{Connection, params_from_iter};
use transship_core::Bound;

use super::query::Rows;
use crate::sql::filter::{self, End, NANOS_PER_DAY, Range};

const SECOND: i128 = 1_000_000_000;

/// A row passes if it meets any one of the `arms`.
fn any(name: &str, arms: Vec<String>, range: &Range) -> String {
    // On a column without nulls, a plain `is null` becomes a constant, which no index serves.
    let nulls = range.wants_nulls.then(|| all(name, ["is nullif(0, 0)"]));
    arms.into_iter().chain(nulls).map(|arm| format!("({arm})")).collect::<Vec<_>>().join(" or ")
}

/// The hint makes the planner look each arm up in an index.
fn all(name: &str, tests: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let each = |test: &str| format!("likelihood({name} {test}, 0.001)");
    tests.into_iter().map(|test| each(test.as_ref())).collect::<Vec<_>>().join(" and ")
}

fn numbers(name: &str, range: &Range) -> Option<String> {
    let near = |end: &End| match *end.bound {
        Bound::Number { digits, scale } => Some(end.near(digits, scale, 1e-14)),
        _ => None,
    };
    let inside: Vec<String> = range.ends.iter().filter_map(near).collect();
    (!inside.is_empty()).then(|| any(name, vec![all(name, inside), all(name, [">= ''"])], range))
}

fn texts(name: &str, range: &Range) -> Option<String> {
    // Text that looks like a number would be compared as one in a column of numbers.
    let is_plain = |text: &str| !text.contains('\0') && text.trim().parse::<f64>().is_err();
    let compare = |end: &End| match end.bound {
        Bound::Text(text) if is_plain(text) => Some(format!("{} {}", end.operator(), crate::sql::literal(text))),
        _ => None,
    };
    let inside: Vec<String> = range.ends.iter().filter_map(compare).collect();
    // Text that spells a number or a moment is of another kind, and starts with a sign or a digit.
    let others = if range.wants_others { "< ':'" } else { "< ''" };
    (!inside.is_empty()).then(|| any(name, vec![all(name, inside), all(name, [others]), all(name, [">= x''"])], range))
}

/// Only text that starts with its year sorts by time, and only roughly: it may have any offset and separator.
/// So the index passes over whole days, and SQLite's own reading of the time decides in the days around the bound.
fn after(name: &str, nanos: i128, range: &Range) -> Option<String> {
    let day = nanos.div_euclid(NANOS_PER_DAY);
    // From 2100 on, the range would take in `21 Dec 2024`.
    let (first, last) = (filter::iso_day(day - 1).filter(|day| day.as_str() < "2100")?, filter::iso_day(day + 2)?);
    let is_late = format!("unixepoch({name}) < {} is not true", nanos.div_euclid(SECOND) - 1);
    let year = &first[..4];
    let arms = vec![
        format!("{} and ({is_late})", all(name, [format!(">= '{first}'"), format!("< '{last}'")])),
        all(name, [format!(">= '{last}'")]),
        all(name, ["< '1900-'"]),
        all(name, [">= '1999-:'", "< '2000-'"]),
        all(name, [format!("> '{year} !'"), format!("< '{year}-'")]),
    ];
    Some(any(name, arms, range))
}

fn before(name: &str, nanos: i128) -> String {
    let is_iso = format!("{name} glob '[0-9][0-9][0-9][0-9]-*'");
    format!("(unixepoch({name}) > {} and {is_iso}) is not true", nanos.div_euclid(SECOND) + 1)
}

/// The tests for the column `name` of `rows`.
pub fn tests(database: &Connection, rows: &Rows, name: &str, range: &Range) -> Vec<String> {
    let holds = |query: &str| {
        let found = database.query_row(&format!("{} {query}", rows.with), params_from_iter(&rows.values), |_| Ok(()));
        found.is_ok()
    };
    let is_utf8 = holds("select 1 where cast('a' as blob) = x'61'");
    // Naming the collation keeps the planner from any index, so it is named only if the column has another.
    let is_binary = holds(&format!(
        "select 1 from (select {name} from {} where 0 union values ('a'), ('A'), ('a ')) limit 1 offset 2",
        rows.from
    ));
    let name = &if is_binary { name.to_owned() } else { format!("{name} collate binary") };
    let moments = range.ends.iter().filter_map(|end| match *end.bound {
        Bound::Moment(nanos) if end.is_lower => after(name, nanos, range).filter(|_| is_utf8),
        Bound::Moment(nanos) => Some(before(name, nanos)),
        _ => None,
    });
    moments.chain(numbers(name, range)).chain(texts(name, range).filter(|_| is_utf8)).collect()
}
