//! Paths to values within JSON.

use std::fmt::{self, Display};

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq)]
pub enum PathStep {
    Key(String),
    /// A negative one counts from the end.
    Index(isize),
    Each,
}

/// `$.a.b`, `$['a.b']`, `$.a[0]`, `$.a[-1]` or `$.a[*].b`. The `$.` may be left out. `/a/b` names keys.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct JsonPath {
    text: String,
    pub steps: Vec<PathStep>,
}

fn first_step(text: &str) -> Option<(PathStep, &str)> {
    if let Some(rest) = text.strip_prefix('.') {
        let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        return (!key.is_empty())
            .then(|| (if key == "*" { PathStep::Each } else { PathStep::Key(key.to_owned()) }, rest));
    }
    let (inner, rest) = text.strip_prefix('[')?.split_once(']')?;
    let quoted = ['\'', '"'].iter().find_map(|quote| inner.strip_prefix(*quote)?.strip_suffix(*quote));
    let step = match quoted {
        Some(key) => PathStep::Key(key.to_owned()),
        None if matches!(inner, "*" | "") => PathStep::Each,
        None => PathStep::Index(inner.parse().ok()?),
    };
    Some((step, rest))
}

impl TryFrom<String> for JsonPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if let Some(keys) = text.strip_prefix('/') {
            let step = |key: &str| match key {
                "*" => PathStep::Each,
                _ => PathStep::Key(key.replace("~1", "/").replace("~0", "~")),
            };
            let steps = keys.split_terminator('/').map(step).collect();
            return Ok(Self { text, steps });
        }
        let whole = match text.strip_prefix('$') {
            None if !text.starts_with(['.', '[']) => format!(".{text}"),
            rest => rest.unwrap_or(&text).to_owned(),
        };
        let (mut rest, mut steps) = (whole.as_str(), Vec::new());
        while !rest.is_empty() {
            let (step, after) =
                first_step(rest).ok_or("it takes a path such as $.data, $.items[*].node, $.data[-1].id or $['a.b']")?;
            steps.push(step);
            rest = after;
        }
        Ok(Self { text, steps })
    }
}

impl Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
