//! A chosen stream, opened: the source's reading or the result of its SQL, and the shaper for its rows.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_schema::{FieldRef, Schema, SchemaRef};
use parking_lot::Mutex;
use transship_connectors::singer::program::Filter;
use transship_core::{ColumnType, Error, Nested, Reading, Result, Split, Sql, Wishes, names, parallel, tag};
use transship_sql::{Input, Resources};
use transship_transform::nested::{Nesting, Unnester};
use transship_transform::{ColumnRules, Patterns};

use crate::addition::Addition;
use crate::checks::{Checks, Suspects};
use crate::choose::Chosen;
use crate::cursor::{self, Cursor};
use crate::rows::Rows;
use crate::shaper::{self, Rules, Shaper};
use crate::sources::Located;
use crate::sql_input::Shaped;
use crate::{Progress, StreamOptions, command};

/// What all the streams of a step share.
pub struct Shared<'a> {
    pub resources: Resources,
    pub context: &'a transship_connectors::Context,
    pub progress: &'a Progress,
    pub threads: usize,
    /// Whether several streams are moved. They need not all have the columns that `columns` names.
    pub is_one_of_many: bool,
}

pub struct Feed<'a> {
    pub chosen: Chosen<'a>,
    pub reading: Box<dyn Reading>,
    /// For SQL, only those that are left for its result.
    rules: Rules,
    /// The rules in `columns` that an input of SQL has used.
    pub used_by_sql: BTreeSet<String>,
    pub suspects: Vec<Arc<Suspects>>,
    /// What the reading was told each time that it was settled, the time that is under way included.
    pub settles: Arc<Mutex<Vec<usize>>>,
    /// The destination's columns.
    existing: Option<SchemaRef>,
    pub shared: &'a Shared<'a>,
}

/// `wishes` speak of the rows as they go on. This turns them into wishes for the source.
fn before(rules: &Rules, wishes: &Wishes, inspects_all: bool) -> Wishes {
    let order = rules.order.as_ref().map(|name| rules.source_name(name));
    let ruled: Vec<String> = rules.columns.keys().map(|name| name.to_lowercase()).collect();
    let is_ruled = move |name: &str| ruled.contains(&name.to_lowercase());
    let is_cursor = {
        let own: Vec<String> =
            order.iter().flat_map(|name| [name.to_lowercase(), cursor::parts(name)[0].to_lowercase()]).collect();
        move |name: &str| own.contains(&name.to_lowercase())
    };
    let is_retyped = |name: &str| {
        rules.columns.iter().any(|(own, rule)| own.to_lowercase() == name.to_lowercase() && rule.0.declared().is_some())
    };
    let is_as_read = |name: &str| !is_ruled(name) && rules.source_name(name) == name;
    let conditions = wishes.conditions.iter().filter(|condition| is_as_read(&condition.column)).cloned();
    let of_cursor = rules
        .cursor
        .as_ref()
        .zip(order)
        .filter(|(_, name)| !is_retyped(name))
        .and_then(|(cursor, name)| cursor.condition(&name));
    let renamed_back = |schema: &Arc<Schema>| {
        let fields =
            schema.fields().iter().map(|field| field.as_ref().clone().with_name(rules.source_name(field.name())));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    };
    let (select, wanted, inspected) = (rules.select.clone(), wishes.selects.clone(), wishes.inspects.clone());
    // What comes after an addition says nothing of what that needs.
    let is_added_to = !rules.additions.is_empty();
    let (is_read, is_whole, conditions) =
        (is_cursor.clone(), wishes.keeps_bad_rows, conditions.filter(|_| !is_added_to));
    Wishes {
        declared: rules.columns.iter().filter_map(|(name, rule)| Some((name.clone(), rule.0.to_read()?))).collect(),
        existing: wishes.existing.as_ref().map(renamed_back),
        conditions: conditions.chain(of_cursor).collect(),
        selects: Arc::new(move |name| {
            is_whole || is_read(name) || (select.may_choose(name) && (is_added_to || wanted(name) || is_ruled(name)))
        }),
        inspects: Arc::new(move |name| inspects_all || is_cursor(name) || inspected(name)),
        ..wishes.clone()
    }
}

