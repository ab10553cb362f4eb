//! RabbitMQ. A stream is a queue.

mod consumer;
mod doubts;
mod headers;
mod sender;
mod session;

use transship_core::{Destination, Endless, Error, Result, Source, Start, Stream, StreamName, Subscription};
use transship_transform::Patterns;

use self::consumer::Consumer;
use self::sender::Sender;
use self::session::Broker;
use crate::broker::{self, Publisher};
use crate::{Connection, Connector, Context};

pub struct RabbitMq;

impl Connector for RabbitMq {
    fn accepts(&self, url: &str) -> bool {
        url.split_once("://").is_some_and(|(scheme, _)| ["amqp", "amqps"].contains(&scheme.to_lowercase().as_str()))
    }

    fn label(&self, connection: &Connection) -> Result<String> {
        session::address(connection).map(|(_, label)| label)
    }

    fn source(&self, _: &Connection, _: &Context) -> Result<Box<dyn Source>> {
        Err(broker::no_source())
    }

    fn endless(&self, connection: &Connection, context: &Context) -> Result<Option<Box<dyn Endless>>> {
        Ok(Some(Box::new(Broker::new(connection, context)?)))
    }

    fn destination(&self, connection: &Connection, context: &Context) -> Result<Box<dyn Destination>> {
        let sender = Sender::new(Broker::new(connection, context)?, connection.exchange.as_deref())?;
        Ok(Box::new(Publisher::new(Box::new(sender), self.label(connection)?, context)))
    }
}

impl Endless for Broker {
    fn streams(&self, named: &[String]) -> Result<Vec<Stream>> {
        if named.is_empty() || named.iter().any(|name| Patterns::is_pattern(name)) {
            return Err(Error::usage("RabbitMQ does not list its queues, so each must be named in full")
                .hint("use `--stream NAME`, or the step's `streams`"));
        }
        Ok(named.iter().map(|name| Stream::new(StreamName::plain(name), 0)).collect())
    }

    fn probe(&self) -> Result<()> {
        self.link.connect(self.connect()).map(|session| self.close(&session))
    }

    fn subscribe(&self, stream: &Stream, start: Start) -> Result<Box<dyn Subscription + '_>> {
        Ok(Box::new(Consumer::new(self, &stream.name.to_string(), start)?))
    }
}
