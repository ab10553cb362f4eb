//! The fields of a stream's JSON Schema.

use serde_json::{Map, Value};
use transship_transform::Paths;

const CHOICES: [&str; 3] = ["anyOf", "oneOf", "allOf"];

fn choices(schema: &Value) -> impl Iterator<Item = &Value> {
    CHOICES.into_iter().filter_map(|key| schema[key].as_array()).flatten()
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// Every field with its keys, also within objects and lists.
pub fn fields(schema: &Value) -> Vec<(Vec<&str>, &Value)> {
    let mut found = Vec::new();
    for (name, own) in properties(schema) {
        found.push((vec![name.as_str()], own));
        found.extend(fields(own).into_iter().map(|(path, inner)| ([vec![name.as_str()], path].concat(), inner)));
    }
    found.extend(choices(schema).chain(schema.get("items")).flat_map(fields));
    found
}

/// The fields that a catalog has breadcrumbs for.
pub fn selectable(schema: &Value) -> Vec<Vec<&str>> {
    let mut found = Vec::new();
    for (name, own) in properties(schema) {
        found.push(vec![name.as_str()]);
        found.extend(selectable(own).into_iter().map(|path| [vec![name.as_str()], path].concat()));
    }
    found
}

/// Such as `integer`, `string (date-time)` or `array of string`. Whether it may be null is no part of it.
pub fn type_name(schema: &Value) -> String {
    let own = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let describe = |name: &str| match (name, schema["format"].as_str()) {
        ("array", _) => format!("array of {}", type_name(&schema["items"])),
        ("string", Some(format)) => format!("string ({format})"),
        _ => name.to_owned(),
    };
    let own = own.iter().filter_map(Value::as_str).filter(|name| *name != "null").map(describe);
    let mut names: Vec<String> = own.chain(choices(schema).map(type_name).filter(|name| name != "any")).collect();
    names.sort();
    names.dedup();
    if names.is_empty() { "any".to_owned() } else { names.join(" or ") }
}

fn may_hold_fields(schema: &Value) -> bool {
    let name = type_name(schema);
    name.contains("object") || name.contains("any")
}

/// Whether a field stays, or something within it may.
fn may_stay(own: &Value, paths: &Paths, path: &[&str]) -> bool {
    let inner = fields(own);
    let is_open = inner.is_empty() && may_hold_fields(own);
    paths.keeps(path)
        || (is_open && paths.may_keep_within(path))
        || inner.iter().any(|(rest, _)| paths.keeps(&[path, rest].concat()))
}

/// `path` is one of [`selectable`].
pub fn may_keep(schema: &Value, paths: &Paths, path: &[&str]) -> bool {
    may_stay(path.iter().fold(schema, |schema, name| &schema["properties"][name]), paths, path)
}

/// Takes out the fields that are not selected.
pub fn prune(schema: &mut Value, paths: &Paths) {
    prune_at(schema, paths, &[]);
}

fn prune_at(schema: &mut Value, paths: &Paths, path: &[&str]) {
    for (key, inner) in schema.as_object_mut().into_iter().flat_map(Map::iter_mut) {
        match (key.as_str(), inner) {
            ("properties", Value::Object(properties)) => properties.retain(|name, own| {
                let path = [path, &[name]].concat();
                let stays = may_stay(own, paths, &path);
                prune_at(own, paths, &path);
                stays
            }),
            ("items", items) => prune_at(items, paths, path),
            (key, Value::Array(all)) if CHOICES.contains(&key) => {
                all.iter_mut().for_each(|one| prune_at(one, paths, path))
            }
            _ => {}
        }
    }
}
