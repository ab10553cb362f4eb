//! Follows each commit in a folder with the table's DDL and its registration.
//!
//! The folder's commit alone decides. Both notes name the commit that they describe, so `open` catches up after a kill.

use std::collections::HashMap;
use std::path::{Component, PathBuf};
use std::sync::OnceLock;

use arrow_array::RecordBatch;
use arrow_schema::Field;
use parking_lot::Mutex;
use transship_core::{
    Abilities, Commit, Destination, Error, Fence, Guests, Kind, Load, Mode, Notice, Opened, Result, Staged, Stager,
    StreamName, Target, id,
};

use super::metastore::Metastore;
use super::register::{Registered, Registration};
use super::table::{Address, Table, unreadable_column};
use super::{Endpoints, Hive, types};
use crate::fault::{self, Point};
use crate::files::{self, Folder, Location};
use crate::hadoop::{Login, Properties};
use crate::{Connection, sql};

const DDL: &str = "table.sql";
/// The most characters that a metastore keeps of a column's name, and of a partition column's.
const LONGEST_NAMES: [usize; 2] = [767, 128];

const MEND: &str =
    "if the metastore cannot keep a name or a partition value, correct that and replace or merge the rows";

pub struct Tables {
    folder: Folder,
    connection: Connection,
    options: Hive,
    database: String,
    /// The folder's URL as the cluster knows it.
    location: String,
    /// Not read until a stream is opened, since a project may be checked where the cluster's files are not.
    access: OnceLock<Result<(Endpoints, Option<Login>)>>,
    /// The stream of each table.
    streams: Mutex<HashMap<String, StreamName>>,
    /// The partition columns of the tables that are being adopted.
    adopted: Mutex<HashMap<StreamName, Vec<String>>>,
    /// Why a stream's last commit could not be described when it was opened.
    behind: Mutex<HashMap<StreamName, Error>>,
}

fn cluster_url(root: &Location, connection: &Connection) -> Result<String> {
    if files::is_local(connection) {
        let whole = std::path::absolute(&root.path).map_err(|cause| Error::io("find", root, cause))?;
        let mut path = PathBuf::new();
        for part in whole.components() {
            match part {
                Component::ParentDir => _ = path.pop(),
                name => path.push(name),
            }
        }
        return Ok(format!("file://{}", path.display()));
    }
    match root.to_string().split_once("://") {
        Some(("s3" | "s3a", rest)) => Ok(format!("s3a://{rest}")),
        Some(("hdfs" | "gs", _)) => Ok(root.to_string()),
        _ => Err(Error::usage(format!("Hadoop knows {root} by another URL"))
            .hint("give it in `hive.location`, as in abfss://container@account.dfs.core.windows.net/path")),
    }
}

impl Tables {
    pub fn new(folder: Folder, root: &Location, connection: &Connection, options: &Hive) -> Result<Self> {
        let location = options.location.clone().map_or_else(|| cluster_url(root, connection), Ok)?;
        let (database, location) = (options.database()?, location.trim_end_matches('/').to_owned());
        let (access, streams, adopted, behind) = Default::default();
        Ok(Self {
            folder,
            connection: connection.clone(),
            options: options.clone(),
            database,
            location,
            access,
            streams,
            adopted,
            behind,
        })
    }

    /// A connection for each use, since the metastore would close one that waited for a long load.
    fn metastore(&self) -> Result<Option<Metastore>> {
        let access = self.access.get_or_init(|| {
            let properties = Properties::of(&self.connection)?;
            let endpoints = Endpoints::of(&self.options, &properties)?;
            let logs_in = endpoints.principal.is_some() && !endpoints.hosts.is_empty();
            Ok((endpoints, logs_in.then(|| Login::new(&self.connection.kerberos, &properties)).transpose()?))
        });
        let (endpoints, login) = access.as_ref().map_err(Error::clone)?;
        Metastore::connect(endpoints, login.as_ref())
    }

