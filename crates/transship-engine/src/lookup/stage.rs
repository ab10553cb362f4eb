//! The stage that looks up one column's distinct values, batch by batch.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, ListArray, RecordBatch, UInt32Array, new_null_array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::nullif::nullif;
use arrow_select::take::take;
use arrow_select::zip::zip;
use indexmap::IndexMap;
use parking_lot::Mutex;
use transship_connectors::http::template::Values;
use transship_core::{Error, Kind, Notice, Result, excerpt, names, tag};
use transship_formats::json;
use transship_formats::value::number::without_end_zeros;
use transship_formats::value::{Renderer, Style};

use super::options::OnMissing;
use super::service::Service;
use super::table::Table;
use super::{Answers, Lookup, VALUE, Verdict, is_number, typed};
use crate::Report;
use crate::addition::{Addition, Bound};
use crate::rows::Rows;

/// So many values that were not found are named, and so many counted.
const NAMED: usize = 8;
const COUNTED: usize = 10_000;

pub enum Oracle {
    Table(Arc<Table>),
    Service(Arc<Service>),
}

pub struct Looker {
    pub stream: String,
    pub column: String,
    pub options: Lookup,
    pub oracle: Oracle,
    /// As messages show them.
    pub absent: Mutex<BTreeSet<String>>,
}

struct Binding {
    looker: Arc<Looker>,
    /// The places of the value's column and of the result's.
    from: usize,
    to: usize,
    /// A request's placeholders, each with its column unless it is the value.
    placeholders: Vec<(String, Option<usize>)>,
    /// Of one result, also where the column has lists of them.
    result: Field,
    schema: SchemaRef,
}

/// A batch's values, or the items of its lists.
struct Items {
    field: Field,
    values: ArrayRef,
    /// For each item its row, and which of `distinct` it is.
    asked: Vec<(usize, Option<u32>)>,
    /// What each asks, with the value's length in it and the first item that has it.
    distinct: IndexMap<Vec<u8>, (usize, usize), foldhash::fast::RandomState>,
}

fn item(field: &Field) -> &Field {
    if let DataType::List(item) = field.data_type() { item } else { field }
}

fn listed<'a>(values: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = values.len().checked_sub(NAMED).filter(|more| *more > 0).map(|_| "and more".to_owned());
    values.take(NAMED).cloned().chain(more).collect::<Vec<_>>().join(", ")
}

impl Looker {
    fn answer_field(&self) -> Field {
        match &self.oracle {
            Oracle::Table(table) => table.field.clone(),
            Oracle::Service(_) if self.options.kind == Some(transship_core::ColumnType::Json) => tag::json(""),
            Oracle::Service(_) => tag::text(""),
        }
    }
}

impl Addition for Looker {
    fn bind(self: Arc<Self>, schema: &SchemaRef) -> Result<Bound> {
        let (known, options) = (names::of(schema.fields()), &self.options);
        let place = |name: &str| Ok::<_, Error>(names::require("`lookup`", &[name], &known)?[0]);
        let from = place(&self.column)?;
        let (source, own) = (schema.field(from), item(schema.field(from)));
        if own.data_type().is_nested() {
            return Err(Error::usage(format!("`lookup` names the column {:?}, which holds objects", self.column))
                .hint("take the value out of it with `sql`"));
        }
        let column =
            |name: &str| if name == VALUE { Ok(None) } else { place(name).map(|at| (at != from).then_some(at)) };
        let placeholders = options.placeholders().into_iter().map(|name| Ok((name.to_owned(), column(name)?)));
        let (answer, placeholders) = (self.answer_field(), placeholders.collect::<Result<_>>()?);
        // Only text is sure to hold both a result and a value that is kept.
        let is_mixed =
            options.on_missing == OnMissing::Keep && !tag::same_type(own, &answer) && !own.data_type().is_null();
        let result =
            options.kind.map_or(if is_mixed { tag::text("") } else { answer }, |kind| kind.field("")).with_name("item");
        let name = options.column.as_ref().unwrap_or(source.name());
        let to = names::line_up(&[name], &known)[0].unwrap_or(known.len());
        if to < known.len() && to != from {
            return Err(Error::usage(format!("`lookup` would add the column {name:?}, which exists"))
                .hint("choose another `as`"));
        }
        let field = match source.data_type() {
            DataType::List(_) => Field::new_list(name, result.clone(), true),
            _ => result.clone().with_name(name),
        };
        let mut fields = schema.fields().to_vec();
        fields.splice(to..known.len().min(to + 1), [Arc::new(field)]);
        let schema = Arc::new(Schema::new(fields));
        let binding = Binding { looker: self, from, to, placeholders, result, schema: schema.clone() };
        Ok(Bound { schema, apply: Box::new(move |rows| binding.apply(rows)) })
    }

