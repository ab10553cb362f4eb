//! A record's headers and key, as they travel.

use bytes::Bytes;
use indexmap::IndexMap;
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{Record, TimestampType};
use serde_json::{Value, json};
use transship_core::{Envelope, Message};

use crate::broker::{Headers, header_key, header_name, headers_of, text_of};

pub const KEY: &str = ":key";
const ID: &str = "message_id";

fn carried(bytes: Bytes) -> Value {
    String::from_utf8(bytes.into()).map_or_else(|binary| json!({"ByteArray": binary.into_bytes()}), Value::String)
}

/// Kafka's headers have no types, so a typed value is written as text.
fn bytes(value: Value) -> Option<Bytes> {
    Some(Bytes::from(match value {
        Value::String(text) => text.into_bytes(),
        Value::Object(typed) => match typed.into_iter().next().unwrap_or_default() {
            (kind, inner) if kind == "ByteArray" || kind == "LongString" => {
                serde_json::from_value(inner).unwrap_or_default()
            }
            (_, Value::String(text)) => text.into_bytes(),
            (_, inner) => inner.to_string().into_bytes(),
        },
        Value::Null => return None,
        other => other.to_string().into_bytes(),
    }))
}

/// Also gives the body.
pub fn read(topic: &str, partition: i32, mut record: Record) -> (Envelope, Vec<u8>) {
    let id =
        record.headers.shift_remove(&StrBytes::from(ID)).flatten().and_then(|id| String::from_utf8(id.into()).ok());
    let own = record.headers.into_iter().map(|(name, value)| (header_key(&name), value.map_or(Value::Null, carried)));
    let headers: Headers = own.chain(record.key.map(|key| (KEY.to_owned(), carried(key)))).collect();
    let id = id.unwrap_or_else(|| format!("{topic}:{partition}:{}", record.offset));
    (Envelope { id, headers: text_of(headers) }, record.value.unwrap_or_default().into())
}

pub fn write(Message { envelope, body, is_tombstone, .. }: &Message) -> Record {
    let mut headers = headers_of(&envelope.headers);
    let key = headers.shift_remove(KEY).and_then(bytes);
    let own = headers.into_iter().map(|(key, value)| (header_name(&key).to_owned().into(), bytes(value)));
    let value = Some(body.clone().into()).filter(|_| !(*is_tombstone && key.is_some()));
    record(0, key, value, own.chain([(ID.into(), Some(envelope.id.clone().into()))]).collect())
}

/// One at `offset` in a batch that belongs to no transaction or sequence.
pub fn record(
    offset: i32,
    key: Option<Bytes>,
    value: Option<Bytes>,
    headers: IndexMap<StrBytes, Option<Bytes>>,
) -> Record {
    Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: -1,
        producer_epoch: -1,
        timestamp_type: TimestampType::Creation,
        offset: offset.into(),
        sequence: offset - 1,
        timestamp: chrono::Utc::now().timestamp_millis(),
        key,
        value,
        headers,
    }
}
