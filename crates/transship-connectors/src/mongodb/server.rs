//! Commands to one database, and their errors in our form.

use futures_util::StreamExt;
use mongodb::bson::{self, Bson, Document, RawDocument, RawDocumentBuf, doc};
use mongodb::error::ErrorKind;
use mongodb::options::{ClientOptions, RunCursorCommandOptions, SelectionCriteria};
use mongodb::raw_batch_cursor::RawBatchCursor;
use mongodb::{Client, Database};
use transship_core::{Error, Place, Result};

use super::address::Address;
use crate::background;

pub const NO_SUCH_COLLECTION: i32 = 26;
pub const NAME_TAKEN: i32 = 48;
pub const DOLLAR_NAME: i32 = 52;
const REPEATED_KEY: i32 = 11000;
const UNAUTHORIZED: i32 = 13;
const INVALID_DOCUMENT: i32 = 121;
/// A bad value, too deep a one, a name with $, a wrong `_id`, and what an index cannot take.
const UNSTORABLE: [i32; 6] = [2, 15, DOLLAR_NAME, 53, 171, 16755];
/// How long other members may take to confirm a write, unless the URL says.
const REPLICATION_MILLIS: i32 = 600_000;
const LOGIN_HINT: &str = "check the user and the password; for a user of another database, add ?authSource=admin";

#[derive(Clone)]
pub struct Server {
    database: Database,
    pub label: String,
    /// Which members may be read. A writer reads only the primary.
    members: Option<SelectionCriteria>,
    read_concern: Option<Document>,
    write_concern: Document,
}

/// A failed command.
pub struct Refusal {
    /// The server's, or else 0.
    pub code: i32,
    /// Which of the command's documents it is about.
    pub index: Option<usize>,
    pub error: Error,
}

impl Refusal {
    /// Whether the fault is a document's own, and not that of a server which is full or steps down.
    pub fn is_of_document(&self) -> bool {
        [REPEATED_KEY, INVALID_DOCUMENT].contains(&self.code) || UNSTORABLE.contains(&self.code)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { code: 0, index: None, error }
    }
}

pub fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("a document is not valid BSON: {cause}"))
}

/// A count, which the server gives in whichever type holds it.
pub fn number(document: &Document, name: &str) -> u64 {
    match document.get(name) {
        Some(Bson::Int32(number)) => number.unsigned_abs().into(),
        Some(Bson::Int64(number)) => number.unsigned_abs(),
        Some(Bson::Double(number)) => *number as u64,
        _ => 0,
    }
}

/// The server quotes the values of a repeated key, which are left out here.
fn refusal(code: i32, message: &str) -> Refusal {
    let error = match code {
        REPEATED_KEY => {
            let index = message.split_once(" index: ").and_then(|(_, rest)| rest.split(' ').next());
            Error::data(format!("two documents have the same key in the unique index {:?}", index.unwrap_or("_id_")))
                .hint(crate::sql::REPEATED_KEY_HINT)
        }
        INVALID_DOCUMENT => Error::data("the collection's validator refuses a document")
            .hint("correct the row, or change the validator so that it takes it"),
        UNAUTHORIZED => Error::system(format!("MongoDB: {}", message.split(" to execute").next().unwrap_or_default()))
            .hint("name a user in the URL; reading needs the role `read` on the database, and writing `readWrite`"),
        _ => Error::system(format!("MongoDB: {message}")),
    };
    Refusal { code, index: None, error }
}

fn explain(cause: &mongodb::error::Error, label: &str) -> Refusal {
    let error = match &*cause.kind {
        ErrorKind::Command(refused) => return refusal(refused.code, &refused.message),
        ErrorKind::Authentication { message, .. } => Error::system(format!("MongoDB: {message}")).hint(LOGIN_HINT),
        ErrorKind::InvalidTlsConfig { .. } | ErrorKind::InvalidArgument { .. } => {
            Error::usage(format!("MongoDB: {}", cause.kind))
        }
        other => {
            // The driver describes every member at length, with the cause of its failure in the midst.
            let text = other.to_string();
            let cause = text.split_once("Kind: ").and_then(|(_, rest)| rest.split(", labels").next());
            let hint = match text.contains("certificate") {
                true => "name the server's authority with `tls.ca_file`, and use the host name in its certificate",
                false => "check the host, the port, `replicaSet` and `tls=true`; then run the same command again",
            };
            Error::system(format!("MongoDB cannot be reached: {}", cause.unwrap_or(&text))).hint(hint)
        }
    };
    error.at(Place::source(label)).into()
}

/// A reply that says `ok` may still tell of failed writes.
fn check_writes(reply: &Document) -> Result<(), Refusal> {
    let failed = reply.get_array("writeErrors").ok().and_then(|errors| errors.first()?.as_document());
    if let Some(failed) = failed {
        let refused = refusal(number(failed, "code") as i32, failed.get_str("errmsg").unwrap_or_default());
        return Err(Refusal { index: Some(number(failed, "index") as usize), ..refused });
    }
    let Ok(doubt) = reply.get_document("writeConcernError") else { return Ok(()) };
    let cause = doubt.get_str("errmsg").unwrap_or_default();
    Err(Error::system(format!("MongoDB did not confirm a write: {cause}"))
        .hint("check the replica set's members and `w` in the URL; then run the same command again")
        .into())
}

