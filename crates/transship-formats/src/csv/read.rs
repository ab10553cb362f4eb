//! Reads CSV files as one stream, column by column within each block.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use parking_lot::Mutex;
use transship_core::{
    BadRow, Chunk, Emit, Error, Notice, Reading, Remark, Result, Split, Wishes, limits, names, parallel, set_flag, tag,
};

use super::evidence::{Context, Evidence};
use super::layout::lines_length;
use super::rows::{self, Passed, Table};
use super::screen::{self, Screen};
use super::tokens::Row;
use super::{CsvOptions, DecimalMark, Layout};
use crate::text::{BATCH_BYTES, End, RowSyntax, TextFile, TextReading, Verdict, batch_rows};
use crate::value::{self, Column, Latitude, Spelling};
use crate::{Input, TEXT_SYSTEM};

const ENCODING_SETTING: &str = "from.csv.encoding";

pub fn layout(input: &Input, options: &CsvOptions) -> Result<Layout> {
    Layout::find(&TextFile::new(input, options.encoding, ENCODING_SETTING)?, options)
}

pub fn open(inputs: &[Input], options: &CsvOptions, wishes: &Wishes) -> Result<Box<dyn Reading>> {
    let mut csv = Csv { options: options.clone(), wishes: wishes.clone(), ..Csv::default() };
    let find = |input: &Input| {
        let setting = if options.ruler.is_some() { super::fixed::ENCODING_SETTING } else { ENCODING_SETTING };
        let mut file = TextFile::new(input, options.encoding, setting)?;
        file.keeps_bad_rows = wishes.keeps_bad_rows;
        Layout::find(&file, options).map(|layout| (file, layout))
    };
    for inputs in inputs.chunks(256) {
        for (file, layout) in parallel::map(inputs, wishes.threads, find)? {
            csv.add(file, layout)?;
        }
    }
    csv.refuse_unguarded()?;
    Ok(Box::new(TextReading::open(csv, wishes)?))
}

/// How one column of the stream is read.
struct Plan {
    field: Field,
    /// `None` if no value has been seen.
    spelling: Option<Spelling>,
    is_selected: bool,
    is_delivered: bool,
}

/// A header, and the stream's column for each of its fields. Files that are laid out alike share one.
struct Header {
    layout: Layout,
    columns: Vec<usize>,
}

#[derive(Default)]
struct Csv {
    options: CsvOptions,
    wishes: Wishes,
    files: Vec<TextFile>,
    headers: Vec<Arc<Header>>,
    names: Vec<String>,
    plans: Vec<Plan>,
    schema: Option<SchemaRef>,
    settled: bool,
    typing_notices: Vec<Notice>,
    passed: Mutex<BTreeMap<(usize, u64), Passed>>,
}

impl Csv {
    fn add(&mut self, file: TextFile, layout: Layout) -> Result<()> {
        let header = match self.headers.last().filter(|last| last.layout == layout) {
            Some(same) => same.clone(),
            None => Arc::new(Header { columns: names::unite(&mut self.names, &layout.names), layout }),
        };
        limits::check_columns(self.names.len()).map_err(|error| error.at(file.place(0)))?;
        self.headers.push(header);
        self.files.push(file);
        Ok(())
    }

    /// A column must not escape its rule in `protect` by another name.
    fn refuse_unguarded(&self) -> Result<()> {
        let wishes = &self.wishes;
        if wishes.guarded.is_empty() {
            return Ok(());
        }
        let layouts = || self.headers.iter().map(|header| &header.layout);
        let usual = layouts().max_by_key(|layout| wishes.guarded_among(&layout.names).len());
        let Some(usual) = usual else { return Ok(()) };
        let is_guarded = |name: &str| !wishes.guarded_among(&[name.to_owned()]).is_empty();
        for (file, layout) in self.files.iter().zip(layouts()) {
            let own = &layout.names[..layout.named];
            wishes.refuse_renamed(&usual.names, own).map_err(|error| error.at(file.place(0)))?;
            for repeat in layout.renamed.iter().filter(|_| wishes.keeps_unguarded) {
                let name = repeat.rsplit_once('_').map_or("", |(name, _)| name);
                if is_guarded(name) && !is_guarded(repeat) {
                    let error = Error::data(format!("the column {name:?} repeats, and only the first has a rule"));
                    return Err(error.at(file.place(0)).hint("give each repeat a rule too, as `NAME_2` and so on"));
                }
            }
        }
        Ok(())
    }

