//! One stream's rules: they are applied after its checks, and it may commit only if its rows had all that they name.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_array::builder::BinaryBuilder;
use arrow_array::{Array, BinaryArray, RecordBatch};
use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_core::{Chunk, Error, Place, Reading, Result, Split, names, parallel};
use transship_sql::ORIGIN_COLUMN;
use transship_store::Asker;
use transship_transform::protect::{Keyring, Listed, Protect, Protector, Rule, Sensor, Sightings, Tree};

use super::Custody;
use crate::Report;
use crate::addition::{Addition, Bound};
use crate::choose::Chosen;
use crate::feed::Feed;
use crate::rows::Rows;
use crate::run::Run;
use crate::shaper::Shaper;

pub struct Guard {
    custody: Arc<Custody>,
    /// Its names in the source and in the destination.
    source: String,
    stream: String,
    /// Where the rows come from, and where they go.
    places: [String; 2],
    tree: Arc<Tree>,
    /// Those of all the step's streams.
    siblings: Arc<[Arc<Tree>]>,
    is_revealing: bool,
    /// Whether it reads only some of its rows, which may lack what earlier ones had.
    is_partial: bool,
    /// A message may lack any member, and where the unlisted ones are dropped a misspelt name lets nothing out.
    is_lenient: bool,
    has_rows: AtomicBool,
    /// The columns that it was last bound to, and what becomes of them.
    columns: Mutex<Vec<String>>,
    fates: Mutex<Vec<(String, String)>>,
    sightings: Mutex<Arc<Mutex<Sightings>>>,
}

/// A guard, for rows with certain columns.
pub struct Guarding {
    guard: Arc<Guard>,
    pub protector: Protector,
    sightings: Arc<Mutex<Sightings>>,
}

/// What the rows on an executor have shown its guard, which the coordinator's must know before the commit.
#[derive(Serialize, Deserialize)]
pub struct Witnessed {
    has_rows: bool,
    marks: Vec<bool>,
    sightings: HashMap<usize, Vec<bool>>,
    sensor: Sensor,
}

impl Guard {
    pub fn new(run: &Run, chosen: &Chosen, tree: Arc<Tree>, siblings: Arc<[Arc<Tree>]>) -> Result<Self> {
        let options = chosen.options;
        let drops_others = options.rules().is_some_and(|rules| rules.others == Some(Rule::Drop));
        Ok(Self {
            custody: run
                .step
                .custody
                .clone()
                .ok_or_else(|| Error::system("the step has rules, and no keys for them"))?,
            source: chosen.stream.name.table.clone(),
            stream: chosen.name.to_string(),
            places: [run.report.from.clone(), run.report.to.clone()],
            tree,
            siblings,
            is_revealing: options.protect.is_none(),
            is_partial: options.is_incremental() || options.tracer.is_some() || options.portion.is_some(),
            is_lenient: options.tracer.is_some() && (drops_others || options.protect.is_none()),
            has_rows: AtomicBool::new(false),
            columns: Mutex::default(),
            fates: Mutex::default(),
            sightings: Mutex::default(),
        })
    }

    /// Some columns as the destination has them, for a check that compares them with its rows.
    pub fn as_stored(self: &Arc<Self>, rows: &RecordBatch) -> Result<RecordBatch> {
        let listed = |name: &str| match self.tree.rule_of(name) {
            rule if rule.keeps_identity() => {
                Ok(Listed { path: name.to_owned(), rule: rule.clone(), is_optional: false })
            }
            rule => Err(Error::usage(format!(
                "a check must compare {name:?} with the destination's rows, which its rule `{}` does not allow",
                rule.name()
            ))
            .hint("give it the rule `token`, or leave the check out")),
        };
        let listed = names::of(rows.schema_ref().fields()).into_iter().map(listed).collect::<Result<_>>()?;
        let tree = Arc::new(Tree::new(&Protect { listed, others: None }));
        Ok(Protector::new(tree, (&self.source, rows.schema_ref()), self.clone())?.apply(rows)?.0)
    }

    /// A rule that several streams get together need fit only one of them.
    fn is_shared(&self, listed: &Listed) -> bool {
        self.custody.shared_paths.contains(&listed.path)
    }

    fn memory_of(&self, listed: &Listed) -> String {
        format!("{:?}", [if self.is_shared(listed) { "*" } else { &self.stream }, &listed.path])
    }

    /// The first that is listed and that the rows lack.
    fn lacked(&self, all_is_read: bool) -> Result<Option<&Listed>> {
        let mut lacked = self.tree.unseen(all_is_read);
        let is_elsewhere = |listed: &Listed| match all_is_read {
            true => self.siblings.iter().flat_map(|tree| tree.seen()).any(|seen| seen.path == listed.path),
            false => self.siblings.len() > 1,
        };
        lacked.retain(|listed| {
            !(self.is_lenient || listed.is_optional || (self.is_shared(listed) && is_elsewhere(listed)))
        });
        if self.is_partial && !lacked.is_empty() {
            let earlier = self.custody.remember_columns(&self.places[0], Vec::new())?;
            lacked.retain(|listed| !earlier.contains(&self.memory_of(listed)));
        }
        Ok(lacked.first().copied())
    }

