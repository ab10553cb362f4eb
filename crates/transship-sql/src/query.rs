//! A query's result as a reading, which settles when its inputs do.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use parking_lot::RwLock;
use transship_core::{
    Chunk, Emit, Error, Exchange, Kind, Notice, Place, Reading, Remark, Result, Split, Spread, Sql, Task, Wishes, names,
};

use crate::feed::Shared;
use crate::plan::Plan;
use crate::run::{Executable, run_whole};
use crate::{Resources, emptiness, pushdown, spread, syntax, with_room};

/// The largest result that is kept, to save a second pass over the inputs.
const KEPT_BYTES: usize = 8 << 20;

pub type Opener = Arc<dyn Fn(&Wishes) -> Result<Box<dyn Reading>> + Send + Sync>;

/// A table that a query names.
pub struct Input {
    pub reference: Vec<String>,
    /// Roughly its bytes.
    pub weight: u64,
    /// Whether it is an incremental read, with only some of its stream's rows.
    pub is_partial: bool,
    /// May be called again, with narrower wishes.
    pub open: Opener,
}

/// Takes one input for each of [`crate::tables`].
pub fn open(sql: &Sql, mut inputs: Vec<Input>, wishes: &Wishes, resources: &Resources) -> Result<Box<dyn Reading>> {
    with_room(sql, || {
        let plain = Wishes { threads: wishes.threads, examiner: wishes.examiner.clone(), ..Wishes::default() };
        let named = Wishes { selects: Arc::new(syntax::query(sql)?.outline.selector()), ..plain.clone() };
        let mut readings = Vec::new();
        for input in &mut inputs {
            let reading = (input.open)(if input.is_partial { &plain } else { &named })?;
            input.weight = input.weight.max(reading.splits().iter().map(|split| split.weight).sum());
            readings.push(Arc::new(RwLock::new(reading)));
        }
        let request = Request { sql: sql.clone(), inputs, readings, wishes: named, resources: resources.clone() };
        let prepared = match request.prepare() {
            // A column may first appear, or show its type, beyond the sample.
            Err(error) if error.kind() == Kind::Usage && !are_settled(&request.readings) => request.settle(0),
            prepared => prepared,
        };
        let prepared = match prepared {
            Err(error) if error.kind() == Kind::Usage => match request.stand_in_for_blanks()? {
                Some(cause) => return (cause.open)(&request.wishes),
                None => request.prepare()?,
            },
            prepared => prepared?,
        };
        Ok(Box::new(Query { request, prepared, kept: None, was_read: AtomicBool::new(false) }) as _)
    })
}

fn are_settled(readings: &[Shared]) -> bool {
    readings.iter().all(|reading| reading.read_recursive().is_settled())
}

struct Request {
    sql: Sql,
    inputs: Vec<Input>,
    /// With all their rows, so that their types do not depend on the query's filters.
    readings: Vec<Shared>,
    wishes: Wishes,
    resources: Resources,
}

struct Prepared {
    plan: Plan,
    executable: Executable,
    /// Those of the request, or narrower ones.
    readings: Vec<Shared>,
}

impl Request {
    fn prepare(&self) -> Result<Prepared> {
        let schemas = self.readings.iter().map(|reading| reading.read().schema()).collect();
        let plan = Plan::new(&self.sql, &self.inputs, schemas, &self.resources)?;
        for (index, input) in self.inputs.iter().enumerate().filter(|(_, input)| input.is_partial) {
            let scans = plan.shape.scans.iter().filter(|(table, _)| table.index == index).count();
            if let Some(what) = plan.shape.looks_across.or((scans > 1).then_some("a second reading of it")) {
                let name = input.reference.join(".");
                return Err(Error::usage(format!(
                    "only the new rows of {name:?} are read, so {what} would give a partial result"
                ))
                .hint("copy the new rows in one step, and run this SQL on the copy in the next"));
            }
        }
        let executable = Executable::new(&plan, &self.resources)?;
        let narrowed = |index: usize| Ok(self.narrow(&plan, index)?.unwrap_or_else(|| self.readings[index].clone()));
        Ok(Prepared { readings: (0..self.inputs.len()).map(narrowed).collect::<Result<_>>()?, plan, executable })
    }

