//! BSON values as JSON. Numbers keep every digit, and the types that JSON lacks are spelt as in Extended JSON.

use std::io::{self, Write};

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Datelike};
use mongodb::bson::{Bson, RawBsonRef};
use transship_formats::value::json_string;
use transship_formats::value::number::special;

use crate::mongodb::decimal;

/// The server stores nothing that is nested deeply enough to exhaust the stack.
pub fn print(value: RawBsonRef, out: &mut Vec<u8>) -> io::Result<()> {
    match value {
        RawBsonRef::Null => out.extend_from_slice(b"null"),
        RawBsonRef::String(text) => json_string(text, out),
        RawBsonRef::Boolean(value) => write!(out, "{value}")?,
        RawBsonRef::Int32(value) => write!(out, "{value}")?,
        RawBsonRef::Int64(value) => write!(out, "{value}")?,
        RawBsonRef::Double(value) if value.is_finite() => serde_json::to_writer(out, &value)?,
        RawBsonRef::Double(value) => {
            write!(out, r#"{{"$numberDouble":"{}"}}"#, value.to_string().replace("inf", "Infinity"))?;
        }
        RawBsonRef::Decimal128(value) => {
            let start = out.len();
            decimal::print(value, out);
            if special(&out[start..]).is_some() {
                out.truncate(start);
                write!(out, r#"{{"$numberDecimal":"{value}"}}"#)?;
            }
        }
        RawBsonRef::ObjectId(id) => write!(out, r#"{{"$oid":"{id}"}}"#)?,
        RawBsonRef::DateTime(moment) => {
            let millis = moment.timestamp_millis();
            match DateTime::from_timestamp_millis(millis).filter(|moment| (1..=9999).contains(&moment.year())) {
                Some(moment) => write!(out, r#"{{"$date":"{moment:?}"}}"#)?,
                None => write!(out, r#"{{"$date":{{"$numberLong":"{millis}"}}}}"#)?,
            }
        }
        RawBsonRef::Binary(binary) => {
            let (text, kind) = (Base64Display::new(binary.bytes, &BASE64_STANDARD), u8::from(binary.subtype));
            write!(out, r#"{{"$binary":{{"base64":"{text}","subType":"{kind:02x}"}}}}"#)?;
        }
        RawBsonRef::Array(items) => {
            out.push(b'[');
            for (index, item) in items.into_iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                print(item.map_err(io::Error::other)?, out)?;
            }
            out.push(b']');
        }
        RawBsonRef::Document(members) => {
            out.push(b'{');
            for (index, member) in members.iter().enumerate() {
                let (name, value) = member.map_err(io::Error::other)?;
                out.extend((index > 0).then_some(b','));
                json_string(name.as_str(), out);
                out.push(b':');
                print(value, out)?;
            }
            out.push(b'}');
        }
        rare => serde_json::to_writer(out, &Bson::try_from(rare).map_err(io::Error::other)?)?,
    }
    Ok(())
}
