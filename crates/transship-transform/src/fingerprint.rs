//! A 128-bit hash of what a row means: the same whichever types, column order and spellings it is stored in.
//!
//! Positions keep these hashes, so they must not change between releases.

use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};
use jiter::{Jiter, Peek};
use transship_core::{Result, limits, tag};
use transship_formats::json;
use transship_formats::value::number::Number;
use transship_formats::value::{self, Renderer, Style};
use twox_hash::XxHash3_128;

use crate::{Line, Ordinal};

/// Keeps apart what is hashed from the same bytes.
#[derive(Clone, Copy)]
enum Class {
    Text,
    Number,
    Moment,
    Object,
    List,
    Member,
}

fn hash(class: Class, bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot_with_seed(class as u64, bytes)
}

fn joined(class: Class, first: u128, second: u128) -> u128 {
    hash(class, [first, second].map(u128::to_le_bytes).as_flattened())
}

pub fn of_text(text: &[u8]) -> u128 {
    hash(Class::Text, text)
}

/// `1.50` is `1.5`, a moment is its instant, and `TRUE` is `true`.
fn of_meaning(text: &[u8]) -> u128 {
    if let Some(number) = Number::parse(text) {
        let scale = if number.whole_digits() > 38 { 38 - i64::from(number.whole_digits()) } else { number.scale() };
        let digits = number.scaled(scale).map(|digits| [digits, scale.into()].map(i128::to_le_bytes));
        return digits.map_or_else(|| of_text(text), |digits| hash(Class::Number, digits.as_flattened()));
    }
    match (Ordinal::parse(text).filter(|ordinal| ordinal.line == Line::Moments), value::boolean(text)) {
        (Some(moment), _) => hash(Class::Moment, &moment.value.to_le_bytes()),
        (_, Some(true)) => of_text(b"true"),
        (_, Some(false)) => of_text(b"false"),
        _ => of_text(text),
    }
}

/// Members count in any order, and a null one as absent. The inner `None` is a null; the outer says it is no JSON.
fn of_json(parser: &mut Jiter, peek: Peek, depth: usize) -> Option<Option<u128>> {
    let depth = depth.checked_sub(1)?;
    Some(Some(match peek {
        Peek::Null => return parser.known_null().ok().map(|()| None),
        Peek::True | Peek::False => of_text(if parser.known_bool(peek).ok()? { b"true" } else { b"false" }),
        Peek::String => of_text(parser.known_str().ok()?.as_bytes()),
        Peek::Array => {
            let (mut sum, mut next) = (0, parser.known_array().ok()?);
            while let Some(peek) = next {
                sum = joined(Class::List, sum, of_json(parser, peek, depth)?.unwrap_or(0));
                next = parser.array_step().ok()?;
            }
            joined(Class::List, sum, 0)
        }
        Peek::Object => {
            let name = |key: &str| of_text(key.as_bytes());
            let (mut sum, mut next) = (0u128, parser.known_object().ok()?.map(name));
            while let Some(key) = next {
                let peek = parser.peek().ok()?;
                sum = of_json(parser, peek, depth)?
                    .map_or(sum, |value| sum.wrapping_add(joined(Class::Member, key, value)));
                next = parser.next_key().ok()?.map(name);
            }
            joined(Class::Object, sum, 0)
        }
        _ => of_meaning(parser.next_number_bytes().ok()?),
    }))
}

/// One column's part in a fingerprint.
pub struct Term<'a> {
    /// Stands for the column on both sides of a comparison.
    pub name: &'a str,
    pub field: &'a Field,
    pub values: &'a ArrayRef,
    /// Whether text, and a JSON string, counts as the number, moment or JSON that it spells. Other types always do.
    pub reads_text: bool,
}

/// A row of nulls has the fingerprint 0.
pub fn of_rows<'a>(terms: impl IntoIterator<Item = Term<'a>>, rows: usize) -> Result<Vec<u128>> {
    let (mut sums, mut printed) = (vec![0u128; rows], Vec::new());
    for Term { name, field, values, reads_text } in terms {
        let (name, renderer) = (of_text(name.as_bytes()), Renderer::new(field, values, Style::Plain)?);
        let is_json = tag::is_json(field) || values.data_type().is_nested();
        let is_verbatim = (tag::is_plain_text(field) && !reads_text) || values.data_type() == &DataType::Binary;
        for (row, sum) in sums.iter_mut().enumerate() {
            let Some(text) = renderer.get(row, &mut printed) else { continue };
            let value = match text {
                _ if is_verbatim => Some(of_text(text)),
                [b'"', .., b'"'] if reads_text => Some(of_meaning(json::unquote(text, &mut Vec::new()))),
                [b'{' | b'[', ..] | b"null" => of_document(text),
                _ if is_json => of_document(text),
                _ => Some(of_meaning(text)),
            };
            *sum = value.map_or(*sum, |value| sum.wrapping_add(joined(Class::Member, name, value)));
        }
    }
    Ok(sums)
}

