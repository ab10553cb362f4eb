//! A database of its own for a test, seen through the driver alone.

use std::sync::LazyLock;

use mongodb::Client;
use mongodb::bson::{Bson, Document, doc};
use tokio::runtime::{Builder, Runtime};

use crate::support::{Sandbox, sorted};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run `scripts/test mongodb`"))
}

pub struct Database {
    pub url: String,
    pub name: String,
    client: Client,
}

impl Database {
    fn at(server: &str, options: &str) -> Self {
        let name = format!("test_{}", transship_core::id::random().unwrap());
        let url = format!("mongodb://{server}/{name}{options}");
        Self { client: RUNTIME.block_on(Client::with_uri_str(&url)).unwrap(), url, name }
    }

    pub fn new() -> Self {
        Self::at(&variable("TRANSSHIP_TEST_MONGODB"), "")
    }

    pub fn in_replica_set() -> Self {
        let options =
            format!("?replicaSet=rs&authSource=admin&tlsCAFile={}/ca.crt", variable("TRANSSHIP_TEST_CERTIFICATES"));
        Self::at(&variable("TRANSSHIP_TEST_MONGODB_SET"), &options)
    }

    /// One in which `$DB` names it.
    pub fn sandbox(&self) -> Sandbox {
        Sandbox::new().with("DB", &self.url)
    }

    #[track_caller]
    pub fn run_in(&self, database: &str, command: Document) -> Document {
        let reply = RUNTIME.block_on(async { self.client.database(database).run_command(command).await }).unwrap();
        assert!(!reply.contains_key("writeErrors"), "{reply}");
        reply
    }

    #[track_caller]
    pub fn run(&self, command: Document) -> Document {
        self.run_in(&self.name, command)
    }

    /// The documents of a command that gives less than 16 MiB.
    pub fn all(&self, command: Document) -> Vec<Document> {
        let batch = self.run(command).get_document("cursor").unwrap().get_array("firstBatch").unwrap().clone();
        batch.into_iter().map(|document| document.as_document().unwrap().clone()).collect()
    }

    pub fn insert(&self, collection: &str, documents: impl IntoIterator<Item = Document>) {
        self.run(doc! { "insert": collection, "documents": Vec::from_iter(documents) });
    }

    pub fn find(&self, collection: &str) -> Vec<Document> {
        self.all(doc! { "find": collection, "sort": { "_id": 1 }, "batchSize": 100_000 })
    }

    /// Unlike documents themselves, these are equal only if the order of the fields and their types are.
    pub fn spelt(&self, collection: &str) -> Vec<String> {
        self.find(collection).iter().map(|document| format!("{document:?}")).collect()
    }

    /// Each as `a|b`, without its `_id`, sorted.
    pub fn rows(&self, collection: &str) -> Vec<String> {
        let shown = |value: &Bson| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let row = |document: &Document| document.values().skip(1).map(shown).collect::<Vec<_>>().join("|");
        sorted(self.find(collection).iter().map(row).collect())
    }

    /// The ledger counts only if it has entries.
    pub fn collections(&self) -> Vec<String> {
        let names =
            self.all(doc! { "listCollections": 1 }).into_iter().map(|entry| entry.get_str("name").unwrap().to_owned());
        sorted(names.filter(|name| name != "_transship" || !self.find(name).is_empty()).collect())
    }

    pub fn indexes(&self, collection: &str) -> Vec<String> {
        let all = self.all(doc! { "listIndexes": collection });
        sorted(all.iter().map(|index| index.get_str("name").unwrap().to_owned()).collect())
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = RUNTIME.block_on(async { self.client.database(&self.name).drop().await });
    }
}
