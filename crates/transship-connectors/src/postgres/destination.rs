//! Parallel COPY into a staging table, and one transaction that lands it.
//!
//! The ledger holds each open stream's fence, under the owner `''`, and each position. It is dropped when empty.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use arrow_schema::{Field, Schema};
use parking_lot::Mutex;
use transship_core::{
    Abilities, Commit, Destination, Error, Existing, Fence, Kind, Load, Mode, Nested, Notice, Opened, Result, Stager,
    StreamName, Target, id, tag,
};

use super::land::{self, Table};
use super::loader::Loader;
use super::session::{Pool, Session, get};
use super::types::{self, TypeName};
use super::{SYSTEM, catalog, encode};
use crate::fault::{self, Point};
use crate::sql::{self, quote};

/// Keeps two runs from creating or dropping a ledger at once.
const LEDGER_LOCK: &str = "select pg_advisory_xact_lock(hashtext('transship ledger'))";
/// A transaction holds a few locks for each table, and a default server has room for about 6,000.
const TABLES_PER_TRANSACTION: usize = 400;
/// With the default memory, a new table's key and a merge's join spill to disk at a million rows or fewer.
const BEGIN_COMMIT: &str = "begin; set constraints all deferred; set local synchronous_commit to default; select \
                            set_config(name, case name when 'work_mem' then '64MB' else '256MB' end, true) from \
                            pg_settings where name in ('work_mem', 'maintenance_work_mem') and source = 'default'";

pub struct PostgresDestination {
    pool: Pool,
    seats: sql::pool::Pool<()>,
    /// See [`crate::Context::is_shared`].
    is_shared: bool,
    default_schema: OnceLock<Result<String>>,
    /// The schemas that were written to, and those that were made for it.
    schemas: Mutex<(BTreeSet<String>, BTreeSet<String>)>,
    /// The labels of each existing table's enum columns.
    labels: Mutex<HashMap<(StreamName, String), Vec<String>>>,
}

fn existing_field(column: &catalog::Column) -> Field {
    if column.is_vacant && !column.not_null {
        return tag::vacant(&column.name);
    }
    let name = TypeName::parse(&column.type_name);
    let field = name.column(name.scalar(&column.name).unwrap_or_else(|| name.as_text(&column.name)));
    tag::with_origin(field, SYSTEM, &column.type_name).with_nullable(!column.not_null || column.is_generated)
}

impl PostgresDestination {
    pub fn new(pool: Pool, cap: usize, is_shared: bool) -> Self {
        let (default_schema, schemas, labels) = Default::default();
        Self { pool, seats: sql::pool::Pool::of_seats(cap), is_shared, default_schema, schemas, labels }
    }

