//! JSON text as BSON values.

use jiter::{Jiter, JiterError, Peek};
use mongodb::bson::{Bson, RawDocumentBuf, doc};
use transship_formats::value::number::{exact_float, special};

use super::bytes::{self, Type};
use super::value::{Fault, Setting, nested};
use crate::mongodb::decimal;

impl From<JiterError> for Fault {
    fn from(_: JiterError) -> Self {
        Self::NotJson
    }
}

pub fn write(text: &[u8], setting: Setting, out: &mut Vec<u8>) -> Result<Type, Fault> {
    let mut parser = Jiter::new(text);
    let peek = parser.peek()?;
    let kind = value((&mut parser, text), peek, setting, out)?;
    Ok(parser.finish().map(|()| kind)?)
}

pub fn as_decimal(text: &[u8], out: &mut Vec<u8>) -> Option<Type> {
    decimal::parse(text).map(|decimal| bytes::fixed(Type::Decimal128, &decimal, out))
}

/// The first of an integer, a double and a decimal that holds the number exactly. A whole number is never a double.
pub fn number(text: &[u8], is_narrow: bool, out: &mut Vec<u8>) -> Option<Type> {
    let is_whole = text != b"-0" && text.iter().all(|byte| matches!(byte, b'-' | b'0'..=b'9'));
    let written = if is_whole {
        str::from_utf8(text).ok()?.parse().ok().map(|value| bytes::integer(value, is_narrow, out))
    } else {
        special(text).or_else(|| exact_float(text)).map(|value| bytes::fixed(Type::Double, &value.to_le_bytes(), out))
    };
    written.or_else(|| as_decimal(text, out))
}

/// Writes what the object at the start of `text` stands for in Extended JSON, unless that is only an object.
fn extended(text: &[u8], out: &mut Vec<u8>) -> Option<Type> {
    let mut parser = Jiter::new(text);
    parser.next_object().ok()?.filter(|key| key.starts_with('$'))?;
    parser.next_skip().ok()?;
    // The library would pass over any further key. Only code has two, with its scope.
    if let Some(key) = parser.next_key().ok()? {
        (key == "$scope").then_some(())?;
        parser.next_skip().ok()?;
        parser.next_key().ok()?.is_none().then_some(())?;
    }
    let value: Bson = serde_json::from_slice(parser.slice_to_current(0)).ok()?;
    let kind = Some(value.element_type()).filter(|kind| *kind != Type::EmbeddedDocument)?;
    let holder = RawDocumentBuf::try_from(doc! { "": value }).ok()?.into_bytes();
    // The holder's length, the type and the name's end come first, and the holder's end last.
    Some(bytes::fixed(kind, holder.get(6..holder.len() - 1)?, out))
}

fn value((parser, text): (&mut Jiter, &[u8]), peek: Peek, setting: Setting, out: &mut Vec<u8>) -> Result<Type, Fault> {
    let within = Setting { level: setting.level + 1, ..setting };
    Ok(match peek {
        Peek::Null => parser.known_null().map(|()| Type::Null)?,
        Peek::True | Peek::False => bytes::fixed(Type::Boolean, &[parser.known_bool(peek)?.into()], out),
        Peek::String => bytes::string(parser.known_str()?.as_bytes(), out),
        Peek::Array => nested((Type::Array, setting.level), out, |out| {
            let (mut next, mut index) = (parser.known_array()?, 0);
            while let Some(peek) = next {
                bytes::item(index, out, |out| value((parser, text), peek, within, out))?;
                (next, index) = (parser.array_step()?, index + 1);
            }
            Ok(())
        })?,
        Peek::Object => {
            let rest = text.get(parser.current_index()..).filter(|_| setting.reads_extended_json);
            if let Some(kind) = rest.and_then(|rest| extended(rest, out)) {
                return Ok(parser.known_skip(peek).map(|()| kind)?);
            }
            nested((Type::EmbeddedDocument, setting.level), out, |out| {
                let mut next = parser.known_object()?;
                while let Some(key) = next {
                    if key.contains('\0') {
                        return Err(Fault::NulInName);
                    }
                    let (at, peek) = (bytes::name(key.as_bytes(), out), parser.peek()?);
                    let kind = value((parser, text), peek, within, out)?;
                    out[at] = kind as u8;
                    next = parser.next_key()?;
                }
                Ok(())
            })?
        }
        _ => {
            let digits = parser.known_number_bytes(peek)?;
            number(digits, true, out).unwrap_or_else(|| bytes::string(digits, out))
        }
    })
}
