//! Tests that leave out only rows which fail the engine's conditions, in a form that an index can serve.

use transship_core::{Bound, Result, Wishes};

use super::catalog::Column;
use super::query::literal;
use super::session::Session;
use super::types::TypeName;
use crate::sql::filter::{self, End, Range};
use crate::sql::{quote, source};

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
    let (operator, number) = (end.operator(), |kind| end.compare(kind, 0, str::to_owned));
    Some(match (kind, end.bound) {
        (Kind::Integer, _) => number(source::Kind::Integer)?,
        (Kind::Numeric { .. }, _) => number(source::Kind::Decimal)?,
        (Kind::Float, _) => number(source::Kind::Float)?,
        (Kind::Moment { cast }, _) => end.compare(source::Kind::Moment, 6, |time| format!("'{time}+00'::{cast}"))?,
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
    let closed = closed.map_or(String::new(), |test| format!(" and {name} {test}"));
    range.test(name, |end| Some(comparison(kind, end)? + &closed), odd)
}