    fn address(&self, stream: &StreamName) -> Result<Address> {
        let name = stream.to_string().to_lowercase().replace(|c| !types::is_word(c), "_");
        let first = self.streams.lock().entry(name.clone()).or_insert_with(|| stream.clone()).to_string();
        if first != stream.to_string() {
            return Err(Error::usage(format!(
                "the streams {first:?} and {:?} would both be the Hive table {name}",
                stream.to_string()
            ))
            .hint("give one another name with `as`"));
        }
        let location = format!("{}/{}", self.location, self.folder.folder(stream).at.name());
        Ok(Address { database: self.database.clone(), name, location })
    }

    /// Describes the last commit, wherever that has not been done. `registered` is the commit that the metastore knows,
    /// and `own` the one that this run has just made.
    fn catch_up(
        &self,
        stream: &StreamName,
        metastore: Option<&mut Metastore>,
        registered: Option<&str>,
        own: Option<&Fence>,
    ) -> Result<()> {
        let (at, folder) = (self.address(stream)?, self.folder.folder(stream));
        let manifest = folder.latest()?;
        if !manifest.is_for_hive {
            return Ok(());
        }
        let (commit, file) = (manifest.fence().to_owned(), folder.private().join(DDL));
        let heading = format!("-- Written by transship, revision {}.\n", id::digest(&format!("{commit} {at:?}")));
        let is_written = file.read()?.is_some_and(|ddl| ddl.starts_with(heading.as_bytes()));
        let metastore = metastore.filter(|_| registered != Some(&commit));
        if is_written && metastore.is_none() {
            return Ok(());
        }
        let (adopts, replaces) = (self.options.adopt, manifest.replaced == manifest.number);
        // A takeover's manifest does not repeat which files were removed.
        let since = manifest.commits.iter().nth_back(1).filter(|_| own.is_some_and(|own| own.0 == commit));
        let changed = since
            .map(|since| (since.clone(), manifest.changed_folders().map(|own| own.display().to_string()).collect()));
        let Some(contents) = self.folder.contents(&folder, manifest)? else { return Ok(()) };
        let table = Table::new(&at, contents)?;
        if !is_written {
            file.replace((heading + &table.ddl()).as_bytes(), file.stat()?.as_ref())?;
        }
        fault::pass(Point::Described);
        metastore.map_or(Ok(()), |metastore| {
            Registration { metastore, table: &table, adopts, replaces, changed }.run(&commit)
        })
    }

    fn describe(&self, commits: &[Commit]) -> Result<Option<Notice>> {
        // The DDL is written even if the metastore has gone.
        let (mut metastore, failure) = self.metastore().map_or_else(|error| (None, Some(error)), |found| (found, None));
        for Commit { load, .. } in commits {
            self.catch_up(&load.target.name, metastore.as_mut(), None, Some(&load.fence))?;
        }
        let unregistered = format!(
            "no metastore is named in `hive.metastore` or hive-site.xml, so nothing is registered; \
             the DDL is in {}/_transship/{DDL}",
            if let [only] = commits {
                self.folder.folder(&only.load.target.name).at.name()
            } else {
                "STREAM".to_owned()
            }
        );
        failure.map_or(Ok(metastore.is_none().then(|| Notice::note(unregistered))), Err)
    }
}

impl Destination for Tables {
    fn abilities(&self) -> Abilities {
        self.folder.abilities()
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        let (at, mut metastore) = (self.address(&target.name)?, self.metastore()?);
        let found = metastore.as_mut().map(|metastore| Registered::find(metastore, &at, self.options.adopt));
        let (found, opened) = (found.transpose()?.flatten(), self.folder.open(target)?);
        let registered = found.as_ref().and_then(Registered::commit);
        let adopted = found.as_ref().filter(|_| registered.is_none());
        self.adopted.lock().extend(adopted.map(|table| (target.name.clone(), table.partition_names())));
        match self.catch_up(&target.name, metastore.as_mut(), registered, None) {
            Ok(()) => _ = self.behind.lock().remove(&target.name),
            Err(error) if target.mode == Some(Mode::Append) => {
                self.abandon(target, &opened.fence);
                return Err(error.hint(MEND));
            }
            // This load may well remove what the metastore refuses.
            Err(error) => _ = self.behind.lock().insert(target.name.clone(), error.hint(MEND)),
        }
        Ok(opened)
    }

