//! Rows as documents, each with its `_id`.

use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryArray, RecordBatch};
use transship_core::{Error, Load, Result, tag};

use super::bytes::{self, Type};
use super::value::{Encoder, Setting};
use crate::mongodb::ID;

/// MongoDB's limit.
pub const DOCUMENT_BYTES: usize = 16 << 20;

struct Column<'a> {
    name: &'a str,
    values: Encoder,
    /// If it is native, and so knows its place in each document.
    places: Option<&'a BinaryArray>,
}

pub struct Rows<'a> {
    columns: Vec<Column<'a>>,
    /// Among the columns.
    id: Option<usize>,
    key: Vec<usize>,
    has_places: bool,
    /// The columns of the row in hand, by their places.
    order: Vec<(u32, usize)>,
}

impl Column<'_> {
    #[inline]
    fn write(&self, name: &str, row: usize, out: &mut Vec<u8>) -> Result<()> {
        bytes::element(name.as_bytes(), out, |out| self.values.value(row, out))
            .map_err(|fault| Error::from(fault).in_column(self.name))
    }

    fn place(&self, row: usize) -> Option<u32> {
        let values = self.places.filter(|values| values.is_valid(row))?;
        values.value(row).first_chunk().copied().map(u32::from_le_bytes)
    }
}

impl<'a> Rows<'a> {
    pub fn new(load: &'a Load, rows: &'a RecordBatch, reads_extended_json: bool) -> Result<Self> {
        let mut columns = Vec::new();
        for (field, array) in load.schema.fields().iter().zip(rows.columns()) {
            // An `_id` can have no key that starts with $, so such an object can only stand for another type.
            let setting = Setting { level: 1, reads_extended_json: reads_extended_json || field.name() == ID };
            // A number that one type could not hold makes its whole column text.
            let is_text = tag::is_long_number(field) && load.yielded.contains(field.name());
            let values = Encoder::new(&if is_text { tag::text("") } else { field.as_ref().clone() }, array, setting)?;
            columns.push(Column {
                name: field.name(),
                values,
                places: tag::is_native(field).then(|| array.as_binary()),
            });
        }
        Ok(Self {
            id: load.schema.index_of(ID).ok(),
            key: load.key.iter().map(|name| load.schema.index_of(name)).collect::<Result<_, _>>()?,
            has_places: columns.iter().any(|column| column.places.is_some()),
            columns,
            order: Vec::new(),
        })
    }

    /// Writes the key as one element: the value of one column, or a document of several.
    pub fn write_key(&self, name: &str, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if let [only] = self.key[..] {
            return self.columns[only].write(name, row, out);
        }
        bytes::element(name.as_bytes(), out, |out| {
            let start = bytes::open(out);
            for column in self.key.iter().map(|at| &self.columns[*at]) {
                column.write(column.name.trim_start_matches('$'), row, out)?;
            }
            bytes::close(start, out);
            Ok(Type::EmbeddedDocument)
        })
    }

    /// Native columns go back to their places, and the others fill the gaps.
    fn sort(&mut self, row: usize) {
        let present = |(at, column): &(usize, &Column)| Some(*at) != self.id && !column.values.is_absent(row);
        let columns = || self.columns.iter().enumerate().filter(present);
        self.order.clear();
        self.order.extend(columns().filter_map(|(at, column)| Some((column.place(row)?, at))));
        self.order.sort_unstable();
        let mut gap = 0;
        for (at, _) in columns().filter(|(_, column)| column.places.is_none()) {
            while self.order.get(gap).is_some_and(|(place, _)| *place as usize <= gap + 1) {
                gap += 1;
            }
            self.order.insert(gap, (0, at));
        }
    }

    /// `made_id` is for a row that has neither an `_id` nor a key.
    pub fn write(&mut self, row: usize, made_id: &[u8], out: &mut Vec<u8>) -> Result<Type> {
        let start = bytes::open(out);
        match self.id.map(|at| &self.columns[at]).filter(|id| !id.values.is_null(row)) {
            Some(id) => id.write(ID, row, out)?,
            None if !self.key.is_empty() => self.write_key(ID, row, out)?,
            None => {
                bytes::element(ID.as_bytes(), out, |out| Ok::<_, Error>(bytes::fixed(Type::ObjectId, made_id, out)))?
            }
        }
        if self.has_places {
            self.sort(row);
            let mut columns = self.order.iter().map(|(_, at)| &self.columns[*at]);
            columns.try_for_each(|column| column.write(column.name, row, out))?;
        } else {
            for (at, column) in self.columns.iter().enumerate() {
                if Some(at) != self.id && !column.values.is_absent(row) {
                    column.write(column.name, row, out)?;
                }
            }
        }
        bytes::close(start, out);
        Ok(Type::EmbeddedDocument)
    }
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes <= DOCUMENT_BYTES {
        return Ok(());
    }
    Err(Error::data(format!("a document has {bytes} bytes, which is more than MongoDB's limit of 16 MiB"))
        .hint("leave its largest column out with `--select`, or set such rows aside with `--set on_error=reject`"))
}
