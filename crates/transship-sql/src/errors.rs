//! DataFusion's errors, for people.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, SchemaError};
use datafusion::sql::sqlparser::parser::ParserError;
use transship_core::{Error, Kind, Place, Sql, excerpt, names};

/// Carries one of our errors through DataFusion.
pub fn carried(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

fn in_sql(line: u64, character: u64) -> Place {
    Place { character: Some(character), ..Place::line("the SQL", line) }
}

pub fn syntax(cause: ParserError) -> Error {
    let (ParserError::TokenizerError(text) | ParserError::ParserError(text)) = cause else {
        return crate::syntax::too_deep();
    };
    let (text, place) = text.rsplit_once(" at Line: ").unwrap_or((&text, ""));
    let place = place
        .split_once(", Column: ")
        .and_then(|(line, column)| Some(in_sql(line.parse().ok()?, column.parse().ok()?)));
    let text = text.replace("Expected:", "expected").replace("found: EOF", "found the end").replace("found:", "found");
    Error::usage(format!("the SQL is not valid: {text}")).at(place.unwrap_or_default())
}

/// Finds the row at fault in a batch that failed, by trying ever closer beginnings of it.
pub fn first_failing_row(rows: &RecordBatch, passes: impl Fn(RecordBatch) -> bool) -> usize {
    let shorter: Vec<usize> = (1..rows.num_rows()).collect();
    shorter.partition_point(|length| passes(rows.slice(0, *length)))
}

/// Puts references back for the secrets that a message quotes, which may be escaped or cut.
pub fn without_secrets(error: Error, sql: &Sql) -> Error {
    let secrets =
        sql.values.iter().filter(|(reference, value)| reference.starts_with("${secret:") && !value.expose().is_empty());
    secrets.fold(error, |error, (reference, value)| {
        error.rewritten(|text| {
            text.replace(&excerpt(value.expose().as_bytes()), reference).replace(value.expose(), reference)
        })
    })
}

pub fn is_out_of_memory(cause: &DataFusionError) -> bool {
    matches!(cause.find_root(), DataFusionError::ResourcesExhausted(_))
}

fn ours(cause: &DataFusionError) -> Option<Error> {
    let first: &(dyn std::error::Error + 'static) = cause;
    let inner = |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref::<std::io::Error>() {
        Some(cause) => cause.get_ref()?.downcast_ref::<Error>().cloned(),
        None => cause.downcast_ref::<Error>().cloned(),
    };
    std::iter::successors(Some(first), |cause| cause.source()).find_map(inner)
}

/// An error in planning, where only the SQL can be at fault.
pub fn planning(cause: DataFusionError) -> Error {
    let cause = cause.iter().next().unwrap_or(&cause);
    let span = cause.diagnostic().and_then(|diagnostic| diagnostic.span);
    let place = span.map_or_else(Place::default, |span| in_sql(span.start.line, span.start.column));
    ours(cause).unwrap_or_else(|| describe(cause)).with_kind(Kind::Usage).at(place)
}

pub fn running(cause: DataFusionError) -> Error {
    ours(&cause).unwrap_or_else(|| describe(&cause))
}

fn describe(cause: &DataFusionError) -> Error {
    match cause.find_root() {
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::FieldNotFound { field, valid_fields } => {
                let mut known: Vec<String> = valid_fields
                    .iter()
                    .map(|known| if field.relation.is_some() { known.flat_name() } else { known.name.clone() })
                    .collect();
                let mut seen = std::collections::HashSet::new();
                known.retain(|name| seen.insert(name.clone()) && !name.ends_with(crate::ORIGIN_COLUMN));
                Error::usage(format!("the SQL names the column {:?}, which does not exist", field.flat_name()))
                    .hint(names::suggest(&field.flat_name(), &known))
                    .lacking(&field.name)
            }
            SchemaError::AmbiguousReference { field } => {
                Error::usage(format!("more than one table in the SQL has the column {:?}", field.name))
                    .hint(format!("put the table's name before it, as in `orders.{}`", field.name))
            }
            other => Error::usage(format!("the SQL cannot be run: {other}")),
        },
        DataFusionError::ArrowError(cause, _) => of_arrow(cause),
        DataFusionError::ResourcesExhausted(_) => transship_core::spread::short_of_memory(),
        DataFusionError::NotImplemented(what) => {
            Error::usage(format!("the SQL uses something that is not supported: {}", brief(what)))
        }
        DataFusionError::Plan(why) if let Some((_, call)) = why.split_once("given name and argument types '") => {
            Error::usage(format!(
                "the SQL calls {}, but the function takes other arguments",
                call.split('\'').next().unwrap_or(call)
            ))
            .hint("check their number, or give one another type with `cast(x as TYPE)`")
        }
        DataFusionError::Plan(why) if why.contains(crate::ORIGIN_COLUMN) && why.contains("GROUP BY") => {
            Error::usage("messages never end, so an aggregate would give a partial result")
                .hint("copy them in one step, and run this SQL on the copy")
        }
        DataFusionError::Plan(why)
            if let Some((_, column)) =
                why.split_once("olumn \"").filter(|_| why.contains("must appear in the GROUP BY")) =>
        {
            Error::usage(format!(
                "the SQL uses the column \"{}\" outside an aggregate, but it is not in GROUP BY",
                column.split('"').next().unwrap_or(column)
            ))
        }
        DataFusionError::Plan(why) => Error::usage(format!("the SQL cannot be run: {}", brief(why))),
        other => Error::data(format!("the SQL failed: {}", brief(&other.message()))),
    }
}

pub fn of_arrow(cause: &ArrowError) -> Error {
    match cause {
        ArrowError::DivideByZero => {
            Error::data("the SQL divides by zero").hint("`a / nullif(b, 0)` gives null instead")
        }
        ArrowError::ArithmeticOverflow(detail) => overflow(detail.trim_start_matches("Overflow happened on: ")),
        other => Error::data(format!("the SQL failed: {other}")),
    }
}

pub fn overflow(what: &str) -> Error {
    Error::data(format!("a number overflows in the SQL: {what}"))
        .hint("whole numbers have 64 bits and decimals 38 digits; cast to `decimal(38,0)` or `double` for more room")
}

/// Leaves out lists of signatures, dumps of syntax trees and pleas for bug reports.
fn brief(message: &str) -> String {
    const LONGEST: usize = 300;
    let ends = ["\n\tCandidate functions", "\nThis issue was likely caused"];
    let message = ends.iter().fold(message, |message, end| message.split(end).next().unwrap_or(message));
    let start = &message[..message.floor_char_boundary(LONGEST)];
    // Half a quoted value would not be recognised as a secret.
    let start = if start.len() < message.len() { start.split('"').next().unwrap_or(start) } else { start };
    start.trim().replace('\n', " ")
}
