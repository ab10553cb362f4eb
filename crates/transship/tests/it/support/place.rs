//! The kinds of destination, for the suites that all of them must pass.

use transship_connectors::Connection;

use super::{Database, MariaDb, Sandbox, read, sorted};
use crate::storage::minio::Bucket;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum System {
    /// With this extension.
    File(&'static str),
    Folder,
    /// Only transship can read it, so it has no [`Place::rows`].
    Store,
    /// In S3, with this extension.
    Object(&'static str),
    Prefix,
    /// A file with this extension, or a folder.
    Hdfs(Option<&'static str>),
    Sqlite,
    Postgres,
    MySql,
    MongoDb,
}

impl System {
    /// The local system that a copy of its files would be.
    pub fn on_disk(self) -> Self {
        match self {
            Self::Object(extension) => Self::File(extension),
            Self::Prefix => Self::Folder,
            Self::Hdfs(extension) => extension.map_or(Self::Folder, Self::File),
            other => other,
        }
    }
}

/// An empty destination, with a sandbox in which `$TO` names it.
pub struct Place {
    pub system: System,
    pub url: String,
    pub sandbox: Sandbox,
    database: Option<Database>,
    mariadb: Option<MariaDb>,
    pub bucket: Option<Bucket>,
    hdfs: Option<crate::hadoop::Directory>,
    collections: Option<crate::mongodb::Database>,
}

impl Place {
    pub fn new(system: System) -> Self {
        let (sandbox, database) = (Sandbox::new(), (system == System::Postgres).then(Database::new));
        let mariadb = (system == System::MySql).then(MariaDb::new);
        std::fs::create_dir(sandbox.path("to")).unwrap();
        let bucket = matches!(system, System::Object(_) | System::Prefix).then(Bucket::new);
        let hdfs = matches!(system, System::Hdfs(_)).then(crate::hadoop::Directory::new);
        let folder = bucket.as_ref().map_or_else(|| sandbox.path("to").display().to_string(), Bucket::url);
        let folder = hdfs.as_ref().map_or(folder, crate::hadoop::Directory::url);
        let collections = (system == System::MongoDb).then(crate::mongodb::Database::new);
        let url = match system {
            System::MongoDb => collections.as_ref().unwrap().url.clone(),
            System::File(extension) | System::Object(extension) | System::Hdfs(Some(extension)) => {
                format!("{folder}/t.{extension}")
            }
            System::Folder | System::Prefix | System::Hdfs(None) => format!("{folder}/lake/"),
            System::Store => "store.lake".to_owned(),
            System::Sqlite => format!("{folder}/db.sqlite"),
            System::MySql => mariadb.as_ref().unwrap().url(),
            System::Postgres => database.as_ref().unwrap().url(),
        };
        let sandbox = bucket.iter().fold(sandbox, |sandbox, bucket| bucket.admit(sandbox));
        Self { system, sandbox: sandbox.with("TO", &url), url, database, mariadb, bucket, hdfs, collections }
    }

    pub fn connection(&self) -> Connection {
        self.bucket.as_ref().map_or_else(|| Connection::new(&self.url), |bucket| bucket.connection(&self.url))
    }

    /// Copies a bucket's objects to where the local systems have their files, and gives the destination's path there.
    pub fn local_path(&self) -> String {
        if let Some(hdfs) = &self.hdfs {
            hdfs.download(&self.sandbox.path("to"));
            return self.url.replace(&hdfs.url(), &self.sandbox.path("to").display().to_string());
        }
        let Some(bucket) = &self.bucket else { return self.url.clone() };
        bucket.download(&self.sandbox.path("to"));
        self.url.replace(&bucket.url(), &self.sandbox.path("to").display().to_string())
    }

    fn tables(&self) -> Vec<String> {
        if let Some(mariadb) = &self.mariadb {
            return mariadb.tables();
        }
        match &self.database {
            Some(database) => database.tables(),
            None if self.system == System::Sqlite && std::fs::exists(&self.url).unwrap() => {
                read::sqlite(&self.url, "select name from sqlite_schema where type = 'table'")
            }
            None => self.collections.iter().flat_map(crate::mongodb::Database::collections).collect(),
        }
    }

    /// The stream's rows as another program sees them, sorted. Text files must be CSV without quotes.
    pub fn rows(&self, stream: &str) -> Vec<String> {
        let (select, path) = (format!("select * from {stream}"), self.local_path());
        sorted(match self.system.on_disk() {
            System::File(_) if !std::fs::exists(&path).unwrap() => Vec::new(),
            System::File("parquet") => read::parquet(&path),
            System::File(_) => self.sandbox.read(&path).lines().skip(1).map(|row| row.replace(',', "|")).collect(),
            System::Folder => read::folder(format!("{path}{stream}")),
            System::Store | System::Object(_) | System::Prefix | System::Hdfs(_) => {
                panic!("another program cannot read it")
            }
            _ if !self.tables().iter().any(|table| table == stream) => Vec::new(),
            System::MongoDb => self.collections.as_ref().unwrap().rows(stream),
            System::Sqlite => read::sqlite(&self.url, &select),
            System::MySql => self.mariadb.as_ref().unwrap().query(&select),
            System::Postgres => self.database.as_ref().unwrap().query(&select),
        })
    }

    /// Staged files and tables, notes of unfinished runs and temporary files: all that is not `streams` themselves.
    pub fn leftovers(&self, streams: &[&str]) -> Vec<String> {
        let kept = format!(
            r"^to/(t\.[a-z.]+|db\.sqlite|lake/({})/(_transship/(manifest-\d+|table\.sql)|(\w+=[^/]+/)*part-[^/]+))$",
            streams.join("|")
        );
        let kept = regex::Regex::new(&kept).unwrap();
        self.local_path();
        let files = [self.sandbox.files("to"), self.sandbox.files("../tmp")].concat();
        let tables = self.tables().into_iter().filter(|table| !streams.contains(&table.as_str()));
        files.into_iter().filter(|file| !kept.is_match(file)).chain(tables).collect()
    }
}
