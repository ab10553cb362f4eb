//! Fetches all of a topic's partitions in turn.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{FetchRequest, ListOffsetsRequest};
use kafka_protocol::records::Record;
use serde::{Deserialize, Serialize};
use transship_core::{ColumnType, Error, Message, Position, Result, Start, Subscription, limits};

use super::cluster::{Cluster, Leader, topic_name};
use super::wire::{Failure, check};
use super::{committed, headers};
use crate::broker::Link;

/// A fetch that waited at one broker would hold up the others.
const IDLE: Duration = Duration::from_millis(15);
const LOOK_FOR_PARTITIONS: Duration = Duration::from_secs(60);
const FETCHED_BYTES: i32 = 1 << 20;
const READ_COMMITTED: i8 = 1;
/// The times that stand for a partition's ends.
const EARLIEST: i64 = -2;
const LATEST: i64 = -1;

#[derive(Serialize, Deserialize)]
enum Offsets {
    /// The next of each partition.
    #[serde(rename = "offsets:1")]
    Next(BTreeMap<i32, i64>),
}

pub struct Consumer<'a> {
    cluster: &'a Cluster,
    link: Link,
    topic: String,
    leaders: Vec<Leader>,
    connected: Instant,
    /// Each partition's next offset to fetch.
    next: BTreeMap<i32, i64>,
    fetched: VecDeque<(i32, Record)>,
    polled: BTreeMap<i32, i64>,
    /// For a drain, where each partition ended at first.
    ends: Option<BTreeMap<i32, i64>>,
}

impl<'a> Consumer<'a> {
    pub fn new(cluster: &'a Cluster, topic: String, start: Start) -> Result<Self> {
        let offsets = start.after.map(|position| serde_json::from_str(&position.0)).transpose();
        let other = |_| {
            Error::usage("the destination was filled from another kind of source").hint("use `transship state reset`")
        };
        let polled = offsets.map_err(other)?.map_or_else(BTreeMap::new, |Offsets::Next(offsets)| offsets);
        let (link, connected, (leaders, next, fetched)) = (cluster.link.another(), Instant::now(), Default::default());
        let mut consumer = Self { cluster, link, topic, leaders, connected, next, fetched, polled, ends: None };
        let mut leaders = consumer.connect()?;
        consumer.ends = start.drains.then(|| consumer.offsets_at(&mut leaders, LATEST)).transpose()?;
        consumer.leaders = leaders;
        Ok(consumer)
    }

    fn connect(&mut self) -> Result<Vec<Leader>> {
        (self.next, self.connected) = (self.polled.clone(), Instant::now());
        self.link.connect(self.cluster.leaders(&self.topic))
    }

    /// Asks all leaders at once.
    fn ask<T>(
        &self,
        leaders: &mut [Leader],
        ask: impl AsyncFn(&mut Leader) -> Result<Vec<T>, Failure>,
    ) -> Result<Vec<T>> {
        let all = try_join_all(leaders.iter_mut().map(|leader| ask(leader)));
        let all = self.link.wait(async { all.await.map_err(|cause| self.cluster.failure(cause)) })?;
        Ok(all.into_iter().flatten().collect())
    }

    fn offsets_at(&self, leaders: &mut [Leader], time: i64) -> Result<BTreeMap<i32, i64>> {
        let offsets = self.ask(leaders, async |Leader { broker, partitions }| {
            let one = |number: &i32| ListOffsetsPartition::default().with_partition_index(*number).with_timestamp(time);
            let topic = ListOffsetsTopic::default().with_name(topic_name(&self.topic));
            let request = ListOffsetsRequest::default().with_replica_id((-1).into());
            let topics = vec![topic.with_partitions(partitions.iter().map(one).collect())];
            let reply = broker.ask(&request.with_isolation_level(READ_COMMITTED).with_topics(topics), 2).await?;
            let found = reply.topics.into_iter().flat_map(|topic| topic.partitions);
            found.map(|own| check(own.error_code).map(|()| (own.partition_index, own.offset))).collect()
        });
        Ok(offsets?.into_iter().collect())
    }

    fn offset(&self, partition: i32) -> i64 {
        self.next.get(&partition).copied().unwrap_or(0)
    }

    fn end(&self, partition: i32) -> i64 {
        self.ends.as_ref().map_or(i64::MAX, |ends| ends.get(&partition).copied().unwrap_or(0))
    }

