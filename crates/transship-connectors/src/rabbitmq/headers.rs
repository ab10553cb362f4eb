//! A message's headers and properties, as they travel.

use std::collections::BTreeMap;

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use serde::Deserialize;
use serde_json::{Value, json};
use transship_core::{Envelope, Error, Result};

use crate::broker::{Headers, header_key, header_name, headers_of, text_of};

/// These are about one delivery, or would route copies to other queues.
const LEFT_BEHIND: [&str; 4] = ["x-delivery-count", "x-acquired-count", "CC", "BCC"];
/// They must fit one frame.
const MOST_BYTES: usize = 100_000;
const PERSISTENT: u8 = 2;

fn carried(value: &AMQPValue) -> Value {
    match value {
        AMQPValue::LongString(text) if let Ok(text) = str::from_utf8(text.as_bytes()) => text.into(),
        AMQPValue::Void => Value::Null,
        // As JSON numbers they could lose their last digit, and none is NaN.
        AMQPValue::Float(number) => json!({"Float": number.to_string()}),
        AMQPValue::Double(number) => json!({"Double": number.to_string()}),
        AMQPValue::FieldArray(items) => items.as_slice().iter().map(carried).collect(),
        AMQPValue::FieldTable(table) => {
            json!({"FieldTable": Headers::from_iter(table.inner().iter().map(|(name, value)| (name.to_string(), carried(value))))})
        }
        other => json!(other),
    }
}

fn restored(value: &Value) -> AMQPValue {
    let text = |kind: &str| value[kind].as_str();
    match value {
        Value::String(text) => AMQPValue::LongString(text.as_str().into()),
        Value::Array(items) => AMQPValue::FieldArray(items.iter().map(restored).collect::<Vec<_>>().into()),
        _ if let Some(table) = value["FieldTable"].as_object() => {
            let entries = table.iter().map(|(name, value)| (ShortString::truncated(name), restored(value)));
            AMQPValue::FieldTable(BTreeMap::from_iter(entries).into())
        }
        _ if let Some(Ok(number)) = text("Float").map(str::parse) => AMQPValue::Float(number),
        _ if let Some(Ok(number)) = text("Double").map(str::parse) => AMQPValue::Double(number),
        typed => AMQPValue::deserialize(typed).unwrap_or(AMQPValue::Void),
    }
}

pub fn read(properties: &BasicProperties) -> String {
    let own = properties.headers().iter().flatten().filter(|(name, _)| !LEFT_BEHIND.contains(&name.as_str()));
    let mut headers: Headers = own.map(|(name, value)| (header_key(name.as_str()), carried(value))).collect();
    let known = [
        (":correlation_id", json!(properties.correlation_id())),
        (":reply_to", json!(properties.reply_to())),
        (":type", json!(properties.kind())),
        (":app_id", json!(properties.app_id())),
        (":timestamp", json!(properties.timestamp())),
        (":priority", json!(properties.priority())),
    ];
    headers
        .extend(known.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.to_owned(), value)));
    text_of(headers)
}

pub fn check(Envelope { headers, .. }: &Envelope) -> Result<()> {
    let is_long = |key: &String| ShortString::try_new(key).is_err();
    if headers.len() > MOST_BYTES || (headers.len() > usize::from(u8::MAX) && headers_of(headers).keys().any(is_long)) {
        return Err(Error::data("the message's headers, or the name of one, are too long for RabbitMQ"));
    }
    Ok(())
}

pub fn write(envelope: &Envelope, content_type: &str) -> BasicProperties {
    // The end of an id tells it from its siblings'.
    let id = &envelope.id[envelope.id.ceil_char_boundary(envelope.id.len().saturating_sub(u8::MAX.into()))..];
    let mut properties = BasicProperties::default()
        .with_delivery_mode(PERSISTENT)
        .with_content_type(content_type.into())
        .with_message_id(ShortString::truncated(id));
    let mut table = FieldTable::default();
    for (key, value) in headers_of(&envelope.headers) {
        let (text, number) = (value.as_str().map(ShortString::truncated), value.as_u64());
        properties = match (key.as_str(), text, number) {
            (":correlation_id", Some(text), _) => properties.with_correlation_id(text),
            (":reply_to", Some(text), _) => properties.with_reply_to(text),
            (":type", Some(text), _) => properties.with_type(text),
            (":app_id", Some(text), _) => properties.with_app_id(text),
            (":timestamp", _, Some(seconds)) => properties.with_timestamp(seconds),
            (":priority", _, Some(rank)) => properties.with_priority(rank as u8),
            (key, ..) if LEFT_BEHIND.contains(&key) => properties,
            (key, ..) => {
                table.insert(ShortString::truncated(header_name(key)), restored(&value));
                properties
            }
        };
    }
    if table.inner().is_empty() { properties } else { properties.with_headers(table) }
}
