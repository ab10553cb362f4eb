//! The templates, and the functions and filters that all of them have.

use std::sync::LazyLock;

use indexmap::IndexMap;
use minijinja::filters::urlencode;
use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, Error, UndefinedBehavior, Value, context, escape_formatter};
use serde_json::value::RawValue;

use super::{Files, version};

pub static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut templates = Environment::new();
    templates
        .set_loader(|name: &str| Ok(Files::get(name).map(|file| String::from_utf8_lossy(&file.data).into_owned())));
    templates.set_undefined_behavior(UndefinedBehavior::Chainable);
    templates.set_formatter(|out, state, value| match value.is_none() {
        true => Ok(()),
        false => escape_formatter(out, state, value),
    });
    templates.add_function("link", link);
    templates.add_function("asset", asset);
    templates.add_filter("grouped", grouped);
    templates.add_filter("unpacked", unpacked);
    templates
});

/// `link("/environments", name, "runs", limit=5)`: the first part as it is, the others encoded, and then a query.
pub fn link(parts: Rest<ValueOrKwargs>) -> Result<String, Error> {
    let mut link = String::new();
    for (index, part) in parts.into_values().iter().enumerate() {
        match index {
            0 => link += &part.to_string(),
            _ if part.is_kwargs() => link += format!("?{}", urlencode(part)?).trim_end_matches('?'),
            _ => link += &format!("/{}", urlencode(part)?.replace('/', "%2F")),
        }
    }
    Ok(link)
}

/// An address that changes with the file, so that browsers may keep it.
fn asset(name: String) -> String {
    let name = format!("assets/{name}");
    format!("/{name}?{}", Files::get(&name).as_ref().map(version).unwrap_or_default())
}

/// Puts commas between a count's thousands.
fn grouped(count: Value) -> String {
    let Some(count) = count.as_i64() else { return String::new() };
    let mut text = count.to_string();
    for place in (1 + usize::from(count < 0)..text.len()).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    text
}

/// One level of a JSON text: its `kind`, and its `members`, `items` or `text`. No number is parsed, so none changes.
fn unpacked(json: Value) -> Value {
    let json = json.as_str().unwrap_or("null").trim();
    if let Ok(members) = serde_json::from_str::<IndexMap<String, &RawValue>>(json) {
        let members = Value::from_pairs(members.into_iter().map(|(name, raw)| (name, raw.get())));
        context! { kind => "object", text => json, members => members }
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
        context! { kind => "list", text => json, items => items.iter().map(|raw| raw.get()).collect::<Value>() }
    } else if let Ok(text) = serde_json::from_str::<String>(json) {
        context! { kind => "text", text => text }
    } else {
        context! { kind => if json == "null" { "null" } else { "plain" }, text => json }
    }
}
