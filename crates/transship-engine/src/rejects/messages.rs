//! Messages that are set aside whole.

use transship_core::{Message, Place, Result, UNREAD};

use super::{Held, Reject, Shape};
use crate::Step;
use crate::endless::{members, place};

impl Reject {
    pub fn of_message(message: &Message, stream: &str, step: &Step) -> Self {
        let mut shape = Shape { call: step.call.as_ref().map(|call| call.expose().to_owned()), ..Shape::default() };
        let row = match (str::from_utf8(&message.body), members(&message.body)) {
            (Ok(text), Ok(members)) if !members.keys().any(|name| name.0 == UNREAD) => {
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