    fn walk(
        &self,
        split: &Split,
        sample: Option<usize>,
        visit: impl FnMut(&Table, &[Row]) -> Result<()>,
    ) -> Result<Passed> {
        rows::walk((&self.files[split.piece], &self.headers[split.piece].layout, &self.options), split, sample, visit)
    }

    /// `None` if a bad row stops the copy.
    fn screen(&self, piece: usize, spelling: impl Fn(usize) -> Option<Spelling>) -> Option<Screen> {
        let columns = (&self.names[..], &self.headers[piece].columns[..]);
        self.wishes.keeps_bad_rows.then(|| Screen::new((&self.options, &self.wishes), columns, spelling))
    }

    fn fill_all(&self, columns: &mut [Column], piece: usize, table: &Table, rows: &[Row]) -> Result<()> {
        let mut selected =
            self.headers[piece].columns.iter().enumerate().filter(|(_, at)| self.plans[**at].is_selected);
        selected.try_for_each(|(index, &at)| self.fill(&mut columns[at], &self.plans[at], table, rows, index))
    }

    fn fill(&self, column: &mut Column, plan: &Plan, table: &Table, rows: &[Row], index: usize) -> Result<()> {
        let mut buffer = Vec::new();
        for &row in rows {
            match table.value(row, index, &mut buffer)? {
                None => column.push_null(),
                Some(text) if column.push(text) => {}
                Some(text) => self.push_padded(column, plan, table, row, text)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn push_padded(&self, column: &mut Column, plan: &Plan, table: &Table, row: Row, text: &[u8]) -> Result<()> {
        let is_declared = plan.spelling.is_some_and(|spelling| spelling.latitude == Latitude::Declared);
        let trimmed = value::trim(text);
        if trimmed.is_empty()
            && (plan.spelling.is_some() || !plan.is_delivered)
            && (!text.is_empty() || table.layout.all_quoted || is_declared)
        {
            column.push_null();
            return Ok(());
        }
        if column.push(trimmed) {
            return Ok(());
        }
        if !(is_declared && self.settled) {
            return Err(Error::surprise());
        }
        Err(table.fail(row, screen::unfit(&plan.field, text, &self.options)))
    }

    fn emit(
        &self,
        (columns, bad): (&mut [Column], &mut Vec<BadRow>),
        rows: usize,
        reached: u64,
        emit: Emit,
    ) -> Result<()> {
        let mut arrays = Vec::with_capacity(columns.len());
        for (column, plan) in columns.iter_mut().zip(&self.plans) {
            let array = column.finish_at(rows)?;
            arrays.extend(plan.is_delivered.then_some(array));
        }
        let schema = self.schema.as_ref().ok_or_else(Error::surprise)?;
        emit(Chunk { rows: crate::batch(schema, arrays, rows)?, reached, bad: std::mem::take(bad) })
    }
}

impl RowSyntax for Csv {
    type Evidence = Vec<Evidence>;

    fn files(&self) -> &[TextFile] {
        &self.files
    }

    fn body(&self, piece: usize) -> (u64, Option<u64>) {
        (self.headers[piece].layout.body, None)
    }

    fn find_row(&self, piece: usize, window: &[u8]) -> Option<usize> {
        match self.options.ruler {
            Some(_) => lines_length(window, 1).filter(|start| *start < window.len()),
            None => rows::find_start(window, &self.headers[piece].layout),
        }
    }

    fn examine(&self, split: &Split, sample: Option<usize>) -> Result<Vec<Evidence>> {
        let mut evidence = vec![Evidence::default(); self.names.len()];
        let (mut buffer, mut respelt) = (Vec::new(), Vec::new());
        let selected: Vec<bool> = self.names.iter().map(|name| (self.wishes.selects)(name)).collect();
        let mut screen = self.screen(split.piece, |_| None);
        let may_start_astray = sample.is_some() && split.start != self.body(split.piece).0;
        self.walk(split, sample, |table, rows| {
            // Flaws may only show that the sample starts within a field.
            if table.is_flawed && may_start_astray {
                return Ok(());
            }
            let sifted = screen.as_mut().map(|screen| screen.sift(table, rows, 0, &mut Vec::new())).transpose()?;
            let rows = sifted.as_deref().unwrap_or(rows);
            for (index, &column) in
                self.headers[split.piece].columns.iter().enumerate().filter(|(_, column)| selected[**column])
            {
                let evidence = &mut evidence[column];
                for &row in rows {
                    if let Some(text) = table.value(row, index, &mut buffer)?.filter(|_| !evidence.is_final()) {
                        evidence.observe(text, table.layout.all_quoted, &mut respelt);
                    }
                }
            }
            Ok(())
        })?;
        Ok(evidence)
    }

    fn absorb(evidence: &mut Vec<Evidence>, more: Vec<Evidence>) {
        evidence.resize_with(more.len(), Evidence::default);
        evidence.iter_mut().zip(more).for_each(|(column, more)| column.absorb(more));
    }

    fn decide(&mut self, evidence: &Vec<Evidence>, settled: bool) -> Result<Verdict> {
        let proves = |mark| evidence.iter().any(|column| column.proven_mark() == Some(mark));
        let has_semicolons = self.headers.iter().any(|header| header.layout.dialect.delimiter == b';');
        let context = Context {
            options: &self.options,
            doubts_points: proves(DecimalMark::Comma) || (has_semicolons && !proves(DecimalMark::Point)),
            as_written: self.wishes.system == TEXT_SYSTEM,
        };
        let mut is_named = vec![false; self.names.len()];
        self.headers
            .iter()
            .flat_map(|header| &header.columns[..header.layout.named])
            .for_each(|column| is_named[*column] = true);
        let (declared, existing) = (self.wishes.declared_types(&self.names), self.wishes.existing_fields(&self.names));
        let (mut plans, mut notices, mut doubtful) = (Vec::new(), Vec::new(), false);
        for (index, (name, evidence)) in self.names.iter().zip(evidence).enumerate() {
            // A decimal on the way to a float would drop the sign of -0.0.
            let as_written = context.as_written || existing[index].is_some_and(|field| field.data_type().is_floating());
            let verdict = evidence.verdict(name, &Context { as_written, ..context });
            let is_delivered = is_named[index] || evidence.any_value;
            let stays_text = self.wishes.verbatim
                || existing[index].is_some_and(|field| tag::is_plain_text(field) || tag::is_json(field));
            let (field, spelling) = match declared[index].map(|declared| declared.field(name)) {
                Some(field) if !tag::is_json(&field) => {
                    (field, Some(Spelling { latitude: Latitude::Declared, ..verdict.spelling }))
                }
                declared if declared.is_some() || (stays_text && is_named[index]) => {
                    (tag::text(name), Some(verdict.spelling))
                }
                _ if !is_delivered => (tag::text(name), None),
                _ => {
                    doubtful |= verdict.doubtful;
                    notices.extend(verdict.notice.map(|notice| Notice { text_column: Some(name.clone()), ..notice }));
                    let spelling = verdict.field.as_ref().map(|_| verdict.spelling);
                    (verdict.field.unwrap_or_else(|| tag::text(name)), spelling)
                }
            };
            plans.push(Plan { field, spelling, is_selected: (self.wishes.selects)(name), is_delivered });
        }
        let delivered = plans.iter().filter(|plan| plan.is_delivered).map(|plan| plan.field.clone());
        let schema = Arc::new(Schema::new(delivered.collect::<Vec<_>>()));
        (self.plans, self.typing_notices, self.schema, self.settled) = (plans, notices, Some(schema.clone()), settled);
        Ok(Verdict { schema, doubtful })
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let column = |plan: &Plan| match plan.spelling.filter(|_| plan.is_selected) {
            Some(spelling) => Column::new(&plan.field, spelling),
            None => Column::empty(&plan.field),
        };
        let mut columns: Vec<Column> = self.plans.iter().map(column).collect();
        let most_rows = batch_rows(columns.len());
        let (mut count, mut batch_start, mut bad) = (0, split.start, Vec::new());
        let mut screen = self.screen(split.piece, |column| self.plans[column].spelling.filter(|_| self.settled));
        let passed = self.walk(split, None, |table, rows| {
            for rows in rows.chunks(most_rows) {
                if count + rows.len() > most_rows {
                    self.emit((&mut columns, &mut bad), std::mem::take(&mut count), table.block.reached, emit)?;
                }
                // Rows are screened only once something is known to be wrong with them.
                let filled = (!table.is_flawed).then(|| self.fill_all(&mut columns, split.piece, table, rows));
                match (filled, &mut screen) {
                    (None | Some(Err(_)), Some(screen)) => {
                        columns.iter_mut().for_each(|column| column.truncate(count));
                        self.fill_all(&mut columns, split.piece, table, &screen.sift(table, rows, count, &mut bad)?)?;
                    }
                    (filled, _) => filled.unwrap_or(Ok(()))?,
                }
                count += rows.len();
            }
            let block_end = table.block.offset + table.block.bytes.len() as u64;
            if count > 0 && (table.block.end != End::More || block_end - batch_start >= BATCH_BYTES as u64) {
                batch_start = block_end;
                self.emit((&mut columns, &mut bad), std::mem::take(&mut count), table.block.reached, emit)?;
            }
            Ok(())
        })?;
        if passed.delimiter_rows > 0 || passed.ends_in_total || passed.has_quoted_nulls {
            self.passed.lock().insert((split.piece, split.start), passed);
        }
        Ok(())
    }

    fn offsets(&self, split: &Split, visit: &mut dyn FnMut(u64) -> Result<()>) {
        let _ = self.walk(split, None, |table, rows| rows.iter().try_for_each(|row| visit(table.offset(*row))));
    }

    fn take_remarks(&self) -> Vec<Remark> {
        crate::remarks::take(0, &self.passed)
    }

    fn add_remark(&self, remark: Remark) {
        crate::remarks::add(0, &self.passed, &remark);
    }

    fn notices(&self) -> Vec<Notice> {
        let mut notices = Vec::new();
        let layouts = || self.files.iter().zip(&self.headers).map(|(file, header)| (&file.input.name, &header.layout));
        if let Some((name, layout)) = layouts().find(|(_, layout)| layout.title_rows > 0) {
            notices.push(Notice::warning(format!(
                "the text above the header in {name} is taken for a title and skipped; the header starts with {:?}. \
                 If that is wrong, set `from.csv.skip_lines`",
                layout.names.first().map_or("", String::as_str),
            )));
        }
        if let Some((name, layout)) = layouts().find(|(_, layout)| layout.has_rival) {
            let delimiter = char::from(layout.dialect.delimiter);
            notices.push(Notice::warning(format!(
                "{name} fits more than one delimiter, and is read with {delimiter:?}. If that is wrong, set \
                 `from.csv.delimiter`"
            )));
        }
        if let Some((name, _)) = layouts().find(|(_, layout)| layout.may_be_title) {
            let skip = set_flag("from.csv.skip_lines", 1);
            notices.push(Notice::warning(format!(
                "the first line of {name} is taken for the header. If it is a title, use {skip}"
            )));
        }
        if let Some((name, layout)) = layouts().find(|(_, layout)| !layout.renamed.is_empty()) {
            notices.push(Notice::warning(format!(
                "column names repeat in {name}; the repeats are called {:?}",
                layout.renamed
            )));
        }
        let passed = self.passed.lock();
        if passed.values().any(|passed| passed.has_quoted_nulls) {
            let keep = set_flag("from.csv.keep_empty_strings", true);
            notices.push(Notice::note(format!(
                "every field is quoted, so \"\" is read as null. To read it as the empty string, use {keep}"
            )));
        }
        if let count @ 1.. = passed.values().map(|passed| passed.delimiter_rows).sum::<u64>() {
            let keep = set_flag("from.csv.keep_blank_rows", true);
            notices.push(Notice::warning(format!(
                "rows of bare delimiters were skipped ({count}). To keep them as nulls, use {keep}"
            )));
        }
        if let Some(((piece, _), _)) = passed.iter().find(|(_, passed)| passed.ends_in_total) {
            let (name, skip) = (&self.files[*piece].input.name, set_flag(self.options.setting("skip_footer"), 1));
            notices.push(Notice::warning(format!(
                "the last row of {name} looks like a total, and was copied. To skip it, use {skip}"
            )));
        }
        notices.extend(self.typing_notices.iter().cloned());
        notices
    }
}
