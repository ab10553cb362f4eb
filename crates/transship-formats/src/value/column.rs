//! Builds a typed Arrow array from texts, and refuses any text that the type would alter.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float64Array, Int64Array, StringArray,
    new_null_array,
};
use arrow_buffer::{BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, TimeUnit};
use transship_core::{Error, Result, tag};

use super::moment::{self, DateSpelling, Moment};
use super::number::{self, Notation, Number, POWERS};

/// Why a column has its type, which decides how freely a text is read as one of its values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Latitude {
    /// It was guessed. Only texts that would have led to the same guess fit.
    #[default]
    Inferred,
    /// The destination or the source's schema has it. Any text with the same meaning fits: `1.0` is an integer.
    Given,
    /// The user asked for it. `0042` is 42, a float is the nearest one, and a missing zone is UTC.
    Declared,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Spelling {
    pub latitude: Latitude,
    pub numbers: Notation,
    pub dates: DateSpelling,
}

#[derive(Debug, Clone, Copy)]
enum Parser {
    /// Holds only nulls.
    Nothing,
    Text,
    Integer {
        min: i64,
        max: i64,
    },
    Decimal {
        digits: usize,
        scale: usize,
    },
    Float {
        single: bool,
    },
    LongNumber,
    Boolean,
    Date,
    Time(TimeUnit),
    Timestamp {
        unit: TimeUnit,
        zoned: bool,
    },
    Uuid,
    Binary,
}

impl Parser {
    fn of(field: &Field) -> Self {
        let integer = |min: i64, max: i64| Self::Integer { min, max };
        match field.data_type() {
            _ if tag::is_long_number(field) => Self::LongNumber,
            _ if tag::is_uuid(field) => Self::Uuid,
            DataType::Utf8 => Self::Text,
            DataType::Binary => Self::Binary,
            DataType::Boolean => Self::Boolean,
            DataType::Int8 => integer(i8::MIN.into(), i8::MAX.into()),
            DataType::Int16 => integer(i16::MIN.into(), i16::MAX.into()),
            DataType::Int32 => integer(i32::MIN.into(), i32::MAX.into()),
            DataType::Int64 => integer(i64::MIN, i64::MAX),
            DataType::UInt8 => integer(0, u8::MAX.into()),
            DataType::UInt16 => integer(0, u16::MAX.into()),
            DataType::UInt32 => integer(0, u32::MAX.into()),
            DataType::UInt64 => integer(0, i64::MAX),
            DataType::Decimal128(digits @ ..=38, scale @ 0..=38) => {
                Self::Decimal { digits: usize::from(*digits), scale: usize::from(scale.unsigned_abs()) }
            }
            DataType::Float32 => Self::Float { single: true },
            DataType::Float64 => Self::Float { single: false },
            DataType::Date32 => Self::Date,
            DataType::Time32(unit) | DataType::Time64(unit) => Self::Time(*unit),
            DataType::Timestamp(unit, zone) => Self::Timestamp { unit: *unit, zoned: zone.is_some() },
            _ => Self::Nothing,
        }
    }
}

/// Which rows are null. It lists them, so that a value costs nothing.
#[derive(Default)]
pub struct Validity(Vec<u32>);

impl Validity {
    #[inline(always)]
    pub fn mark_null(&mut self, row: usize) {
        self.0.push(row as u32);
    }

    pub fn truncate(&mut self, rows: usize) {
        self.0.truncate(self.0.partition_point(|row| (*row as usize) < rows));
    }

    pub fn finish(&mut self, rows: usize) -> Option<NullBuffer> {
        if self.0.is_empty() {
            return None;
        }
        let mut valid = BooleanBufferBuilder::new(rows);
        valid.append_n(rows, true);
        self.0.drain(..).for_each(|row| valid.set_bit(row as usize, false));
        Some(valid.finish().into())
    }
}

