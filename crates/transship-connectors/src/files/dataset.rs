//! Several readings as one stream: columns lined up by name, and partition folders as columns.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::{Field, Fields, Schema, SchemaRef};
use transship_core::widen::{unite, widen_or_text};
use transship_core::{
    Chunk, ColumnType, Emit, Notice, Place, Reading, Result, Split, Wishes, limits, names, parallel, tag,
};
use transship_formats::csv::CsvOptions;
use transship_formats::value::{Column, Latitude, Spelling};
use transship_formats::{Input, Syntax, csv, json, parquet};
use transship_transform::Aligner;

use super::listing::Listing;
use crate::Connection;

/// A reading, and the stream's file for each of its pieces.
pub struct Member {
    pub reading: Box<dyn Reading>,
    pub files: Vec<usize>,
}

pub struct Dataset {
    members: Vec<Member>,
    /// Each file's member, and its piece there.
    places: Vec<(usize, usize)>,
    /// Each partition column, with a value for each file.
    partitions: Vec<(Field, ArrayRef)>,
    schema: SchemaRef,
}

impl Dataset {
    /// Text files of one syntax are typed together. Singer files must have been opened already, as `singer`.
    pub fn open(listing: &Listing, singer: Option<Member>, connection: &Connection, wishes: &Wishes) -> Result<Self> {
        let of = |syntaxes: &[Syntax]| -> (Vec<usize>, Vec<Input>) {
            let inputs = listing.files.iter().map(|file| file.input.clone()).enumerate();
            inputs.filter(|(_, input)| syntaxes.contains(&input.format.syntax)).unzip()
        };
        let mut members = Vec::from_iter(singer);
        if let (files, inputs) = of(&[Syntax::Csv, Syntax::Tsv])
            && !files.is_empty()
        {
            let mut options = connection.csv.clone();
            if listing.is_ours {
                // Every line is a row, whatever it looks like.
                options = CsvOptions {
                    keep_blank_rows: true,
                    skip_lines: options.skip_lines.or(Some(0)),
                    skip_footer: options.skip_footer.or(Some(0)),
                    ..options
                };
            }
            members.push(Member { reading: csv::open(&inputs, &options, wishes)?, files });
        }
        if let (files, inputs) = of(&[Syntax::Jsonl, Syntax::Json])
            && !files.is_empty()
        {
            members.push(Member { reading: json::open(&inputs, &connection.json, wishes)?, files });
        }
        let (files, inputs) = of(&[Syntax::Parquet]);
        let readings = parallel::map(&inputs, wishes.threads, |input| parquet::open(input, wishes))?;
        members.extend(readings.into_iter().zip(files).map(|(reading, file)| Member { reading, files: vec![file] }));
        members.sort_by_key(|member| member.files.first().copied());

        let mut places = vec![(0, 0); listing.files.len()];
        for (index, member) in members.iter().enumerate() {
            member.files.iter().enumerate().for_each(|(piece, file)| places[*file] = (index, piece));
        }
        let mut dataset =
            Self { members, places, partitions: partition_columns(listing, wishes)?, schema: Schema::empty().into() };
        dataset.unite()?;
        Ok(dataset)
    }

    /// A member's own columns, and the partition columns that it does not have itself.
    fn columns(&self, own: &Schema) -> (Fields, Vec<&ArrayRef>) {
        let partition_names: Vec<&String> = self.partitions.iter().map(|(field, _)| field.name()).collect();
        let lacking = names::line_up(&partition_names, &names::of(own.fields())).into_iter().zip(&self.partitions);
        let (fields, values): (Vec<_>, _) = lacking
            .filter(|(found, _)| found.is_none())
            .map(|(_, (field, values))| (Arc::new(field.clone()), values))
            .unzip();
        (own.fields().iter().cloned().chain(fields).collect(), values)
    }

    fn unite(&mut self) -> Result<()> {
        let all = self.members.iter().map(|member| self.columns(&member.reading.schema()).0);
        let join = |a: Fields, b: Fields| {
            if a == b { a } else { unite(&a, &b, |a, b| Some(widen_or_text(a, b))).unwrap_or(a) }
        };
        self.schema = Arc::new(Schema::new(all.reduce(join).unwrap_or_default()));
        limits::check_columns(self.schema.fields().len())
    }

