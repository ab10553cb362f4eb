//! Reads one Parquet file. Its splits are its row groups.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use transship_core::{Chunk, DataKey, Emit, Error, Place, Reading, Result, Split, Wishes, limits, names, parallel};

use super::chunks::{Chunks, UNREADABLE};
use super::{encrypted, footer, statistics};
use crate::Input;

/// Each column that is read holds a page and a decompressor, so a wider file is one split.
const MANY_COLUMNS: usize = 1000;
const BATCH_BYTES: i64 = 2 << 20;

struct File {
    input: Input,
    key: Option<DataKey>,
}

struct ParquetReading {
    file: File,
    /// Kept only for a file with several row groups, so that thousands of small files take little memory.
    metadata: Option<ArrowReaderMetadata>,
    int96_unit: TimeUnit,
    schema: SchemaRef,
    selected: Vec<usize>,
    /// The rows and bytes of each row group.
    groups: Vec<(u64, u64)>,
    /// Whether each may have rows that meet the conditions.
    wanted: Vec<bool>,
}

fn damaged(File { input, key }: &File, cause: impl std::fmt::Display) -> Error {
    // A disk or a server failed. The library passes such errors on as text.
    if let Some((_, cause)) = cause.to_string().split_once(UNREADABLE) {
        return Error::system(format!("cannot read {}: {cause}", input.name));
    }
    if key.is_some() {
        return Error::data(format!("the encrypted file was altered or damaged: {cause}"))
            .at(Place::source(&input.name))
            .hint("restore it from a backup, or write its stream again with `mode: replace`");
    }
    if let Some(feature) = cause.to_string().strip_prefix("NYI: ") {
        let error = Error::data(format!("the file uses a feature that cannot be read: {feature}"));
        return error
            .at(Place::source(&input.name))
            .hint("export it again without that, for example with such values as text");
    }
    Error::data(format!("the file is not Parquet, or it is cut short or damaged: {cause}"))
        .at(Place::source(&input.name))
        .hint("fetch or export it again, or name its format with `--set from.format=...`")
}

/// Replaces each type without children.
pub(super) fn map_types(field: &Field, leaf: &mut impl FnMut(&DataType) -> DataType) -> Field {
    let mut child = |field: &Field| Arc::new(map_types(field, leaf));
    field.clone().with_data_type(match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| child(field)).collect()),
        DataType::Map(entries, sorted) => DataType::Map(child(entries), *sorted),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => DataType::List(child(item)),
        other => leaf(other),
    })
}

/// One type for each kind of value, so that the rest of the engine has few to handle.
fn usual_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => usual_type(values),
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        DataType::Decimal32(digits, scale)
        | DataType::Decimal64(digits, scale)
        | DataType::Decimal256(digits @ ..=38, scale) => DataType::Decimal128(*digits, *scale),
        DataType::Date64 => DataType::Date32,
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Timestamp(TimeUnit::Second, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone.clone()),
        other => other.clone(),
    }
}

fn load(file: &File, int96_unit: TimeUnit) -> Result<(ArrowReaderMetadata, Vec<usize>)> {
    let chunks = Chunks::new(&file.input.bytes);
    let loaded = match &file.key {
        Some(key) => encrypted::footer(&chunks, key).map(|stored| (stored, Vec::new())),
        None => footer::load(&chunks),
    };
    let (stored, intervals) = loaded.map_err(|cause| damaged(file, cause))?;
    let metadata = ArrowReaderMetadata::try_new(stored.into(), ArrowReaderOptions::new());
    Ok((with_int96_unit(file, metadata.map_err(|cause| damaged(file, cause))?, int96_unit)?, intervals))
}

fn with_int96_unit(file: &File, metadata: ArrowReaderMetadata, int96_unit: TimeUnit) -> Result<ArrowReaderMetadata> {
    if int96_unit == TimeUnit::Nanosecond {
        return Ok(metadata);
    }
    let mut columns = metadata.parquet_schema().columns().iter();
    let mut retype = |data_type: &DataType| match (columns.next().map(|column| column.physical_type()), data_type) {
        (Some(Type::INT96), DataType::Timestamp(_, zone)) => DataType::Timestamp(int96_unit, zone.clone()),
        _ => data_type.clone(),
    };
    let fields: Vec<Field> = metadata.schema().fields().iter().map(|field| map_types(field, &mut retype)).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options).map_err(|cause| damaged(file, cause))
}

