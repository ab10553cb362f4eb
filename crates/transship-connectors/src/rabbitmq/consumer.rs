//! Takes a queue's messages, on a connection of its own.

use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicCancelOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::{FieldTable, ShortString};
use transship_core::{ColumnType, Envelope, Message, Position, Result, Start, Subscription, limits};
use twox_hash::XxHash3_128;

use super::doubts::Doubts;
use super::headers;
use super::session::{Broker, Session, short};
use crate::broker::Link;

/// The broker limits what it sends ahead by number, so the number follows the messages' size.
const AHEAD_BYTES: usize = 3 * limits::POLL_BYTES;
const FIRST_AHEAD: u16 = 8;
const MOST_AHEAD: usize = 8192;

struct Flow {
    session: Session,
    deliveries: BoxStream<'static, lapin::Result<Delivery>>,
    consumer: ShortString,
    ahead: u16,
    delivered: u64,
    acknowledged: u64,
    /// How many of the messages that were there at first are still to come.
    left: u32,
}

pub struct Consumer<'a> {
    broker: &'a Broker,
    link: Link,
    queue: ShortString,
    flow: Option<Flow>,
    doubts: Doubts,
    drains: bool,
    /// Whether messages were given out since the last acknowledgement.
    is_awaited: bool,
    /// A running mean.
    message_bytes: usize,
}

impl Flow {
    /// What the earlier consumer has been sent comes first.
    async fn consume(&mut self, queue: &ShortString, ahead: u16) -> lapin::Result<()> {
        let channel = &self.session.channel;
        if self.ahead > 0 {
            channel.basic_cancel(self.consumer.clone(), BasicCancelOptions::default()).await?;
        }
        channel.basic_qos(ahead, BasicQosOptions::default()).await?;
        let consumer = channel
            .basic_consume(queue.clone(), "".into(), BasicConsumeOptions::default(), FieldTable::default())
            .await?;
        let earlier: Vec<_> = std::iter::from_fn(|| self.deliveries.next().now_or_never()?).collect();
        (self.consumer, self.ahead) = (consumer.tag(), ahead);
        self.deliveries = futures_util::stream::iter(earlier).chain(consumer).boxed();
        Ok(())
    }
}

impl<'a> Consumer<'a> {
    pub fn new(broker: &'a Broker, queue: &str, start: Start) -> Result<Self> {
        let mut consumer = Self {
            broker,
            link: broker.link.another(),
            queue: short(queue)?,
            flow: None,
            doubts: Doubts::after(start.after.as_ref()),
            drains: start.drains,
            is_awaited: false,
            message_bytes: 0,
        };
        consumer.flow = Some(consumer.connect()?);
        Ok(consumer)
    }

    fn connect(&self) -> Result<Flow> {
        let (broker, queue) = (self.broker, &self.queue);
        self.link.connect(async {
            let session = broker.connect().await?;
            broker.provide(&session, queue).await?;
            let left = session.count(queue).await.map_err(|cause| broker.failure(cause))?;
            let deliveries = futures_util::stream::empty().boxed();
            let mut flow =
                Flow { session, deliveries, consumer: "".into(), ahead: 0, delivered: 0, acknowledged: 0, left };
            flow.consume(queue, FIRST_AHEAD).await.map(|()| flow).map_err(|cause| broker.failure(cause))
        })
    }

    /// Gives the body's size.
    fn accept(
        &mut self,
        Delivery { properties, data, redelivered, .. }: Delivery,
        messages: &mut Vec<Message>,
    ) -> usize {
        let own = properties.message_id().as_ref().map(ShortString::as_str).filter(|id| !id.is_empty());
        let (headers, bytes, mut hasher) = (headers::read(&properties), data.len(), XxHash3_128::new());
        [own.unwrap_or_default().as_bytes(), headers.as_bytes(), &data].into_iter().for_each(|part| hasher.write(part));
        let hash = hasher.finish_128();
        self.message_bytes = if self.message_bytes == 0 { bytes } else { (self.message_bytes * 15 + bytes) / 16 };
        if self.doubts.admit(hash as u64, own.is_some(), redelivered) {
            let id = own.map_or_else(|| format!("{hash:032x}"), str::to_owned);
            self.broker.codec.open(Envelope { id, headers }, data, messages);
        }
        bytes
    }