    /// One whose position is past its end may have been made anew, which the broker then says.
    fn is_wanted(&self, partition: i32) -> bool {
        let end = self.end(partition);
        self.offset(partition) < end || self.polled.get(&partition).is_some_and(|next| *next > end)
    }

    fn is_drained(&self) -> bool {
        self.ends.as_ref().is_some_and(|ends| ends.iter().all(|(number, end)| self.offset(*number) >= *end))
    }

    fn request(&self, leaders: &mut [Leader]) -> Result<Vec<PartitionData>> {
        let bytes = (limits::POLL_BYTES / leaders.len().max(1)) as i32;
        self.ask(leaders, async |Leader { broker, partitions }| {
            // Only the first that has records is sure to get a batch of any size.
            partitions.rotate_left(1);
            let one = |number: &i32| {
                let partition = FetchPartition::default().with_partition(*number);
                partition.with_fetch_offset(self.offset(*number)).with_partition_max_bytes(FETCHED_BYTES)
            };
            let wanted = partitions.iter().filter(|number| self.is_wanted(**number));
            let topic = FetchTopic::default().with_topic(topic_name(&self.topic));
            let request = FetchRequest::default().with_max_bytes(bytes).with_isolation_level(READ_COMMITTED);
            let request = request.with_topics(vec![topic.with_partitions(wanted.map(one).collect())]);
            let reply = broker.ask(&request, 10).await?;
            check(reply.error_code)?;
            Ok(reply.responses.into_iter().flat_map(|topic| topic.partitions).collect())
        })
    }

    fn fetch(&mut self) -> Result<()> {
        // After a failure they start again from what was polled.
        let mut leaders = std::mem::take(&mut self.leaders);
        if leaders.is_empty() || self.connected.elapsed() > LOOK_FOR_PARTITIONS {
            leaders = self.connect()?;
        }
        let mut fetched = VecDeque::new();
        for data in self.request(&mut leaders)? {
            let (number, mut offset) = (data.partition_index, self.offset(data.partition_index));
            if data.error_code == ResponseError::OffsetOutOfRange.code() {
                offset = self.offsets_at(&mut leaders, EARLIEST)?.get(&number).copied().unwrap_or(0);
                if let Some(next) = self.polled.get(&number) {
                    self.link.tell(&format!(
                        "partition {number} of {:?} no longer has offset {next}; going on from {offset}",
                        self.topic
                    ));
                }
            } else {
                let (bytes, aborted) =
                    (data.records.unwrap_or_default(), data.aborted_transactions.unwrap_or_default());
                let records = check(data.error_code).and_then(|()| committed::read(bytes, aborted, &mut offset));
                let records = records.map_err(|cause| self.cluster.failure(cause))?.into_iter();
                fetched.extend(records.filter(|record| record.offset < self.end(number)).map(|own| (number, own)));
            }
            self.next.insert(number, offset);
        }
        (self.leaders, self.fetched) = (leaders, fetched);
        Ok(())
    }
}

impl Subscription for Consumer<'_> {
    fn poll(&mut self, most: usize, wait: Duration) -> Result<Option<Vec<Message>>> {
        let (started, mut messages) = (Instant::now(), Vec::new());
        while self.fetched.is_empty() {
            let outcome = self.fetch();
            match self.link.endure(outcome)? {
                Some(()) if !self.fetched.is_empty() => {}
                Some(()) if self.is_drained() => return Ok(None),
                Some(()) if started.elapsed() < wait => std::thread::sleep(IDLE),
                _ => return Ok(Some(messages)),
            }
        }
        let mut bytes = 0;
        while messages.len() < most
            && bytes < limits::POLL_BYTES
            && let Some((partition, record)) = self.fetched.pop_front()
        {
            self.polled.insert(partition, record.offset + 1);
            let (envelope, body) = headers::read(&self.topic, partition, record);
            bytes += body.len();
            self.cluster.codec.open(envelope, body, &mut messages);
        }
        Ok(Some(messages))
    }

    fn position(&self) -> Option<Position> {
        serde_json::to_string(&Offsets::Next(self.polled.clone())).ok().map(Position)
    }

    fn acknowledge(&mut self) -> Result<()> {
        Ok(())
    }

    fn relies_on_position(&self) -> bool {
        true
    }

    fn declared(&self) -> Vec<(String, ColumnType)> {
        self.cluster.codec.declared()
    }
}