/// Spark's INT96 spans more years than 64 bits of nanoseconds, and wraps in silence when read as such.
fn int96_unit(file: &File, nanos: &ArrowReaderMetadata) -> Result<TimeUnit> {
    let columns = nanos.parquet_schema().columns();
    let leaves: Vec<usize> = (0..columns.len()).filter(|leaf| columns[*leaf].physical_type() == Type::INT96).collect();
    // Arrow's own schema says each column's unit, which then stays.
    if leaves.is_empty() || footer::is_from_arrow(nanos.metadata().file_metadata()) {
        return Ok(TimeUnit::Nanosecond);
    }
    let read = |metadata: ArrowReaderMetadata| {
        let mask = ProjectionMask::leaves(metadata.parquet_schema(), leaves.clone());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(Chunks::new(&file.input.bytes), metadata);
        builder.with_projection(mask).build().map_err(|cause| damaged(file, cause))
    };
    let (mut any_finer, mut any_beyond) = (false, false);
    for pair in read(nanos.clone())?.zip(read(with_int96_unit(file, nanos.clone(), TimeUnit::Microsecond)?)?) {
        let [fine, coarse] = [pair.0, pair.1].map(|batch| batch.map(|batch| timestamps(batch.columns())));
        for (fine, coarse) in
            fine.and_then(|fine| Ok(fine.into_iter().zip(coarse?))).map_err(|cause| damaged(file, cause))?
        {
            any_finer |= fine != coarse.wrapping_mul(1000);
            any_beyond |= coarse.checked_mul(1000).is_none();
        }
    }
    // Spark itself writes microseconds, so far dates that seem finer come from its own overflow.
    Ok(if any_finer && !any_beyond { TimeUnit::Nanosecond } else { TimeUnit::Microsecond })
}

fn timestamps(arrays: &[ArrayRef]) -> Vec<i64> {
    let of = |array: &ArrayRef| match array.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            array.as_primitive::<TimestampNanosecondType>().iter().flatten().collect()
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            array.as_primitive::<TimestampMicrosecondType>().iter().flatten().collect()
        }
        _ => timestamps(&array.to_data().child_data().iter().cloned().map(arrow_array::make_array).collect::<Vec<_>>()),
    };
    arrays.iter().flat_map(of).collect()
}

/// With a `key`, the file must be encrypted under it.
pub fn open(input: &Input, key: Option<&DataKey>, wishes: &Wishes) -> Result<Box<dyn Reading>> {
    let opened = parallel::guarded(|| {
        let file = File { input: input.clone(), key: key.cloned() };
        let (metadata, intervals) = load(&file, TimeUnit::Nanosecond)?;
        let int96_unit = int96_unit(&file, &metadata)?;
        let metadata = with_int96_unit(&file, metadata, int96_unit)?;
        let stored = metadata.schema().fields();
        limits::check_columns(stored.len())?;
        let names = names::distinct(&names::of(stored), str::to_owned);
        let selected: Vec<usize> = (0..names.len()).filter(|index| (wishes.selects)(&names[*index])).collect();
        let field = |(index, name): (usize, String)| {
            let field = map_types(&stored[index], &mut usual_type).with_name(name);
            let field = if intervals.contains(&index) { field.with_data_type(DataType::Utf8) } else { field };
            if selected.binary_search(&index).is_ok() { field } else { Field::new(field.name(), DataType::Null, true) }
        };
        let schema = Arc::new(Schema::new(names.into_iter().enumerate().map(field).collect::<Vec<_>>()));
        let groups = metadata.metadata().row_groups().iter();
        let groups: Vec<_> =
            groups.map(|group| (group.num_rows().unsigned_abs(), group.compressed_size().unsigned_abs())).collect();
        let is_wanted = |group| {
            selected.len() > MANY_COLUMNS
                || wishes.conditions.iter().all(|condition| statistics::may_meet(condition, &schema, group))
        };
        let wanted = metadata.metadata().row_groups().iter().map(is_wanted).collect();
        let metadata = (groups.len() > 1).then_some(metadata);
        Ok(ParquetReading { file, metadata, int96_unit, schema, selected, groups, wanted })
    });
    Ok(Box::new(opened.map_err(|error| error.at(Place::source(&input.name)))?))
}

impl ParquetReading {
    fn complete(&self, stored: &RecordBatch) -> Result<RecordBatch> {
        let mut arrays = stored.columns().iter();
        let column = |(index, field): (usize, &Arc<Field>)| match self
            .selected
            .binary_search(&index)
            .ok()
            .and_then(|_| arrays.next())
        {
            Some(array) if array.as_fixed_size_binary_opt().is_some() && field.data_type() == &DataType::Utf8 => {
                let texts: StringArray =
                    array.as_fixed_size_binary().iter().map(|bytes| bytes.map(footer::interval)).collect();
                Ok(Arc::new(texts) as ArrayRef)
            }
            Some(array) => {
                cast_with_options(array, field.data_type(), &CastOptions { safe: false, ..CastOptions::default() })
            }
            None => Ok(new_null_array(field.data_type(), stored.num_rows())),
        };
        let columns = self.schema.fields().iter().enumerate().map(column).collect::<Result<_, _>>()?;
        crate::batch(&self.schema, columns, stored.num_rows())
    }

