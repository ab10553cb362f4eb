//! Small streams held whole, as text: variables and the rows of tests.

use arrow_array::ArrayRef;
use arrow_schema::{Field, Schema, SchemaRef};
use transship_core::{Chunk, ColumnType, Error, Reading, Result, Wishes, names};
use transship_formats::value::{Latitude, Renderer, Style};
use transship_transform::cast;

const MOST_ROWS: usize = 100_000;
const MOST_BYTES: usize = 64 << 20;

pub type Row = Vec<Option<String>>;

pub struct Table {
    pub schema: SchemaRef,
    pub rows: Vec<Row>,
}

/// Asks for the values of these columns as they are written.
pub fn as_written(columns: &[&str]) -> Wishes {
    let declared = columns.iter().map(|name| ((*name).to_owned(), ColumnType::Text)).collect();
    Wishes { declared, ..Wishes::default() }
}

fn texts(field: &Field, array: &ArrayRef) -> Result<Vec<Option<String>>> {
    let (renderer, mut buffer) = (Renderer::new(field, array, Style::Plain)?, Vec::new());
    let text = |row| renderer.get(row, &mut buffer).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    Ok((0..array.len()).map(text).collect())
}

impl Table {
    /// Values are spelt as those of the column of the same name in `like`, where they fit its type.
    pub fn read(mut reading: Box<dyn Reading>, like: &Schema) -> Result<Self> {
        if !reading.is_settled() {
            reading.settle(0)?;
        }
        let (schema, mut rows, mut bytes) = (reading.schema(), Vec::<Row>::new(), 0);
        let column = |(field, array): (&Field, &ArrayRef)| {
            let model = like.field_with_name(field.name()).ok().filter(|model| !model.data_type().is_nested());
            match model.and_then(|model| Some((model, cast(array, field, model, Latitude::Given).ok()?))) {
                Some((model, array)) => texts(model, &array),
                None => texts(field, array),
            }
        };
        let mut take = |Chunk { rows: batch, .. }: Chunk| {
            let first = rows.len();
            if first + batch.num_rows() > MOST_ROWS || bytes > MOST_BYTES {
                return Err(Error::usage(format!(
                    "the stream has more than {MOST_ROWS} rows or 64 MiB, which is the limit here"
                )));
            }
            rows.resize(first + batch.num_rows(), Row::new());
            for values in schema.fields().iter().map(AsRef::as_ref).zip(batch.columns()).map(column) {
                for (row, value) in rows[first..].iter_mut().zip(values?) {
                    bytes += size_of_val(&value) + value.as_ref().map_or(0, String::len);
                    row.push(value);
                }
            }
            Ok(())
        };
        reading.splits().iter().try_for_each(|split| reading.read(split, &mut take))?;
        Ok(Self { schema, rows })
    }

    pub fn columns(&self) -> Vec<&str> {
        names::of(self.schema.fields())
    }
}
