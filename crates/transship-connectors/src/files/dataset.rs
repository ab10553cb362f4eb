//! Several readings as one stream: columns lined up by name, and partition folders as columns.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_schema::{Fields, Schema, SchemaRef};
use transship_core::widen::{unite, widen_or_text};
use transship_core::{
    BadRow, Chunk, Condition, Emit, Error, Notice, Place, Reading, Remark, Result, Split, UNREAD, Wishes, limits,
    parallel,
};
use transship_formats::csv::CsvOptions;
use transship_formats::xlsx::{self, XlsxOptions};
use transship_formats::{Input, Syntax, csv, json, parquet, xml};
use transship_transform::Aligner;

use super::listing::{DataFile, Listing, Portion};
use super::partitions::Partitions;
use crate::Connection;

/// How many Parquet footers are fetched at once over a network.
const REMOTE_OPENS: usize = 16;

/// A reading, and the stream's file for each of its pieces.
pub struct Member {
    pub reading: Box<dyn Reading>,
    pub files: Vec<usize>,
}

pub struct Dataset {
    members: Vec<Member>,
    files: Vec<DataFile>,
    /// Each file's member, and its piece there.
    places: Vec<(usize, usize)>,
    partitions: Partitions,
    conditions: Vec<Condition>,
    schema: SchemaRef,
}

