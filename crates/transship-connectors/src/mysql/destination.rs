//! Parallel inserts into a staging table, then any DDL, and then one transaction that lands rows and positions.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow_schema::{Field, Schema};
use parking_lot::Mutex;
use transship_core::{
    Abilities, Commit, Destination, Error, Existing, Fence, Kind, Load, Mode, Nested, Notice, Opened, Place, Result,
    Stager, Target, id, tag,
};

use super::catalog::{self, Definition};
use super::guests::Claim;
use super::land::{self, Landing, MARK};
use super::loader::Loader;
use super::session::Session;
use super::settings::Settings;
use super::{SYSTEM, ledger, literal, quote, types};
use crate::fault::{self, Point};
use crate::sql::pool::Pool;
use crate::sql::{self, catalog::ForeignKey};

/// The server is to refuse what it cannot hold, to keep an id of 0, and to give a TIMESTAMP no default of its own.
const SETUP: &str = "set sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', sql_notes = 1, \
                     sql_safe_updates = 0, sql_big_selects = 1, foreign_key_checks = 1, unique_checks = 1 /*M!100508 , \
                     explicit_defaults_for_timestamp = 1 */ /*!80000 , explicit_defaults_for_timestamp = 1 */";
/// The storage engines that can undo a failed commit.
const TRANSACTIONAL: [&str; 3] = ["ENGINE=InnoDB", "ENGINE=ROCKSDB", "ENGINE=ndbcluster"];

struct Server {
    longest_statement: usize,
    exact_collation: &'static str,
}

pub struct MySqlDestination {
    settings: Settings,
    seats: Pool<Option<Session>>,
    server: OnceLock<Result<Server>>,
    /// Of the tables that were there, by the fence that they were opened under.
    definitions: Mutex<HashMap<String, Arc<Definition>>>,
}

fn proof(definition: &Definition) -> String {
    let mark = definition.options.split_once(&format!("COMMENT='{MARK}"));
    mark.and_then(|(_, rest)| rest.split('\'').next()).unwrap_or_default().to_owned()
}

impl MySqlDestination {
    pub fn new(settings: Settings, cap: usize) -> Result<Self> {
        if settings.database.is_empty() {
            return Err(Error::usage("the URL names no database").hint("write it like mysql://user@host:3306/database"));
        }
        Ok(Self { settings, seats: Pool::of_seats(cap), server: OnceLock::new(), definitions: Mutex::default() })
    }

    pub fn connect(&self) -> Result<Session> {
        Session::connect(&self.settings).and_then(|mut own| own.execute(SETUP).map(|_| own))
    }

