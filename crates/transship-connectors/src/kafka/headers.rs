//! A record's headers and key, as they travel.

use rskafka::record::{Record, RecordAndOffset};
use serde_json::{Value, json};
use transship_core::{Envelope, Message};

use crate::broker::{Headers, header_key, header_name, headers_of, text_of};

pub const KEY: &str = ":key";
const ID: &str = "message_id";

fn carried(bytes: Vec<u8>) -> Value {
    String::from_utf8(bytes).map_or_else(|binary| json!({"ByteArray": binary.into_bytes()}), Value::String)
}

/// Kafka's headers have no types, so a typed value is written as text.
fn bytes(value: Value) -> Vec<u8> {
    match value {
        Value::String(text) => text.into_bytes(),
        Value::Object(typed) => match typed.into_iter().next().unwrap_or_default() {
            (kind, inner) if kind == "ByteArray" || kind == "LongString" => {
                serde_json::from_value(inner).unwrap_or_default()
            }
            (_, Value::String(text)) => text.into_bytes(),
            (_, inner) => inner.to_string().into_bytes(),
        },
        Value::Null => Vec::new(),
        other => other.to_string().into_bytes(),
    }
}

/// Also gives the body.
pub fn read(
    topic: &str,
    partition: i32,
    RecordAndOffset { mut record, offset }: RecordAndOffset,
) -> (Envelope, Vec<u8>) {
    let id = record.headers.remove(ID).and_then(|id| String::from_utf8(id).ok());
    let own = record.headers.into_iter().map(|(name, value)| (header_key(&name), value));
    let headers: Headers =
        own.chain(record.key.map(|key| (KEY.to_owned(), key))).map(|(name, value)| (name, carried(value))).collect();
    let id = id.unwrap_or_else(|| format!("{topic}:{partition}:{offset}"));
    (Envelope { id, headers: text_of(headers) }, record.value.unwrap_or_default())
}

pub fn write(Message { envelope, body, is_tombstone, .. }: &Message) -> Record {
    let mut headers = headers_of(&envelope.headers);
    let key = headers.shift_remove(KEY).map(bytes);
    let own = headers.into_iter().map(|(key, value)| (header_name(&key).to_owned(), bytes(value)));
    Record {
        value: Some(body.clone()).filter(|_| !(*is_tombstone && key.is_some())),
        key,
        headers: own.chain([(ID.to_owned(), envelope.id.clone().into_bytes())]).collect(),
        timestamp: std::time::SystemTime::now().into(),
    }
}
