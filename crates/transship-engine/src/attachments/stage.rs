//! The stage that fetches a batch's files, and adds the columns that describe them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use indexmap::IndexMap;
use transship_connectors::http::fetch::{OnMissing, last_name};
use transship_connectors::http::json::Json;
use transship_connectors::http::template::columns;
use transship_core::{Error, Result, Stream, excerpt, names, parallel, tag};

use super::depot::Kept;
use super::links::{Identity, Linker, Wanted};
use super::missing::{Gap, Ledger, Waiting};
use super::origin::Link;
use super::refresh::Refresher;
use super::rule::{Found, Rule};
use super::{naming, reach};
use crate::addition::{Addition, Bound};
use crate::rows::{Rows, json_rows};
use crate::{Report, StreamOptions};

/// All the rules of one stream.
pub struct Attacher {
    /// In the destination.
    pub name: String,
    /// The one that is read.
    pub stream: Stream,
    pub options: StreamOptions,
    pub rules: Vec<Rule>,
    /// Whether a row that is sent again takes the place of its earlier self, if it has a key.
    pub can_mend: bool,
    /// Whether the next run will not bring the rows again.
    pub is_read_once: bool,
    /// `None` where rows are only looked at, and so no file is fetched.
    pub ledger: Option<Ledger>,
}

struct Binding {
    attacher: Arc<Attacher>,
    /// Each with the place of its column.
    linkers: Vec<(Linker, usize)>,
    key: Vec<String>,
    linking: Vec<String>,
    schema: SchemaRef,
}

/// For each row, the files that one rule finds in it.
type Links = Vec<Vec<Option<Wanted>>>;

fn members() -> Fields {
    let size = Field::new("size", DataType::Int64, true);
    vec![tag::text("path"), tag::text("name"), size, tag::text("type"), tag::text("sha256")].into()
}

fn item() -> Arc<Field> {
    Arc::new(Field::new_list_field(DataType::Struct(members()), true))
}

fn described<'a>(rule: &Rule, files: impl Iterator<Item = Option<&'a Wanted>>, found: &Found) -> Result<ArrayRef> {
    let kept = |own: &'a Wanted| Some((own.id.as_str(), found.get(&own.id)?.as_ref().ok()?));
    let files: Vec<Option<(&str, &Kept)>> = files.map(|own| kept(own?)).collect();
    let texts = |of: &dyn Fn(&str, &Kept) -> String| -> ArrayRef {
        Arc::new(files.iter().map(|own| own.map(|(id, kept)| of(id, kept))).collect::<StringArray>())
    };
    let columns = vec![
        texts(&|id, kept| rule.depot.path(id, kept)),
        texts(&|_, kept| kept.name.clone()),
        Arc::new(files.iter().map(|own| own.map(|(_, kept)| kept.size.cast_signed())).collect::<Int64Array>()),
        texts(&|_, kept| kept.media_type.clone()),
        texts(&|_, kept| kept.sha256.clone()),
    ];
    Ok(Arc::new(StructArray::try_new(members(), columns, Some(files.iter().map(Option::is_some).collect()))?))
}

fn column((rule, linker): (&Rule, &Linker), rows: &[Json], links: &Links, found: &Found) -> Result<ArrayRef> {
    if !linker.is_list {
        return described(rule, links.iter().map(|own| own.first()?.as_ref()), found);
    }
    let files = described(rule, links.iter().flatten().map(Option::as_ref), found)?;
    let offsets = OffsetBuffer::from_lengths(links.iter().map(Vec::len));
    let nulls = rows.iter().map(|row| linker.has_columns(row)).collect();
    Ok(Arc::new(ListArray::try_new(item(), offsets, files, Some(nulls))?))
}