    fn looks_into(&self, column: &str) -> bool {
        column.to_lowercase() == self.column.to_lowercase()
    }

    fn finish(&self, report: &mut Report) -> Result<()> {
        let absent = self.absent.lock();
        let count = match absent.len() {
            0 => return Ok(()),
            1 => "1 value".to_owned(),
            COUNTED.. => format!("at least {COUNTED} values"),
            count => format!("{count} values"),
        };
        let fate = if self.options.on_missing == OnMissing::Keep { "kept" } else { "left empty" };
        let message =
            format!("the lookup of {:?} did not find, and has {fate}, {count}: {}", self.column, listed(absent.iter()));
        report.notices.push(Notice::warning(message).about(&self.stream));
        Ok(())
    }
}

impl Items {
    fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.distinct.iter().map(|(question, (length, _))| &question[..*length])
    }
}

impl Binding {
    fn printers(&self, batch: &RecordBatch) -> Result<Vec<Option<Renderer>>> {
        let printer = |at: usize| Renderer::new(batch.schema_ref().field(at), batch.column(at), Style::Json);
        self.placeholders.iter().map(|(_, column)| column.map(printer).transpose()).collect()
    }

    /// A null and an empty text are not looked up.
    fn items(&self, batch: &RecordBatch) -> Result<Items> {
        let (field, column) = (item(batch.schema_ref().field(self.from)), batch.column(self.from));
        let (values, rows): (ArrayRef, Vec<usize>) = match column.as_list_opt::<i32>() {
            Some(lists) => {
                let rows: Vec<_> =
                    lists.offsets().lengths().enumerate().flat_map(|(row, count)| vec![row; count]).collect();
                (lists.values().slice(lists.value_offsets()[0] as usize, rows.len()), rows)
            }
            None => (column.clone(), (0..column.len()).collect()),
        };
        let (printer, others) = (Renderer::new(field, &values, Style::Plain)?, self.printers(batch)?);
        let mut items = Items { field: field.clone(), values, asked: Vec::new(), distinct: IndexMap::default() };
        let (mut printed, mut unquoted, mut question, is_json) =
            (Vec::new(), Vec::new(), Vec::new(), tag::is_json(field));
        for (at, row) in rows.into_iter().enumerate() {
            let value =
                printer.get(at, &mut printed).filter(|own| !(is_json && *own == b"null") && column.is_valid(row));
            let value = value.map(|own| if is_json { json::unquote(own, &mut unquoted) } else { own });
            let number = value.filter(|own| !own.is_empty()).map(|value| {
                value.clone_into(&mut question);
                for other in others.iter().flatten() {
                    // No UTF-8 has this byte.
                    question.push(255);
                    other.write(row, &mut question);
                }
                let known = items.distinct.get_index_of(&question);
                known.unwrap_or_else(|| items.distinct.insert_full(question.clone(), (value.len(), at)).0) as u32
            });
            items.asked.push((row, number));
        }
        Ok(items)
    }

    fn ask(&self, service: &Service, items: &Items, batch: &RecordBatch) -> Result<Answers> {
        let (own, others) = (Renderer::new(&items.field, &items.values, Style::Json)?, self.printers(batch)?);
        let values = |(_, first): &(usize, usize)| -> Values {
            let json = |((name, _), other): (&(String, _), &Option<Renderer>)| {
                let mut json = Vec::new();
                match other {
                    Some(other) => other.write(items.asked[*first].0, &mut json),
                    None => own.write(*first, &mut json),
                }
                (name.clone(), String::from_utf8_lossy(without_end_zeros(&json)).into_owned())
            };
            self.placeholders.iter().zip(&others).map(json).collect()
        };
        service.answer(&self.looker.options, items.distinct.values().map(values))
    }

