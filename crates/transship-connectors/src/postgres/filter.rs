//! Tests that leave out only rows which fail the engine's conditions, in a form that an index can serve.

use transship_core::{Bound, Result, Wishes};

use super::catalog::Column;
use super::query::literal;
use super::session::Session;
use super::types::TypeName;
use crate::sql::filter::{self, End, NANOS_PER_DAY, Range};
use crate::sql::quote;

/// The types that compare as the engine's do.
#[derive(Clone, Copy)]
enum Kind {
    Integer,
    Numeric { is_sized: bool },
    Float,
    Moment { cast: &'static str },
    Text { is_bytewise: bool },
}

/// One test for each column whose range can be put to the server.
pub fn tests(session: &Session, from: &str, columns: &[Column], wishes: &Wishes) -> Result<Vec<String>> {
    let (names, mut tests) = (Vec::from_iter(columns.iter().map(|column| &column.name)), Vec::new());
    for (index, range) in filter::ranges(wishes, &names) {
        let (name, type_name) = (quote(names[index]), TypeName::parse(&columns[index].type_name));
        let kind = match type_name.base.as_str() {
            _ if type_name.is_array => continue,
            "smallint" | "integer" | "bigint" => Kind::Integer,
            "numeric" => Kind::Numeric { is_sized: !type_name.sizes.is_empty() },
            "real" | "double precision" => Kind::Float,
            "date" | "timestamp without time zone" => Kind::Moment { cast: "timestamp" },
            "timestamp with time zone" => Kind::Moment { cast: "timestamptz" },
            "text" | "character varying" => match text_kind(session, from, &name)? {
                Some(kind) => kind,
                None => continue,
            },
            _ => continue,
        };
        tests.extend(test(&name, kind, &range));
    }
    Ok(tests)
}

/// `None` if the server's bytes are not those of UTF-8.
fn text_kind(session: &Session, from: &str, name: &str) -> Result<Option<Kind>> {
    let query = format!(
        r#"select collation_name in ('"C"', '"POSIX"', 'ucs_basic') or (collation_name = '"default"'
            and datcollate in ('C', 'POSIX') and coalesce(to_jsonb(own) ->> 'datlocprovider', 'c') = 'c')
        from pg_database own, coalesce(pg_collation_for((select {name} from {from} limit 0)), '') as collation_name
        where datname = current_database() and getdatabaseencoding() = 'UTF8'"#
    );
    Ok(session.column(&query, &[])?.pop().map(|is_bytewise| Kind::Text { is_bytewise }))
}

fn comparison(kind: Kind, end: &End) -> Option<String> {
    let operator = end.operator();
    Some(match (kind, end.bound) {
        (Kind::Integer, &Bound::Number { digits, scale }) => {
            format!("{operator} {}", end.in_steps(digits, 10i128.checked_pow(scale.into())?))
        }
        (Kind::Numeric { .. }, Bound::Number { digits, scale }) => format!("{operator} {digits}e-{scale}"),
        (Kind::Float, &Bound::Number { digits, scale }) => end.near(digits, scale, 1e-6),
        (Kind::Moment { cast }, &Bound::Moment(nanos)) => {
            let (micros, per_day) = (end.in_steps(nanos, 1000), NANOS_PER_DAY / 1000);
            let (day, micros) = (filter::iso_day(micros.div_euclid(per_day))?, micros.rem_euclid(per_day));
            let seconds = micros / 1_000_000;
            let time = format!("{}:{}:{}.{:06}", seconds / 3600, seconds / 60 % 60, seconds % 60, micros % 1_000_000);
            format!("{operator} '{day} {time}+00'::{cast}")
        }
        (Kind::Text { .. }, Bound::Text(text)) if text.contains('\0') => return None,
        // Equal bytes are equal in every collation.
        (Kind::Text { .. }, Bound::Text(text)) if end.is_point => format!("= {}", literal(text)),
        (Kind::Text { is_bytewise }, Bound::Text(text)) => {
            format!("{}{operator} {}", if is_bytewise { "" } else { "collate \"C\" " }, literal(text))
        }
        _ => return None,
    })
}

fn test(name: &str, kind: Kind, range: &Range) -> Option<String> {
    let mut inside: Vec<String> = range.ends.iter().filter_map(|end| comparison(kind, end)).collect();
    if inside.is_empty() {
        return None;
    }
    // Without statistics the planner takes a closed range for narrow, and an open one for a third of the table.
    // The values that Arrow lacks are always kept, since the engine may see them as text.
    let (closed, odd): (_, &[&str]) = match kind {
        Kind::Integer => (Some("between -9223372036854775808 and 9223372036854775807"), &[]),
        Kind::Numeric { is_sized: true } => (Some("<= 'NaN'"), &["= 'NaN'"]),
        Kind::Numeric { is_sized: false } => (Some("<= 'NaN'"), &["< -1e300", "between 1e300 and 'NaN'"]),
        Kind::Float => (Some("between '-Infinity' and 'NaN'"), &["in ('-Infinity', 'Infinity', 'NaN')"]),
        Kind::Moment { .. } => (
            Some("between '-infinity' and 'infinity'"),
            &["between '-infinity' and '0001-01-01'", "between '10000-01-01' and 'infinity'"],
        ),
        // Text that spells a number or a moment is of another kind.
        Kind::Text { .. } if range.wants_others => (None, &["~ '^[-+0-9]'"]),
        Kind::Text { .. } => (None, &[]),
    };
    inside.extend(closed.map(str::to_owned));
    let inside = inside.iter().map(|test| format!("{name} {test}")).collect::<Vec<_>>().join(" and ");
    let others = odd.iter().chain(range.wants_nulls.then_some(&"is null")).map(|test| format!("{name} {test}"));
    Some([inside].into_iter().chain(others).collect::<Vec<_>>().join(" or "))
}