    /// Gives columns to the inputs that have neither those nor rows. If one is sure to leave the result no rows, gives it.
    fn stand_in_for_blanks(&self) -> Result<Option<&Input>> {
        let query = syntax::query(&self.sql)?.tree;
        for (input, reading) in self.inputs.iter().zip(&self.readings).filter(|(input, _)| !input.is_partial) {
            if !emptiness::is_blank(&**reading.read())? {
                continue;
            }
            if emptiness::depends_on(&query, &input.reference) {
                return Ok(Some(input));
            }
            *reading.write() = Box::new(emptiness::StandIn::new(&query, &input.reference));
        }
        Ok(None)
    }

    /// Opens an input again, if the plan needs fewer of its rows or columns.
    fn narrow(&self, plan: &Plan, index: usize) -> Result<Option<Shared>> {
        let (input, whole) = (&self.inputs[index], self.readings[index].read());
        let schema = whole.schema();
        let all = names::of(schema.fields());
        let scans: Vec<_> = plan.shape.scans.iter().filter(|(table, _)| table.index == index).collect();
        let used: HashSet<usize> = scans
            .iter()
            .flat_map(|(_, scan)| scan.projection.clone().unwrap_or_else(|| (0..all.len()).collect()))
            .collect();
        let conditions = match scans.as_slice() {
            [(table, scan)] => scan.filters.iter().flat_map(|filter| pushdown::conditions(filter, table)).collect(),
            _ => Vec::new(),
        };
        let selected = all.iter().filter(|name| (self.wishes.selects)(name)).count();
        if input.is_partial || (conditions.is_empty() && used.len() * 2 >= selected) {
            return Ok(None);
        }
        // The columns that it does not know yet stay as they were wished.
        let unused: HashSet<String> =
            (0..all.len()).filter(|column| !used.contains(column)).map(|column| all[column].to_owned()).collect();
        let named = self.wishes.selects.clone();
        let selects = Arc::new(move |name: &str| named(name) && !unused.contains(name));
        let mut narrow = (input.open)(&Wishes { selects, conditions, ..self.wishes.clone() })?;
        // Another pass pays only where the source does leave rows out.
        let weight = |reading: &dyn Reading| reading.splits().iter().map(|split| split.weight).sum::<u64>();
        if whole.is_settled() && !narrow.is_settled() && weight(&*narrow) < weight(&**whole) / 2 {
            narrow.settle(0)?;
        }
        let other = narrow.schema();
        let is_alike =
            names::of(other.fields()) == all && used.iter().all(|column| other.field(*column) == schema.field(*column));
        Ok((is_alike && narrow.is_settled() == whole.is_settled()).then(|| Arc::new(RwLock::new(narrow))))
    }

    fn settle(&self, read_well: usize) -> Result<Prepared> {
        for reading in &self.readings {
            let mut reading = reading.write();
            if !reading.is_settled() {
                reading.settle(read_well)?;
            }
        }
        match self.prepare() {
            Err(_) if read_well > 0 => self.settle(0),
            prepared => prepared,
        }
    }
}

struct Query {
    request: Request,
    prepared: Prepared,
    /// The whole result, from a run that found every guess right.
    kept: Option<Vec<RecordBatch>>,
    was_read: AtomicBool,
}

impl Query {
    /// The input of a row-wise query, whose splits are the query's.
    fn row_source(&self) -> Option<&Shared> {
        let Prepared { plan, readings, .. } = &self.prepared;
        readings.first().filter(|_| readings.len() == 1 && plan.shape.is_row_wise() && self.kept.is_none())
    }

    fn run(&self, emit: Emit, work: impl FnOnce(Emit) -> Result<()>) -> Result<()> {
        self.was_read.store(true, Relaxed);
        let mut is_downstream = false;
        let emit = &mut |chunk: Chunk| emit(chunk).inspect_err(|_| is_downstream = true);
        let outcome = with_room(&self.request.sql, || work(emit));
        // With other types, or from the true start of a row, the query may not fail.
        outcome.map_err(|error| match error.kind() {
            Kind::Data | Kind::Unfit | Kind::Usage if !is_downstream && !self.is_settled() => Error::surprise(),
            Kind::Unfit if !is_downstream => error.with_kind(Kind::Data),
            _ => error,
        })
    }

