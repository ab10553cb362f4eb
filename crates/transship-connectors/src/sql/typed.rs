//! Rows to batches. A column gets the first of its candidate types that holds all its values.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use transship_core::{Chunk, Emit, Error, Result, column_type, tag};
use transship_formats::value::number::NumberEvidence;
use transship_formats::value::{Column, Latitude, Spelling};
use transship_formats::{BATCH_BYTES, batch_rows, json};

pub const SAMPLED_ROWS: u64 = 1000;

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    Integer(i64),
    Real(f64),
    /// A number as it is printed.
    Digits(&'a [u8]),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
}

/// Takes a result's values, row by row.
pub trait Sink {
    fn cell(&mut self, column: usize, cell: Cell) -> Result<()>;

    /// Says whether to go on.
    fn end_row(&mut self) -> Result<bool>;
}

/// Runs a query.
pub type Scan<'a> = &'a mut dyn FnMut(&mut dyn Sink) -> Result<()>;

/// The rows of a small result, as text. A null is empty.
pub fn texts<const N: usize>(scan: Scan) -> Result<Vec<[String; N]>> {
    struct Texts<const N: usize>(Vec<[String; N]>, Vec<String>);
    impl<const N: usize> Sink for Texts<N> {
        fn cell(&mut self, _: usize, cell: Cell) -> Result<()> {
            self.1.push(match cell {
                Cell::Null => String::new(),
                Cell::Integer(number) => number.to_string(),
                Cell::Real(number) => number.to_string(),
                Cell::Digits(text) | Cell::Text(text) | Cell::Bytes(text) => String::from_utf8_lossy(text).into_owned(),
            });
            Ok(())
        }

        fn end_row(&mut self) -> Result<bool> {
            let mut values = self.1.drain(..);
            self.0.push(std::array::from_fn(|_| values.next().unwrap_or_default()));
            Ok(true)
        }
    }
    let mut texts = Texts(Vec::new(), Vec::new());
    scan(&mut texts).map(|()| texts.0)
}

/// Builds one candidate type.
struct Builder {
    column: Column,
    takes: Takes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    /// The column is not selected.
    Nothing,
    Numbers,
    Blobs,
    Json,
    /// Numbers, and texts that its parser accepts.
    Texts,
    /// Only texts, spelt so that they print the same again.
    Moments,
    Anything,
}

impl Builder {
    fn new(field: &Field, is_last_resort: bool) -> Self {
        let takes = match field.data_type() {
            _ if tag::is_json(field) => Takes::Json,
            DataType::Null => Takes::Nothing,
            DataType::Binary if is_last_resort => Takes::Anything,
            DataType::Binary => Takes::Blobs,
            DataType::Int64 | DataType::Float64 => Takes::Numbers,
            other if other.is_temporal() => Takes::Moments,
            _ => Takes::Texts,
        };
        let latitude = if takes == Takes::Moments { Latitude::Inferred } else { Latitude::Given };
        Self { column: Column::new(field, Spelling { latitude, ..Spelling::default() }), takes }
    }

    #[inline(always)]
    fn push(&mut self, cell: Cell) -> bool {
        use Takes::{Anything, Blobs, Json, Moments, Nothing, Numbers, Texts};
        match (self.takes, cell) {
            (_, Cell::Null) | (Nothing, _) => {
                self.column.push_null();
                true
            }
            (Blobs | Anything, Cell::Bytes(bytes)) | (Anything, Cell::Text(bytes) | Cell::Digits(bytes)) => {
                self.column.push_bytes(bytes)
            }
            (Anything, Cell::Integer(integer)) => self.column.push_bytes(integer.to_string().as_bytes()),
            (Anything, Cell::Real(real)) => self.column.push_bytes(format!("{real:?}").as_bytes()),
            (Numbers | Texts | Json, Cell::Integer(integer)) => self.column.push_integer(integer),
            (Numbers | Texts | Json, Cell::Real(real)) => {
                (real.is_finite() || self.takes != Json) && self.column.push_float(real)
            }
            (Numbers | Texts, Cell::Digits(text)) | (Moments, Cell::Text(text)) => self.column.push(text),
            (Texts | Json, Cell::Text(text)) => {
                (text.is_ascii() || str::from_utf8(text).is_ok())
                    && (self.takes != Json || json::is_valid(text))
                    && self.column.push(text)
            }
            _ => false,
        }
    }
}

/// The types of a result's columns.
pub struct Types {
    /// For each column, the types that no value has ruled out. The last should hold anything.
    pub candidates: Vec<Vec<Field>>,
    /// What the values of each column of numbers without a size need.
    numbers: Vec<Option<NumberEvidence>>,
    pub is_settled: bool,
}

/// A few new rows must get the type that all the rows got, so this drops the candidates before the earlier one.
pub fn recall(candidates: &mut Vec<Field>, earlier: Option<&Field>) {
    let is_earlier = |field: &Field| earlier.is_some_and(|earlier| tag::same_type(earlier, field));
    candidates.drain(..candidates.iter().position(is_earlier).unwrap_or(0));
}

struct Trial<'a> {
    builders: Vec<Vec<(Field, Builder)>>,
    numbers: &'a mut [Option<NumberEvidence>],
    rows_left: u64,
}

