//! Reads an API. It cannot be read twice, so a stream is fetched whole, and then read like a file.

mod again;
mod bound;
mod charset;
mod export;
mod options;
mod paging;
mod plan;
mod receive;
mod shelf;
mod walk;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use transship_core::{Error, Reading, Ref, Result, Source, Stream, StreamName, Wishes, names, parallel};
use transship_formats::{Input, Syntax, csv, json, parquet, xlsx};

use self::again::Snapshot;
pub use self::options::{Endpoint, Paginate};
use self::plan::Plan;
pub use self::plan::plan;
pub use self::receive::document;
use self::shelf::{Page, Shelf};
use self::walk::{Walk, digest};
use super::client::{Client, Failure, Outcome};
use super::json::Json;
use super::template::Values;
use crate::{Connection, Context};

/// With `cursor.clock`, the column that has the server's time when the stream was read.
pub const CLOCK_COLUMN: &str = "_read_at";
/// The largest reply whose JSON is looked into.
const JSON_BYTES: u64 = 64_000_000;
/// How many parents' requests are made ready at a time.
const PARENTS: usize = 2048;
/// The server's clock may be behind ours by so many microseconds.
const CLOCK_SLACK: i64 = 60_000_000;

type Fetched = Outcome<Arc<Vec<Page>>>;
/// A stream, and the cursor's bound that it is asked for with.
type Asked = (usize, Option<String>);

pub struct ApiSource {
    pub(super) connection: Connection,
    context: Context,
    pub(super) client: Client,
    plans: Vec<Plan>,
    shelf: OnceLock<Result<Shelf>>,
    fetched: Mutex<HashMap<Asked, Arc<OnceLock<Fetched>>>>,
    snapshots: Mutex<HashMap<Asked, Snapshot>>,
    /// Whether a request failed, short of a whole stream being refused, so that the next run should go on from here.
    is_interrupted: AtomicBool,
}

fn read(inputs: &[Input], connection: &Connection, wishes: &Wishes) -> Result<Box<dyn Reading>> {
    let all = |syntaxes: &[Syntax]| inputs.iter().all(|input| syntaxes.contains(&input.format.syntax));
    match inputs {
        _ if all(&[Syntax::Json, Syntax::Jsonl]) => json::open(inputs, &connection.json, wishes),
        _ if all(&[Syntax::Csv, Syntax::Tsv]) => csv::open(inputs, &connection.csv, wishes),
        _ if all(&[Syntax::Xml]) => transship_formats::xml::open(inputs, &connection.xml, wishes),
        _ if all(&[Syntax::Fixed]) => csv::open_fixed(inputs, &connection.fixed, wishes),
        [only] if all(&[Syntax::Parquet]) => parquet::open(only, None, wishes),
        [only] if all(&[Syntax::Avro]) => transship_formats::avro::open(only),
        [only] if all(&[Syntax::Xlsx]) => xlsx::open(&[sheet(only, &connection.xlsx)?], &connection.xlsx, wishes),
        _ => {
            Err(Error::data("a stream's replies must be all JSON, all CSV, all XML, one Parquet file or one workbook"))
        }
    }
}

/// The one that is named, or else the only one that shows any values.
fn sheet(book: &Input, options: &xlsx::XlsxOptions) -> Result<xlsx::Sheet> {
    let mut sheets = xlsx::Shelf::default().sheets(book)?;
    let all: Vec<String> = sheets.iter().map(|sheet| sheet.name.clone()).collect();
    sheets.retain(|sheet| match &options.sheet {
        Some(name) => name.to_lowercase() == sheet.name.to_lowercase(),
        None => all.len() == 1 || !(sheet.is_hidden || sheet.is_empty()),
    });
    sheets.pop().filter(|_| sheets.is_empty()).ok_or_else(|| {
        Error::usage(format!("the workbook has the sheets {}", names::listed(&all)))
            .hint("name one of them in the connection's `xlsx.sheet`")
    })
}

impl ApiSource {
    pub fn new(connection: &Connection, context: &Context) -> Result<Self> {
        let client = Client::new(connection, context.store.as_ref().and_then(|store| store.memory.clone()))?;
        client.prepare()?;
        Ok(Self {
            plans: plan(connection, &client)?,
            connection: connection.clone(),
            context: context.clone(),
            client,
            shelf: OnceLock::new(),
            fetched: Mutex::default(),
            snapshots: Mutex::default(),
            is_interrupted: AtomicBool::new(false),
        })
    }

    fn shelf(&self) -> Result<&Shelf> {
        let open = || {
            let name = format!("{} {:?} {}", self.client.base, self.connection.auth, self.client.identity());
            Shelf::open(&name, &self.context)
        };
        self.shelf.get_or_init(open).as_ref().map_err(Error::clone)
    }

    /// Fetches once, however many streams want it.
    fn pages(&self, index: usize, bound: Option<String>) -> Fetched {
        let cell = self.fetched.lock().entry((index, bound.clone())).or_default().clone();
        cell.get_or_init(|| self.fetch(self.shelf()?, &self.plans[index], bound.as_deref()).map(Arc::new)).clone()
    }