    /// Guesses what a column of texts grows to, from the entries of its dictionary.
    fn expanded_bytes(&self, chunks: &Chunks, column: &ColumnChunkMetaData) -> Option<i64> {
        column
            .dictionary_page_offset()
            .filter(|_| column.column_type() == Type::BYTE_ARRAY && self.file.key.is_none())?;
        let mut pages = SerializedPageReader::new(Arc::new(chunks.clone()), column, 0, None).ok()?;
        let dictionary = pages.next()?.ok()?;
        (dictionary.buffer().len() as i64).checked_div(dictionary.num_values().into())?.checked_mul(column.num_values())
    }

    fn read_group(&self, group: usize, weight: u64, emit: Emit) -> Result<()> {
        let metadata =
            self.metadata.clone().map_or_else(|| load(&self.file, self.int96_unit).map(|loaded| loaded.0), Ok)?;
        let stored = metadata.metadata().row_groups().get(group).ok_or_else(Error::surprise)?;
        let stated_rows = stored.num_rows().unsigned_abs();
        let mask = ProjectionMask::roots(metadata.parquet_schema(), self.selected.iter().copied());
        let columns =
            || stored.columns().iter().zip(0..).filter(|(_, leaf)| mask.leaf_included(*leaf)).map(|pair| pair.0);
        let range = |column: &ColumnChunkMetaData| {
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset()).unsigned_abs();
            start..start.saturating_add(column.compressed_size().unsigned_abs())
        };
        let chunks = Chunks::of_columns(&self.file.input.bytes, columns().map(range).collect())
            .map_err(|cause| Error::io("read", &self.file.input.name, cause))?;
        let decoded = |column: &ColumnChunkMetaData| {
            let text = column
                .unencoded_byte_array_data_bytes()
                .or_else(|| self.expanded_bytes(&chunks, column))
                .unwrap_or(0)
                .max(column.uncompressed_size());
            text.saturating_add(column.num_values().saturating_mul(8))
        };
        let (rows, bytes) = (stored.num_rows().max(1), columns().map(decoded).fold(0, i64::saturating_add));
        let batch_rows = (BATCH_BYTES / (bytes / rows).max(1)).clamp(1, 8192) as usize;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, metadata);
        let reader = builder.with_row_groups(vec![group]).with_projection(mask).with_batch_size(batch_rows).build();
        let (mut reader, mut done) = (reader.map_err(|cause| damaged(&self.file, cause))?, 0);
        while let Some(batch) = parallel::guarded(|| Ok(reader.next().transpose()?))
            .map_err(|cause| damaged(&self.file, cause.message()))?
        {
            done += batch.num_rows() as u64;
            emit(Chunk::new(self.complete(&batch)?, (weight as f64 * done as f64 / rows as f64) as u64))?;
        }
        if done == stated_rows {
            Ok(())
        } else {
            Err(damaged(&self.file, format!("a row group has {done} of its {stated_rows} rows")))
        }
    }
}

impl Reading for ParquetReading {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self) -> Vec<Split> {
        let step = if self.selected.len() > MANY_COLUMNS { self.groups.len().max(1) } else { 1 };
        let split = |(start, groups): (u64, &[(u64, u64)])| Split {
            piece: 0,
            start,
            end: Some(start + step as u64),
            weight: groups.iter().map(|(_, bytes)| bytes).sum(),
        };
        (0..).zip(self.groups.chunks(step)).filter(|(start, _)| self.wanted[*start as usize]).map(split).collect()
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let mut before = 0;
        for (group, (_, bytes)) in
            self.groups.iter().enumerate().take(split.end.unwrap_or(u64::MAX) as usize).skip(split.start as usize)
        {
            self.read_group(group, *bytes, &mut |chunk| emit(Chunk { reached: before + chunk.reached, ..chunk }))?;
            before += bytes;
        }
        Ok(())
    }

    fn locate(&self, split: &Split, row: u64) -> Place {
        let before: u64 = self.groups.iter().take(split.start as usize).map(|(rows, _)| rows).sum();
        Place::row(&self.file.input.name, before + row + 1)
    }
}