impl Sink for Trial<'_> {
    fn cell(&mut self, column: usize, cell: Cell) -> Result<()> {
        if let (Some(Some(numbers)), Cell::Digits(text)) = (self.numbers.get_mut(column), cell) {
            numbers.observe(text);
        }
        self.builders.get_mut(column).ok_or_else(Error::surprise)?.retain_mut(|(_, builder)| {
            builder.column.truncate(0);
            builder.push(cell)
        });
        Ok(())
    }

    fn end_row(&mut self) -> Result<bool> {
        self.rows_left -= 1;
        Ok(self.rows_left > 0)
    }
}

struct Batches<'a> {
    types: &'a Types,
    schema: SchemaRef,
    builders: Vec<Builder>,
    emit: Emit<'a>,
    rows: usize,
    most_rows: usize,
    bytes: usize,
    row_weight: u64,
    reached: u64,
}

impl Batches<'_> {
    fn flush(&mut self) -> Result<()> {
        let columns = self.builders.iter_mut().map(|builder| builder.column.finish()).collect::<Result<_>>()?;
        let rows = std::mem::take(&mut self.rows);
        (self.bytes, self.reached) = (0, self.reached + rows as u64 * self.row_weight);
        let batch = transship_formats::batch(&self.schema, columns, rows)?;
        (self.emit)(Chunk::new(batch, self.reached))
    }

    #[cold]
    fn refusal(&self, column: usize) -> Error {
        match self.types.candidates.get(column).map(Vec::as_slice) {
            Some([only]) => {
                Error::data(format!("the database gave a value that is not {}", column_type::describe(only)))
                    .in_column(only.name())
                    .hint("correct the value, or cast the column in a `query`")
            }
            _ => Error::surprise(),
        }
    }
}

impl Sink for Batches<'_> {
    fn cell(&mut self, column: usize, cell: Cell) -> Result<()> {
        self.bytes += if let Cell::Text(data) | Cell::Bytes(data) | Cell::Digits(data) = cell { data.len() } else { 8 };
        if self.builders.get_mut(column).is_some_and(|builder| builder.push(cell)) {
            Ok(())
        } else {
            Err(self.refusal(column))
        }
    }

    fn end_row(&mut self) -> Result<bool> {
        self.rows += 1;
        if self.rows >= self.most_rows || self.bytes >= BATCH_BYTES { self.flush().map(|()| true) } else { Ok(true) }
    }
}

impl Types {
    /// With `sizes_numbers`, a column of nothing but long numbers becomes an integer or a decimal, if one holds them.
    pub fn new(candidates: Vec<Vec<Field>>, sizes_numbers: bool) -> Self {
        let is_unsized = |fields: &[Field]| sizes_numbers && matches!(fields, [only] if tag::is_long_number(only));
        let numbers: Vec<_> = candidates.iter().map(|fields| is_unsized(fields).then(Default::default)).collect();
        let is_settled = candidates.iter().all(|fields| fields.len() == 1) && numbers.iter().all(Option::is_none);
        Self { candidates, numbers, is_settled }
    }

    /// Whether there is no type to guess without a look at some values.
    pub fn needs_sample(&self) -> bool {
        self.numbers.iter().any(Option::is_some)
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.candidates.iter().map(|fields| fields[0].clone()).collect::<Vec<_>>()))
    }

    /// Rules out candidates by up to `limit` rows. If there are fewer, the types are settled.
    pub fn narrow(&mut self, scan: Scan, limit: u64) -> Result<()> {
        let builders = |fields: &Vec<Field>| {
            fields[..fields.len() - 1].iter().map(|field| (field.clone(), Builder::new(field, false))).collect()
        };
        let builders = self.candidates.iter().map(builders).collect();
        let mut trial = Trial { builders, numbers: &mut self.numbers, rows_left: limit };
        scan(&mut trial)?;
        self.is_settled = trial.rows_left > 0;
        for ((fields, fitting), numbers) in self.candidates.iter_mut().zip(trial.builders).zip(trial.numbers) {
            let last = fields.len() - 1;
            let fitting: Vec<Field> = match numbers.map(|numbers| numbers.field("", false)) {
                Some(sized) if sized.data_type().is_floating() || tag::is_long_number(&sized) => Vec::new(),
                Some(sized) => vec![sized.with_name(fields[last].name()).with_nullable(fields[last].is_nullable())],
                None => fitting.into_iter().map(|(field, _)| field).collect(),
            };
            fields.splice(..last, fitting);
        }
        Ok(())
    }

    pub fn read(&self, scan: Scan, row_weight: u64, emit: Emit) -> Result<()> {
        let builders = self.candidates.iter().map(|fields| Builder::new(&fields[0], fields.len() == 1)).collect();
        let mut batches = Batches {
            types: self,
            schema: self.schema(),
            builders,
            emit,
            rows: 0,
            most_rows: batch_rows(self.candidates.len()),
            bytes: 0,
            row_weight,
            reached: 0,
        };
        scan(&mut batches)?;
        if batches.rows > 0 { batches.flush() } else { Ok(()) }
    }
}