    /// The columns are not listed, since a file without a header has values in their place.
    fn require_listed(&self, all_is_read: bool) -> Result<()> {
        let Some(Listed { path, rule, .. }) = self.lacked(all_is_read)? else { return Ok(()) };
        let option = if self.is_revealing { "reveal" } else { "protect" };
        let mut error = Error::usage(format!("`{option}` names the column {path:?}, which does not exist"))
            .at(Place::source(format!("stream {:?}", self.stream)))
            .hint(match self.columns.lock().iter().find(|column| names::is_slip(path, column)) {
                Some(meant) => format!("did you mean {meant:?}?"),
                None => "`transship discover` lists the columns; a rule goes by a column's new name".to_owned(),
            });
        if !self.is_revealing {
            error = error.hint(format!(
                "if it may be absent, write `{{rule: {}, optional: true}}` in the project file",
                rule.name()
            ));
        }
        Err(error)
    }

    pub fn guarding(self: &Arc<Self>, schema: &SchemaRef) -> Result<Guarding> {
        let protector = Protector::new(self.tree.clone(), (&self.source, schema), self.clone())?;
        let mut columns = names::of(schema.fields());
        columns.retain(|name| *name != ORIGIN_COLUMN);
        let fates = self.tree.fates(&columns).into_iter().map(|(path, rule)| (path, protector.shown(rule))).collect();
        *self.columns.lock() = columns.iter().map(|name| (*name).to_owned()).collect();
        *self.fates.lock() = fates;
        self.require_listed(false)?;
        if protector.schema.fields().is_empty() {
            // Of a message, that is its own fault.
            let kind = if self.is_lenient { transship_core::Kind::Data } else { transship_core::Kind::Usage };
            return Err(Error::new(kind, "`protect` leaves no column").hint("list those that are to be kept"));
        }
        self.custody.allow_names(&columns);
        let sightings = if self.is_revealing { Sightings::default() } else { Sightings::new(&self.tree, schema) };
        let sightings = Arc::new(Mutex::new(sightings));
        *self.sightings.lock() = sightings.clone();
        Ok(Guarding { guard: self.clone(), protector, sightings })
    }

    /// After a task that has read in these files.
    pub fn witnessed(&self, files: impl Iterator<Item = usize>) -> Witnessed {
        let sightings = self.sightings.lock().lock().of_files(files);
        let sensor = self.custody.account(&self.stream, |account| std::mem::take(&mut account.sensor));
        Witnessed { has_rows: self.has_rows.load(Relaxed), marks: self.tree.marks(), sightings, sensor }
    }

    pub fn take_in(&self, Witnessed { has_rows, marks, sightings, sensor }: Witnessed) {
        self.has_rows.fetch_or(has_rows, Relaxed);
        self.tree.add_marks(&marks);
        self.sightings.lock().lock().absorb(sightings);
        self.custody.account(&self.stream, |account| account.sensor.absorb(sensor));
    }

    /// What only all the rows can show.
    fn judge_rows(&self) -> Result<()> {
        if self.has_rows.load(Relaxed) {
            self.require_listed(true)?;
        }
        self.refuse_displaced(&self.sightings.lock().lock())
    }

    fn refuse_displaced(&self, sightings: &Sightings) -> Result<()> {
        let Some(path) = sightings.displaced() else { return Ok(()) };
        Err(Error::data(format!("`protect` names the column {path:?}, which some rows lack while they have a new one"))
            .at(Place::source(format!("stream {:?}", self.stream)))
            .hint("give the new column a rule, even if that is `keep`; `transship discover` lists the columns"))
    }

    /// For a destination that shows rows as they are staged: a path within text, or a new name, shows only in the rows.
    pub fn look_ahead(&self, feed: &Feed, shaper: &Shaper) -> Result<()> {
        let Some(guarding) = &shaper.guarding else { return Ok(()) };
        let may_be_renamed = guarding.sightings.lock().is_watching() && has_several_files(&*feed.reading);
        if !may_be_renamed && self.lacked(true)?.is_none() {
            return Ok(());
        }
        feed.scan(shaper, |_, _| Ok(()))?;
        self.judge_rows()
    }

    /// After a join, a sort or the like, rows no longer show their files. So a `*` in it is judged by its inputs.
    pub fn look_into_inputs(&self, feed: &Feed) -> Result<()> {
        let (options, result) = (feed.chosen.options, feed.reading.schema());
        let Some(sql) = options.sql.as_ref().filter(|_| !self.is_revealing && !self.is_partial) else { return Ok(()) };
        if !Sightings::new(&self.tree, &result).is_watching()
            || has_several_files(&*feed.reading)
            || !transship_sql::takes_unnamed_columns(sql)?
        {
            return Ok(());
        }
        // Only files have a revision.
        let mut of_files = feed.chosen.inputs.iter().filter(|(_, input)| !input.stream.revision.is_empty());
        of_files.try_for_each(|(_, input)| feed.reopen(input).and_then(|own| self.look_into(&own, feed)))
    }

