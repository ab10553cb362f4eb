//! The pieces of BSON, appended to a buffer. Each value's writer gives the byte of its type.

use mongodb::bson::spec::{BinarySubtype, ElementType};

pub type Type = ElementType;

/// Leaves room for a document's length, and gives its place for [`close`].
pub fn open(out: &mut Vec<u8>) -> usize {
    out.extend([0; 4]);
    out.len() - 4
}

pub fn close(start: usize, out: &mut Vec<u8>) {
    out.push(0);
    let length = (out.len() - start) as i32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Starts an element, and gives the place for its type. The name must have no NUL.
#[inline]
pub fn name(name: &[u8], out: &mut Vec<u8>) -> usize {
    let at = out.len();
    out.push(0);
    out.extend_from_slice(name);
    out.push(0);
    at
}

#[inline]
pub fn element<E>(key: &[u8], out: &mut Vec<u8>, value: impl FnOnce(&mut Vec<u8>) -> Result<Type, E>) -> Result<(), E> {
    let at = name(key, out);
    value(out).map(|kind| out[at] = kind as u8)
}

#[inline]
pub fn item<E>(index: usize, out: &mut Vec<u8>, value: impl FnOnce(&mut Vec<u8>) -> Result<Type, E>) -> Result<(), E> {
    element(itoa::Buffer::new().format(index).as_bytes(), out, value)
}

#[inline]
pub fn fixed(kind: Type, bytes: &[u8], out: &mut Vec<u8>) -> Type {
    out.extend_from_slice(bytes);
    kind
}

#[inline]
pub fn string(text: &[u8], out: &mut Vec<u8>) -> Type {
    out.extend((text.len() as i32 + 1).to_le_bytes());
    out.extend_from_slice(text);
    fixed(Type::String, &[0], out)
}

pub fn binary(kind: BinarySubtype, bytes: &[u8], out: &mut Vec<u8>) -> Type {
    out.extend((bytes.len() as i32).to_le_bytes().into_iter().chain([kind.into()]));
    fixed(Type::Binary, bytes, out)
}

/// In 32 bits if that is wished and enough.
#[inline]
pub fn integer(value: i64, is_narrow: bool, out: &mut Vec<u8>) -> Type {
    match i32::try_from(value) {
        Ok(value) if is_narrow => fixed(Type::Int32, &value.to_le_bytes(), out),
        _ => fixed(Type::Int64, &value.to_le_bytes(), out),
    }
}

/// The documents that lie one after the other in `bytes`.
pub fn documents(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        bytes.split_off(..length.max(1))
    })
}
