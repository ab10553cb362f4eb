//! One column's values, waiting for their row group.
//!
//! In Arrow a null takes as much room as a value. Kept so, wide and sparse rows would make many small row groups, and
//! the footer that describes them would outgrow the data.

use arrow_array::{Array, ArrayRef, BooleanArray, UInt32Array, new_null_array};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use arrow_schema::{ArrowError, DataType};

enum Run {
    Dense(ArrayRef),
    /// Which rows have a value, and those values.
    Sparse(BooleanBufferBuilder, Vec<ArrayRef>),
}

#[derive(Default)]
pub struct Waiting(Vec<Run>);

impl Waiting {
    /// Gives the bytes that it now takes more.
    pub fn push(&mut self, array: &ArrayRef) -> Result<usize, ArrowError> {
        let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() * 4 >= array.len() * 3) else {
            self.0.push(Run::Dense(array.clone()));
            return Ok(array.get_array_memory_size());
        };
        let (mut valid, mut values) = match self.0.pop_if(|last| matches!(last, Run::Sparse(..))) {
            Some(Run::Sparse(valid, values)) => (valid, values),
            _ => (BooleanBufferBuilder::new(0), Vec::new()),
        };
        valid.append_buffer(nulls.inner());
        let filter = || arrow_select::filter::filter(array, &BooleanArray::new(nulls.inner().clone(), None));
        let present = (nulls.null_count() < array.len()).then(filter).transpose()?;
        let bytes = array.len() / 4 + present.as_ref().map_or(0, |present| present.get_array_memory_size());
        values.extend(present);
        self.0.push(Run::Sparse(valid, values));
        Ok(bytes)
    }

    /// The arrays, some of them without their nulls.
    pub fn values(&self) -> Vec<ArrayRef> {
        let of = |run: &Run| match run {
            Run::Dense(array) => vec![array.clone()],
            Run::Sparse(_, values) => values.clone(),
        };
        self.0.iter().flat_map(of).collect()
    }

    /// The arrays as they were pushed, but for where they are cut.
    pub fn take(&mut self, data_type: &DataType) -> Result<Vec<ArrayRef>, ArrowError> {
        let expand = |run: Run| match run {
            Run::Dense(array) => Ok(array),
            Run::Sparse(valid, values) if values.is_empty() => Ok(new_null_array(data_type, valid.len())),
            Run::Sparse(mut valid, values) => {
                let (valid, values) = (
                    valid.finish(),
                    arrow_select::concat::concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
                );
                let mut places = vec![0; valid.len()];
                valid.set_indices().zip(0..).for_each(|(row, place)| places[row] = place);
                arrow_select::take::take(&values, &UInt32Array::new(places.into(), Some(NullBuffer::new(valid))), None)
            }
        };
        std::mem::take(&mut self.0).into_iter().map(expand).collect()
    }
}