    pub fn with<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let _seat = self.seats.take();
        self.pool.with(work)
    }

    pub fn table(&self, name: &StreamName) -> Result<Table> {
        let default =
            self.default_schema.get_or_init(|| self.with(catalog::default_schema)).as_ref().map_err(Error::clone)?;
        Ok(Table::new(name.schema.as_ref().unwrap_or(default), &name.table))
    }

    fn superseded(&self, table: &Table) -> Error {
        Error::superseded(format!("{}, table {}", self.pool.label(), table.quoted()))
    }

    /// For each of the load's columns, those of its enum.
    pub fn labels(&self, load: &Load) -> Vec<Vec<String>> {
        let all = self.labels.lock();
        let own = |name: &String| {
            let labels = all.get(&(load.target.name.clone(), name.clone()));
            labels.filter(|_| !load.yielded.contains(name)).cloned().unwrap_or_default()
        };
        load.schema.fields().iter().map(|field| own(field.name())).collect()
    }

    /// `claims` is the table in which a guest must claim the part.
    pub fn loader<'a>(
        &'a self,
        load: &'a Load,
        part: usize,
        labels: Vec<Vec<String>>,
        claims: Option<String>,
    ) -> Result<Box<dyn Stager + 'a>> {
        let (table, seat) = (self.table(&load.target.name)?, self.seats.take());
        let (session, staging) = (self.pool.take()?, table.staging(&load.fence));
        // The lock shows the host that this guest is at work.
        claims.iter().try_for_each(|claims| session.execute(&format!("begin; select from {claims} limit 0")))?;
        let sink = session
            .wait(session.client.copy_in(&format!("copy {staging} from stdin (format binary)")))
            .map_err(|error| {
                let is_gone = session.exists("select where to_regclass($1) is null", &[&staging]).unwrap_or(false);
                if is_gone { self.superseded(&table) } else { error }
            })?;
        let targets =
            land::storage(load).into_iter().zip(labels).map(|(own, labels)| encode::Target::new(&own, labels));
        Ok(Box::new(Loader::new((&self.pool, session, sink), seat, load, targets.collect(), (part, claims))))
    }

    /// Waits for a commit that is under way, since that holds the fence's row.
    fn raise_fence(&self, session: &Session, table: &Table, fence: &Fence) -> Result<()> {
        let ledger = table.ledger();
        session.execute(&format!("begin; {LEDGER_LOCK}"))?;
        if !session.exists("select from pg_namespace where nspname = $1", &[&table.schema])? {
            session.execute(&format!("create schema {}", quote(&table.schema)))?;
            self.schemas.lock().1.insert(table.schema.clone());
        }
        if !session.exists("select where to_regclass($1) is not null", &[&ledger])? {
            session.execute(&sql::create_ledger(&ledger))?;
        }
        self.schemas.lock().0.insert(table.schema.clone());
        let raise = format!(
            "insert into {ledger} (stream, owner, value) values ($1, '', $2) on conflict (stream, owner) do update \
             set value = $2"
        );
        let shared = format!(
            "if {ledger} is another role's, let that role's copy finish, or have it grant you all on the table"
        );
        session.query(&raise, &[&table.name, &fence.0]).map_err(|error| error.hint(shared))?;
        session.execute("commit")?;
        const STALE: &str = "select relname::text from pg_class where relnamespace = to_regnamespace($1) and relkind \
                             = 'r' and starts_with(relname, $2)";
        let stale: Vec<String> = session.column(STALE, &[&quote(&table.schema), &sql::staging_prefix(&table.name)])?;
        // A paused instance may still be copying into its table, which then stays for a later writer to drop.
        let hurry = if self.is_shared { "set local lock_timeout = '5ms';" } else { "" };
        let drops =
            stale.iter().map(|name| session.execute(&format!("{hurry} drop table if exists {}", table.sibling(name))));
        drops.filter(|_| !self.is_shared).collect()
    }

    fn describe(&self, session: &Session, name: &StreamName, table: &Table) -> Result<Option<Existing>> {
        let query = format!("select {} where to_regclass($1) is not null", catalog::primary_key("to_regclass($1)"));
        let Some(key) = session.column(&query, &[&table.quoted()])?.pop() else { return Ok(None) };
        let columns = catalog::columns(session, &table.quoted())?;
        let schema = Some(Arc::new(Schema::new(columns.iter().map(existing_field).collect::<Vec<_>>())));
        let enums = columns.into_iter().filter(|column| !column.labels.is_empty());
        self.labels.lock().extend(enums.map(|column| ((name.clone(), column.name), column.labels)));
        Ok(Some(Existing {
            schema,
            has_rows: session.exists(&format!("select from {}", table.quoted()), &[])?,
            key,
            partition_by: Vec::new(),
        }))
    }

    /// Takes the fence's row away, and says whether it was still this writer's.
    fn lower_fence(session: &Session, table: &Table, fence: &Fence) -> Result<bool> {
        let lower =
            format!("delete from {} where stream = $1 and owner = '' and value = $2 returning 1", table.ledger());
        Ok(session.exists("select where to_regclass($1) is not null", &[&table.ledger()])?
            && !session.query(&lower, &[&table.name, &fence.0])?.is_empty())
    }

    fn commit_together(&self, session: &Session, commits: &[(Table, &Commit)]) -> Result<Vec<Notice>> {
        session.execute(BEGIN_COMMIT)?;
        for (table, Commit { load, .. }) in commits {
            let was_empty = load.target.mode.is_none() && load.existing.is_some();
            if !Self::lower_fence(session, table, &load.fence)?
                || (was_empty && session.exists(&format!("select from {}", table.quoted()), &[])?)
            {
                return Err(self.superseded(table));
            }
            let ledger = table.ledger();
            let whose = if load.is(Mode::Replace) { "" } else { "and owner = $2" };
            session.query(
                &format!("delete from {ledger} where stream = $1 {whose}"),
                &[&table.name, &load.target.owner],
            )?;
        }
        let notices = land::land(session, commits)?;
        for (table, Commit { load, position, .. }) in commits {
            let keep = format!(
                "insert into {} (stream, owner, value, proof) values ($1, $2, $3, to_regclass($4)::oid)",
                table.ledger()
            );
            position.iter().try_for_each(|position| {
                session.query(&keep, &[&table.name, &load.target.owner, &position.0, &table.quoted()]).map(drop)
            })?;
        }
        fault::pass(Point::BeforeDecision);
        session.execute("commit")?;
        fault::pass(Point::AfterDecision);
        Ok(notices)
    }

    /// Deletes an owner's positions, and then each ledger that is left empty.
    fn tidy(&self, session: &Session, owner: Option<&str>) -> Result<()> {
        session.execute(&format!("begin; {LEDGER_LOCK}"))?;
        for ledger in self.schemas.lock().0.iter().map(|schema| Table::new(schema, "").ledger()) {
            let Some(is_ours) = session
                .column(
                    "select pg_has_role(relowner, 'usage') from pg_class where oid = to_regclass($1) and \
                     has_table_privilege(oid, 'delete')",
                    &[&ledger],
                )?
                .pop()
            else {
                continue;
            };
            owner
                .map(|owner| session.query(&format!("delete from {ledger} where owner = $1"), &[owner]))
                .transpose()?;
            if is_ours && !session.exists(&format!("select from {ledger}"), &[])? {
                session.execute(&format!("drop table {ledger}"))?;
            }
        }
        // Once this commits, the run counts as finished. Waiting for the table's files to go would leave a few
        // milliseconds in which a kill makes a finished run look failed. The next writer waits for the lock.
        if owner.is_some() { session.send_off("commit") } else { session.execute("commit") }
    }
}