/// `None` for a JSON null.
pub fn of_document(text: &[u8]) -> Option<u128> {
    let mut parser = Jiter::new(text);
    let parsed = parser.peek().ok().and_then(|peek| of_json(&mut parser, peek, limits::NESTING));
    parsed.filter(|_| parser.finish().is_ok()).unwrap_or_else(|| Some(of_text(text)))
}

/// The sum of the values below one place, which `path` stands for. `None` says it is no JSON.
fn of_leaves(parser: &mut Jiter, peek: Peek, path: u128, depth: usize) -> Option<u128> {
    let (depth, mut sum) = (depth.checked_sub(1)?, 0u128);
    let leaf = |text: &[u8]| if text.is_empty() { 0 } else { joined(Class::Member, path, of_meaning(text)) };
    match peek {
        Peek::Null => parser.known_null().ok()?,
        Peek::True | Peek::False => sum = leaf(parser.known_bool(peek).ok()?.to_string().as_bytes()),
        Peek::String => sum = leaf(parser.known_str().ok()?.as_bytes()),
        Peek::Array => {
            let mut next = parser.known_array().ok()?;
            while let Some(peek) = next {
                sum = sum.wrapping_add(of_leaves(parser, peek, path, depth)?);
                next = parser.array_step().ok()?;
            }
        }
        Peek::Object => {
            // XML has `#text`, `@` and a prefix only where some row of the input needs them.
            let below = |key: &str| match key.rsplit(['@', ':']).next().unwrap_or(key) {
                "#text" => path,
                name => joined(Class::Object, path, of_text(name.as_bytes())),
            };
            let mut next = parser.known_object().ok()?.map(below);
            while let Some(place) = next {
                let peek = parser.peek().ok()?;
                sum = sum.wrapping_add(of_leaves(parser, peek, place, depth)?);
                next = parser.next_key().ok()?.map(below);
            }
        }
        _ => sum = leaf(parser.next_number_bytes().ok()?),
    }
    Some(sum)
}

/// Of a document's values and their names alone, whichever types, lists and empty members the rest of its input gives it.
pub fn of_values(text: &[u8]) -> u128 {
    let mut parser = Jiter::new(text);
    let sum = parser.peek().ok().and_then(|peek| of_leaves(&mut parser, peek, 0, limits::NESTING));
    sum.unwrap_or_else(|| of_text(text))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Float64Array, StringArray};

    use super::*;

    fn of(field: Field, values: impl Array + 'static, reads_text: bool) -> u128 {
        of_rows([Term { name: "x", field: &field, values: &(Arc::new(values) as ArrayRef), reads_text }], 1).unwrap()[0]
    }

    fn text(value: &str, reads_text: bool) -> u128 {
        of(tag::text("x"), StringArray::from(vec![value]), reads_text)
    }

    #[test]
    fn spelling_counts_only_in_verbatim_text() {
        let float = of(Field::new("x", DataType::Float64, true), Float64Array::from(vec![1.5]), false);
        assert_eq!(float, text("1.50", true));
        assert_ne!(text("1.5", false), text("1.50", false));
        assert_ne!(text("42", true), text("0042", true));
        assert_eq!(text("2031-01-01 01:00:00+01", true), text("2031-01-01", true));
    }

    #[test]
    fn json_members_count_in_any_order_and_items_in_theirs() {
        let json = |value: &str| of(tag::json("x"), StringArray::from(vec![value]), false);
        assert_eq!(json(r#"{"a":[1.0,null],"b":"\u0041"}"#), json(r#" {"b": "A", "c": null, "a": [1, null]}"#));
        let all = ["[1,2]", "[2,1]", "[[1],2]", r#"["1",2]"#, "[]", "{}", "null", "[null]"].map(json);
        assert_eq!(std::collections::HashSet::from(all).len(), all.len());
    }
}
