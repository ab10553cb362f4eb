//! A user's SELECT as something to select from.
//!
//! COPY takes no parameters, so values become literals, which take their type from their place. Each ASCII character
//! of a value is written as an escape. So it could not act as SQL even where this module misread the text around it.

use std::sync::LazyLock;

use regex::Regex;
use transship_core::{Error, Kind, Result, Sql, names};

use super::catalog::{self, Column};
use super::session::Session;
use super::types;
use crate::sql;

fn escaped(value: &str) -> String {
    value.chars().map(|c| if c.is_ascii() { format!(r"\x{:02x}", c as u32) } else { c.into() }).collect()
}

pub fn literal(value: &str) -> String {
    format!("E'{}'", escaped(value))
}

/// The length of the comment, quoted text, name or single character that `text` starts with.
fn token_length(text: &str) -> usize {
    static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let texts = r#"[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|"[^"]*""#;
        let (first, next) = (r"[A-Za-z_[^\x00-\x7f]]", r"[0-9A-Za-z_[^\x00-\x7f]]");
        Regex::new(&format!(r"(?s)^(?:--[^\r\n]*|{texts}|\$(?:{first}{next}*)?\$|{first}{next}*|.)")).ok()
    });
    if text.starts_with("/*") {
        let (mut depth, mut at) = (1, 2);
        while depth > 0 && at < text.len() {
            (depth, at) = match text.as_bytes()[at..] {
                [b'/', b'*', ..] => (depth + 1, at + 2),
                [b'*', b'/', ..] => (depth - 1, at + 2),
                _ => (depth, at + 1),
            };
        }
        return at;
    }
    match TOKEN.as_ref().and_then(|token| token.find(text)).map_or(text, |found| found.as_str()) {
        tag if tag.len() > 1 && tag.starts_with('$') => {
            text[tag.len()..].find(tag).map_or(text.len(), |end| end + 2 * tag.len())
        }
        token => token.len(),
    }
}

/// What is between a token's quotes, and how to spell that in an `E'...'` literal.
type Quoted<'a> = (&'a str, fn(&str) -> String);

fn quoted_text(token: &str) -> Option<Quoted<'_>> {
    if let Some(rest) = token.strip_prefix('$') {
        let tag = &token[..rest.find('$')? + 2];
        return Some((token.strip_prefix(tag)?.strip_suffix(tag)?, escaped));
    }
    match token.strip_suffix('\'')?.split_once('\'')? {
        ("", inner) => Some((inner, |text| text.replace('\\', r"\\"))),
        ("e" | "E", inner) => Some((inner, str::to_owned)),
        _ => None,
    }
}

/// The statement with its values, and without its last semicolon.
fn statement(query: &Sql) -> Result<String> {
    let reference = |text: &str| query.values.iter().find(|(reference, _)| text.starts_with(reference));
    let fill = |(mut inner, spell): Quoted| {
        let mut filled = String::new();
        while let Some((at, (reference, value))) =
            inner.match_indices("${").find_map(|(at, _)| Some((at, reference(&inner[at..])?)))
        {
            filled += &(spell(&inner[..at]) + &escaped(value.expose()));
            inner = &inner[at + reference.len()..];
        }
        format!(" E'{filled}{}'", spell(inner))
    };
    let (mut statement, mut rest, mut has_ended) = (String::new(), query.text.as_str(), false);
    while !rest.is_empty() {
        let value = reference(rest);
        let token;
        (token, rest) = rest.split_at(value.map_or_else(|| token_length(rest), |(reference, _)| reference.len()));
        let has_reference = query.values.iter().any(|(reference, _)| token.contains(reference));
        match (value, quoted_text(token).filter(|_| has_reference)) {
            _ if token == ";" => has_ended = true,
            _ if token.trim().is_empty() || token.starts_with("--") || token.starts_with("/*") => statement += token,
            _ if has_ended => return Err(sql::not_a_select()),
            (Some((_, value)), _) => statement += &format!(" {} ", literal(value.expose())),
            (None, Some(quoted)) => statement += &fill(quoted),
            (None, None) => statement += token,
        }
    }
    Ok(statement)
}

/// What follows `from` to read the query's rows, and their columns.
pub fn describe(session: &Session, query: &Sql) -> Result<(String, Vec<Column>)> {
    let statement = statement(query)?;
    let wrong = |error: Error| {
        // A message that quotes a value must spell it plainly, so that a secret can be found in it and hidden.
        let values = || query.values.iter().map(|(_, value)| value.expose()).filter(|value| !value.is_empty());
        let plain = |text: &str| values().fold(text.to_owned(), |text, value| text.replace(&escaped(value), value));
        match error.kind() {
            Kind::System => error,
            _ => sql::wrong_query(error.message()).at(error.place().clone()).rewritten(plain),
        }
    };
    let prepared = session.wait(session.client.prepare(&statement)).map_err(wrong)?;
    let written: Vec<&str> = prepared.columns().iter().map(|column| column.name()).collect();
    if written.is_empty() {
        return Err(sql::not_a_select());
    }
    let plain = written.iter().map(|name| if *name == "?column?" { "" } else { name });
    let names = names::distinct(&plain.collect::<Vec<_>>(), str::to_owned);
    let names: Vec<String> = names.iter().map(|name| types::shorten(name)).collect();
    let from = format!("({statement}\n) as query ({})", sql::quoted(&names));
    session.execute(&format!("select from {from} limit 0")).map_err(|error| match error.kind() {
        // The statement itself is sound, so it is one that cannot stand in a FROM clause.
        Kind::Data if error.message().contains("syntax error") => sql::not_a_select(),
        _ => wrong(error),
    })?;
    let types = prepared.columns().iter().map(|column| (column.type_().oid(), column.type_modifier()));
    Ok((from, catalog::result_columns(session, names.into_iter().zip(types))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str) -> Result<String> {
        statement(&Sql { text: text.to_owned(), values: vec![("${v}".to_owned(), "'é".to_owned().into())] })
    }

    #[test]
    fn a_value_is_escaped_in_every_kind_of_text() {
        assert_eq!(
            filled(r#"${v},'\${v}''',e'\'${v}',$a$'${v}$a$,"${v};"/*/**/${v};*/; -- '"#).unwrap(),
            r#" E'\x27é' , E'\\\x27é''', E'\'\x27é', E'\x27\x27é',"${v};"/*/**/${v};*/ -- '"#
        );
        assert_eq!(filled("select 1; select 2").unwrap_err().kind(), Kind::Usage);
    }
}