    fn fetch(&self, shelf: &Shelf, plan: &Plan, bound: Option<&str>) -> Outcome<Vec<Page>> {
        let (clock, mut pages) = (OnceLock::new(), Vec::new());
        let stream = digest(&format!("{plan:?} {bound:?} {:?}", self.connection.headers));
        let mut walk_all = |all: &[Values]| -> Result<()> {
            let (threads, width) = (self.client.concurrency, (self.client.concurrency / all.len().max(1)).max(1));
            let walk = |values: &Values| {
                let walk = Walk { api: self, shelf, plan, values: values.clone(), bound, clock: &clock };
                let mut own = walk.run(stream, width).inspect_err(|failure| {
                    let is_of_stream = matches!(failure, Failure::Refused(..)) && plan.parent.is_none();
                    self.is_interrupted.fetch_or(shelf.journal.is_some() && !is_of_stream, Relaxed);
                })?;
                let values = plan.has_children.then(|| Arc::new(walk.values));
                own.retain(|page| !page.blocks.is_empty());
                own.iter_mut().for_each(|page| page.values.clone_from(&values));
                Ok(own)
            };
            parallel::map(all, threads, walk).map(|walked| pages.extend(walked.into_iter().flatten()))
        };
        match plan.parent {
            // Children are read for every parent, since they can change while it does not.
            Some(parent) => self.for_parents(plan, &self.pages(parent, None)?, &mut walk_all)?,
            None => walk_all(&[Values::new()])?,
        }
        Ok(pages)
    }

    /// Hands `visit` the values of the parents' rows, each set once. A row without a value for the request has no children.
    fn for_parents(&self, plan: &Plan, parents: &[Page], visit: &mut dyn FnMut(&[Values]) -> Result<()>) -> Result<()> {
        let (mut ready, mut seen, mut columns) = (Vec::new(), HashSet::new(), None);
        let mut never_found: Vec<&String> = plan.wanted.iter().map(|(name, _)| name).collect();
        for (page, block) in parents.iter().flat_map(|page| page.blocks.iter().map(move |block| (page, block))) {
            for line in String::from_utf8(self.shelf()?.get(*block)?).map_err(Error::system)?.lines() {
                let row = Json::parse(line).map_err(Error::system)?;
                let mut values = page.values.as_deref().cloned().unwrap_or_default();
                columns.get_or_insert_with(|| row.keys().into_iter().map(str::to_owned).collect::<Vec<_>>());
                for (name, path) in &plan.wanted {
                    let found = row.find(path).inspect(|_| never_found.retain(|own| *own != name));
                    values.insert(name.clone(), found.unwrap_or("null").to_owned());
                }
                let has_value = |name: &String| values.get(name).is_some_and(|value| value != "null");
                if plan.required.iter().all(has_value) && seen.insert(digest(&format!("{values:?}"))) {
                    ready.push(values);
                }
                if ready.len() == PARENTS {
                    visit(&std::mem::take(&mut ready))?;
                }
            }
        }
        match never_found.first().zip(columns) {
            Some((name, columns)) => Err(Error::usage(format!("no row has {{{name}}}"))
                .hint(names::suggest(name.split('.').nth(1).unwrap_or_default(), &columns))),
            None => visit(&ready),
        }
    }
}

impl Source for ApiSource {
    fn streams(&self) -> Result<Vec<Stream>> {
        let to_parent = |(column, parent): (&String, &String)| Ref {
            columns: vec![column.clone()],
            parent: StreamName::plain(parent),
            parent_columns: Vec::new(),
        };
        let stream = |Plan { name, endpoint, .. }: &Plan| Stream {
            key: endpoint.key.clone(),
            refs: endpoint.refs.iter().map(to_parent).collect(),
            ..Stream::new(StreamName::plain(name), 0)
        };
        Ok(self.plans.iter().map(stream).collect())
    }

    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let found = self.plans.iter().enumerate().find(|(_, plan)| plan.name == stream.name.table);
        let (index, plan) = found.ok_or_else(|| Error::usage(format!("there is no stream {}", stream.name)))?;
        let bound = plan.endpoint.cursor.as_ref().and_then(|cursor| cursor.bound(&wishes.conditions));
        // The caller may be a task of an asynchronous runtime, on whose thread the client must not block.
        let pages = std::thread::scope(|scope| scope.spawn(|| self.pages(index, bound)).join());
        let (pages, shelf) = (pages.map_err(|_| Error::system("the HTTP client failed"))??, self.shelf()?);
        let input = |run: &[Page]| Input {
            name: format!("the rows of {:?}", plan.name),
            format: run.first().and_then(|page| page.file).unwrap_or(Syntax::Jsonl.into()),
            bytes: shelf.joined(run.iter().flat_map(|page| &page.blocks)),
        };
        let inputs: Vec<Input> = pages.chunk_by(|one, next| one.file.or(next.file).is_none()).map(input).collect();
        read(&if inputs.is_empty() { vec![input(&[])] } else { inputs }, &self.connection, wishes)
    }

    /// A row may change behind the page that is being read, so the next read must start no later than this one did.
    fn oldest_open_transaction(&self) -> Option<i64> {
        let journal = self.shelf().ok().and_then(|shelf| shelf.journal.as_ref());
        Some(journal.map_or_else(|| chrono::Utc::now().timestamp_micros(), |journal| journal.begun()) - CLOCK_SLACK)
    }
}

impl Drop for ApiSource {
    fn drop(&mut self) {
        if let (Some(Ok(shelf)), false) = (self.shelf.get(), *self.is_interrupted.get_mut()) {
            shelf.journal.iter().for_each(|journal| journal.discard());
        }
    }
}
