//! A `query`: a filter or a pipeline, in Extended JSON or as the shell takes it.

use arrow_schema::TimeUnit;
use mongodb::bson::{Bson, Document, doc};
use regex::{Captures, Regex};
use serde_json::{Value, json};
use transship_core::{Error, Result, Sql};
use transship_formats::value::moment::Moment;

const CALL: &str = r#"(?s)^(?:db\.)?([^{\[(]+?)\.(find|aggregate)\((.*)\)\s*;?$"#;
const TEXT: &str = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\$\{[^}]*\}"#;
const REFERENCE: &str = r"\$\{[^}]*\}";

fn wrong(message: impl std::fmt::Display) -> Error {
    Error::usage(message)
        .hint(
            r#"write a filter, such as {"status": "open"}, or a pipeline, such as [{"$match": ...}, {"$group": ...}]"#,
        )
        .hint("to use SQL on MongoDB, give it as `sql`")
}

/// The text of a string or of a reference, with the references' values in it.
fn text_of(token: &str, query: &Sql) -> Result<String> {
    let text = match token.strip_prefix('\'').and_then(|open| open.strip_suffix('\'')) {
        Some(inner) => serde_json::from_str(&format!("\"{}\"", inner.replace(r"\'", "'").replace('"', "\\\""))),
        None if token.starts_with('"') => serde_json::from_str(token),
        None => Ok(token.to_owned()),
    };
    let text: String = text.map_err(|_| wrong("the `query` has a text with an unknown escape"))?;
    let value = |found: &Captures| {
        let known = query.values.iter().find(|(reference, _)| *reference == found[0]);
        known.map_or(&found[0], |(_, value)| value.expose()).to_owned()
    };
    let filled = Regex::new(REFERENCE).map_err(Error::system)?.replace_all(&text, value).into_owned();
    match text.starts_with("${") && filled.starts_with('$') {
        true => {
            Err(Error::usage("a value in the `query` starts with $, and so would be taken for a field or operator"))
        }
        false => Ok(filled),
    }
}

/// A string, a reference, a bare name or a call such as `ObjectId("...")`, as JSON.
fn token_as_json(token: &Captures, query: &Sql) -> Result<String> {
    if let Some(name) = token.name("name") {
        return Ok(format!("{}:", json!(name.as_str())));
    }
    let Some(kind) = token.name("kind") else {
        let text = text_of(&token[0], query)?;
        let is_scalar = serde_json::from_str::<Value>(&text).is_ok_and(|value| value.is_number() || value.is_boolean());
        return Ok(if token[0].starts_with('$') && is_scalar { text } else { json!(text).to_string() });
    };
    let text = text_of(&token["argument"], query)?;
    let wrapped = match kind.as_str() {
        "ObjectId" => json!({ "$oid": text }),
        "UUID" => json!({ "$uuid": text }),
        "NumberLong" => json!({ "$numberLong": text }),
        "NumberDecimal" => json!({ "$numberDecimal": text }),
        _ => {
            let millis = Moment::parse_iso(text.as_bytes()).and_then(|moment| moment.ticks(TimeUnit::Millisecond));
            let millis = millis.ok_or_else(|| wrong("a date in the `query` is not like 2031-01-31T08:00:00Z"))?;
            json!({ "$date": { "$numberLong": millis.to_string() } })
        }
    };
    Ok(wrapped.to_string())
}

/// Values with commas between them.
fn values(text: &str, query: &Sql) -> Result<Vec<Bson>> {
    let kinds = "ObjectId|UUID|NumberLong|NumberDecimal|ISODate|Date";
    let tokens =
        format!(r"(?:new\s+)?(?<kind>{kinds})\(\s*(?<argument>{TEXT}|-?[\d.]+)\s*\)|{TEXT}|(?<name>[\w$.]+)\s*:");
    let (mut json, mut end) = ("[".to_owned(), 0);
    for token in Regex::new(&tokens).map_err(Error::system)?.captures_iter(text) {
        let range = token.get_match().range();
        json.extend([&text[end..range.start], &token_as_json(&token, query)?]);
        end = range.end;
    }
    serde_json::from_str(&format!("{json}{}]", &text[end..])).map_err(|cause| {
        // Any other cause may quote a secret.
        let cause =
            if cause.is_data() && !query.values.is_empty() { "a value is wrong".into() } else { cause.to_string() };
        wrong(format!("the `query` is not understood: {}", cause.split(" at line").next().unwrap_or_default()))
    })
}

/// The collection, if the query names one, and the pipeline.
pub fn parse(query: &Sql) -> Result<(Option<String>, Vec<Document>)> {
    let text = query.text.trim();
    let call = Regex::new(CALL).map_err(Error::system)?.captures(text);
    let neither = || wrong("the `query` is neither a filter nor a pipeline");
    let pipeline = match &values(call.as_ref().map_or(text, |call| &call[3]), query)?[..] {
        [] => Vec::new(),
        [Bson::Document(filter)] => vec![doc! { "$match": filter }],
        [Bson::Document(filter), Bson::Document(fields)] => {
            vec![doc! { "$match": filter }, doc! { "$project": fields }]
        }
        [Bson::Array(stages)] => {
            stages.iter().map(|stage| stage.as_document().cloned().ok_or_else(neither)).collect::<Result<_>>()?
        }
        _ => return Err(neither()),
    };
    if pipeline.iter().any(|stage| stage.contains_key("$out") || stage.contains_key("$merge")) {
        return Err(Error::usage("a `query` only reads, so it cannot have $out or $merge").hint("leave that stage out"));
    }
    Ok((call.map(|call| call[1].to_owned()), pipeline))
}