    fn member(&self, split: &Split) -> (&dyn Reading, Split) {
        let (member, piece) = self.places[split.piece];
        (&*self.members[member].reading, Split { piece, ..split.clone() })
    }
}

/// Types each partition column as it was written, or else as the first of a few types that holds its values.
fn partition_columns(listing: &Listing, wishes: &Wishes) -> Result<Vec<(Field, ArrayRef)>> {
    let mut columns: Vec<String> = listing.partition_types.iter().map(|(name, _)| name.clone()).collect();
    let mut values = vec![vec![None; listing.files.len()]; columns.len()];
    for (file, data) in listing.files.iter().enumerate() {
        let names: Vec<&String> = data.partitions.iter().map(|(name, _)| name).collect();
        for (column, (_, value)) in names::unite(&mut columns, &names).into_iter().zip(&data.partitions) {
            values.resize(columns.len(), vec![None; listing.files.len()]);
            values[column][file] = value.as_deref();
        }
    }
    let typed = |(index, (name, values)): (usize, (&String, Vec<Option<&str>>))| {
        let fill = |field: Field, latitude| {
            let mut column = Column::new(&field, Spelling { latitude, ..Spelling::default() });
            for value in &values {
                match value {
                    Some(text) => column.push(text.as_bytes()).then_some(())?,
                    None => column.push_null(),
                }
            }
            Some(column.finish().map(|array| (field, array)))
        };
        let written = listing.partition_types.get(index).map(|(_, written)| (*written, Latitude::Given));
        let guesses =
            [ColumnType::Integer, ColumnType::Date, ColumnType::Boolean].map(|guess| (guess, Latitude::Inferred));
        let is_text = wishes.verbatim || wishes.declared_types(&[name])[0].is_some();
        let mut candidates = written.into_iter().chain(guesses).filter(|_| !is_text);
        candidates
            .find_map(|(candidate, latitude)| fill(candidate.field(name), latitude))
            .or_else(|| fill(tag::text(name), Latitude::Given))
    };
    columns.iter().zip(values).enumerate().filter_map(typed).collect()
}

impl Reading for Dataset {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self) -> Vec<Split> {
        let of = |member: &Member| {
            member
                .reading
                .splits()
                .into_iter()
                .map(|split| Split { piece: member.files[split.piece], ..split })
                .collect::<Vec<_>>()
        };
        let mut splits: Vec<Split> = self.members.iter().flat_map(of).collect();
        splits.sort_by_key(|split| split.piece);
        splits
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let (reading, inner) = self.member(split);
        if reading.schema() == self.schema {
            return reading.read(&inner, emit);
        }
        let (fields, partitions) = self.columns(&reading.schema());
        let schema = Arc::new(Schema::new(fields));
        let aligner = Aligner::new(&schema, &self.schema);
        reading.read(&inner, &mut |Chunk { rows, reached, bad }| {
            let (file, mut columns) =
                (UInt32Array::from_value(split.piece as u32, rows.num_rows()), rows.columns().to_vec());
            for values in &partitions {
                columns.push(arrow_select::take::take(values, &file, None)?);
            }
            let rows: RecordBatch = transship_formats::batch(&schema, columns, rows.num_rows())?;
            emit(Chunk { rows: aligner.apply(&rows)?, reached, bad })
        })
    }

    fn is_settled(&self) -> bool {
        self.members.iter().all(|member| member.reading.is_settled())
    }

    fn settle(&mut self, read_well: usize) -> Result<()> {
        let read_well = if self.members.len() == 1 { read_well } else { 0 };
        for member in self.members.iter_mut().filter(|member| !member.reading.is_settled()) {
            member.reading.settle(read_well)?;
        }
        self.unite()
    }

    fn locate(&self, split: &Split, row: u64) -> Place {
        let (reading, inner) = self.member(split);
        reading.locate(&inner, row)
    }

    fn notices(&self) -> Vec<Notice> {
        self.members.iter().flat_map(|member| member.reading.notices()).collect()
    }
}