/// For a destination that keeps objects as JSON, only those that an addition looks into are typed. The rest stay as
/// they are written, since a typed object has every member that any other has.
fn open_input(input: &Located, (rules, options): (&Rules, &StreamOptions), wishes: Wishes) -> Result<Box<dyn Reading>> {
    let reading = input.open(&wishes)?;
    let json = reading.schema().fields().iter().filter(|field| tag::is_json(field)).cloned().collect::<Vec<_>>();
    let is_opened = |field: &FieldRef| rules.additions.iter().any(|own| own.looks_into(&options.renamed(field.name())));
    let (opened, others): (Vec<_>, Vec<_>) = json.into_iter().partition(is_opened);
    if opened.is_empty() || wishes.nested == Nested::Typed {
        return Ok(reading);
    }
    drop(reading);
    let others = others.iter().map(|field| (field.name().clone(), ColumnType::Json));
    let declared =
        others.filter(|(name, _)| wishes.declared_types(&[name])[0].is_none()).chain(wishes.declared.clone());
    input.open(&Wishes { nested: Nested::Typed, declared: declared.collect(), ..wishes.clone() })
}

impl<'a> Feed<'a> {
    /// `wishes` are the destination's.
    pub fn open(
        chosen: &Chosen<'a>,
        cursor: Option<Arc<Cursor>>,
        wishes: &Wishes,
        shared: &'a Shared<'a>,
    ) -> Result<Self> {
        let options = chosen.options;
        let mut rules = Rules {
            cursor,
            order: options.cursor.clone(),
            select: Patterns::parse(&options.select)?,
            columns: options.columns.clone(),
            additions: match options.makes_rows() {
                true => chosen.additions.after_sql.clone(),
                false => chosen.additions.all().cloned().collect(),
            },
            is_survey: options.is_incremental() && chosen.inputs.iter().all(|(_, input)| input.known.is_none()),
        };
        let (keeps_bad_rows, unnests) = (options.rejects() && !options.makes_rows(), options.nested != Nesting::Keep);
        // Conditions and flattening look inside objects, whatever the destination makes of them.
        let looks_inside = (unnests && options.nested != Nesting::Json)
            || !options.checks.is_empty()
            || (!rules.additions.is_empty() && options.makes_rows())
            || options.cursor.as_ref().is_some_and(|name| cursor::parts(name).len() > 1);
        let nested = if looks_inside { Nested::Typed } else { wishes.nested };
        let existing = wishes.existing.clone().filter(|_| chosen.child.is_none());
        let told = crate::mapping::as_written(
            options,
            crate::protect::as_written(options, existing.as_ref().map(without_vacant)),
        );
        let wishes = Wishes { keeps_bad_rows, nested, existing: told, threads: shared.threads, ..wishes.clone() };
        let wishes = crate::protect::guarding(options, &rules, wishes);
        let (reading, used_by_sql) = match (&options.sql, &chosen.inputs[..]) {
            _ if let Some(command) = &options.command => open_piped(command, chosen, &mut rules, &wishes, shared)?,
            (Some(sql), _) => open_sql(sql, chosen, &mut rules, &wishes, shared)?,
            (None, [(_, input)]) => {
                let inspects_all = keeps_bad_rows || looks_inside || unnests || !rules.additions.is_empty();
                (open_input(input, (&rules, options), before(&rules, &wishes, inspects_all))?, BTreeSet::new())
            }
            (None, _) => return Err(Error::system("a stream without SQL has one input")),
        };
        Ok(Self {
            chosen: chosen.clone(),
            reading,
            rules,
            used_by_sql,
            suspects: Vec::new(),
            settles: Arc::default(),
            existing,
            shared,
        })
    }

    /// Whether `select` has gone before a query.
    pub fn has_selected(&self) -> bool {
        self.chosen.options.command.is_some()
            || (self.chosen.options.sql.is_some() && selected_input(&self.chosen).is_some())
    }

    /// Does nothing if the reading is settled.
    pub fn settle(&mut self, read_well: usize) -> Result<()> {
        if !self.reading.is_settled() {
            self.settles.lock().push(read_well);
            self.reading.settle(read_well)?;
            self.rules.cursor.iter().for_each(|cursor| cursor.restart());
        }
        Ok(())
    }

    /// As far as the checks, for the types that the reading has now.
    pub fn checked(&self) -> Result<Shaper> {
        let (source, options) = (self.reading.schema(), self.chosen.options);
        let mut shaper = Shaper::new(&source, &self.rules)?;
        if !source.fields().is_empty() {
            if !self.shared.is_one_of_many {
                names::require(
                    "`columns`",
                    &self.rules.columns.keys().collect::<Vec<_>>(),
                    &names::of(source.fields()),
                )?;
            }
            shaper.checks = Checks::new(&options.checks, &shaper.schema, &self.suspects)?;
            if options.nested == Nesting::Tables {
                shaper.checks.require(
                    &options.key_of(&self.chosen.stream, |name| shaper.schema.index_of(name).is_ok()),
                    &shaper.schema,
                );
            }
        }
        shaper.rejects = options.rejects();
        shaper.hides_cursor = options.hides_cursor();
        Ok(shaper)
    }