impl Server {
    pub fn for_reading(Address { settings, database, label }: Address) -> Result<Self> {
        let connected = background::run(async move { Client::with_options(ClientOptions::parse(settings).await?) });
        let client = connected.map_err(Error::system)?.map_err(|cause| explain(&cause, &label))?;
        let write_concern = client.write_concern().map(bson::serialize_to_document).transpose();
        let mut write_concern = write_concern.map_err(Error::usage)?.unwrap_or_default();
        // Unconfirmed writes would hide their errors.
        if write_concern.get_str("w").is_err() && number(&write_concern, "w") == 0 {
            write_concern.insert("w", "majority");
        }
        write_concern.entry("wtimeout".to_owned()).or_insert(REPLICATION_MILLIS.into());
        Ok(Self {
            database: client.database(&database),
            label,
            members: client.selection_criteria().cloned(),
            read_concern: client.read_concern().map(bson::serialize_to_document).transpose().map_err(Error::usage)?,
            write_concern,
        })
    }

    pub fn for_writing(address: Address) -> Result<Self> {
        Self::for_reading(address).map(|server| Self { members: None, read_concern: None, ..server })
    }

    fn wait<T: Send + 'static>(&self, task: background::Task<mongodb::error::Result<T>>) -> Result<T, Refusal> {
        task.wait().map_err(Error::system)?.map_err(|cause| explain(&cause, &self.label))
    }

    fn send(&self, database: Database, command: RawDocumentBuf) -> Result<Document, Refusal> {
        let reply = self.wait(background::start(async move { database.run_raw_command(command).await }))?;
        check_writes(&reply).map(|()| reply)
    }

    pub fn run_raw(&self, command: RawDocumentBuf) -> Result<Document, Refusal> {
        self.send(self.database.clone(), command)
    }

    pub fn run(&self, command: Document) -> Result<Document, Refusal> {
        self.run_raw(command.try_into().map_err(malformed)?)
    }

    /// Returns once this write, and so every earlier one, is durable.
    pub fn write(&self, mut command: Document) -> Result<Document, Refusal> {
        command.insert("writeConcern", self.write_concern.clone());
        self.run(command)
    }

    pub fn rename(&self, from: &str, to: &str, replaces: bool) -> Result<(), Refusal> {
        let [from, to] = [from, to].map(|name| format!("{}.{name}", self.database.name()));
        let concern = self.write_concern.clone();
        let command = doc! { "renameCollection": from, "to": to, "dropTarget": replaces, "writeConcern": concern };
        self.send(self.database.client().database("admin"), command.try_into().map_err(malformed)?).map(drop)
    }

    pub fn drop_collection(&self, name: &str) -> Result<()> {
        match self.run(doc! { "drop": name, "writeConcern": { "w": 1 } }) {
            Err(refusal) if refusal.code != NO_SUCH_COLLECTION => Err(refusal.error),
            _ => Ok(()),
        }
    }

    /// Hands `visit` each document that a command gives, until it says false. The next batch is fetched meanwhile.
    pub fn scan(
        &self,
        mut command: Document,
        batch_rows: Option<u32>,
        visit: &mut dyn FnMut(&RawDocument) -> Result<bool>,
    ) -> Result<(), Refusal> {
        if command.contains_key("find") || command.contains_key("aggregate") {
            command.extend(self.read_concern.iter().map(|concern| ("readConcern".to_owned(), concern.into())));
        }
        let (database, mut options) = (self.database.clone(), RunCursorCommandOptions::default());
        (options.selection_criteria, options.batch_size) = (self.members.clone(), batch_rows);
        let fetch = |mut cursor: RawBatchCursor| {
            background::start(async move { cursor.next().await.transpose().map(|batch| (batch, cursor)) })
        };
        let opened = async move { database.run_cursor_command(command).with_options(options).batch().await };
        let mut next = fetch(self.wait(background::start(opened))?);
        while let (Some(batch), cursor) = self.wait(next)? {
            next = fetch(cursor);
            for document in batch.doc_slices().map_err(malformed)? {
                let document = document.map_err(malformed)?.as_document();
                if !visit(document.ok_or_else(|| malformed("it is another kind of value"))?)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// For a command that gives only a few.
    pub fn documents(&self, command: Document) -> Result<Vec<Document>, Refusal> {
        let mut all = Vec::new();
        self.scan(command, None, &mut |document| {
            all.push(document.try_into().map_err(malformed)?);
            Ok(true)
        })?;
        Ok(all)
    }

    pub fn has_document(&self, collection: &str, filter: Document) -> Result<bool> {
        let find = doc! { "find": collection, "filter": filter, "projection": { "_id": 1 }, "limit": 1 };
        Ok(!self.documents(find)?.is_empty())
    }

    /// The name and the type of each collection that the user may see.
    pub fn collections(&self, filter: Document) -> Result<Vec<(String, String)>> {
        let list = doc! { "listCollections": 1, "filter": filter, "nameOnly": true, "authorizedCollections": true };
        let named = |entry: &Document| ["name", "type"].map(|key| entry.get_str(key).unwrap_or_default().to_owned());
        Ok(self.documents(list)?.iter().map(|entry| named(entry).into()).collect())
    }

    /// What the catalog says of a collection, if there is one.
    pub fn describe(&self, name: &str) -> Result<Option<Document>> {
        Ok(self.documents(doc! { "listCollections": 1, "filter": { "name": name } })?.pop())
    }

    /// Empty for a view, and for a user who may not ask.
    pub fn statistics(&self, name: &str) -> Document {
        self.run(doc! { "collStats": name }).unwrap_or_default()
    }
}
