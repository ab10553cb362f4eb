//! From staged rows to documents that are ready to publish. Whatever could refuse them does so here, before the decision.

use mongodb::bson::{Bson, Document, bson, doc};
use transship_core::{Commit, Error, Load, Mode, Notice, Result, names};

use super::collection::{Collection, fields_of, is_unique};
use super::ledger::{Decision, Landing};
use crate::mongodb::mark::Mark;
use crate::mongodb::server::number;
use crate::mongodb::{ID, is_plain_name};

pub struct Lander<'a> {
    pub target: Collection<'a>,
    pub load: &'a Load,
    pub staging: String,
    pub has_rows: bool,
    pub notices: Vec<Notice>,
}

/// Pairs the document `d` with each of the collection's, as `old`, that passes `filter` and has the same `fields`.
fn pair(collection: &str, fields: &[String], filter: Option<&Document>, keeps_unpaired: bool) -> [Document; 2] {
    let mut lookup = doc! { "from": collection, "as": "old" };
    lookup.extend(match (fields, filter) {
        ([field], None) => doc! { "localField": format!("d.{field}"), "foreignField": field },
        _ => {
            let numbered = || fields.iter().enumerate();
            let values: Document =
                numbered().map(|(at, field)| (format!("v{at}"), format!("$d.{field}").into())).collect();
            let same: Vec<Bson> =
                numbered().map(|(at, field)| bson!({ "$eq": [format!("${field}"), format!("$$v{at}")] })).collect();
            let tests = [doc! { "$expr": { "$and": same } }, filter.cloned().unwrap_or_default()];
            doc! { "let": values, "pipeline": [{ "$match": { "$and": tests.to_vec() } }] }
        }
    });
    [doc! { "$lookup": lookup }, doc! { "$unwind": { "path": "$old", "preserveNullAndEmptyArrays": keeps_unpaired } }]
}

fn differs(path: &str) -> Bson {
    bson!({ "$ne": [format!("$d{path}"), format!("$old{path}")] })
}