    /// As far as `protect`.
    pub fn protected(&self) -> Result<Shaper> {
        let mut shaper = self.checked()?;
        if self.chosen.options.rules().is_some() && !shaper.schema.fields().is_empty() {
            let guard = self
                .chosen
                .additions
                .guard
                .as_ref()
                .ok_or_else(|| Error::system("the stream has rules, and no stage for them"))?;
            let guarding = guard.guarding(&shaper.schema)?;
            (shaper.schema, shaper.guarding) = (guarding.protector.schema.clone(), Some(guarding));
        }
        Ok(shaper)
    }

    /// `merges` says whether the rows go into a merge.
    pub fn shaper(&self, merges: bool) -> Result<Shaper> {
        let (mut shaper, Chosen { stream, options, child, .. }) = (self.protected()?, &self.chosen);
        if options.nested != Nesting::Keep && !shaper.schema.fields().is_empty() {
            let key = options.key_of(stream, |name| shaper.schema.index_of(name).is_ok());
            let earlier = self.existing.clone().filter(|_| merges);
            let child = child.clone().map(|(parent, path)| (parent, key, path));
            shaper.unnest(Unnester {
                nesting: options.nested,
                marks_parents: merges && child.is_some(),
                child,
                earlier,
            })?;
        }
        Ok(shaper)
    }

    /// An input of its SQL once more, after `columns`. It is settled if the query is.
    pub fn reopen(&self, input: &Located) -> Result<Shaped> {
        let rules = Rules { columns: self.chosen.options.columns.clone(), ..Rules::default() };
        let wishes = Wishes { threads: self.shared.threads, ..Wishes::default() };
        let mut reading = input.open(&before(&rules, &wishes, true))?;
        if self.reading.is_settled() && !reading.is_settled() {
            reading.settle(0)?;
        }
        Shaped::new(reading, rules)
    }

    /// Visits every batch with its split's index, side by side. The reading must be settled.
    pub fn scan(&self, shaper: &Shaper, visit: impl Fn(Rows, (usize, u64)) -> Result<()> + Sync) -> Result<()> {
        let splits: Vec<(usize, Split)> = self.reading.splits().into_iter().enumerate().collect();
        let read = |(index, split): &(usize, Split)| {
            let mut take =
                |rows, first_row, _| self.shared.progress.check().and_then(|()| visit(rows, (*index, first_row)));
            shaper
                .read(&*self.reading, (*index, split), &mut take)
                .map_err(|failure| shaper::located(&*self.reading, split, failure))
        };
        parallel::map(&splits, self.shared.threads, read).map(drop)
    }
}

/// Takes rows through `select`, `columns` and one addition, for the sake of what that does.
pub fn pass_through(input: &Located, options: &StreamOptions, addition: Arc<dyn Addition>) -> Result<()> {
    let (select, columns) = (Patterns::parse(&options.select)?, options.columns.clone());
    let rules = Rules { select, columns, additions: vec![addition], ..Rules::default() };
    let mut reading = input.open(&before(&rules, &Wishes::default(), true))?;
    reading.settle(0)?;
    let shaped = Shaped::new(reading, rules)?;
    shaped.splits().iter().try_for_each(|split| shaped.read(split, &mut |_| Ok(())))
}

