//! One view of the database, shared by all the connections that read from it.

use transship_core::{Emit, Error, Place, Result, Spools};

use super::catalog;
use super::session::{Pool, Session};
use super::settings::Settings;
use crate::sql;
use crate::sql::relay::relay;

/// Fixes how values that travel as text are spelt, and reads each table from its first page.
const SETUP: &str = "begin; set datestyle = 'ISO, YMD'; set intervalstyle = iso_8601; set timezone = 'UTC'; set \
                     extra_float_digits = 3; set bytea_output = hex; set synchronize_seqscans = off; commit; begin \
                     isolation level repeatable read read only";

/// A session of ours that has written nothing only reads. The server hides the start of other roles' transactions.
const OLDEST_OPEN: &str = "
    select (extract(epoch from least(min(began) at time zone 'UTC', min(began)::timestamp)) * 1000000)::int8
    from (select xact_start from pg_stat_get_activity(null)
            where datid = (select oid from pg_database where datname = current_database())
                and backend_type = 'client backend' and pid <> pg_backend_pid()
                and (application_name <> 'transship' or backend_xid is not null)
        union all select prepared from pg_prepared_xacts where database = current_database()) as open (began)";

pub struct Snapshot {
    pool: Pool,
    /// A snapshot can be imported only while the transaction that exported it is open. Under a cap of one
    /// connection, that is the one in the pool.
    exporter: Option<Session>,
    pub name: String,
    /// Whether another process holds it.
    is_joined: bool,
    seats: sql::pool::Pool<()>,
    /// Only under a cap.
    spools: Option<Spools>,
    pub oldest_open_transaction: Option<i64>,
}

impl Snapshot {
    /// `first` is work for the connection that takes the snapshot. `joined` names one that another process has taken.
    pub fn take<T>(
        settings: Settings,
        (cap, joined): (usize, Option<&str>),
        spools: Spools,
        first: impl FnOnce(&Session) -> Result<T>,
    ) -> Result<(Self, T)> {
        let mut pool = Pool::new(settings, "");
        let exporter = pool.take()?;
        // Asked afterwards, it would miss a transaction that commits in between. The time zone is still the server's.
        let oldest_open_transaction = exporter.column(OLDEST_OPEN, &[]).ok().and_then(|mut oldest| oldest.pop()?);
        let join = |name: &str| format!("{SETUP}; set transaction snapshot {}", sql::literal(name));
        let name = match joined {
            Some(name) => exporter.execute(&join(name)).map(|()| name.to_owned()).map_err(|error| {
                error.hint("every machine must reach the same server, with no pooler or replica in between")
            })?,
            None => {
                exporter.execute(SETUP)?;
                exporter.column("select pg_export_snapshot()", &[])?.pop().unwrap_or_default()
            }
        };
        pool.setup += &join(&name);
        let found = first(&exporter)?;
        let mut exporter = Some(exporter);
        exporter.take_if(|_| cap == 1 || joined.is_some()).into_iter().for_each(|only| pool.give_back(only));
        let (seats, spools) = (sql::pool::Pool::of_seats(cap - 1), (cap < usize::MAX).then_some(spools));
        Ok((Self { pool, exporter, name, is_joined: joined.is_some(), seats, spools, oldest_open_transaction }, found))
    }

    pub fn read(&self, read: &(dyn Fn(Emit) -> Result<()> + Sync), emit: Emit) -> Result<()> {
        match &self.spools {
            Some(spools) => relay(spools, &|| self.seats.is_awaited(), read, emit),
            None => read(emit),
        }
    }

    pub fn label(&self) -> &str {
        self.pool.label()
    }

    /// Any lock ends with the work. Held by an idle connection, it would let a waiting ALTER block our other ones for ever.
    pub fn with<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let _seat = self.seats.take();
        self.pool.with(|session| {
            session.execute("savepoint unlocked")?;
            match work(session) {
                // Closing is the quick way to end a failed read, but the last connection would take the snapshot along.
                Err(error) if self.exporter.is_some() || self.is_joined => Err(error),
                result => session.execute("rollback to unlocked; release unlocked").map(|()| result),
            }
        })?
    }

    /// Works on a table or query under its locks, if the snapshot can still see the rows. After a TRUNCATE or a rewrite
    /// a table would seem empty.
    pub fn with_rows<T>(&self, rows: &Rows, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        const LOCKED: &str = "select from pg_locks join pg_class on oid = relation
            where pid = pg_backend_pid() and relkind in ('r', 'm') and relfilenode not in (0, pg_relation_filenode(oid))";
        let changed = format!(
            "select from {} left join pg_class on oid = part where coalesce(pg_relation_filenode(part), 0) is \
             distinct from relfilenode",
            catalog::PARTS
        );
        self.with(|session| {
            session.execute(&format!("select from {} limit 0", rows.from))?;
            let has_changed = match &rows.table {
                Some(table) => session.exists(&changed, &[table])?,
                None => session.exists(LOCKED, &[])?,
            };
            if has_changed {
                let table = rows.table.as_deref().unwrap_or("a table that the query reads");
                let error = Error::data(format!("{table} was emptied, rewritten or swapped during the copy"));
                return Err(error.at(Place::source(self.label())).hint("run the same command again"));
            }
            work(session)
        })
    }
}

/// A table, a view or a query.
#[derive(Clone)]
pub struct Rows {
    /// What follows `from`.
    pub from: String,
    /// The quoted name of a table or view.
    pub table: Option<String>,
    /// As messages call it.
    pub name: String,
    /// The first column of a table's primary key.
    pub key: Option<String>,
}
