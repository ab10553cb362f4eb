//! Messages that are set aside whole.

use std::sync::Arc;

use serde_json::{Map, Number, Value};
use transship_core::{Message, Place, Reading, Result, UNREAD, Wishes};
use transship_formats::{Input, Syntax, json};

use super::{Held, Reject, Shape};
use crate::Step;
use crate::endless::{members, place};

/// Some JSON is no row, such as an object with one key twice. As values, it would fail the export of all rejects.
fn is_row(body: &[u8]) -> bool {
    let bytes = Arc::new(bytes::Bytes::from(json::line(body)));
    let input = Input { name: String::new(), format: Syntax::Jsonl.into(), bytes };
    let read = |mut reading: Box<dyn Reading>| {
        reading.settle(0)?;
        reading.splits().iter().try_for_each(|split| reading.read(split, &mut |_| Ok(())))
    };
    json::open(&[input], &json::JsonOptions::default(), &Wishes::default()).and_then(read).is_ok()
}

/// [`transship_core::Envelope::headers`] for people, without the brokers' types.
pub fn plain_headers(headers: &str) -> Value {
    plain_table(serde_json::from_str(headers).unwrap_or_default())
}

fn plain_table(table: Map<String, Value>) -> Value {
    table.into_iter().map(|(name, value)| (name, plain(value))).collect()
}

fn plain(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(plain).collect(),
        Value::Object(typed) => match typed.into_iter().next().unwrap_or_default() {
            (kind, Value::Object(table)) if kind == "FieldTable" => plain_table(table),
            (_, Value::String(text)) => text.parse().ok().and_then(Number::from_f64).map_or(text.into(), Value::Number),
            (_, bytes @ Value::Array(_)) => {
                format!("\\x{}", hex::encode(serde_json::from_value::<Vec<u8>>(bytes).unwrap_or_default())).into()
            }
            (_, inner) => inner,
        },
        other => other,
    }
}

impl Reject {
    pub fn of_message(message: &Message, stream: &str, step: &Step) -> Self {
        let mut shape = Shape {
            call: step.call.as_ref().map(|call| call.expose().to_owned()),
            is_protected: step.custody.is_some(),
            ..Shape::default()
        };
        let row = match (str::from_utf8(&message.body), members(&message.body)) {
            (Ok(text), Ok(members)) if !members.keys().any(|name| name.0 == UNREAD) && is_row(&message.body) => {
                let held = |json: &str| if json.starts_with('"') { Held::Text } else { Held::Json };
                shape.columns = members.iter().map(|(name, value)| (name.0.to_string(), held(value.get()))).collect();
                text.to_owned()
            }
            (Ok(text), _) => serde_json::json!({UNREAD: text}).to_string(),
            (Err(_), _) => serde_json::json!({UNREAD: format!("\\x{}", hex::encode(&message.body))}).to_string(),
        };
        let (error, Place { column, .. }) =
            message.fault.as_ref().map(|error| (error.message().to_owned(), error.place().clone())).unwrap_or_default();
        let (at, envelope) = (place(stream, message).to_string(), Some(message.envelope.clone()));
        Self { row, error, column, at, shape, envelope, ..Self::default() }
    }

    /// Whether it is a message as it came, and not a row that was made of one.
    pub fn is_message(&self) -> bool {
        self.envelope.is_some() && self.shape.shaped.is_none()
    }

    pub fn to_message(&self) -> Result<Message> {
        let body = self.to_retry()?.unwrap_or_default().trim_end().into();
        Ok(Message::new(self.envelope.clone().unwrap_or_default(), body))
    }
}