    /// A connection whose work fails is closed, which undoes its transaction and frees its locks.
    pub fn with<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut seat = self.seats.take();
        let mut session = seat.take().map_or_else(|| self.connect(), Ok)?;
        work(&mut session).inspect(|_| *seat = Some(session))
    }

    pub fn superseded(&self, table: &str) -> Error {
        Error::superseded(format!("{}, table {}", self.settings.label, quote(table)))
    }

    fn server(&self) -> Result<&Server> {
        let ask = |session: &mut Session| {
            let [packet, version] = session.texts("select @@max_allowed_packet, version()")?.pop().unwrap_or_default();
            let exact_collation = match () {
                () if version.contains("MariaDB") => "utf8mb4_nopad_bin",
                () if version.starts_with("5.") => "utf8mb4_bin",
                () => "utf8mb4_0900_bin",
            };
            Ok(Server { longest_statement: packet.parse().unwrap_or(1 << 20), exact_collation })
        };
        self.server.get_or_init(|| self.with(ask)).as_ref().map_err(Error::clone)
    }

    fn landing<'a>(&self, load: &'a Load) -> Result<Landing<'a>> {
        let earlier = self.definitions.lock().get(&load.fence.0).cloned();
        Ok(Landing::new(load, earlier, self.server()?.exact_collation))
    }

    /// On a guest: learns what opening the table has told the host.
    pub fn recall(&self, session: &mut Session, load: &Load) -> Result<()> {
        if load.existing.is_some() && !self.definitions.lock().contains_key(&load.fence.0) {
            let definition = catalog::definition(session, &quote(&land::table_name(&load.target.name)))?;
            self.definitions.lock().extend(definition.map(|own| (load.fence.0.clone(), Arc::new(own))));
        }
        Ok(())
    }

    pub fn loader<'a>(&'a self, load: &'a Load, part: usize, claim: Option<Claim>) -> Result<Box<dyn Stager + 'a>> {
        let (landing, longest_statement) = (self.landing(load)?, self.server()?.longest_statement);
        Ok(Box::new(Loader { destination: self, landing, part, claim, longest_statement, rows: 0 }))
    }

    fn open_under(&self, session: &mut Session, target: &Target, fence: &Fence) -> Result<Opened> {
        let (name, mut opened) =
            (land::table_name(&target.name), Opened { fence: fence.clone(), position: None, existing: None });
        // Waits for a commit that is under way.
        ledger::lock(session, &name)?;
        ledger::raise_fence(session, &name, fence)?;
        let stale = format!(
            "select table_name from information_schema.tables where table_schema = database() and instr(table_name, {}) = 1",
            literal(&sql::staging_prefix(&name))
        );
        for [stale] in session.texts(&stale)? {
            session.execute(format!("drop table if exists {}", quote(&stale)))?;
        }
        let table = quote(&name);
        if let Some(definition) = catalog::definition(session, &table)? {
            if !TRANSACTIONAL.iter().any(|engine| definition.options.starts_with(engine)) {
                let error = Error::usage(format!("{table} is a view, or a table without transactions"));
                return Err(error.at(Place::source(&self.settings.label)).hint("write to an InnoDB table"));
            }
            let field = |column: &catalog::Column| {
                column.type_name.existing(&column.name).with_nullable(!column.not_null || column.is_generated)
            };
            opened.position = ledger::position(session, (&name, &target.owner), &proof(&definition))?;
            opened.existing = Some(Existing {
                schema: Some(Arc::new(Schema::new(definition.columns.iter().map(field).collect::<Vec<_>>()))),
                has_rows: session.exists(&format!("select 1 from {table}"))?,
                key: catalog::primary_key(session, &table)?,
                partition_by: Vec::new(),
            });
            self.definitions.lock().insert(fence.0.clone(), Arc::new(definition));
        } else {
            ledger::forget(session, &name, None)?;
        }
        ledger::unlock(session, &name).map(|()| opened)
    }

    /// Moves the rows, in the order of the tables' foreign keys.
    fn transfer(session: &mut Session, landings: &[(Landing, &Commit)]) -> Result<()> {
        let replaces = landings.iter().any(|(own, _)| own.earlier.is_some() && own.load.is(Mode::Replace));
        let database = catalog::current_database(session)?;
        let is_new = landings.iter().all(|(own, _)| own.earlier.is_none());
        let mut keys = if is_new { Vec::new() } else { catalog::foreign_keys(session, &database, replaces)? };
        let mut landings: Vec<&Landing> = landings.iter().map(|(landing, _)| landing).collect();
        sql::catalog::order_by_references(&mut landings, &keys, |own| (database.clone(), own.name.clone()));
        let place = |(schema, name): &(String, String)| {
            landings.iter().position(|own| *schema == database && own.name == *name)
        };
        keys.retain(|key| place(&key.child).is_some() || place(&key.parent).is_some());
        // The server checks row by row, and a replace must not cascade. So these are checked at the end instead.
        let is_forward = |key: &ForeignKey| place(&key.child).is_some_and(|child| place(&key.parent) >= Some(child));
        let is_deferred = !keys.is_empty() && (replaces || keys.iter().any(is_forward));
        session.execute(format!("set foreign_key_checks = {}", u8::from(!is_deferred)))?;
        for statement in landings.iter().flat_map(|landing| landing.transfer()) {
            session.write(statement)?;
        }
        keys.iter().filter(|_| is_deferred).try_for_each(|key| land::refuse_orphans(session, key))?;
        session.execute("set foreign_key_checks = 1").map(drop)
    }

    fn land<'l>(
        &self,
        session: &mut Session,
        landings: &'l [(Landing, &Commit)],
        made: &mut Vec<&'l str>,
    ) -> Result<()> {
        for (Landing { name, load, .. }, _) in landings {
            let was_empty = load.target.mode.is_none() && load.existing.is_some();
            if !ledger::holds_fence(session, name, &load.fence)?
                || (was_empty && session.exists(&format!("select 1 from {}", quote(name)))?)
            {
                return Err(self.superseded(name));
            }
        }
        for (landing, _) in landings {
            landing.drop_repeats(session)?;
            landing.definition()?.map(|statement| session.write(statement)).transpose()?;
            made.extend(landing.earlier.is_none().then_some(landing.name.as_str()));
        }
        session.execute("begin")?;
        Self::transfer(session, landings)?;
        for (Landing { name, load, earlier, .. }, Commit { position, .. }) in landings {
            let (owner, proof) = (&load.target.owner, earlier.as_deref().map_or_else(|| load.fence.0.clone(), proof));
            ledger::lower_fence(session, name, &load.fence)?;
            ledger::forget(session, name, (!load.is(Mode::Replace)).then_some(owner.as_str()))?;
            position.iter().try_for_each(|position| ledger::put(session, (name, owner), &position.0, &proof))?;
        }
        fault::pass(Point::BeforeDecision);
        session.execute("commit").map_err(|error| error.with_kind(Kind::System))?;
        fault::pass(Point::AfterDecision);
        Ok(())
    }
}

