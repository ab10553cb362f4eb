//! The documents of a collection or of a query: guessed from a sample, and cut into ranges of the `_id` index.

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use mongodb::bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use transship_core::{Chunk, Emit, Kind, NativeRows, Place, Reading, Result, Split, Wishes, parallel};
use transship_formats::{BATCH_BYTES, batch, batch_rows};

use super::shape::{self, Members, Plan};
use super::{decode, filter};
use crate::mongodb::server::{Refusal, Server, malformed, number};

const SAMPLE_ROWS: i32 = 1000;
const SAMPLE_BYTES: usize = 8 << 20;
const SPLIT_BYTES: u64 = 4 << 20;
const MOST_SPLITS: u64 = 256;
const SAMPLES_PER_SPLIT: usize = 16;

pub struct Documents {
    server: Server,
    collection: String,
    /// `None` reads the whole collection in the order of its `_id` index.
    pipeline: Option<Vec<Document>>,
    /// The `_id` at which each split but the first starts.
    bounds: Vec<Document>,
    bytes: u64,
    /// How many documents to fetch at a time.
    batch_rows: u32,
    wishes: Wishes,
    members: Members,
    plans: Vec<Plan>,
    is_settled: bool,
    /// False for a query or a view, which may leave fields out.
    are_whole: bool,
}

impl Documents {
    pub fn open(server: &Server, collection: &str, query: Option<Vec<Document>>, wishes: &Wishes) -> Result<Self> {
        let statistics = server.statistics(collection);
        let bytes = number(&statistics, "size");
        let mut documents = Self {
            server: server.clone(),
            collection: collection.to_owned(),
            pipeline: None,
            bounds: Vec::new(),
            bytes,
            batch_rows: (2 * BATCH_BYTES as u64 / number(&statistics, "avgObjSize").max(100)).max(1) as u32,
            wishes: wishes.clone(),
            members: Members::default(),
            plans: Vec::new(),
            is_settled: false,
            are_whole: query.is_none() && bytes > 0,
        };
        let mut pipeline = query.clone().unwrap_or_default();
        documents.sample(&pipeline).map_err(|refusal| match refusal.code {
            1.. if query.is_some() => refusal.error.with_kind(Kind::Usage).hint("correct the `query`"),
            _ => refusal.error,
        })?;
        if let Some(filter) = filter::filter(wishes, &documents.members) {
            pipeline.push(doc! { "$match": filter });
            documents.sample(&pipeline)?;
        }
        if !pipeline.is_empty() || !documents.has_plain_index() {
            documents.pipeline = Some(pipeline);
        } else if bytes >= 2 * SPLIT_BYTES {
            documents.sample(&[doc! { "$sample": { "size": SAMPLE_ROWS / 4 } }])?;
            documents.bounds = documents.bounds((bytes / SPLIT_BYTES).min(MOST_SPLITS) as usize)?;
        }
        documents.plans = shape::columns(&documents.members, wishes, documents.are_whole);
        Ok(documents)
    }

    /// Views, time series, and capped, clustered and collated collections are read as they come.
    fn has_plain_index(&self) -> bool {
        let Ok(Some(entry)) = self.server.describe(&self.collection) else { return false };
        let is_plain = |options: &Document| options.keys().all(|key| key.starts_with("validat"));
        entry.contains_key("idIndex") && entry.get_document("options").is_ok_and(is_plain)
    }

    fn aggregate(&self, pipeline: &[Document]) -> Document {
        let cursor = doc! { "batchSize": self.batch_rows };
        doc! { "aggregate": &self.collection, "pipeline": pipeline, "cursor": cursor, "allowDiskUse": true }
    }

    fn sample(&mut self, pipeline: &[Document]) -> Result<(), Refusal> {
        let command = self.aggregate(&[pipeline, &[doc! { "$limit": SAMPLE_ROWS }]].concat());
        let (mut bytes, mut text) = (0, Vec::new());
        self.server.scan(command, Some(self.batch_rows), &mut |document| {
            bytes += document.as_bytes().len();
            shape::observe(&mut self.members, document, &mut text).map(|()| bytes < SAMPLE_BYTES)
        })
    }

    fn bounds(&self, splits: usize) -> Result<Vec<Document>> {
        let sample = doc! { "$sample": { "size": (splits * SAMPLES_PER_SPLIT) as i32 } };
        let command = self.aggregate(&[sample, doc! { "$project": { "_id": 1 } }, doc! { "$sort": { "_id": 1 } }]);
        let mut ids: Vec<RawDocumentBuf> = Vec::new();
        self.server.scan(command, None, &mut |id| {
            ids.push(id.to_owned());
            Ok(true)
        })?;
        ids.dedup();
        let bounds = ids.iter().step_by(SAMPLES_PER_SPLIT).skip(1).map(|id| id.try_into().map_err(malformed));
        let mut bounds: Vec<Document> = bounds.collect::<Result<_>>()?;
        // A range leaves its end out, even the index's own. So the highest `_id` of all is a split of its own.
        bounds.push(doc! { "_id": Bson::MaxKey });
        bounds.dedup();
        Ok(bounds)
    }

