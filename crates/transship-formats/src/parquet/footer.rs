//! Loads a file's metadata, and mends what other writers put there that the library would refuse or misread.

use std::sync::Arc;

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, FooterTail, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::{SchemaDescriptor, Type};

/// The Thrift field numbers from the footer down to `bloom_filter_length`.
const BLOOM_FILTER_LENGTH: [i64; 4] = [4, 1, 3, 15];
const LIST: u8 = 9;

pub fn is_from_arrow(stated: &FileMetaData) -> bool {
    stated.key_value_metadata().is_some_and(|pairs| pairs.iter().any(|pair| pair.key == "ARROW:schema"))
}

/// The metadata, and the top-level columns that hold intervals. They are left as 12 plain bytes, because the
/// library drops their months.
pub fn load(file: &impl ChunkReader) -> Result<(ParquetMetaData, Vec<usize>)> {
    let tail_at = file.len().saturating_sub(8);
    let length = FooterTail::try_from(&file.get_bytes(tail_at, 8)?[..])?.metadata_length();
    let mut bytes = file.get_bytes(tail_at.saturating_sub(length as u64), length)?;
    let mut metadata = ParquetMetaDataReader::decode_metadata(&bytes).or_else(|error| {
        let mut mender = Mender { rest: &bytes, mended: Vec::new(), path: Vec::new() };
        mender.value(12).ok_or(error)?;
        bytes = mender.mended.into();
        ParquetMetaDataReader::decode_metadata(&bytes)
    })?;

    let stated = metadata.file_metadata();
    let is_from_arrow = is_from_arrow(stated);
    let is_interval =
        |field: &Type| field.get_basic_info().converted_type() == ConvertedType::INTERVAL && !is_from_arrow;
    let mut fields = stated.schema().get_fields().to_vec();
    let intervals: Vec<usize> = (0..fields.len()).filter(|index| is_interval(&fields[*index])).collect();
    if stated.schema_descr().columns().iter().filter(|column| is_interval(column.self_type())).count() > intervals.len()
    {
        return Err(parquet::errors::ParquetError::NYI("an interval within a list or struct".to_owned()));
    }
    if !intervals.is_empty() {
        for &index in &intervals {
            let plain = Type::primitive_type_builder(fields[index].name(), Physical::FIXED_LEN_BYTE_ARRAY);
            fields[index] =
                plain.with_length(12).with_repetition(fields[index].get_basic_info().repetition()).build()?.into();
        }
        let schema = SchemaDescriptor::new(Type::group_type_builder("schema").with_fields(fields).build()?.into());
        let options = ParquetMetaDataOptions::new().with_schema(Arc::new(schema));
        metadata = ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options))?;
    }

    // Some writers leave the file's row count at 0, and the library then reads no rows.
    let (stated, rows) = (metadata.file_metadata(), metadata.row_groups().iter().map(|group| group.num_rows()).sum());
    if stated.num_rows() != rows {
        let (writer, pairs) = (stated.created_by().map(str::to_owned), stated.key_value_metadata().cloned());
        let counted = FileMetaData::new(stated.version(), rows, writer, pairs, stated.schema_descr_ptr(), None);
        metadata = ParquetMetaData::new(counted, metadata.row_groups().to_vec());
    }
    // Some write 0 for "no dictionary".
    let has_false_offset = |column: &ColumnChunkMetaData| column.dictionary_page_offset() == Some(0);
    if metadata.row_groups().iter().flat_map(|group| group.columns()).any(has_false_offset) {
        let mut groups = metadata.row_groups().to_vec();
        for column in groups.iter_mut().flat_map(|group| group.columns_mut()).filter(|column| has_false_offset(column))
        {
            *column = column.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
        metadata = ParquetMetaData::new(metadata.file_metadata().clone(), groups);
    }
    Ok((metadata, intervals))
}

/// An interval of months, days and milliseconds, in ISO 8601.
pub fn interval(bytes: &[u8]) -> String {
    let [months, days, millis] =
        std::array::from_fn(|at| bytes.as_chunks().0.get(at).map_or(0, |part| u32::from_le_bytes(*part)));
    crate::value::print_interval(months, days, millis)
}

/// Copies compact Thrift. Dremio used the number of `bloom_filter_length` for a list of its own, so that gets a
/// number that no reader knows, and is skipped.
struct Mender<'a> {
    rest: &'a [u8],
    mended: Vec<u8>,
    path: Vec<i64>,
}

impl Mender<'_> {
    fn copy(&mut self, count: usize) -> Option<&[u8]> {
        let bytes = self.rest.split_off(..count)?;
        self.mended.extend_from_slice(bytes);
        Some(bytes)
    }

    fn number(&mut self) -> Option<u64> {
        let length = self.rest.iter().take(10).position(|byte| *byte < 0x80)? + 1;
        Some(self.copy(length)?.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
    }

    /// Knows the Thrift types that a footer has: integers, doubles, strings, lists and structs.
    fn value(&mut self, kind: u8) -> Option<()> {
        match kind {
            1..=3 => self.copy(1).map(drop),
            4..=6 => self.number().map(drop),
            7 => self.copy(8).map(drop),
            8 => self.number().and_then(|length| self.copy(length as usize).map(drop)),
            LIST => {
                let head = self.copy(1)?[0];
                let count = if head >> 4 == 15 { self.number()? } else { (head >> 4).into() };
                (0..count).try_for_each(|_| if head & 15 == LIST { None } else { self.value(head & 15) })
            }
            12 if self.path.len() < 16 => self.fields(),
            _ => None,
        }
    }

    fn fields(&mut self) -> Option<()> {
        let mut field = 0i64;
        loop {
            let (start, head) = (self.mended.len(), self.copy(1)?[0]);
            let kind = head & 15;
            field = match head >> 4 {
                _ if head == 0 => return Some(()),
                0 => (self.number()? >> 1).cast_signed(),
                step => field.checked_add(step.into())?,
            };
            self.path.push(field);
            if self.path == BLOOM_FILTER_LENGTH && kind == LIST {
                self.mended.splice(start.., [LIST, 126]);
            }
            // A field's header holds a boolean's value.
            if kind > 2 {
                self.value(kind)?;
            }
            self.path.pop();
        }
    }
}
