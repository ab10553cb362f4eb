//! Chooses each column's encoding from its data.
//!
//! A dictionary is tried by default, and hashing every value of a column that then outgrows it is most of the
//! stock writer's time.

use std::hash::{BuildHasher, Hash};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, downcast_primitive_array};
use arrow_buffer::ToByteSlice;
use arrow_schema::DataType;
use parquet::basic::{Encoding, Type};

/// A dictionary has room for only a few such values.
const LARGEST_ENTRY_BYTES: usize = 256 << 10;
const SAMPLED_VALUES: usize = 1024;

/// The arrays without children, in the order of Parquet's columns.
pub fn leaves(array: &ArrayRef, out: &mut Vec<ArrayRef>) {
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().for_each(|child| leaves(child, out)),
        DataType::List(_) => leaves(array.as_list::<i32>().values(), out),
        DataType::Map(..) => array.as_map().entries().columns().iter().for_each(|child| leaves(child, out)),
        _ => out.push(array.clone()),
    }
}

fn sample<T: Hash>(array: &dyn Array, count: usize, value: impl Fn(usize) -> T, hashes: &mut Vec<u64>) {
    let rows = (0..array.len()).step_by((array.len() / count).max(1)).filter(|row| array.is_valid(*row));
    hashes.extend(rows.map(|row| foldhash::fast::FixedState::default().hash_one(value(row))));
}

pub fn bytes_per_value(array: &ArrayRef) -> usize {
    array.get_array_memory_size() / array.len().max(1)
}

/// Whether the values, spread over `arrays`, repeat often enough for a dictionary.
pub fn repeats(arrays: &[&ArrayRef]) -> bool {
    let (count, mut hashes) = (SAMPLED_VALUES.div_ceil(arrays.len().max(1)), Vec::new());
    if arrays.iter().any(|array| bytes_per_value(array) > LARGEST_ENTRY_BYTES) {
        return false;
    }
    for array in arrays {
        downcast_primitive_array!(
            array => sample(array, count, |row| array.values()[row].to_byte_slice(), &mut hashes),
            DataType::Utf8 => sample(array, count, |row| array.as_string::<i32>().value(row), &mut hashes),
            DataType::Binary => sample(array, count, |row| array.as_binary::<i32>().value(row), &mut hashes),
            _ => return false,
        );
    }
    let sampled = hashes.len();
    hashes.sort_unstable();
    hashes.dedup();
    hashes.len() * 4 <= sampled * 3
}

/// The encoding for values that do not repeat.
pub fn without_dictionary(physical: Type) -> Encoding {
    match physical {
        Type::INT32 | Type::INT64 => Encoding::DELTA_BINARY_PACKED,
        Type::BYTE_ARRAY => Encoding::DELTA_LENGTH_BYTE_ARRAY,
        _ => Encoding::PLAIN,
    }
}