    fn run_and_keep(&self) -> Result<Vec<RecordBatch>> {
        let (mut kept, mut bytes) = (Vec::new(), 0);
        run_whole(
            &self.prepared.plan,
            &self.request.resources,
            &self.prepared.readings,
            &mut |Chunk { rows, .. }| {
                bytes += rows.get_array_memory_size();
                kept.push(rows);
                if bytes > KEPT_BYTES { Err(Error::cancelled()) } else { Ok(()) }
            },
        )?;
        Ok(kept)
    }

    fn may_be_small(&self) -> bool {
        let shape = &self.prepared.plan.shape;
        let is_local = self.request.resources.cluster_time().is_none();
        is_local && !shape.is_row_wise() && (shape.aggregates || !shape.sorts_all) && !self.prepared.plan.is_partial
    }
}

impl Reading for Query {
    fn schema(&self) -> SchemaRef {
        self.prepared.plan.schema.clone()
    }

    fn splits(&self) -> Vec<Split> {
        let splits = self.prepared.readings.iter().flat_map(|reading| reading.read_recursive().splits());
        match self.row_source() {
            Some(_) => splits.collect(),
            None => vec![Split::whole(0, splits.map(|split| split.weight).sum())],
        }
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        if let Some(kept) = &self.kept {
            return kept.iter().try_for_each(|rows| emit(Chunk::new(rows.clone(), split.weight)));
        }
        let (Prepared { plan, executable, readings }, resources) = (&self.prepared, &self.request.resources);
        let emit = &mut |chunk: Chunk| emit(Chunk { reached: chunk.reached.min(split.weight), ..chunk });
        self.run(emit, |emit| match self.row_source() {
            Some(reading) => executable.run_split(plan, resources, &**reading.read_recursive(), split, emit),
            None => run_whole(plan, resources, readings, emit),
        })
    }

    fn spread(&self, slots: usize, thrift: usize) -> Result<Option<Spread>> {
        let Prepared { plan, readings, .. } = &self.prepared;
        with_room(&self.request.sql, || spread::spread(plan, &self.request.resources, readings, (slots, thrift)))
    }

    fn read_spread(&self, spread: &Spread, task: Task, exchange: Arc<dyn Exchange>, emit: Emit) -> Result<()> {
        let query = (&self.prepared.plan, &self.request.resources, &self.prepared.readings[..]);
        self.run(emit, |emit| spread::run_task(query, spread, task, exchange, emit))
    }

    fn is_settled(&self) -> bool {
        self.kept.is_some() || are_settled(&self.prepared.readings)
    }

    fn settle(&mut self, read_well: usize) -> Result<()> {
        with_room(&self.request.sql.clone(), || {
            if self.is_settled() {
                return Ok(());
            }
            if !self.was_read.swap(true, Relaxed) && self.may_be_small() {
                // Whatever went wrong shows again once the inputs are settled.
                self.kept = self.run_and_keep().ok();
            }
            if self.kept.is_none() {
                let is_whole = self.row_source().is_some_and(|reading| Arc::ptr_eq(reading, &self.request.readings[0]));
                self.prepared = self.request.settle(if is_whole { read_well } else { 0 })?;
            }
            Ok(())
        })
    }

    fn locate(&self, split: &Split, row: u64) -> Place {
        self.locate_all(split, &[row]).pop().unwrap_or_default()
    }

    fn locate_all(&self, split: &Split, rows: &[u64]) -> Vec<Place> {
        match self.row_source().filter(|_| !self.prepared.plan.shape.changes_row_count) {
            Some(reading) => reading.read_recursive().locate_all(split, rows),
            None => vec![Place::default(); rows.len()],
        }
    }

    fn take_remarks(&self) -> Vec<Remark> {
        let of = |(at, reading): (usize, &Shared)| {
            let remarks = reading.read_recursive().take_remarks();
            remarks.into_iter().map(move |remark| remark.out_of(at))
        };
        self.prepared.readings.iter().enumerate().flat_map(of).collect()
    }

    fn add_remark(&self, mut remark: Remark) {
        if let Some(reading) = remark.within.pop().and_then(|at| self.prepared.readings.get(at)) {
            reading.read_recursive().add_remark(remark);
        }
    }

    fn notices(&self) -> Vec<Notice> {
        self.prepared.readings.iter().flat_map(|reading| reading.read_recursive().notices()).collect()
    }
}