    fn confirm(&self, target: &Target) -> Result<()> {
        self.behind.lock().remove(&target.name).map_or(Ok(()), Err)
    }

    fn fit(&self, fields: Vec<Field>) -> Vec<Field> {
        sql::rename(fields.into_iter().map(types::fit).collect(), types::column_name, str::to_owned)
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        let is_too_long =
            |name: &&String| name.chars().count() > LONGEST_NAMES[usize::from(load.partition_by.contains(name))];
        if let Some(name) = load.schema.fields().iter().map(|field| field.name()).find(is_too_long) {
            return Err(Error::usage("the column's name is longer than Hive's metastore keeps")
                .in_column(name)
                .hint("give it another with `as` in `columns`"));
        }
        let adopted = self.adopted.lock().get(&load.target.name).cloned().filter(|_| !load.is(Mode::Replace));
        if let Some(own) = adopted.filter(|own| *own != load.partition_by) {
            return Err(Error::usage(format!(
                "the Hive table {} is partitioned by {own:?}",
                self.address(&load.target.name)?
            ))
            .hint("give `partition_by` the same columns, or use `--mode replace` to change them"));
        }
        let earlier = load.existing_schema().into_iter().flat_map(|schema| schema.fields().iter());
        let mut stored = earlier.filter(|field| !load.partition_by.contains(field.name()));
        let is_readable = |field: &Field| {
            types::type_name(field.data_type()).is_some()
                && types::column_name(field.name()) == field.name().to_lowercase()
        };
        match stored.find(|field| !is_readable(field)) {
            Some(field) => Err(unreadable_column(field.name())),
            None => self.folder.prepare(load),
        }
    }

    fn stage<'a>(&'a self, load: &'a Load, part: usize) -> Result<Box<dyn Stager + 'a>> {
        Ok(Box::new(WithinCalendar(self.folder.stage(load, part)?)))
    }

    fn guests(&self) -> Option<&dyn Guests> {
        Some(self)
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        let notices = self.folder.commit(commits)?;
        let notice = self.describe(commits).map_err(|error| {
            error
                .with_kind(Kind::System)
                .hint("the rows are committed; the same command will register them, and add none twice")
        })?;
        Ok(notices.into_iter().chain(notice).collect())
    }

    fn abandon(&self, target: &Target, fence: &Fence) {
        self.folder.abandon(target, fence);
    }

    fn resumable(&self) -> Option<&dyn transship_core::Resumable> {
        self.folder.resumable()
    }

    fn release(&self, owner: &str) -> Result<()> {
        self.folder.release(owner)
    }
}

impl Guests for Tables {
    fn sees(&self, target: &Target, fence: &Fence) -> Result<bool> {
        self.folder.sees(target, fence)
    }

    fn invite(&self, load: &Load) -> Result<String> {
        self.folder.invite(load)
    }

    fn stage_as_guest<'a>(&'a self, load: &'a Load, invitation: &str, part: usize) -> Result<Box<dyn Stager + 'a>> {
        Ok(Box::new(WithinCalendar(self.folder.stage_as_guest(load, invitation, part)?)))
    }
}

struct WithinCalendar<'a>(Box<dyn Stager + 'a>);

impl Stager for WithinCalendar<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        types::refuse_far_days(rows).and_then(|()| self.0.write(rows))
    }

    fn finish(self: Box<Self>) -> Result<Staged> {
        self.0.finish()
    }
}
