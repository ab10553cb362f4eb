//! The kinds of destination, for the suites that all of them must pass.

use super::{Database, Sandbox, read, sorted};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum System {
    /// With this extension.
    File(&'static str),
    Folder,
    Sqlite,
    Postgres,
}

/// An empty destination, with a sandbox in which `$TO` names it.
pub struct Place {
    pub system: System,
    pub url: String,
    pub sandbox: Sandbox,
    database: Option<Database>,
}

impl Place {
    pub fn new(system: System) -> Self {
        let (sandbox, database) = (Sandbox::new(), (system == System::Postgres).then(Database::new));
        std::fs::create_dir(sandbox.path("to")).unwrap();
        let folder = sandbox.path("to").display().to_string();
        let url = match system {
            System::File(extension) => format!("{folder}/t.{extension}"),
            System::Folder => format!("{folder}/lake/"),
            System::Sqlite => format!("{folder}/db.sqlite"),
            System::Postgres => database.as_ref().unwrap().url(),
        };
        Self { system, sandbox: sandbox.with("TO", &url), url, database }
    }

    fn tables(&self) -> Vec<String> {
        match &self.database {
            Some(database) => database.tables(),
            None if self.system == System::Sqlite && std::fs::exists(&self.url).unwrap() => {
                read::sqlite(&self.url, "select name from sqlite_schema where type = 'table'")
            }
            None => Vec::new(),
        }
    }

    /// The stream's rows as another program sees them, sorted. Text files must be CSV without quotes.
    pub fn rows(&self, stream: &str) -> Vec<String> {
        let select = format!("select * from {stream}");
        sorted(match self.system {
            System::File(_) if !std::fs::exists(&self.url).unwrap() => Vec::new(),
            System::File("parquet") => read::parquet(&self.url),
            System::File(_) => self.sandbox.read(&self.url).lines().skip(1).map(|row| row.replace(',', "|")).collect(),
            System::Folder => read::folder(format!("{}{stream}", self.url)),
            _ if !self.tables().iter().any(|table| table == stream) => Vec::new(),
            System::Sqlite => read::sqlite(&self.url, &select),
            System::Postgres => self.database.as_ref().unwrap().query(&select),
        })
    }

    /// Staged files and tables, notes of unfinished runs and temporary files: all that is not `streams` themselves.
    pub fn leftovers(&self, streams: &[&str]) -> Vec<String> {
        let kept = format!(
            r"^to/(t\.[a-z.]+|db\.sqlite|lake/({})/(_transship/manifest-\d+|(\w+=[^/]+/)*part-[^/]+))$",
            streams.join("|")
        );
        let kept = regex::Regex::new(&kept).unwrap();
        let files = [self.sandbox.files("to"), self.sandbox.files("../tmp")].concat();
        let tables = self.tables().into_iter().filter(|table| !streams.contains(&table.as_str()));
        files.into_iter().filter(|file| !kept.is_match(file)).chain(tables).collect()
    }
}