impl Lander<'_> {
    /// Runs a pipeline over the staged rows, and inserts its results.
    fn derive(&self, mut pipeline: Vec<Document>, into: &str) -> Result<()> {
        pipeline.push(doc! { "$merge": { "into": into, "whenMatched": "fail" } });
        let concern = doc! { "w": 1 };
        self.target.server.run(doc! {
            "aggregate": &self.staging, "pipeline": pipeline, "cursor": {}, "allowDiskUse": true, "writeConcern": concern,
        })?;
        Ok(())
    }

    /// Whether a ready document meets one in the collection that has the same values in `index`, and for which `test` holds.
    fn clashes(&self, ready: &str, index: &Document, test: Bson) -> Result<bool> {
        let (fields, partial) = (fields_of(index), index.get_document("partialFilterExpression").ok());
        let present: Vec<Document> = fields.iter().map(|field| doc! { field: { "$exists": true } }).collect();
        let sparse = index.get_bool("sparse").unwrap_or(false).then(|| doc! { "$or": present });
        let filter = partial.or(sparse.as_ref());
        let mut pipeline = vec![doc! { "$match": filter.cloned().unwrap_or_default() }];
        pipeline.push(doc! { "$replaceWith": { "d": "$$ROOT" } });
        pipeline.extend(pair(&self.target.name, &fields, filter, false));
        pipeline.extend([doc! { "$match": { "$expr": test } }, doc! { "$limit": 1 }, doc! { "$count": "clashes" }]);
        let mut command = doc! { "aggregate": ready, "pipeline": pipeline, "cursor": {} };
        command.extend(index.get("collation").map(|collation| ("collation".to_owned(), collation.clone())));
        Ok(!self.target.server.documents(command)?.is_empty())
    }

    /// `matched` are the fields by which a merge finds its documents.
    fn refuse_clashes(&self, ready: &str, matched: &[String]) -> Result<()> {
        let (name, by_id) = (&self.target.name, doc! { "key": { ID: 1 } });
        let has_own_ids = !self.load.key.is_empty() || self.load.schema.index_of(ID).is_ok();
        if !self.load.is(Mode::Merge) {
            // The very same document again harms nothing.
            if has_own_ids && self.clashes(ready, &by_id, differs(""))? {
                return Err(Error::data(format!("{name:?} already has another document with the `_id` of a new one"))
                    .hint("to update such documents, use `--mode merge`"));
            }
        } else if matched != [ID] {
            let other_key: Vec<Bson> = matched.iter().map(|field| differs(&format!(".{field}"))).collect();
            if self.clashes(ready, &by_id, bson!({ "$or": other_key }))? {
                let key = names::listed(matched);
                return Err(Error::data(format!(
                    "a new document's `_id` is taken in {name:?} by one with another {key}"
                ))
                .hint(
                    "merge by the key that the collection was written with; a column renamed to `_id` matches that",
                ));
            }
        }
        for index in self.target.indexes.iter().filter(|index| is_unique(index)) {
            if self.clashes(ready, index, differs("._id"))? {
                let index = index.get_str("name").unwrap_or_default();
                return Err(Error::data(format!(
                    "a new document has a key that is taken in the unique index {index:?} of {name:?}"
                ))
                .hint("correct the row, or merge by that index's fields with `--mode merge` and `--key`"));
            }
        }
        Ok(())
    }

    /// The fields by which a merge finds its documents. No path leads to an odd name, but the `_id` made of it does as well.
    fn matched(&mut self) -> Result<Vec<String>> {
        let (key, server) = (&self.load.key, self.target.server);
        let fields = &key[..self.load.parent_key.unwrap_or(key.len())];
        if key.iter().all(|name| is_plain_name(name)) {
            if self.has_rows {
                self.notices.extend(self.target.index(fields)?);
            }
            return Ok(fields.to_vec());
        }
        let has_other_ids = self.load.schema.index_of(ID).is_ok()
            || server.has_document(&self.target.name, doc! { ID: { "$type": "objectId" } })?;
        if has_other_ids || self.load.parent_key.is_some() {
            return Err(Error::usage(format!("MongoDB cannot find documents by the key {}", names::listed(key)))
                .hint("rename the column, so that it has no dot and does not start with $"));
        }
        Ok(vec![ID.to_owned()])
    }

    /// Gives the collection of the `_id`s that go, if any do.
    fn gather_gone(&self, matched: &[String]) -> Result<Option<String>> {
        if !self.has_rows || !(self.load.removes || self.load.parent_key.is_some()) {
            return Ok(None);
        }
        let (gone, key) = (format!("{}_gone", self.staging), matched.iter().map(|field| format!("$d.{field}")));
        let mut pipeline = vec![doc! { "$group": { ID: key.collect::<Vec<_>>(), "d": { "$first": "$d" } } }];
        pipeline.extend(pair(&self.target.name, matched, None, false));
        pipeline.push(doc! { "$group": { ID: "$old._id" } });
        self.target.create_plain(&gone)?;
        self.derive(pipeline, &gone).map(|()| Some(gone))
    }

    /// Keeps the last row of each key, under the `_id` of the document that has that key.
    fn gather_ready(&self, matched: &[String], ready: &str) -> Result<Landing> {
        let fields = self.load.schema.fields();
        let is_whole = self.load.rows_are_whole || fields.iter().any(|field| Mark::Whole.is_on(field));
        self.target.create_strict(ready, false)?;
        if self.load.removes {
            return Ok(Landing::Put);
        }
        if let Some(position) = self.load.parent_key.and_then(|length| self.load.key.get(length)) {
            let rows = doc! { "$match": { format!("d.{position}"): { "$ne": 0 } } };
            return self.derive(vec![rows, doc! { "$replaceWith": "$d" }], ready).map(|()| Landing::Put);
        }
        let mut pipeline =
            vec![doc! { "$group": { ID: "$k", "last": { "$max": "$$ROOT" } } }, doc! { "$replaceWith": "$last" }];
        // Rules can only be tried on a document as it will be.
        let needs_old = !is_whole && self.target.has_rules();
        if self.has_rows && (needs_old || matched != [ID]) {
            let old = if needs_old { bson!("$old") } else { Bson::Null };
            pipeline.extend(pair(&self.target.name, matched, None, true));
            pipeline.push(doc! { "$replaceWith": { "$mergeObjects": [old, "$d", { ID: "$old._id" }] } });
        } else {
            pipeline.push(doc! { "$replaceWith": "$d" });
        }
        self.derive(pipeline, ready)?;
        Ok(match fields.iter().all(|field| is_plain_name(field.name())) && !needs_old {
            _ if is_whole => Landing::Put,
            true => Landing::Set,
            false => Landing::SetAnyName,
        })
    }

    pub fn make_ready(&mut self, commit: &Commit) -> Result<Decision> {
        let (load, server) = (self.load, self.target.server);
        // A failover can take back what was staged, and a capped collection drops what does not fit.
        let count = |query: Option<Document>| {
            let mut command = doc! { "count": &self.staging };
            command.extend(query.map(|query| ("query".to_owned(), query.into())));
            server.run(command).map(|reply| number(&reply, "n"))
        };
        if count(None)? != commit.rows() && count(Some(doc! { ID: { "$exists": true } }))? != commit.rows() {
            return Err(Error::data(format!("MongoDB has not kept all the rows staged for {:?}", self.target.name))
                .hint("if the collection is capped, make it larger; otherwise run the same command again"));
        }
        let (mut ready, mut gone, mut matched) = (self.staging.clone(), None, Vec::new());
        let landing = match load.target.mode {
            Some(Mode::Replace) => self.target.copy_indexes(&ready, |_| true).map(|()| Landing::Swap)?,
            Some(Mode::Merge) if commit.rows() > 0 => {
                (matched, ready) = (self.matched()?, format!("{}_ready", self.staging));
                gone = self.gather_gone(&matched)?;
                self.gather_ready(&matched, &ready)?
            }
            _ => Landing::Put,
        };
        if self.has_rows && landing != Landing::Swap && commit.rows() > 0 {
            self.refuse_clashes(&ready, &matched)?;
        }
        let (owner, position) = (load.target.owner.clone(), commit.position.clone().map(|position| position.0));
        Ok(Decision { fence: load.fence.0.clone(), ready, gone, landing, owner, position })
    }
}