/// `rules` go before the query where they can, and what is left of them is for its result.
fn open_sql(
    sql: &Sql,
    chosen @ Chosen { options, inputs, .. }: &Chosen,
    rules: &mut Rules,
    wishes: &Wishes,
    shared: &Shared,
) -> Result<(Box<dyn Reading>, BTreeSet<String>)> {
    let (used, cursor) = (Arc::new(Mutex::new(BTreeSet::new())), rules.cursor.take());
    let (selected, is_blank) = (selected_input(chosen), Arc::new(AtomicBool::new(false)));
    let select = if selected.is_some() { std::mem::take(&mut rules.select) } else { Patterns::default() };
    let input = |(index, (reference, input)): (usize, &(Vec<String>, Located))| {
        let select = if selected == Some(index) { select.clone() } else { Patterns::default() };
        let additions = if selected == Some(index) { chosen.additions.before_sql.clone() } else { Vec::new() };
        let (located, used, is_plain) = (input.clone(), used.clone(), is_plain(options) && additions.is_empty());
        let (order, columns, is_blank) = (rules.order.clone(), rules.columns.clone(), is_blank.clone());
        let own = Rules { cursor: cursor.clone(), order, select, columns, additions, is_survey: rules.is_survey };
        let open = move |wishes: &Wishes| -> Result<Box<dyn Reading>> {
            if is_plain {
                return located.open(wishes);
            }
            let nested = if own.additions.is_empty() { wishes.nested } else { Nested::Typed };
            let reading = located.open(&Wishes { nested, ..before(&own, wishes, true) })?;
            is_blank.store(reading.schema().fields().is_empty(), Relaxed);
            used.lock().extend(matched(&own.columns, &reading.schema()));
            Ok(Box::new(Shaped::new(reading, own.clone())?))
        };
        Input {
            reference: reference.clone(),
            weight: input.stream.weight,
            is_partial: options.is_incremental(),
            open: Arc::new(open),
        }
    };
    let reading = transship_sql::open(sql, inputs.iter().enumerate().map(input).collect(), wishes, &shared.resources);
    // An API that has nothing new shows no columns, and there is then nothing to query.
    let reading = reading.or_else(|error| match &inputs[..] {
        [(_, only)] if only.known.is_some() && is_blank.load(Relaxed) => only.open(&before(
            &Rules { cursor, order: rules.order.clone(), columns: rules.columns.clone(), ..Rules::default() },
            wishes,
            true,
        )),
        _ => Err(error),
    })?;
    let used = used.lock().clone();
    rules.columns.retain(|name, _| !used.contains(name));
    let is_in_result = |name: &String| names::line_up(&[name], &names::of(reading.schema().fields()))[0].is_some();
    rules.order = options.cursor.as_ref().map(|name| options.renamed(name)).filter(is_in_result);
    Ok((reading, used))
}

/// Likewise for a `command`, which comes after any query.
fn open_piped(
    command: &Filter,
    chosen: &Chosen,
    rules: &mut Rules,
    wishes: &Wishes,
    shared: &Shared,
) -> Result<(Box<dyn Reading>, BTreeSet<String>)> {
    let (plain, cursor) = (command::wishes(command, shared.threads), rules.cursor.clone());
    let after = std::mem::take(&mut rules.additions);
    let (mut reading, mut used) = match (&chosen.options.sql, &chosen.inputs[..]) {
        (Some(sql), _) => open_sql(sql, chosen, rules, &plain, shared)?,
        (None, [(_, input)]) => {
            rules.additions.clone_from(&chosen.additions.before_sql);
            (open_input(input, (rules, chosen.options), before(rules, &plain, true))?, BTreeSet::new())
        }
        (None, _) => return Err(Error::system("a stream without SQL has one input")),
    };
    if !reading.is_settled() {
        reading.settle(0)?;
    }
    used.extend(matched(&rules.columns, &reading.schema()));
    let input = Shaped::new(reading, rules.clone())?;
    let mut output = command::pipe(&input, command, chosen, wishes, shared)?;
    if cursor.is_some_and(|cursor| cursor.must_repeat()) {
        output = command::pipe(&input, command, chosen, wishes, shared)?;
    }
    let is_in_output = |name: &String| names::line_up(&[name], &names::of(output.schema().fields()))[0].is_some();
    let order = chosen.options.cursor.as_ref().map(|name| chosen.options.renamed(name)).filter(is_in_output);
    let columns = rules.columns.clone().into_iter().filter(|(name, _)| !used.contains(name)).collect();
    *rules = Rules { order, columns, additions: after, is_survey: rules.is_survey, ..Rules::default() };
    Ok((output, used))
}

/// The input that `select` is about: the only one, or the one that the result is named for.
pub fn selected_input(Chosen { stream, inputs, .. }: &Chosen) -> Option<usize> {
    inputs.iter().position(|(_, input)| inputs.len() == 1 || (input.is_own && input.stream.name == stream.name))
}

fn is_plain(options: &StreamOptions) -> bool {
    options.cursor.is_none() && options.select.is_empty() && options.columns.is_empty()
}

/// The rules that name a column of `schema`.
pub fn matched(rules: &ColumnRules, schema: &Schema) -> Vec<String> {
    let named: Vec<&String> = rules.keys().collect();
    let found = names::line_up(&named, &names::of(schema.fields()));
    named.into_iter().zip(found).filter(|(_, at)| at.is_some()).map(|(name, _)| name.clone()).collect()
}

/// A source must not take a vacant column for text.
fn without_vacant(schema: &SchemaRef) -> SchemaRef {
    let typed = schema.fields().iter().filter(|field| !transship_core::tag::is_vacant(field));
    arrow_schema::Schema::new(typed.cloned().collect::<Vec<_>>()).into()
}
