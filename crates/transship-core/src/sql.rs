//! SQL as a user wrote it. Its references become bound values, never text.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Secret;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "String")]
pub struct Sql {
    pub text: String,
    /// Each reference in `text`, such as `${var:x}`, with its value.
    pub values: Vec<(String, Secret)>,
}

impl From<String> for Sql {
    fn from(text: String) -> Self {
        Self { text, values: Vec::new() }
    }
}

impl JsonSchema for Sql {
    fn schema_name() -> Cow<'static, str> {
        "Sql".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        String::json_schema(generator)
    }
}

type Join = fn(&[String]) -> String;

impl Sql {
    /// The text with `placeholder(n)` for the nth reference, counted from 1, and the values to bind as text.
    ///
    /// A reference within a quoted text is joined to the rest with `||`. One in a comment or a quoted name stays.
    pub fn bound(&self, placeholder: impl Fn(usize) -> String) -> (String, Vec<&str>) {
        self.bound_joining(placeholder, |pieces| format!("({})", pieces.join(" || ")))
    }

    /// Like [`Self::bound`], for a database that joins texts in another way.
    pub fn bound_joining(&self, placeholder: impl Fn(usize) -> String, join: Join) -> (String, Vec<&str>) {
        let (mut text, mut values, mut rest) = (String::new(), Vec::new(), self.text.as_str());
        let mut bind = |at: &str| {
            let (reference, value) = self.values.iter().find(|(reference, _)| at.starts_with(reference))?;
            values.push(value.expose());
            Some((placeholder(values.len()), reference.len()))
        };
        while !rest.is_empty() {
            let (token, after) = rest.split_at(token_length(rest));
            rest = match (token.strip_prefix('\'').and_then(|open| open.strip_suffix('\'')), bind(rest)) {
                (_, Some((placeholder, length))) => {
                    text += &placeholder;
                    &rest[length..]
                }
                (Some(quoted), None) => {
                    text += &bind_within(quoted, &mut bind, join);
                    after
                }
                (None, None) => {
                    text += token;
                    after
                }
            };
        }
        (text, values)
    }
}

/// The length of the quoted text, quoted name, comment or single character that `text` starts with.
fn token_length(text: &str) -> usize {
    let enclosed = [("'", "'"), ("\"", "\""), ("--", "\n"), ("/*", "*/")];
    let Some((open, close)) = enclosed.into_iter().find(|(open, _)| text.starts_with(open)) else {
        return text.ceil_char_boundary(1);
    };
    let mut length = 0;
    // A doubled quote reads as a second text that follows at once.
    while length == 0 || (open == close && text[length..].starts_with(open)) {
        let start = length + open.len();
        length = text[start..].find(close).map_or(text.len(), |found| start + found + close.len());
    }
    length
}

fn bind_within(quoted: &str, bind: &mut impl FnMut(&str) -> Option<(String, usize)>, join: Join) -> String {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (at, _) in quoted.match_indices("${") {
        if let Some((placeholder, length)) = (at >= done).then(|| bind(&quoted[at..])).flatten() {
            pieces.extend((at > done).then(|| format!("'{}'", &quoted[done..at])));
            pieces.push(placeholder);
            done = at + length;
        }
    }
    pieces.extend((done < quoted.len() || pieces.is_empty()).then(|| format!("'{}'", &quoted[done..])));
    if pieces.len() > 1 { join(&pieces) } else { pieces.concat() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_become_placeholders_inside_and_outside_quotes() {
        let text =
            "select ${var:a}, '${var:a}', 'it''s ${var:a}%', '', \"${var:a}\" -- ${var:a}'\n, '${var:b}".to_owned();
        let sql = Sql { text, values: vec![("${var:a}".to_owned(), "x'".to_owned().into())] };
        let (text, values) = sql.bound(|number| format!("${number}"));
        assert_eq!(text, "select $1, $2, ('it''s ' || $3 || '%'), '', \"${var:a}\" -- ${var:a}'\n, '${var:b}");
        assert_eq!(values, ["x'"; 3]);
    }
}