impl Destination for MySqlDestination {
    fn abilities(&self) -> Abilities {
        Abilities { nested: Nested::Text, parallel: true, part_weight: 8 << 20, ..Abilities::of_json(SYSTEM) }
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        sql::refuse_reserved(&target.name.to_string())?;
        let fence = Fence(id::random()?);
        self.server()?;
        self.with(|session| self.open_under(session, target, &fence)).inspect_err(|_| self.abandon(target, &fence))
    }

    fn fit(&self, fields: Vec<Field>) -> Vec<Field> {
        sql::rename(fields.into_iter().map(types::fit).collect(), types::storable_name, str::to_lowercase)
    }

    fn fit_as_text(&self, existing: &Field) -> Option<Field> {
        let origin = tag::origin(existing, SYSTEM).filter(|_| existing.data_type().is_temporal())?;
        Some(tag::with_origin(tag::text(existing.name()), SYSTEM, origin))
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        let landing = self.landing(load)?;
        self.with(|session| {
            session.execute(format!("drop table if exists {}", landing.staging()))?;
            session.execute(landing.create_staging()).map(drop)
        })
    }

    fn stage<'a>(&'a self, load: &'a Load, part: usize) -> Result<Box<dyn Stager + 'a>> {
        self.loader(load, part, None)
    }

    fn guests(&self) -> Option<&dyn transship_core::Guests> {
        Some(self)
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        let landings = commits.iter().map(|commit| Ok((self.landing(&commit.load)?, commit)));
        let mut landings = landings.collect::<Result<Vec<_>>>()?;
        // Every writer takes its locks in the same order.
        landings.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        self.with(|session| {
            landings.iter().try_for_each(|(landing, _)| ledger::lock(session, &landing.name))?;
            let mut made = Vec::new();
            if let Err(error) = self.land(session, &landings, &mut made) {
                if error.kind() != Kind::System && session.execute("rollback").is_ok() {
                    made.iter().for_each(|name| _ = session.execute(format!("drop table {}", quote(name))));
                }
                return Err(error);
            }
            let tidied = landings.iter().try_for_each(|(landing, _)| {
                session.execute(format!("drop table {}", landing.staging()))?;
                ledger::unlock(session, &landing.name)
            });
            tidied.map_err(|error| error.with_kind(Kind::System))
        })?;
        Ok(landings.iter().flat_map(|(landing, _)| landing.notices()).collect())
    }

    fn abandon(&self, target: &Target, fence: &Fence) {
        let name = land::table_name(&target.name);
        let _ = self.with(|session| {
            // Each is tried, since a user may lack the right to one of them.
            let dropped = session.execute(format!("drop table if exists {}", land::staging_name(&name, fence)));
            ledger::lower_fence(session, &name, fence)?;
            ledger::tidy(session, None).and(dropped)
        });
    }

    fn release(&self, owner: &str) -> Result<()> {
        self.with(|session| ledger::tidy(session, Some(owner)))
    }
}
