//! Turns a stream's JSON Schema into hints. They order and type the columns, but the records have the last word.

use serde_json::Value;

use crate::json::shape::{Hint, Members, Shape};

pub fn members(schema: &Value) -> Members {
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(|(name, schema)| (name.as_bytes().to_vec(), shape(schema))).collect()
}

fn shape(schema: &Value) -> Shape {
    let choices = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let mut types = Vec::new();
    for choice in choices.chain([schema]) {
        let names = choice["type"].as_array().map_or(std::slice::from_ref(&choice["type"]), Vec::as_slice);
        types.extend(names.iter().filter_map(Value::as_str).filter(|name| *name != "null").map(|name| (name, choice)));
    }
    types.dedup_by_key(|(name, _)| *name);
    let [(name, schema)] = types[..] else {
        let is_decimal = types.iter().any(|(_, choice)| choice["format"] == "singer.decimal");
        return Shape::hinted(is_decimal.then_some(Hint::Decimal));
    };
    let mut shape = Shape::hinted(match (name, schema["format"].as_str()) {
        ("integer", _) => Some(Hint::Integer),
        ("string" | "number", Some("singer.decimal")) => Some(Hint::Decimal),
        ("number", _) => Some(Hint::Number),
        ("boolean", _) => Some(Hint::Boolean),
        ("string", Some("date-time")) => Some(Hint::Timestamp),
        ("string", Some("date")) => Some(Hint::Date),
        ("object" | "array", _) => Some(Hint::Json),
        _ => None,
    });
    shape.object = (name == "object").then(|| members(schema)).filter(|members| !members.is_empty());
    shape.list = (name == "array").then(|| Box::new(self::shape(&schema["items"])));
    shape
}