    /// Hands `visit` each document, with the weight reached.
    fn scan(&self, split: &Split, visit: &mut dyn FnMut(&RawDocument, u64) -> Result<()>) -> Result<()> {
        let command = self.pipeline.as_ref().map(|pipeline| self.aggregate(pipeline)).unwrap_or_else(|| {
            if split.piece > 0 && split.piece == self.bounds.len() {
                return doc! { "find": &self.collection, "filter": { "_id": Bson::MaxKey } };
            }
            // Unlike a comparison in a filter, the bounds of an index take in every type that sorts between them.
            let mut find = doc! { "find": &self.collection, "hint": { "_id": 1 }, "batchSize": self.batch_rows };
            let ends = [("min", split.piece.checked_sub(1)), ("max", Some(split.piece))];
            find.extend(ends.into_iter().filter_map(|(end, at)| Some((end.to_owned(), self.bounds.get(at?)?.into()))));
            find
        });
        let mut bytes = 0;
        Ok(self.server.scan(command, Some(self.batch_rows), &mut |document| {
            bytes += document.as_bytes().len() as u64;
            visit(document, bytes.min(split.weight)).map(|()| true)
        })?)
    }
}

impl Reading for Documents {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.plans.iter().map(|plan| plan.field.clone()).collect::<Vec<_>>()))
    }

    fn splits(&self) -> Vec<Split> {
        let ranges = self.bounds.len().max(1);
        let weight = |piece| if piece < ranges { self.bytes / ranges as u64 } else { 0 };
        (0..=self.bounds.len()).map(|piece| Split::whole(piece, weight(piece))).collect()
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let (schema, most_rows) = (self.schema(), batch_rows(self.plans.iter().map(Plan::leaves).sum()));
        let (mut columns, mut bytes) = (decode::Members::new(&self.plans), 0);
        let mut flush = |columns: &mut decode::Members, reached| match columns.rows {
            0 => Ok(()),
            rows => emit(Chunk::new(batch(&schema, columns.finish()?, rows)?, reached)),
        };
        self.scan(split, &mut |document, reached| {
            columns.push(document).map_err(|error| error.in_batch_row(columns.rows))?;
            bytes += document.as_bytes().len();
            if bytes < BATCH_BYTES && columns.rows < most_rows {
                return Ok(());
            }
            bytes = 0;
            flush(&mut columns, reached)
        })?;
        flush(&mut columns, split.weight)
    }

    fn read_native(&self, split: &Split, emit: &mut dyn FnMut(NativeRows) -> Result<()>) -> Result<()> {
        let (mut bytes, mut rows) = (Vec::new(), 0);
        self.scan(split, &mut |document, reached| {
            bytes.extend_from_slice(document.as_bytes());
            rows += 1;
            if bytes.len() < BATCH_BYTES {
                return Ok(());
            }
            emit(NativeRows { bytes: std::mem::take(&mut bytes), rows: std::mem::take(&mut rows), reached })
        })?;
        emit(NativeRows { bytes, rows, reached: split.weight })
    }

    fn is_sparse(&self) -> bool {
        true
    }

    fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// The splits that were read well are examined too, since a wider type must hold their numbers as well.
    fn settle(&mut self, _: usize) -> Result<()> {
        let examine = |split: &Split| {
            let (mut members, mut text) = (Members::default(), Vec::new());
            self.scan(split, &mut |document, _| shape::observe(&mut members, document, &mut text)).map(|()| members)
        };
        for members in parallel::map(&self.splits(), self.wishes.threads, examine)? {
            shape::absorb(&mut self.members, members);
        }
        transship_core::limits::check_columns(self.members.len())?;
        (self.plans, self.is_settled) = (shape::columns(&self.members, &self.wishes, self.are_whole), true);
        Ok(())
    }

    /// Rows are numbered in the order of their `_id`, which may itself be a value that must not be shown.
    fn locate(&self, split: &Split, row: u64) -> Place {
        let name = format!("collection {:?}", self.collection);
        match self.bounds.len() {
            0 => Place::row(name, row + 1),
            bounds => Place::row(format!("{name}, range {} of {} by _id", split.piece + 1, bounds + 1), row + 1),
        }
    }
}