impl Dataset {
    /// Text files of one syntax are typed together. Singer files must have been opened already, as `singer`.
    pub fn open(listing: &Listing, singer: Option<Member>, connection: &Connection, wishes: &Wishes) -> Result<Self> {
        let (files, partitions) = (listing.files.clone(), Partitions::of(listing, wishes)?);
        let of = |syntaxes: &[Syntax]| -> (Vec<usize>, Vec<Input>) {
            let inputs = files.iter().map(|file| file.input.clone()).enumerate();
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
        if let (files, inputs) = of(&[Syntax::Xml])
            && !files.is_empty()
        {
            members.push(Member { reading: xml::open(&inputs, &connection.xml, wishes)?, files });
        }
        if let (files, inputs) = of(&[Syntax::Fixed])
            && !files.is_empty()
        {
            members.push(Member { reading: csv::open_fixed(&inputs, &connection.fixed, wishes)?, files });
        }
        if let books @ [_, ..] = &of(&[Syntax::Xlsx]).0[..] {
            let unlisted = || Err(Error::usage("a workbook cannot be read from here"));
            let sheets = books.iter().map(|book| files[*book].sheet.clone().unwrap_or_else(unlisted));
            let mut options = connection.xlsx.clone();
            // A file that a person has edited is no longer as it was written.
            if listing.is_ours && files.iter().all(|file| file.written.is_some()) {
                let (skip_lines, skip_footer) = (options.skip_lines.or(Some(0)), options.skip_footer.or(Some(0)));
                options = XlsxOptions { skip_lines, skip_footer, ..options };
            }
            let reading = xlsx::open(&sheets.collect::<Result<Vec<_>>>()?, &options, wishes)?;
            members.push(Member { reading, files: books.to_vec() });
        }
        // A file without wanted rows is opened only for columns that may not be known yet.
        let (mut tables, mut known) = (of(&[Syntax::Parquet, Syntax::Avro]).0, HashSet::new());
        tables.retain(|file| {
            let columns = files[*file].written.as_ref().map(|written| &written.columns);
            columns.is_none_or(|columns| known.insert(columns) || partitions.admit(*file, &wishes.conditions))
        });
        let is_remote = files.iter().any(|file| file.input.bytes.is_remote());
        let all_rows = Wishes { conditions: Vec::new(), ..wishes.clone() };
        members.extend(parallel::map(&tables, if is_remote { REMOTE_OPENS } else { wishes.threads }, |index| {
            let DataFile { input, key, portion, .. } = &files[*index];
            let reading = match input.format.syntax {
                Syntax::Avro => transship_formats::avro::open(input)?,
                _ => parquet::open(input, key.as_ref(), if portion.is_some() { &all_rows } else { wishes })?,
            };
            Ok(Member { reading, files: vec![*index] })
        })?);
        for (index, DataFile { input, .. }) in files.iter().enumerate() {
            if let Some(codec) = crate::plugin::codec(input.format, connection)? {
                members.push(Member { reading: transship_formats::plugin::open(input, codec)?, files: vec![index] });
            }
        }
        members.sort_by_key(|member| member.files.first().copied());

        let mut places = vec![(0, 0); files.len()];
        for (index, member) in members.iter().enumerate() {
            member.files.iter().enumerate().for_each(|(piece, file)| places[*file] = (index, piece));
        }
        let (conditions, schema) = (wishes.conditions.clone(), Schema::empty().into());
        let mut dataset = Self { members, files, places, partitions, conditions, schema };
        // No read would check a guess against a file that gives no rows.
        if dataset.files.iter().all(DataFile::gives_rows) { dataset.unite() } else { dataset.settle(0) }?;
        Ok(dataset)
    }

    fn unite(&mut self) -> Result<()> {
        let own = self.members.iter().map(|member| member.reading.schema());
        let all = own.map(|own| self.partitions.beyond(&own).after(&own));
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

    /// The part of a member's split that is wanted. A file of which some rows are wanted is one split.
    fn clip(&self, split: Split, partitions: &Partitions) -> Option<Split> {
        let file = &self.files[split.piece];
        match file.portion {
            _ if !partitions.admit(split.piece, &self.conditions) => None,
            Some(Portion::From(start)) if split.end.is_some_and(|end| end <= start) => None,
            Some(Portion::From(start)) if split.start < start => {
                Some(Split { start, weight: split.weight.saturating_sub(start - split.start).max(1), ..split })
            }
            Some(Portion::Types) => None,
            Some(Portion::Rows(_)) => Some(Split::whole(split.piece, file.size())),
            _ => Some(split),
        }
    }

    /// Reads in the member's own columns.
    fn read_member(&self, split: &Split, emit: Emit) -> Result<()> {
        let (reading, inner) = self.member(split);
        let Some(Portion::Rows(ranges)) = &self.files[split.piece].portion else { return reading.read(&inner, emit) };
        let mut first = 0;
        let mut keep = |Chunk { rows, bad, .. }| {
            let numbers = first..first + rows.num_rows() as u64;
            first = numbers.end;
            let is_in = |row| {
                ranges.get(ranges.partition_point(|range| range.end <= row)).is_some_and(|range| range.start <= row)
            };
            let kept = BooleanArray::from(numbers.map(is_in).collect::<Vec<_>>());
            let moved = |bad: BadRow| BadRow { row: kept.slice(0, bad.row).true_count(), ..bad };
            let bad = bad.into_iter().filter(|bad| kept.value(bad.row)).map(moved).collect();
            let rows = arrow_select::filter::filter_record_batch(&rows, &kept)?;
            if rows.num_rows() == 0 { Ok(()) } else { emit(Chunk { rows, reached: split.weight, bad }) }
        };
        let mut splits = reading.splits().into_iter().filter(|split| split.piece == inner.piece);
        splits.try_for_each(|split| reading.read(&split, &mut keep))?;
        let file = &self.files[split.piece];
        if file.written.as_ref().is_some_and(|written| written.rows() == first) { Ok(()) } else { Err(file.misread()) }
    }
}

impl Reading for Dataset {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self) -> Vec<Split> {
        let of = |member: &Member| {
            let partitions = self.partitions.beyond(&member.reading.schema());
            let clip = |split: Split| self.clip(Split { piece: member.files[split.piece], ..split }, &partitions);
            member.reading.splits().into_iter().filter_map(clip).collect::<Vec<_>>()
        };
        let mut splits: Vec<Split> = self.members.iter().flat_map(of).collect();
        splits.sort_by_key(|split| split.piece);
        splits.dedup();
        splits
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let own = self.member(split).0.schema();
        if own == self.schema {
            return self.read_member(split, emit);
        }
        let partitions = self.partitions.beyond(&own);
        let schema = Arc::new(Schema::new(partitions.after(&own)));
        let (aligner, unread) = (Aligner::new(&schema, &self.schema), format!("{{\"{UNREAD}\""));
        self.read_member(split, &mut |Chunk { rows, reached, mut bad }| {
            let columns = [rows.columns().to_vec(), partitions.repeated(split.piece, rows.num_rows())?].concat();
            let rows = transship_formats::batch(&schema, columns, rows.num_rows())?;
            for bad in bad.iter_mut().filter(|bad| !bad.json.starts_with(&unread)) {
                partitions.add_to(split.piece, &mut bad.json)?;
            }
            emit(Chunk { rows: aligner.apply(&rows)?, reached, bad })
        })
    }

    fn is_sparse(&self) -> bool {
        self.members.iter().any(|member| member.reading.is_sparse())
    }

    fn is_settled(&self) -> bool {
        self.members.iter().all(|member| member.reading.is_settled())
    }

    fn settle(&mut self, read_well: usize) -> Result<()> {
        let has_own_splits = matches!(&self.members[..], [only] if only.reading.splits() == self.splits());
        for member in self.members.iter_mut().filter(|member| !member.reading.is_settled()) {
            member.reading.settle(if has_own_splits { read_well } else { 0 })?;
        }
        self.unite()
    }

    fn locate(&self, split: &Split, row: u64) -> Place {
        self.locate_all(split, &[row]).pop().unwrap_or_default()
    }

    fn locate_all(&self, split: &Split, rows: &[u64]) -> Vec<Place> {
        let ((reading, inner), file) = (self.member(split), &self.files[split.piece]);
        let Some(Portion::Rows(ranges)) = &file.portion else { return reading.locate_all(&inner, rows) };
        let number = |row: &u64| ranges.iter().flat_map(Range::clone).nth(*row as usize).unwrap_or_default();
        rows.iter().map(|row| Place::row(&file.input.name, number(row) + 1)).collect()
    }

    fn take_remarks(&self) -> Vec<Remark> {
        let of =
            |(at, member): (usize, &Member)| member.reading.take_remarks().into_iter().map(move |own| own.out_of(at));
        self.members.iter().enumerate().flat_map(of).collect()
    }

    fn add_remark(&self, mut remark: Remark) {
        if let Some(member) = remark.within.pop().and_then(|at| self.members.get(at)) {
            member.reading.add_remark(remark);
        }
    }

    fn notices(&self) -> Vec<Notice> {
        self.members.iter().flat_map(|member| member.reading.notices()).collect()
    }
}
