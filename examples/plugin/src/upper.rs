//! A transform: `upper` writes a column in capitals.

use std::sync::Arc;

use serde::Deserialize;
use transship_engine::plugin::arrow_array::cast::AsArray;
use transship_engine::plugin::arrow_array::{RecordBatch, StringArray};
use transship_engine::plugin::{Error, Result, Transform};

#[derive(Deserialize)]
pub struct Upper {
    column: String,
}

impl Upper {
    /// It is its own options.
    pub fn new(options: Self) -> Result<Self> {
        Ok(options)
    }
}

impl Transform for Upper {
    fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let missing = || Error::usage(format!("there is no text column {:?}", self.column));
        let at = rows.schema_ref().index_of(&self.column).map_err(|_| missing())?;
        let texts = rows.column(at).as_string_opt::<i32>().ok_or_else(missing)?;
        let mut columns = rows.columns().to_vec();
        columns[at] = Arc::new(texts.iter().map(|text| text.map(str::to_uppercase)).collect::<StringArray>());
        Ok(RecordBatch::try_new(rows.schema(), columns)?)
    }
}