    /// Reads each file until all the watched columns that reach the query's result have shown a value.
    fn look_into(&self, input: &dyn Reading, feed: &Feed) -> Result<()> {
        let (schema, result) = (input.schema(), feed.reading.schema());
        let places = names::line_up(&names::of(schema.fields()), &names::of(result.fields()));
        let passed: Vec<usize> = (0..places.len()).filter(|at| places[*at].is_some()).collect();
        let sightings = Mutex::new(Sightings::new(&self.tree, &Arc::new(schema.project(&passed)?)));
        if !sightings.lock().is_watching() || !has_several_files(input) {
            return Ok(());
        }
        let look = |split: &Split| -> Result<()> {
            let is_known = || {
                let seen = sightings.lock().of_files([split.piece].into_iter());
                seen.get(&split.piece).is_some_and(|seen| seen.iter().all(|seen| *seen))
            };
            if is_known() {
                return Ok(());
            }
            let outcome = input.read(split, &mut |chunk: Chunk| {
                feed.shared.progress.check()?;
                sightings.lock().observe(&self.tree, split.piece, &chunk.rows.project(&passed)?);
                if is_known() { Err(Error::cancelled()) } else { Ok(()) }
            });
            if is_known() { Ok(()) } else { outcome }
        };
        parallel::map(&input.splits(), feed.shared.threads, look)?;
        self.refuse_displaced(&sightings.into_inner())
    }
}

fn has_several_files(reading: &dyn Reading) -> bool {
    reading.splits().windows(2).any(|pair| pair[0].piece != pair[1].piece)
}

impl Guarding {
    /// Whether it gains from large batches.
    pub fn reaches_state(&self) -> bool {
        self.guard.is_revealing || self.guard.tree.listed.iter().any(|listed| listed.rule == Rule::Token)
    }

    pub fn apply(&self, file: usize, rows: &mut Rows) -> Result<()> {
        self.sightings.lock().observe(&self.guard.tree, file, &rows.batch);
        let (guard, (batch, mut faults)) = (&self.guard, self.protector.apply(&rows.batch)?);
        rows.batch = batch;
        guard.has_rows.fetch_or(rows.len() > 0, Relaxed);
        if !faults.is_empty() {
            rows.refuse(|row| faults.remove(&row))?;
        }
        if guard.is_revealing {
            Ok(())
        } else {
            guard.custody.account(&guard.stream, |account| account.observe(&rows.batch))
        }
    }
}

/// As an addition it changes nothing. That makes the source decode every column, and has it called before the commit.
impl Addition for Guard {
    fn bind(self: Arc<Self>, schema: &SchemaRef) -> Result<Bound> {
        Ok(Bound { schema: schema.clone(), apply: Box::new(|_| Ok(())) })
    }

    fn finish(&self, _: &mut Report) -> Result<()> {
        self.judge_rows()?;
        if self.is_partial && !self.is_lenient {
            let seen = self.tree.seen().into_iter().filter(|listed| !listed.is_optional);
            self.custody.remember_columns(&self.places[0], seen.map(|listed| self.memory_of(listed)).collect())?;
        }
        let fates = self.fates.lock().clone();
        if !fates.is_empty() && !self.is_revealing {
            self.custody.account(&self.stream, |account| account.settle(&self.tree, fates));
        }
        Ok(())
    }
}

impl Keyring for Guard {
    fn exchange(&self, rule: &Rule, values: &BinaryArray) -> Result<BinaryArray> {
        let (keys, mut answers) = (self.custody.keys()?, BinaryBuilder::with_capacity(values.len(), 36 * values.len()));
        let values: Vec<&[u8]> = values.iter().flatten().collect();
        match rule {
            Rule::Token => keys.tokens(&values, |token| answers.append_value(token))?,
            Rule::Hash => {
                values.iter().try_for_each(|value| keys.hash(value).map(|hash| answers.append_value(hash)))?
            }
            Rule::Encrypt => {
                values.iter().try_for_each(|value| keys.encrypt(value).map(|own| answers.append_value(own)))?
            }
            _ => {
                let found = keys.reveal(&values)?;
                let what = format!("{} from {} to {}", self.stream, self.places[0], self.places[1]);
                let (what, count) = (vec![self.custody.mask.apply(&what)], found.iter().flatten().count() as u64);
                keys.state().audit(&Asker::default(), "reveal in a step", what, count)?;
                answers.extend(found);
            }
        }
        Ok(answers.finish())
    }

    fn seed(&self, patient: &[u8]) -> Result<u64> {
        Ok(self.custody.keys()?.seed(patient))
    }
}