impl Attacher {
    /// The key of the rows that it sees, which come before any SQL.
    fn key(&self, schema: &Schema) -> Vec<String> {
        let (options, known) = (&self.options, names::of(schema.fields()));
        let own = options.key_of(&self.stream, |name| known.contains(&name));
        let of_source = self.stream.key.iter().map(|name| options.renamed(name)).collect();
        let spelt = |key: Vec<String>| -> Option<Vec<String>> {
            names::line_up(&key, &known).into_iter().map(|at| Some(known[at?].to_owned())).collect()
        };
        let first = if options.sql.is_some() { of_source } else { Vec::new() };
        [first, own].into_iter().filter(|key| !key.is_empty()).find_map(spelt).unwrap_or_default()
    }
}

impl Addition for Attacher {
    fn bind(self: Arc<Self>, schema: &SchemaRef) -> Result<Bound> {
        let (mut fields, mut linkers) = (schema.fields().to_vec(), Vec::new());
        for rule in &self.rules {
            let linker = Linker::new(rule, schema, self.ledger.as_ref().is_some_and(Ledger::is_catching_up))?;
            let kind = if linker.is_list { DataType::List(item()) } else { DataType::Struct(members()) };
            let taken = fields.iter().position(|field| field.name().to_lowercase() == rule.column.to_lowercase());
            if taken.is_some_and(|at| linker.column() != Some(fields[at].name())) {
                return Err(Error::usage(format!(
                    "`attachments` would add the column {:?}, which exists",
                    rule.column
                ))
                .hint("give it another name with `as`"));
            }
            let at = taken.unwrap_or(fields.len());
            fields.splice(at..taken.map_or(at, |at| at + 1), [Arc::new(Field::new(&rule.column, kind, true))]);
            linkers.push((linker, at));
        }
        let linking = linkers.iter().filter_map(|(linker, _)| linker.column().cloned()).collect();
        let (key, schema) = (self.key(schema), Arc::new(Schema::new(fields)));
        let binding = Binding { attacher: self, linkers, key, linking, schema: schema.clone() };
        Ok(Bound { schema, apply: Box::new(move |rows| binding.apply(rows)) })
    }

    /// Only a type shows a list that has no `[]`, and a misspelt member.
    fn looks_into(&self, column: &str) -> bool {
        let starts_there = |path: &str| reach::column(path).to_lowercase() == column.to_lowercase();
        self.rules.iter().any(|Rule { name, options, .. }| {
            let made_of = options.get.iter().flat_map(|text| columns(text)).map(|(_, name)| name);
            made_of.chain([name].into_iter().chain(&options.name).map(String::as_str)).any(starts_there)
        })
    }

    fn finish(&self, report: &mut Report) -> Result<()> {
        let is_read = report.streams.iter().any(|stream| stream.name == self.name && !stream.resumed);
        self.ledger.iter().filter(|_| is_read).try_for_each(Ledger::settle)
    }
}

