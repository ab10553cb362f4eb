//! The values that a statement takes.

use rusqlite::types::Value;

pub type Params<'a> = &'a [Value];

pub trait Param {
    fn to_value(&self) -> Value;
}

macro_rules! convertible {
    ($($kind:ty => $owned:ty),+) => {$(
        impl Param for $kind {
            fn to_value(&self) -> Value {
                <$owned>::from(self.to_owned()).into()
            }
        }
    )+};
}

convertible!(str => String, String => String, [u8] => Vec<u8>, Vec<u8> => Vec<u8>, [u8; 16] => Vec<u8>);
convertible!(i64 => i64, u32 => i64, bool => i64);

impl<T: Param + ?Sized> Param for &T {
    fn to_value(&self) -> Value {
        T::to_value(self)
    }
}

impl<T: Param> Param for Option<T> {
    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

macro_rules! values {
    ($($param:expr),+ $(,)?) => {
        Vec::from([$($crate::database::Param::to_value(&$param)),+])
    };
}

macro_rules! params {
    ($($param:expr),+ $(,)?) => {
        &[$($crate::database::Param::to_value(&$param)),+]
    };
}

pub(crate) use {params, values};
