//! Looks at each message before any transform does.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use transship_core::{Error, Message, Result, limits};
use transship_transform::nested::Nesting;

use super::unit::Unit;

/// It is copied only if it has escapes.
#[derive(Deserialize, PartialEq, Eq, Hash)]
pub struct Name<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// The members of a body's object.
pub fn members(body: &[u8]) -> Result<IndexMap<Name<'_>, &RawValue>> {
    serde_json::from_slice(body).map_err(|cause| match cause.classify() {
        serde_json::error::Category::Data => Error::data("the message is not a JSON object"),
        _ => Error::data(format!("the message is not valid JSON: {cause}")),
    })
}

/// Gives each bad message its fault.
pub fn screen(messages: &mut [Message], unit: &Unit) {
    // Otherwise the key's columns may be made on the way.
    let is_as_sent =
        unit.options.sql.is_none() && unit.options.nested == Nesting::Keep && unit.options.lookup.is_empty();
    let key = if is_as_sent { unit.key() } else { Vec::new() };
    let check = |body: &[u8]| {
        let members = members(body)?;
        limits::check_columns(members.len())?;
        let has = |column: &str| {
            members.iter().any(|(name, value)| name.0.eq_ignore_ascii_case(column) && value.get() != "null")
        };
        let lacked = key.iter().find(|column| !has(column) && !has(unit.source_name(column)));
        lacked.map_or(Ok(()), |column| Err(Error::data("the message has no value for its key").in_column(column)))
    };
    for message in messages.iter_mut().filter(|message| message.fault.is_none() && !message.is_tombstone) {
        if message.body.starts_with("\u{feff}".as_bytes()) {
            message.body.drain(..'\u{feff}'.len_utf8());
        }
        message.fault = check(&message.body).err();
    }
}
