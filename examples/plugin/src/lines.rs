//! A format: each line of a `.lines` file is a row with one text.

use std::io::BufRead;
use std::sync::Arc;

use serde::Deserialize;
use transship_engine::plugin::arrow_array::{RecordBatch, StringArray};
use transship_engine::plugin::arrow_schema::{DataType, Field, Schema};
use transship_engine::plugin::{Batches, Codec, Error, Renderer, Result, Style};

const BATCH_ROWS: usize = 1024;

#[derive(Deserialize)]
pub struct Options {
    /// The name of the column that is read, if not `line`.
    column: Option<String>,
}

pub struct Lines {
    column: String,
}

impl Lines {
    pub fn new(Options { column }: Options) -> Result<Self> {
        Ok(Self { column: column.unwrap_or_else(|| "line".to_owned()) })
    }
}

impl Codec for Lines {
    fn decode(&self, file: Box<dyn BufRead>) -> Result<Batches> {
        let schema = Arc::new(Schema::new(vec![Field::new(&self.column, DataType::Utf8, true)]));
        let (columns, mut lines) = (schema.clone(), file.lines());
        let next = move || match lines.by_ref().take(BATCH_ROWS).collect::<Result<Vec<String>, _>>() {
            Ok(texts) if texts.is_empty() => None,
            Ok(texts) => Some(
                RecordBatch::try_new(columns.clone(), vec![Arc::new(StringArray::from(texts))]).map_err(Error::from),
            ),
            Err(cause) => Some(Err(Error::data(cause))),
        };
        Ok(Batches::new(schema, std::iter::from_fn(next)))
    }

    fn encode(&self, rows: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let [column] = rows.columns() else {
            return Err(Error::usage("a .lines file holds one column").hint("choose it with `select`"));
        };
        let (values, mut printed) = (Renderer::new(rows.schema_ref().field(0), column, Style::Plain)?, Vec::new());
        for row in 0..rows.num_rows() {
            let line = values.get(row, &mut printed).filter(|text| !text.contains(&b'\n') && !text.ends_with(b"\r"));
            out.extend(line.ok_or_else(|| Error::data("a null or a line end cannot be a line").in_batch_row(row))?);
            out.push(b'\n');
        }
        Ok(())
    }
}
