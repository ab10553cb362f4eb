//! The collection that a load goes to, and hidden ones that follow its rules.

use arrow_schema::{DataType, Field, Schema};
use mongodb::bson::{Bson, Document, doc};
use transship_core::{Error, Existing, Mode, Notice, Result, Target, names, tag};

use crate::mongodb::server::Server;
use crate::mongodb::{ID, SYSTEM, is_plain_name, mark};

/// The options that decide which documents a collection takes.
const RULES: [&str; 4] = ["collation", "validator", "validationLevel", "validationAction"];

pub struct Collection<'a> {
    pub server: &'a Server,
    pub name: String,
    /// `None` if it does not exist.
    pub described: Option<Document>,
    /// All but that of `_id`.
    pub indexes: Vec<Document>,
}

pub fn is_unique(index: &Document) -> bool {
    matches!(index.get("unique"), Some(Bson::Boolean(true) | Bson::Int32(1)))
}

pub fn fields_of(index: &Document) -> Vec<String> {
    index.get_document("key").map(|key| key.keys().cloned().collect()).unwrap_or_default()
}

impl<'a> Collection<'a> {
    pub fn find(server: &'a Server, name: &str) -> Result<Self> {
        let (described, mut indexes) = (server.describe(name)?, Vec::new());
        if let Some(described) = &described {
            let kind = described.get_str("type").unwrap_or_default();
            if kind != "collection" {
                return Err(Error::usage(format!("{name:?} is a {kind}, which cannot be written"))
                    .hint("choose another name with `--as`"));
            }
            indexes = server.documents(doc! { "listIndexes": name })?;
            indexes.retain(|index| {
                index.get_str("name").is_ok_and(|name| name != "_id_") && !index.contains_key("clustered")
            });
        }
        Ok(Self { server, name: name.to_owned(), described, indexes })
    }

    fn options(&self) -> Document {
        self.described.as_ref().and_then(|entry| entry.get_document("options").ok()).cloned().unwrap_or_default()
    }

    pub fn has_rows(&self) -> Result<bool> {
        Ok(self.described.is_some() && self.server.has_document(&self.name, doc! {})?)
    }

    /// Whether it may refuse a document.
    pub fn has_rules(&self) -> bool {
        self.options().contains_key("validator") || self.indexes.iter().any(is_unique)
    }

    /// A field has no type of its own. But a key must have that of the keys which are there, or it would miss them.
    fn key_fields(&self, key: &[String]) -> Result<Vec<Field>> {
        let types = doc! { "$map": {
            "input": { "$objectToArray": "$$ROOT" }, "in": { "name": "$$this.k", "type": { "$type": "$$this.v" } },
        } };
        let pipeline = vec![
            doc! { "$limit": 200 },
            doc! { "$project": { "field": types } },
            doc! { "$unwind": "$field" },
            doc! { "$group": { ID: "$field.name", "types": { "$addToSet": "$field.type" } } },
        ];
        let found = self.server.documents(doc! { "aggregate": &self.name, "pipeline": pipeline, "cursor": {} })?;
        let known: Vec<&str> = found.iter().map(|field| field.get_str(ID).unwrap_or_default()).collect();
        let typed = |at: usize| {
            let types: Vec<&str> = found[at].get_array("types").ok()?.iter().filter_map(Bson::as_str).collect();
            let field = match types[..] {
                ["string"] => tag::text(known[at]),
                ["objectId"] => tag::object_id(known[at]),
                _ if types.iter().all(|kind| ["int", "long"].contains(kind)) => {
                    Field::new(known[at], DataType::Int64, true)
                }
                _ => return None,
            };
            Some(tag::with_origin(field, SYSTEM, mark::ORIGIN))
        };
        Ok(names::line_up(key, &known).into_iter().flatten().filter_map(typed).collect())
    }

    pub fn existing(&self, target: &Target) -> Result<Option<Existing>> {
        let has_rows = self.has_rows()?;
        let is_matched = has_rows && matches!(target.mode, Some(Mode::Merge | Mode::Append)) && !target.key.is_empty();
        let fields = if is_matched { self.key_fields(&target.key)? } else { Vec::new() };
        let schema = (!fields.is_empty()).then(|| Schema::new(fields).into());
        Ok(self.described.as_ref().map(|_| Existing { schema, has_rows, key: Vec::new(), partition_by: Vec::new() }))
    }

    fn create(&self, name: &str, options: impl IntoIterator<Item = (String, Bson)>) -> Result<()> {
        let mut create = doc! { "create": name, "writeConcern": { "w": 1 } };
        create.extend(options);
        Ok(self.server.run(create).map(drop)?)
    }

    /// One whose values compare as they do here.
    pub fn create_plain(&self, name: &str) -> Result<()> {
        self.create(name, self.options().into_iter().filter(|(option, _)| option == "collation"))
    }

    /// One that refuses what this one would. If it is to take this one's place, it has all its options.
    pub fn create_strict(&self, name: &str, replaces: bool) -> Result<()> {
        if replaces
            && self.described.is_some()
            && self.server.statistics(&self.name).get_bool("sharded").unwrap_or(false)
        {
            return Err(Error::usage(format!(
                "{:?} is sharded, and would no longer be so if it were replaced",
                self.name
            ))
            .hint("use `--mode merge`, or choose another name with `--as`"));
        }
        self.create(name, self.options().into_iter().filter(|(option, _)| replaces || RULES.contains(&&**option)))?;
        self.copy_indexes(name, |index| is_unique(index) && !index.contains_key("expireAfterSeconds"))
    }

    pub fn copy_indexes(&self, to: &str, is_wanted: impl Fn(&Document) -> bool) -> Result<()> {
        let mut indexes: Vec<Document> = self.indexes.iter().filter(|index| is_wanted(index)).cloned().collect();
        // An index that names no collation would take that of its collection.
        for index in indexes.iter_mut().filter(|_| self.options().contains_key("collation")) {
            index.entry("collation".to_owned()).or_insert(doc! { "locale": "simple" }.into());
        }
        if !indexes.is_empty() {
            self.server.write(doc! { "createIndexes": to, "indexes": indexes })?;
        }
        Ok(())
    }

    /// Without an index, each row of a merge would take a look through the whole collection.
    pub fn index(&self, fields: &[String]) -> Result<Option<Notice>> {
        let collation = self.options().get("collation").cloned();
        let serves = |index: &Document| {
            let own = fields_of(index);
            let is_whole = ["partialFilterExpression", "hidden"].iter().all(|option| !index.contains_key(option));
            let is_prefix = own.get(..fields.len()).is_some_and(|own| fields.iter().all(|field| own.contains(field)));
            is_whole && is_prefix && index.get("collation") == collation.as_ref()
        };
        if fields.iter().any(|field| field == ID || !is_plain_name(field)) || self.indexes.iter().any(serves) {
            return Ok(None);
        }
        let key: Document = fields.iter().map(|field| (field.clone(), 1.into())).collect();
        let name = format!("transship_{}", fields.join("_"));
        self.server.write(doc! { "createIndexes": &self.name, "indexes": [{ "key": key, "name": &name }] })?;
        Ok(Some(Notice::note(format!("{:?} has the new index {name:?}, by which merges find their keys", self.name))))
    }
}