impl Binding {
    fn identity(&self) -> Identity<'_> {
        Identity { key: &self.key, linking: &self.linking }
    }

    fn find(&self, (rule, linker): (&Rule, &Linker), rows: &[Json], links: &Links) -> Result<Found> {
        let mut distinct = IndexMap::new();
        for (row, own) in rows.iter().zip(links) {
            for (index, wanted) in own.iter().enumerate().filter_map(|(index, own)| Some((index, own.as_ref()?))) {
                distinct.entry(&wanted.id).or_insert((wanted, (row, index)));
            }
        }
        let (wanted, Attacher { stream, options, ledger, .. }) =
            (distinct.values().map(|(wanted, _)| *wanted).collect::<Vec<_>>(), &*self.attacher);
        if ledger.is_none() {
            return rule.known(&wanted);
        }
        let identity = &self.identity();
        let refresher = Refresher { stream: &stream.name.table, options, origin: &rule.origin, linker, identity };
        let refresh =
            |expired: &[&Wanted]| refresher.renew(&expired.iter().map(|own| distinct[&own.id].1).collect::<Vec<_>>());
        // SQL may call from a task of an asynchronous runtime, on whose thread the client must not block.
        let obtain = || parallel::guarded(|| rule.obtain(&wanted, &refresh));
        std::thread::scope(|scope| scope.spawn(obtain).join()).unwrap_or_else(|_| Err(Error::cancelled()))
    }

    /// Names a file by its row's key, and never by its link.
    fn gap(&self, rule: &Rule, row: &Json, wanted: &Wanted, cause: &str) -> Gap {
        let key = self.key.iter().zip(self.identity().key_of(row)).filter(|(name, _)| !self.linking.contains(name));
        let of_link =
            || if let Ok(Link::Url(url)) = &wanted.link { naming::with_extension(&last_name(url)) } else { None };
        let name = wanted.name.clone().or_else(of_link).map(|name| excerpt(name.as_bytes()));
        let marks = key.map(|(name, value)| format!("{name} = {}", excerpt(value.as_bytes()))).chain(name);
        let said = format!("{}: {cause}", [rule.name.clone()].into_iter().chain(marks).collect::<Vec<_>>().join(", "));
        Gap { said, is_flagged: rule.options.on_missing != Some(OnMissing::Warn) }
    }

    /// A row that will not be read again, and cannot be sent twice, must not go without its file.
    fn policy(&self, rule: &Rule) -> OnMissing {
        let Attacher { options, can_mend, is_read_once, .. } = &*self.attacher;
        let is_last_chance = *is_read_once && (self.key.is_empty() || !can_mend);
        match rule.options.on_missing.unwrap_or_default() {
            OnMissing::Flag if is_last_chance && options.sql.is_some() => OnMissing::Stop,
            OnMissing::Flag if is_last_chance => OnMissing::Reject,
            own => own,
        }
    }

    fn apply(&self, rows: &mut Rows) -> Result<()> {
        let texts = json_rows(&rows.batch)?;
        let parsed = texts.iter().map(|text| Json::parse(text).map_err(Error::data)).collect::<Result<Vec<_>>>()?;
        let (mut columns, mut gaps) = (rows.batch.columns().to_vec(), vec![Vec::new(); rows.len()]);
        let mut refused = HashMap::new();
        for (rule, (linker, at)) in self.attacher.rules.iter().zip(&self.linkers) {
            let links: Links = parsed.iter().map(|row| linker.wanted(rule, &self.identity(), row)).collect();
            let found = self.find((rule, linker), &parsed, &links)?;
            for (row, wanted) in
                links.iter().enumerate().flat_map(|(row, own)| own.iter().flatten().map(move |own| (row, own)))
            {
                let Some(Err(cause)) = found.get(&wanted.id) else { continue };
                let gap = self.gap(rule, &parsed[row], wanted, cause);
                match self.policy(rule) {
                    OnMissing::Flag | OnMissing::Warn => gaps[row].push(gap),
                    OnMissing::Reject => drop(refused.insert(row, gap.error().in_column(&rule.name))),
                    OnMissing::Stop => {
                        let hint = "files that have come are kept; to go on without this one, set `on_missing: warn`";
                        return Err(gap.error().in_batch_row(rows.origins.of(row)).hint(hint));
                    }
                }
            }
            columns.splice(*at..columns.len().min(at + 1), [column((rule, linker), &parsed, &links, &found)?]);
        }
        if let Some(ledger) = self.attacher.ledger.as_ref().filter(|_| rows.are_due) {
            for (row, gaps) in gaps.into_iter().enumerate().filter(|(row, _)| !refused.contains_key(row)) {
                let key = Some(self.identity().key_of(&parsed[row])).filter(|key| !key.is_empty());
                let is_kept = !gaps.is_empty() && key.is_some() && self.attacher.can_mend;
                let as_read = is_kept.then(|| rows.as_read(row)).transpose()?;
                let waiting = (!gaps.is_empty()).then(|| Waiting::new(gaps, as_read));
                ledger.note(key.ok_or(&texts[row]), rows.rank(row), waiting)?;
            }
        }
        rows.batch = RecordBatch::try_new(self.schema.clone(), columns)?;
        rows.reject(|row| refused.remove(&row))
    }
}
