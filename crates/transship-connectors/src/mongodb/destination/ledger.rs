//! The ledger has a document for each stream: its fence, its positions, and a commit that is decided but not published.
//!
//! One update of that document decides a commit. Publishing can be repeated, by any writer.

use mongodb::bson::{self, Bson, Document, doc};
use serde::{Deserialize, Serialize};
use transship_core::{Error, Fence, Kind, Position, Result, Target, id};

use super::loader::{delete, id_of};
use crate::fault::{self, Point};
use crate::mongodb::ID;
use crate::mongodb::server::{DOLLAR_NAME, NAME_TAKEN, NO_SUCH_COLLECTION, Server, malformed, number};
use crate::sql::{self, LEDGER};

const FORMAT: i32 = 1;
/// The ledger's document has 16 MiB for the old position and the new.
const POSITION_BYTES: usize = 7 << 20;

/// How the ready documents join the collection.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Landing {
    /// They take the collection's place.
    Swap,
    /// Each takes the place of the one with its `_id`.
    Put,
    /// Each sets its fields in the one with its `_id`.
    Set,
    /// Likewise, more slowly, for names that an update would misread.
    SetAnyName,
}

#[derive(Serialize, Deserialize)]
pub struct Decision {
    pub fence: String,
    /// The collection that has the documents.
    pub ready: String,
    /// One that has the `_id`s to delete first.
    pub gone: Option<String>,
    pub landing: Landing,
    pub owner: String,
    pub position: Option<String>,
}

/// One stream's document in the ledger.
pub struct Entry<'a> {
    server: &'a Server,
    pub collection: String,
    id: String,
}

fn position_of(owner: &str) -> String {
    format!("positions.{}", id::digest(owner))
}

/// Stays the same when a collection is renamed, and tells it from a later one of the same name.
fn identity(described: Option<&Document>) -> Option<&Bson> {
    described?.get_document("info").ok()?.get("uuid")
}

fn update(server: &Server, filter: Document, change: Document) -> Result<u64> {
    Ok(number(&server.write(doc! { "update": LEDGER, "updates": [{ "q": filter, "u": change, "multi": true }] })?, "n"))
}

/// The ledger itself stays, since dropping it could take another writer's decision along.
fn remove_idle(server: &Server, mut filter: Document) -> Result<()> {
    filter.extend(doc! { "fence": null, "decided": null, "positions": { "$in": [null, {}] } });
    server.run(doc! { "delete": LEDGER, "deletes": [{ "q": filter, "limit": 0 }], "writeConcern": { "w": 1 } })?;
    Ok(())
}

pub fn release(server: &Server, owner: &str) -> Result<()> {
    let position = position_of(owner);
    // Deleting is all that most need, and leaves no moment in which a finished run could look failed.
    let is_only = doc! { "$eq": [{ "$size": { "$objectToArray": { "$ifNull": ["$positions", {}] } } }, 1] };
    let filter = doc! { &position: { "$exists": true }, "fence": null, "decided": null, "$expr": is_only };
    let shared = doc! { &position: { "$exists": true }, "$nor": [filter.clone()] };
    update(server, shared, doc! { "$unset": { &position: 1 } })?;
    server.run(doc! { "delete": LEDGER, "deletes": [{ "q": filter, "limit": 0 }], "writeConcern": { "w": 1 } })?;
    Ok(())
}

impl<'a> Entry<'a> {
    pub fn new(server: &'a Server, target: &Target) -> Self {
        let collection = target.name.to_string();
        Self { server, id: collection.clone(), collection }
    }

    /// What the names of a writer's hidden collections start with.
    pub fn staging(&self, fence: &Fence) -> String {
        format!("{}{}", sql::staging_prefix(&self.id), fence.0)
    }

    fn hidden(&self, prefix: &str) -> Result<Vec<String>> {
        let found = self.server.collections(doc! { "name": { "$regex": format!("^{prefix}") } })?;
        Ok(found.into_iter().map(|(name, _)| name).collect())
    }

    fn drop_all(&self, names: &[String]) -> Result<()> {
        names.iter().try_for_each(|name| self.server.drop_collection(name))
    }

    pub fn discard(&self, fence: &Fence) -> Result<()> {
        self.drop_all(&self.hidden(&self.staging(fence))?)
    }

    fn read(&self) -> Result<Document> {
        Ok(self.server.documents(doc! { "find": LEDGER, "filter": { ID: &self.id } })?.pop().unwrap_or_default())
    }

    fn superseded(&self) -> Error {
        Error::superseded(format!("{}, collection {:?}", self.server.label, self.collection))
    }

    pub fn check(&self, fence: &Fence) -> Result<()> {
        let is_held = self.server.has_document(LEDGER, doc! { ID: &self.id, "fence": &fence.0 })?;
        is_held.then_some(()).ok_or_else(|| self.superseded())
    }

    /// Also publishes what an earlier writer decided, and drops what it only staged.
    pub fn raise_fence(&self, fence: &Fence) -> Result<()> {
        // Listed first, so that none of them can be a later writer's.
        let stale = self.hidden(&sql::staging_prefix(&self.id))?;
        let change = doc! { "$set": { "fence": &fence.0 }, "$setOnInsert": { "format": FORMAT } };
        let raise =
            doc! { "findAndModify": LEDGER, "query": { ID: &self.id }, "update": change, "upsert": true, "new": true };
        let reply = self.server.write(raise)?;
        let entry = reply.get_document("value").map_err(malformed)?;
        sql::position((String::new(), number(entry, "format") as i32))?;
        if let Ok(decided) = entry.get_document("decided") {
            self.publish(&bson::deserialize_from_document(decided.clone()).map_err(malformed)?)?;
        }
        self.drop_all(&stale)
    }