    /// Says whether a drain has ended.
    fn receive(&mut self, flow: &mut Flow, most: usize, wait: Duration, messages: &mut Vec<Message>) -> Result<bool> {
        if self.drains && flow.left == 0 {
            return Ok(true);
        }
        let (broker, mut bytes) = (self.broker, 0);
        let mut next = self.link.within(wait, flow.deliveries.next())?;
        // Another consumer may have taken the rest.
        if next.is_none()
            && self.drains
            && self.link.wait(async { flow.session.count(&self.queue).await.map_err(|cause| broker.failure(cause)) })?
                == 0
        {
            next = self.link.within(Duration::from_millis(200), flow.deliveries.next())?;
            if next.is_none() {
                return Ok(true);
            }
        }
        while let Some(delivery) = next {
            // One acknowledgement covers all earlier messages, so none may be passed over.
            let delivery = delivery.transpose().map_err(|cause| broker.failure(cause))?;
            let delivery = delivery.filter(|delivery| delivery.delivery_tag == flow.delivered + 1);
            bytes +=
                self.accept(delivery.ok_or_else(|| self.link.failure("the queue has stopped delivering"))?, messages);
            (flow.delivered, flow.left) = (flow.delivered + 1, flow.left.saturating_sub(1));
            let has_room = messages.len() < most && bytes < limits::POLL_BYTES && !(self.drains && flow.left == 0);
            next = has_room.then(|| flow.deliveries.next().now_or_never()).flatten();
        }
        Ok(false)
    }

    fn settle(&self, flow: &mut Flow) -> Result<()> {
        let ahead = (AHEAD_BYTES / (self.message_bytes + 1000)).clamp(2, MOST_AHEAD) as u16;
        let settle = async {
            flow.session.channel.basic_ack(flow.delivered, BasicAckOptions { multiple: true }).await?;
            flow.session.count(&self.queue).await?;
            flow.acknowledged = flow.delivered;
            if ahead > flow.ahead * 2 || ahead < flow.ahead / 2 {
                flow.consume(&self.queue, ahead).await
            } else {
                Ok(())
            }
        };
        self.link.wait(async { settle.await.map_err(|cause| self.broker.failure(cause)) })
    }
}

impl Subscription for Consumer<'_> {
    fn poll(&mut self, most: usize, wait: Duration) -> Result<Option<Vec<Message>>> {
        let mut messages = Vec::new();
        let outcome = self.flow.take().map_or_else(|| self.connect(), Ok).and_then(|mut flow| {
            let has_ended = self.receive(&mut flow, most, wait, &mut messages)?;
            self.flow = Some(flow);
            Ok(has_ended)
        });
        if outcome.is_err() {
            self.doubts.disconnected();
        }
        // Those that came before a failure go on, since they now count as committed when they come again.
        let has_ended = messages.is_empty() && self.link.endure(outcome)? == Some(true);
        self.is_awaited |= !messages.is_empty();
        if !self.is_awaited {
            self.acknowledge()?;
        }
        Ok((!has_ended).then_some(messages))
    }

    fn position(&self) -> Option<Position> {
        Some(self.doubts.position())
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.is_awaited = false;
        let Some(mut flow) = self.flow.take_if(|flow| flow.delivered > flow.acknowledged) else { return Ok(()) };
        let outcome = self.settle(&mut flow);
        if flow.delivered == flow.acknowledged {
            self.doubts.acknowledged()
        } else {
            self.doubts.disconnected()
        }
        self.flow = self.link.endure(outcome)?.map(|()| flow);
        Ok(())
    }

    fn declared(&self) -> Vec<(String, ColumnType)> {
        self.broker.codec.declared()
    }
}

impl Drop for Consumer<'_> {
    fn drop(&mut self) {
        self.flow.iter().for_each(|flow| self.broker.close(&flow.session));
    }
}
