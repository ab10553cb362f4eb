//! Lists a database's collections, and opens them and queries.

mod decode;
mod filter;
mod json;
mod query;
mod reading;
mod shape;

use mongodb::bson::doc;
use transship_core::{Error, Reading, Result, Source, Sql, Stream, StreamName, Wishes, names};

use self::reading::Documents;
use super::ID;
use super::server::{Server, number};

pub struct Collections(pub Server);

impl Collections {
    /// Each with its type.
    fn listed(&self) -> Result<Vec<(String, String)>> {
        let mut all = self.0.collections(doc! {})?;
        all.retain(|(name, _)| !crate::sql::is_ours(name) && !name.starts_with("system."));
        all.sort();
        Ok(all)
    }
}

impl Source for Collections {
    fn streams(&self) -> Result<Vec<Stream>> {
        let stream = |(name, kind): (String, String)| Stream {
            only_by_name: kind == "view",
            key: Vec::from_iter((kind == "collection").then(|| ID.to_owned())),
            key_is_enforced: kind == "collection",
            ..Stream::new(StreamName::plain(&name), number(&self.0.statistics(&name), "size"))
        };
        let streams: Vec<Stream> = self.listed()?.into_iter().map(stream).collect();
        if streams.is_empty() {
            return Err(Error::absent(format!("{} has no collections", self.0.label))
                .hint("check the name after the last / in the URL, and what the user may read"));
        }
        Ok(streams)
    }

    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        Ok(Box::new(Documents::open(&self.0, &stream.name.to_string(), None, wishes)?))
    }

    fn query_for(&self, stream: &StreamName, query: &Sql, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let (named, pipeline) = query::parse(query)?;
        let collection = named.unwrap_or_else(|| stream.to_string());
        let all: Vec<String> = self.listed()?.into_iter().map(|(name, _)| name).collect();
        let found = names::line_up(&[&collection], &all)[0].ok_or_else(|| {
            Error::usage(format!("the `query` is for the collection {collection:?}, which does not exist"))
                .hint("name the collection with `--stream`, or in the query, as in db.orders.find({...})")
                .hint(names::suggest(&collection, &all))
        })?;
        Ok(Box::new(Documents::open(&self.0, &all[found], Some(pipeline), wishes)?))
    }
}