/// Only the vectors that the parser needs are used.
pub struct Column {
    data_type: DataType,
    parser: Parser,
    spelling: Spelling,
    rows: usize,
    validity: Validity,
    /// Integers, booleans, dates and times.
    integers: Vec<i64>,
    decimals: Vec<i128>,
    floats: Vec<f64>,
    /// Where each value starts in `bytes`, and where the last ends.
    offsets: Vec<i32>,
    bytes: Vec<u8>,
    respelt: Vec<u8>,
}

/// Takes the values, and leaves room for as many again.
fn hand_over<T>(values: &mut Vec<T>) -> Vec<T> {
    let room = (values.len() + values.len() / 16).min(crate::BATCH_BYTES);
    std::mem::replace(values, Vec::with_capacity(room))
}

impl Column {
    pub fn new(field: &Field, spelling: Spelling) -> Self {
        Self {
            data_type: field.data_type().clone(),
            parser: Parser::of(field),
            spelling,
            rows: 0,
            validity: Validity::default(),
            integers: Vec::new(),
            decimals: Vec::new(),
            floats: Vec::new(),
            offsets: vec![0],
            bytes: Vec::new(),
            respelt: Vec::new(),
        }
    }

    /// A column in which no value has been seen, so that any value is refused.
    pub fn empty(field: &Field) -> Self {
        Self { parser: Parser::Nothing, ..Self::new(field, Spelling::default()) }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn is_text(&self) -> bool {
        matches!(self.parser, Parser::Text)
    }

    #[inline(always)]
    pub fn push_null(&mut self) {
        self.validity.mark_null(self.rows);
        self.rows += 1;
        match self.parser {
            Parser::Nothing => {}
            Parser::Text | Parser::LongNumber | Parser::Binary => self.offsets.push(self.bytes.len() as i32),
            Parser::Decimal { .. } => self.decimals.push(0),
            Parser::Float { .. } => self.floats.push(0.0),
            Parser::Uuid => self.bytes.extend([0; 16]),
            _ => self.integers.push(0),
        }
    }

    /// False, with nothing added, if the column's type does not hold `text` exactly.
    #[inline(always)]
    pub fn push(&mut self, text: &[u8]) -> bool {
        // Rust 1.95 miscompiles adding the outcome to the count and then branching on it.
        self.parse(text).map(|()| self.rows += 1).is_some()
    }

    /// Adds bytes as they are to a binary column.
    pub fn push_bytes(&mut self, bytes: &[u8]) -> bool {
        let is_binary = matches!(self.parser, Parser::Binary);
        if is_binary {
            self.bytes.extend_from_slice(bytes);
            self.offsets.push(self.bytes.len() as i32);
            self.rows += 1;
        }
        is_binary
    }

    /// Adds an integer to a column of 64-bit integers, without printing it first.
    pub fn push_integer(&mut self, value: i64) -> bool {
        if self.data_type != DataType::Int64 {
            return self.push(itoa::Buffer::new().format(value).as_bytes());
        }
        self.integers.push(value);
        self.rows += 1;
        true
    }

    /// Adds a float to a column of 64-bit floats, or its shortest spelling to any other.
    pub fn push_float(&mut self, value: f64) -> bool {
        if self.data_type != DataType::Float64 {
            return self.push(ryu::Buffer::new().format(value).as_bytes());
        }
        self.floats.push(value);
        self.rows += 1;
        true
    }

    #[inline(always)]
    fn parse(&mut self, text: &[u8]) -> Option<()> {
        let Spelling { latitude, numbers, dates } = self.spelling;
        match self.parser {
            Parser::Text => {
                self.bytes.extend_from_slice(text);
                self.offsets.push(self.bytes.len() as i32);
            }
            Parser::Integer { min, max } => {
                let value = match number::short(text, numbers.mark()) {
                    Some((value, 0)) => value,
                    _ => i64::try_from(self.scaled(text, 0)?).ok()?,
                };
                self.integers.push(Some(value).filter(|value| (min..=max).contains(value))?);
            }
            Parser::Decimal { digits, scale } => {
                let value = match number::short(text, numbers.mark()) {
                    Some((value, written)) if written <= scale && scale <= 20 => {
                        i128::from(value) * POWERS[scale - written]
                    }
                    _ => self.scaled(text, scale)?,
                };
                self.decimals.push(Some(value).filter(|value| value.unsigned_abs() < POWERS[digits].unsigned_abs())?);
            }
            Parser::Boolean => {
                let brief = || match text {
                    b"1" | b"t" if latitude > Latitude::Inferred => Some(true),
                    b"0" | b"f" if latitude > Latitude::Inferred => Some(false),
                    _ => None,
                };
                self.integers.push(super::boolean(text).or_else(brief)?.into());
            }
            Parser::Date => {
                let moment = Moment::parse(text, dates)?;
                let at_midnight = latitude > Latitude::Inferred && (moment.time, moment.offset) == (Some(0), None);
                self.integers.push((moment.time.is_none() || at_midnight).then_some(moment.days)?.into());
            }
            Parser::Timestamp { unit, zoned } => {
                let moment = Moment::parse(text, dates)?;
                let fits = match latitude {
                    Latitude::Inferred => moment.time.is_some() && moment.offset == zoned.then_some(0),
                    Latitude::Given => moment.offset.is_some() == zoned,
                    Latitude::Declared => true,
                };
                self.integers.push(moment.ticks(unit).filter(|_| fits)?);
            }
            _ => return self.parse_rare(text),
        }
        Some(())
    }

    #[inline(never)]
    fn parse_rare(&mut self, text: &[u8]) -> Option<()> {
        match self.parser {
            Parser::Time(unit) => self.integers.push(moment::in_unit(moment::time_of_day(text)?, unit)?),
            Parser::Float { single } => {
                let value = number::special(text).or_else(|| self.float(text, single))?;
                self.floats.push(value);
            }
            Parser::LongNumber => {
                self.long_number(text)?;
                self.offsets.push(self.bytes.len() as i32);
            }
            Parser::Uuid => self.bytes.extend(uuid::Uuid::try_parse_ascii(text).ok()?.into_bytes()),
            Parser::Binary => {
                self.bytes.extend(hex::decode(text.strip_prefix(br"\x")?).ok()?);
                self.offsets.push(self.bytes.len() as i32);
            }
            _ => return None,
        }
        Some(())
    }

    fn long_number(&mut self, text: &[u8]) -> Option<()> {
        let is_json = self.spelling.numbers != Notation::Comma
            && (number::short(text, b'.').is_some() || number::long_fraction(text, b'.').is_some());
        if is_json || number::special(text).is_some() {
            self.bytes.extend_from_slice(text);
            return Some(());
        }
        let number = self.number(text)?;
        let has_exponent = self.respelt.iter().any(u8::is_ascii_alphabetic);
        match number.scaled(number.scale()).filter(|_| has_exponent && number.scale() <= 38) {
            Some(digits) => super::render::decimal(digits, number.scale() as usize, &mut self.bytes),
            None => self.bytes.extend_from_slice(&self.respelt),
        }
        Some(())
    }

    /// Leaves the number's JSON spelling in `self.respelt`.
    fn number(&mut self, text: &[u8]) -> Option<Number> {
        let Spelling { latitude, numbers, .. } = self.spelling;
        if numbers == Notation::Json {
            text.clone_into(&mut self.respelt);
        } else {
            number::respell(text, numbers, latitude == Latitude::Declared, &mut self.respelt)?;
        }
        Number::parse(&self.respelt)
    }

    #[inline(never)]
    fn scaled(&mut self, text: &[u8], scale: usize) -> Option<i128> {
        let mark = self.spelling.numbers.mark();
        let plain = number::short(text, mark)
            .map(|(value, written)| (value.into(), written))
            .or_else(|| number::long_fraction(text, mark));
        if let Some((value, written)) = plain.filter(|(_, written)| *written <= scale) {
            return value.checked_mul(POWERS[scale - written]);
        }
        let number = self.number(text)?;
        let keeps_zeros = number.written_scale as usize <= scale || self.spelling.latitude > Latitude::Inferred;
        number.scaled(scale as i64).filter(|_| keeps_zeros)
    }

    fn float(&mut self, text: &[u8], single: bool) -> Option<f64> {
        let number = self.number(text)?;
        let json = str::from_utf8(&self.respelt).ok()?;
        let (value, exact) = if single {
            json.parse::<f32>().map(|value| (value.into(), number.is(value) || number.is(f64::from(value)))).ok()?
        } else {
            json.parse::<f64>().map(|value| (value, number.is_brief() || number.is(value))).ok()?
        };
        (exact || (self.spelling.latitude == Latitude::Declared && f64::is_finite(value))).then_some(value)
    }

    pub fn truncate(&mut self, rows: usize) {
        self.rows = self.rows.min(rows);
        self.validity.truncate(rows);
        self.integers.truncate(rows);
        self.decimals.truncate(rows);
        self.floats.truncate(rows);
        self.offsets.truncate(rows + 1);
        let end = self.offsets.last().map_or(0, |end| *end as usize);
        self.bytes.truncate(if matches!(self.parser, Parser::Uuid) { rows * 16 } else { end });
    }

    /// Like [`Self::finish`], with nulls after the values up to `rows`.
    pub fn finish_at(&mut self, rows: usize) -> Result<ArrayRef> {
        if self.rows == 0 {
            return Ok(new_null_array(&self.data_type, rows));
        }
        (self.rows..rows).for_each(|_| self.push_null());
        self.finish()
    }

    /// Takes the values so far, and leaves the column empty.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        let rows = std::mem::take(&mut self.rows);
        let nulls = self.validity.finish(rows);
        let array: ArrayRef = match self.parser {
            Parser::Nothing => return Ok(new_null_array(&self.data_type, rows)),
            Parser::Text | Parser::LongNumber => Arc::new(into_text(self.take_bytes(nulls)?)?),
            Parser::Binary => Arc::new(self.take_bytes(nulls)?),
            Parser::Uuid => Arc::new(FixedSizeBinaryArray::try_new(16, hand_over(&mut self.bytes).into(), nulls)?),
            Parser::Decimal { .. } => {
                let array = Decimal128Array::try_new(hand_over(&mut self.decimals).into(), nulls)?;
                Arc::new(array.with_data_type(self.data_type.clone()))
            }
            Parser::Float { .. } => Arc::new(Float64Array::try_new(hand_over(&mut self.floats).into(), nulls)?),
            Parser::Boolean => {
                Arc::new(BooleanArray::new(self.integers.drain(..).map(|bit| bit != 0).collect(), nulls))
            }
            _ => {
                let array = Int64Array::try_new(hand_over(&mut self.integers).into(), nulls)?;
                let is_narrow = matches!(self.data_type, DataType::Date32 | DataType::Time32(_));
                if is_narrow { arrow_cast::cast(&array, &DataType::Int32)? } else { Arc::new(array) }
            }
        };
        Ok(arrow_cast::cast(&array, &self.data_type)?)
    }

    fn take_bytes(&mut self, nulls: Option<NullBuffer>) -> Result<BinaryArray> {
        let offsets = OffsetBuffer::new(hand_over(&mut self.offsets).into());
        self.offsets.push(0);
        Ok(BinaryArray::try_new(offsets, Buffer::from_vec(hand_over(&mut self.bytes)), nulls)?)
    }
}

fn into_text(bytes: BinaryArray) -> Result<StringArray> {
    StringArray::try_from_binary(bytes).map_err(|_| Error::data("a text is not valid UTF-8"))
}