    /// For each row, why it is bad.
    fn faults(&self, items: &Items, verdicts: &[Verdict], count: usize) -> Vec<Option<Error>> {
        let (Looker { column, options, .. }, mut faults) = (&*self.looker, vec![None; count]);
        let absent = items.values().zip(verdicts).filter(|(_, verdict)| matches!(verdict, Verdict::Absent));
        let absent: Vec<String> = absent.map(|(value, _)| excerpt(value)).collect();
        let fault = |(value, verdict): (&[u8], &Verdict)| match verdict {
            Verdict::Bad(cause) => Some(Error::data(format!("{} cannot be looked up: {cause}", excerpt(value)))),
            Verdict::Absent if options.on_missing == OnMissing::Bad => {
                let error = Error::data(format!("the lookup does not find {}", excerpt(value)));
                let all = (absent.len() > 1).then(|| format!("it lacks {}", listed(absent.iter())));
                let fix =
                    format!("add what is lacking there, or set `lookup.{column}.on_missing` to `keep` or `empty`");
                Some(all.into_iter().chain([fix]).fold(error, Error::hint))
            }
            _ => None,
        };
        let errors: Vec<Option<Error>> = items.values().zip(verdicts).map(fault).collect();
        for (row, error) in
            items.asked.iter().filter_map(|(row, number)| Some((row, errors[(*number)? as usize].as_ref()?)))
        {
            faults[*row].get_or_insert_with(|| error.clone().in_column(column));
        }
        let mut known = self.looker.absent.lock();
        let room = if options.on_missing == OnMissing::Bad { 0 } else { COUNTED.saturating_sub(known.len()) };
        known.extend(absent.into_iter().take(room));
        faults
    }

    fn results(&self, items: &Items, Answers { verdicts, results }: &Answers) -> Result<ArrayRef> {
        let blame = |error: Error| match error.batch_row() {
            Some(at) => error.in_batch_row(items.asked[at].0).with_kind(Kind::Data).in_column(&self.looker.column),
            None => error,
        };
        let numbers: UInt32Array = items.asked.iter().map(|(_, number)| *number).collect();
        let found = if results.is_empty() {
            new_null_array(results.data_type(), numbers.len())
        } else {
            take(results, &numbers, None)?
        };
        let found = typed(&found, &self.looker.answer_field(), &self.result).map_err(blame)?;
        let (keeps, is_text) = (self.looker.options.on_missing == OnMissing::Keep, tag::is_plain_text(&self.result));
        // Text can hold an empty text as it is.
        let is_found = |number: Option<u32>| {
            number.map_or(!is_text, |own| !keeps || matches!(verdicts[own as usize], Verdict::Found))
        };
        let is_found = BooleanArray::from(numbers.iter().map(is_found).collect::<Vec<_>>());
        let kept = typed(&nullif(&items.values, &is_found)?, &items.field, &self.result).map_err(blame)?;
        Ok(zip(&is_found, &found, &kept)?)
    }

    fn answers(&self, batch: &RecordBatch) -> Result<(Items, Answers)> {
        let items = self.items(batch)?;
        let answers = match &self.looker.oracle {
            Oracle::Table(table) => table.answer(items.values(), is_number(&items.field))?,
            Oracle::Service(service) => self.ask(service, &items, batch)?,
        };
        Ok((items, answers))
    }

    fn with_results(&self, batch: &RecordBatch, (items, answers): &(Items, Answers)) -> Result<RecordBatch> {
        let (mut column, mut columns) = (self.results(items, answers)?, batch.columns().to_vec());
        if let Some(lists) = batch.column(self.from).as_list_opt::<i32>() {
            let offsets = OffsetBuffer::from_lengths(lists.offsets().lengths());
            column = Arc::new(ListArray::try_new(self.result.clone().into(), offsets, column, lists.nulls().cloned())?);
        }
        columns.splice(self.to..columns.len().min(self.to + 1), [column]);
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    fn apply(&self, rows: &mut Rows) -> Result<()> {
        let whole = self.answers(&rows.batch)?;
        let mut faults = self.faults(&whole.0, &whole.1.verdicts, rows.len());
        rows.refuse(|row| faults[row].take())?;
        // A part of the batch is looked up again, and finds its answers known.
        rows.map(|batch| match batch.num_rows() == faults.len() {
            true => self.with_results(batch, &whole),
            false => self.with_results(batch, &self.answers(batch)?),
        })
    }
}
