//! Thrift's values as a tree, so that a table goes back to the metastore with all the fields that it came with.

use std::collections::BTreeMap;

use thrift::protocol::{TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol, TType};

const DEEPEST: usize = 32;

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    Bytes(Vec<u8>),
    /// A list or a set, and the type of its items, which are encoded alike.
    List(TType, TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
    Struct(BTreeMap<i16, Value>),
}

static MISSING: Value = Value::Bytes(Vec::new());

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl Value {
    pub fn record(fields: impl IntoIterator<Item = (i16, Value)>) -> Self {
        Self::Struct(fields.into_iter().collect())
    }

    pub fn records(items: impl IntoIterator<Item = Value>) -> Self {
        Self::List(TType::List, TType::Struct, items.into_iter().collect())
    }

    pub fn texts(items: &[impl AsRef<str>]) -> Self {
        Self::List(TType::List, TType::String, items.iter().map(|item| item.as_ref().into()).collect())
    }

    pub fn text_map<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self::Map(
            TType::String,
            TType::String,
            entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
        )
    }

    /// A struct's field, or an empty value.
    pub fn field(&self, id: i16) -> &Self {
        let Self::Struct(fields) = self else { return &MISSING };
        fields.get(&id).unwrap_or(&MISSING)
    }

    pub fn with(mut self, id: i16, value: Self) -> Self {
        if let Self::Struct(fields) = &mut self {
            fields.insert(id, value);
        }
        self
    }

    pub fn text(&self) -> &str {
        let Self::Bytes(bytes) = self else { return "" };
        str::from_utf8(bytes).unwrap_or_default()
    }

    pub fn items(&self) -> &[Self] {
        let Self::List(_, _, items) = self else { return &[] };
        items
    }

    pub fn entries(&self) -> BTreeMap<&str, &str> {
        let Self::Map(_, _, entries) = self else { return BTreeMap::new() };
        entries.iter().map(|(key, value)| (key.text(), value.text())).collect()
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::List(kind, ..) => *kind,
            Self::Map(..) => TType::Map,
            Self::Struct(_) => TType::Struct,
        }
    }

    /// In the binary protocol, which marks no end but that of a struct's fields.
    pub fn write(&self, out: &mut impl TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Bool(value) => out.write_bool(*value),
            Self::I8(value) => out.write_i8(*value),
            Self::I16(value) => out.write_i16(*value),
            Self::I32(value) => out.write_i32(*value),
            Self::I64(value) => out.write_i64(*value),
            Self::Double(value) => out.write_double(*value),
            Self::Bytes(bytes) => out.write_bytes(bytes),
            Self::List(_, item, items) => {
                out.write_list_begin(&TListIdentifier::new(*item, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(out))
            }
            Self::Map(key, value, entries) => {
                out.write_map_begin(&TMapIdentifier::new(*key, *value, entries.len() as i32))?;
                entries.iter().flat_map(|(key, value)| [key, value]).try_for_each(|part| part.write(out))
            }
            Self::Struct(fields) => {
                for (id, value) in fields {
                    out.write_field_begin(&TFieldIdentifier { name: None, field_type: value.kind(), id: Some(*id) })?;
                    value.write(out)?;
                }
                out.write_field_stop()
            }
        }
    }

    pub fn read(input: &mut impl TInputProtocol, kind: TType, depth: usize) -> thrift::Result<Self> {
        Ok(match kind {
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::I8(input.read_i8()?),
            TType::I16 => Self::I16(input.read_i16()?),
            TType::I32 => Self::I32(input.read_i32()?),
            TType::I64 => Self::I64(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::List | TType::Set if depth < DEEPEST => {
                let TListIdentifier { element_type, size } = input.read_list_begin()?;
                let items = (0..size).map(|_| Self::read(input, element_type, depth + 1));
                Self::List(kind, element_type, items.collect::<thrift::Result<_>>()?)
            }
            TType::Map if depth < DEEPEST => {
                let map = input.read_map_begin()?;
                let [key, value] = [map.key_type, map.value_type].map(|kind| kind.unwrap_or(TType::String));
                let entry = |_| Ok((Self::read(input, key, depth + 1)?, Self::read(input, value, depth + 1)?));
                Self::Map(key, value, (0..map.size).map(entry).collect::<thrift::Result<_>>()?)
            }
            TType::Struct if depth < DEEPEST => {
                let mut fields = BTreeMap::new();
                loop {
                    let field = input.read_field_begin()?;
                    if field.field_type == TType::Stop {
                        break Self::Struct(fields);
                    }
                    fields.insert(field.id.unwrap_or_default(), Self::read(input, field.field_type, depth + 1)?);
                }
            }
            _ => {
                return Err(thrift::new_protocol_error(
                    thrift::ProtocolErrorKind::InvalidData,
                    "the reply is malformed",
                ));
            }
        })
    }
}