    /// `described` is the collection as it is now.
    pub fn position(&self, owner: &str, described: Option<&Document>) -> Result<Option<Position>> {
        let entry = self.read()?;
        let kept = entry.get_document("positions").and_then(|all| all.get_document(id::digest(owner))).ok();
        let kept = kept.filter(|kept| kept.get("proof") == identity(described));
        Ok(kept.and_then(|kept| kept.get_str("value").ok()).map(|value| Position(value.to_owned())))
    }

    pub fn decide(&self, decision: &Decision) -> Result<()> {
        if decision.position.as_ref().is_some_and(|position| position.len() > POSITION_BYTES) {
            return Err(Error::usage(format!("the position of {:?} is too large for MongoDB", self.collection)).hint(
                "move the files that were taken out of the source's folder, and then use `transship state reset`",
            ));
        }
        let decided = bson::serialize_to_document(decision).map_err(malformed)?;
        let change = doc! { "$set": { "decided": decided }, "$unset": { "fence": 1 } };
        match update(self.server, doc! { ID: &self.id, "fence": &decision.fence }, change)? {
            0 => Err(self.superseded()),
            _ => Ok(()),
        }
    }

    fn delete_gone(&self, gone: &str) -> Result<()> {
        let mut ids = Vec::new();
        self.server.scan(doc! { "find": gone }, Some(5000), &mut |document| {
            ids.push(id_of(document)?);
            if ids.len() == 5000 {
                delete(self.server, &self.collection, &std::mem::take(&mut ids))?;
            }
            Ok(true)
        })?;
        delete(self.server, &self.collection, &ids)
    }

    fn move_documents(&self, Decision { ready, gone, landing, .. }: &Decision) -> Result<()> {
        gone.iter().try_for_each(|gone| self.delete_gone(gone))?;
        let Err(refusal) = self.server.rename(ready, &self.collection, *landing == Landing::Swap) else {
            return Ok(());
        };
        let when_matched: Bson = match (refusal.code, landing) {
            (NO_SUCH_COLLECTION, _) => return Ok(()),
            (NAME_TAKEN, Landing::Put) => "replace".into(),
            (NAME_TAKEN, Landing::Set) => "merge".into(),
            (NAME_TAKEN, Landing::SetAnyName) => {
                bson::bson!([{ "$replaceWith": { "$mergeObjects": ["$$ROOT", "$$new"] } }])
            }
            _ => return Err(refusal.error),
        };
        let merge = |when_matched: Bson| {
            let merge = doc! { "$merge": { "into": &self.collection, "whenMatched": when_matched } };
            self.server.write(doc! { "aggregate": ready, "pipeline": [merge], "cursor": {} })
        };
        match merge(when_matched) {
            // Only the slower way replaces a document that has such a name.
            Err(refusal) if refusal.code == DOLLAR_NAME && *landing == Landing::Put => {
                merge(bson::bson!([{ "$replaceWith": "$$new" }]))?
            }
            merged => merged?,
        };
        Ok(())
    }

    pub fn publish(&self, decision: &Decision) -> Result<()> {
        let is_open = doc! { ID: &self.id, "decided.fence": &decision.fence };
        if let Err(error) = self.move_documents(decision) {
            // Another writer has published it and dropped its collections, or else it waits for the next.
            return match self.server.has_document(LEDGER, is_open) {
                Ok(false) => Ok(()),
                _ => Err(error.with_kind(Kind::System).hint(format!(
                    "the rows for {:?} are committed, but not all in place; the next run puts them there",
                    self.collection
                ))),
            };
        }
        fault::pass(Point::FilePublished);
        let described = self.server.describe(&self.collection)?;
        let kept =
            decision.position.as_ref().map(|value| doc! { "value": value, "proof": identity(described.as_ref()) });
        let change = match kept {
            Some(kept) => doc! { "$set": { position_of(&decision.owner): kept }, "$unset": { "decided": 1 } },
            None if decision.landing == Landing::Swap => doc! { "$unset": { "decided": 1, "positions": 1 } },
            None => doc! { "$unset": { "decided": 1, position_of(&decision.owner): 1 } },
        };
        update(self.server, is_open, change)?;
        self.discard(&Fence(decision.fence.clone()))?;
        remove_idle(self.server, doc! { ID: &self.id })
    }

    /// Keeps what was decided, even by a request whose reply was lost.
    pub fn abandon(&self, fence: &Fence) -> Result<()> {
        let lower = doc! { "q": { ID: &self.id, "fence": &fence.0 }, "u": { "$unset": { "fence": 1 } } };
        self.server.run(doc! { "update": LEDGER, "updates": [lower], "writeConcern": { "w": 1 } })?;
        if !self.server.has_document(LEDGER, doc! { ID: &self.id, "decided.fence": &fence.0 })? {
            self.discard(fence)?;
        }
        remove_idle(self.server, doc! { ID: &self.id })
    }
}
