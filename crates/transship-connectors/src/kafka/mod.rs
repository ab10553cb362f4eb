//! Kafka. A stream is a topic. Offsets are kept in the position, and in no consumer group.

mod cluster;
mod committed;
mod consumer;
mod headers;
mod producer;
mod wire;

use transship_core::{Destination, Endless, Error, Result, Source, Start, Stream, StreamName, Subscription};
use transship_transform::Patterns;

use self::cluster::{Address, Cluster};
use self::consumer::Consumer;
use self::producer::Producer;
use crate::broker::{self, Publisher};
use crate::{Connection, Connector, Context};

pub struct Kafka;

impl Connector for Kafka {
    fn accepts(&self, url: &str) -> bool {
        url.split_once("://").is_some_and(|(scheme, _)| ["kafka", "kafkas"].contains(&scheme.to_lowercase().as_str()))
    }

    fn label(&self, connection: &Connection) -> Result<String> {
        Ok(Address::of(connection)?.label)
    }

    fn source(&self, _: &Connection, _: &Context) -> Result<Box<dyn Source>> {
        Err(broker::no_source())
    }

    fn endless(&self, connection: &Connection, context: &Context) -> Result<Option<Box<dyn Endless>>> {
        Ok(Some(Box::new(Cluster::new(connection, context)?)))
    }

    fn destination(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Destination>> {
        let producer = Producer::new(Cluster::new(connection, context)?);
        Ok(Box::new(Publisher::new(Box::new(producer), self.label(connection)?, context)))
    }
}

impl Endless for Cluster {
    fn streams(&self, named: &[String]) -> Result<Vec<Stream>> {
        let mut names: Vec<String> = named.iter().filter(|name| !Patterns::is_pattern(name)).cloned().collect();
        if named.is_empty() || names.len() < named.len() {
            let others: Vec<String> = (self.link.connect(self.metadata(None))?.topics.into_iter())
                .filter_map(|topic| Some(topic.name?.to_string()))
                .filter(|name| !name.starts_with('_') && !names.contains(name))
                .collect();
            names.extend(others);
        }
        if names.is_empty() {
            return Err(Error::usage(format!("{} has no topics", self.link.label)).hint("name one with `--stream`"));
        }
        Ok(names.iter().map(|name| Stream::new(StreamName::plain(name), 0)).collect())
    }

    fn probe(&self) -> Result<()> {
        self.link.connect(self.metadata(None)).map(drop)
    }

    fn subscribe(&self, stream: &Stream, start: Start) -> Result<Box<dyn Subscription + '_>> {
        Ok(Box::new(Consumer::new(self, stream.name.to_string(), start)?))
    }
}