impl Destination for PostgresDestination {
    fn abilities(&self) -> Abilities {
        Abilities {
            system: SYSTEM,
            takes_native_rows: true,
            nested: Nested::Text,
            many_streams: true,
            partitions: false,
            stages_unseen: true,
            keeps_ledger: false,
            parallel: true,
            part_weight: 8 << 20,
        }
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        sql::refuse_reserved(&target.name.table)?;
        let (table, fence) = (self.table(&target.name)?, Fence(id::random()?));
        self.with(|session| {
            self.raise_fence(session, &table, &fence)?;
            let saved = format!(
                "select value, format from {} where stream = $1 and owner = $2 and proof = \
                     to_regclass($3)::oid::text",
                table.ledger()
            );
            let position = session
                .query(&saved, &[&table.name, &target.owner, &table.quoted()])?
                .pop()
                .map(|row| sql::position((get(&row, 0)?, get(&row, 1)?)));
            Ok(Opened {
                position: position.transpose()?,
                existing: self.describe(session, &target.name, &table)?,
                fence: fence.clone(),
            })
        })
        .inspect_err(|_| self.abandon(target, &fence))
    }

    fn fit(&self, fields: Vec<Field>) -> Vec<Field> {
        sql::rename(fields.into_iter().map(types::fit).collect(), types::column_name, str::to_owned)
    }

    fn fit_as_text(&self, existing: &Field) -> Option<Field> {
        let origin = tag::origin(existing, SYSTEM)?;
        let has_own_spellings =
            existing.data_type().is_temporal() || existing.data_type().is_nested() || origin.starts_with("numeric(");
        let field = if origin.ends_with("[]") {
            tag::text(existing.name())
        } else {
            TypeName::parse(origin).as_text(existing.name())
        };
        has_own_spellings.then(|| tag::with_origin(field, SYSTEM, origin))
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        let table = self.table(&load.target.name)?;
        self.with(|session| session.execute(&land::create_staging(&table, load)))
    }

    fn stage<'a>(&'a self, load: &'a Load, part: usize) -> Result<Box<dyn Stager + 'a>> {
        self.loader(load, part, self.labels(load), None)
    }

    fn guests(&self) -> Option<&dyn transship_core::Guests> {
        Some(self)
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        let mut commits = commits
            .iter()
            .map(|commit| Ok((self.table(&commit.load.target.name)?, commit)))
            .collect::<Result<Vec<_>>>()?;
        let mut notices = Vec::new();
        self.with(|session| {
            land::order_by_references(session, &mut commits)?;
            for (index, commits) in commits.chunks(TABLES_PER_TRANSACTION).enumerate() {
                let partly = |error: Error| {
                    error
                        .with_kind(Kind::System)
                        .hint("some tables have landed; run the same command again for the rest")
                };
                notices.extend(
                    self.commit_together(session, commits)
                        .map_err(|error| if index == 0 { error } else { partly(error) })?,
                );
            }
            Ok(())
        })?;
        for (table, commit) in commits.iter().filter(|(table, commit)| table.name != commit.load.target.name.table) {
            notices.push(Notice::warning(format!(
                "the name {} is too long for PostgreSQL; the table is {}",
                commit.load.target.name,
                table.quoted()
            )));
        }
        Ok(notices)
    }

    fn abandon(&self, target: &Target, fence: &Fence) {
        let Ok(table) = self.table(&target.name) else { return };
        let _ = self.with(|session| {
            session.execute(&format!("drop table if exists {}", table.staging(fence)))?;
            Self::lower_fence(session, &table, fence)?;
            self.tidy(session, None)?;
            // It fails, as it should, if anything is in the schema.
            if self.schemas.lock().1.contains(&table.schema) {
                let _ = session.execute(&format!("drop schema {}", quote(&table.schema)));
            }
            Ok(())
        });
    }

    fn release(&self, owner: &str) -> Result<()> {
        let default = self.table(&StreamName::plain(""))?.schema;
        self.schemas.lock().0.insert(default);
        self.pool.shrink(1);
        self.with(|session| self.tidy(session, Some(owner)))
    }
}
