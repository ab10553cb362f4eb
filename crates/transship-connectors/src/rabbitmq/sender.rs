//! Publishes persistent messages, and waits until the broker confirms each.

use std::collections::HashSet;

use futures_util::future::join_all;
use lapin::Confirmation;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::types::ShortString;
use parking_lot::Mutex;
use transship_core::{Error, Message, Outlet, Result, StreamName};

use super::headers;
use super::session::{Broker, Session, short};

struct Confirming {
    session: Session,
    /// The queues that are known to be there.
    queues: HashSet<ShortString>,
}

pub struct Sender {
    broker: Broker,
    /// Empty for the one that routes to the queue of the same name.
    exchange: ShortString,
    open: Mutex<Option<Confirming>>,
    has_connected: std::sync::OnceLock<()>,
}

impl Sender {
    pub fn new(broker: Broker, exchange: Option<&str>) -> Result<Self> {
        let exchange = short(exchange.unwrap_or_default())?;
        Ok(Self { broker, exchange, open: Mutex::default(), has_connected: Default::default() })
    }

    fn connect(&self) -> Result<Confirming> {
        self.broker.link.connect(async {
            let session = self.broker.connect().await?;
            session
                .channel
                .confirm_select(ConfirmSelectOptions::default())
                .await
                .map_err(|cause| self.broker.failure(cause))?;
            Ok(Confirming { session, queues: HashSet::new() })
        })
    }

    /// Leaves in `unsent` those that are not confirmed.
    async fn publish(&self, open: &mut Confirming, queue: &ShortString, unsent: &mut Vec<&Message>) -> Result<()> {
        if self.exchange.is_empty() && !open.queues.contains(queue) {
            self.broker.provide(&open.session, queue).await?;
            open.queues.insert(queue.clone());
        }
        let (channel, options) = (&open.session.channel, BasicPublishOptions { mandatory: true, immediate: false });
        let publish = async |Message { envelope, body, .. }: &Message| {
            let properties = headers::write(envelope, self.broker.codec.content_type());
            channel.basic_publish(self.exchange.clone(), queue.clone(), options, body, properties).await?.await
        };
        let answers = join_all(unsent.iter().map(|message| publish(message))).await;
        // The library cannot tell which of them a returned message is.
        if answers.iter().any(|answer| matches!(answer, Ok(Confirmation::Ack(Some(_))))) {
            return Err(match self.exchange.as_str() {
                "" => self.broker.link.failure(format!("the queue {:?} is gone", queue.as_str())),
                exchange => Error::usage(format!("the exchange {exchange:?} routes {:?} to no queue", queue.as_str()))
                    .hint("bind a queue to it, or name another routing key with `as`"),
            });
        }
        let mut confirmed = answers.iter().map(|answer| answer.as_ref().is_ok_and(Confirmation::is_ack));
        unsent.retain(|_| confirmed.next() != Some(true));
        match answers.into_iter().find_map(Result::err) {
            Some(cause) => Err(self.broker.failure(cause)),
            None if unsent.is_empty() => Ok(()),
            None => Err(self.broker.link.failure(format!("the queue {:?} takes no more messages", queue.as_str()))),
        }
    }
}

impl Outlet for Sender {
    fn seal(&self, message: &mut Message, _: &[String]) -> Result<()> {
        headers::check(&message.envelope).and_then(|()| self.broker.codec.seal(message))
    }

    fn send(&self, stream: &StreamName, sealed: &[Message]) -> Result<()> {
        let (queue, mut unsent, mut kept) = (short(&stream.to_string())?, sealed.iter().collect(), self.open.lock());
        // A broker that has never answered is more likely misspelt than down.
        if self.has_connected.set(()).is_ok() {
            *kept = Some(self.connect()?);
        }
        self.broker.link.persist(|| {
            let mut open = kept.take().map_or_else(|| self.connect(), Ok)?;
            self.broker.link.wait(self.publish(&mut open, &queue, &mut unsent)).map(|()| *kept = Some(open))
        })
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.open.get_mut().iter().for_each(|open| self.broker.close(&open.session));
    }
}
