//! Where a state is kept, and the one project folder that has what stays on disk when the state is kept elsewhere.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use transship_connectors::postgres::Postgres;
use transship_connectors::{Connection, Connector};
use transship_core::{Error, Result, id};

use crate::database::{Database, params};
use crate::state::FILE;
use crate::{State, disk};

/// Tells this working folder from any other, wherever it is moved.
pub(crate) const MARK: &str = "mark";

#[derive(Clone, Default)]
pub enum StatePlace {
    /// In the project's working folder.
    #[default]
    Project,
    File(PathBuf),
    Server(Box<Connection>),
}

impl StatePlace {
    /// A relative path starts from `project`.
    pub fn of(mut connection: Connection, project: &Path) -> Result<Self> {
        let url = connection.url.expose();
        if Postgres.accepts(url) {
            return Ok(Self::Server(connection.into()));
        }
        let path = |url: &str| {
            let path = ["sqlite://", "sqlite:", "file://"].into_iter().find_map(|scheme| url.strip_prefix(scheme));
            path.unwrap_or(url).to_owned()
        };
        if path(url).is_empty()
            || path(url).contains("://")
            || url.contains('=')
            || url.starts_with("postgres") && url.contains(':')
        {
            return Err(Error::usage("`state` is neither a PostgreSQL URL nor the path of a SQLite file")
                .hint("write it like postgres://user@host:5432/database, or leave it out"));
        }
        connection.resolve_path(project);
        let path = path(connection.url.expose());
        let is_folder = path.ends_with(std::path::is_separator) || Path::new(&path).is_dir();
        Ok(Self::File(if is_folder { Path::new(&path).join(FILE) } else { path.into() }))
    }

    /// `None` for a server.
    pub(crate) fn file(&self, working_folder: &Path) -> Option<PathBuf> {
        match self {
            Self::Project => Some(working_folder.join(FILE)),
            Self::File(path) => Some(path.clone()),
            Self::Server(_) => None,
        }
    }

    /// Where the files are that processes lock. Beside a SQLite file, every project that uses it finds them.
    pub(crate) fn locks(&self, working_folder: &Path) -> PathBuf {
        match self {
            Self::File(path) => path.with_added_extension("locks"),
            _ => working_folder.to_owned(),
        }
    }

    pub(crate) fn connect(&self, working_folder: &Path) -> Result<Database> {
        match self {
            Self::Project => Database::sqlite(&working_folder.join(FILE)),
            Self::File(path) => Database::sqlite(path),
            Self::Server(connection) => Database::postgres(connection),
        }
    }
}

impl State {
    pub(crate) fn is_elsewhere(&self) -> bool {
        !matches!(self.place, StatePlace::Project)
    }

    fn mark(&self) -> Result<String> {
        let (path, fresh) = (self.working_folder.join(MARK), id::random()?);
        let made =
            if path.exists() { Ok(()) } else { disk::write_private(&path, false, |file| write!(file, "{fresh}")) };
        made.or_else(|cause| if cause.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(cause) })
            .and_then(|()| fs::read_to_string(&path))
            .map_err(|cause| Error::io("use", path.display(), cause))
    }

    /// Unless the environment has a home, makes it this project folder.
    pub(crate) fn settle_home(&self, environment: &str) -> Result<()> {
        let folder = self.project_folder();
        let place = folder.canonicalize().unwrap_or(folder).display().to_string();
        let insert = "insert into @homes values (?1, ?2, ?3) on conflict do nothing";
        self.database.execute(insert, params![environment, self.mark()?, place]).map(drop)
    }

    /// Fails if this environment's store and records, or those of `any`, are in another project folder.
    pub(crate) fn refuse_other_home(&self, any: bool) -> Result<()> {
        let query = "select place from @homes where (environment = ?1 or ?2 = 1) and mark <> ?3";
        let other = self
            .is_elsewhere()
            .then(|| self.database.value::<String>(query, params![self.environment, any, self.mark()?]));
        other.transpose()?.flatten().map_or(Ok(()), |place| {
            Err(Error::usage(format!(
                "the store and records are not in the state, but in the project folder that first used them: {place}, \
                 perhaps on another machine"
            ))
            .hint("run this command there, or move them here with `transship state backup` and `restore`"))
        })
    }

    /// Called before the store or records are used. Another folder would have its own, and nobody would notice.
    pub fn require_home(&self) -> Result<()> {
        if self.is_elsewhere() && self.is_home.get().is_none() {
            self.settle_home(&self.environment)?;
            self.refuse_other_home(false)?;
            self.is_home.get_or_init(|| ());
        }
        Ok(())
    }

    /// The state in the working folder, if there is one although the project file names another.
    pub(crate) fn left_behind(&self) -> Option<Database> {
        let path = self.working_folder.join(FILE);
        let is_same = |own: PathBuf| own.canonicalize().ok() == path.canonicalize().ok();
        let is_left = path.exists() && !self.place.file(&self.working_folder).is_some_and(is_same);
        is_left.then(|| Database::sqlite(&path).ok()).flatten()
    }

    /// With a new data key, tokens would no longer join, and the store would not open.
    pub(crate) fn refuse_fresh_start(&self) -> Result<()> {
        let query = "select 1 from @data_keys where environment = ?1";
        let has_key =
            |left: Database| left.value::<i64>(query, params![self.environment]).is_ok_and(|key| key.is_some());
        if !self.left_behind().is_some_and(has_key) {
            return Ok(());
        }
        let path = self.working_folder.join(FILE);
        Err(Error::usage(format!("the environment's state is in {}, and `state` names an empty one", path.display()))
            .hint("to move it, run `transship state backup FILE` without `state`, and `transship state restore FILE` with it")
            .hint("to start afresh, remove that file"))
    }
}
