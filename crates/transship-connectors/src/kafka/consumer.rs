//! Fetches all of a topic's partitions in turn.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use rskafka::client::error::{Error as Failure, ProtocolError};
use rskafka::client::partition::{OffsetAt, PartitionClient};
use rskafka::record::RecordAndOffset;
use serde::{Deserialize, Serialize};
use transship_core::{ColumnType, Error, Message, Position, Result, Start, Subscription, limits};

use super::cluster::Cluster;
use super::headers;
use crate::broker::Link;

/// A broker answers a connection's requests in turn, so a fetch that waited would hold up the other partitions.
const IDLE: Duration = Duration::from_millis(15);
const LOOK_FOR_PARTITIONS: Duration = Duration::from_secs(60);
const FETCHED_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
enum Offsets {
    /// The next of each partition.
    #[serde(rename = "offsets:1")]
    Next(BTreeMap<i32, i64>),
}

struct Partition {
    client: PartitionClient,
    /// The next to be fetched.
    offset: i64,
}

pub struct Consumer<'a> {
    cluster: &'a Cluster,
    link: Link,
    topic: String,
    partitions: Vec<Partition>,
    connected: Instant,
    fetched: VecDeque<(i32, RecordAndOffset)>,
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
        let (link, partitions, fetched, connected) =
            (cluster.link.another(), Vec::new(), VecDeque::new(), Instant::now());
        let mut consumer = Self { cluster, link, topic, partitions, connected, fetched, polled, ends: None };
        consumer.connect()?;
        if start.drains {
            let end =
                async |own: &Partition| Ok((own.client.partition(), own.client.get_offset(OffsetAt::Latest).await?));
            let ends = async {
                try_join_all(consumer.partitions.iter().map(end)).await.map_err(|cause| cluster.failure(cause))
            };
            consumer.ends = Some(consumer.link.wait(ends)?.into_iter().collect());
        }
        Ok(consumer)
    }

    fn connect(&mut self) -> Result<()> {
        let partition = |client: PartitionClient| Partition {
            offset: self.polled.get(&client.partition()).copied().unwrap_or(0),
            client,
        };
        self.partitions = self.link.connect(self.cluster.partitions(&self.topic))?.into_iter().map(partition).collect();
        self.connected = Instant::now();
        Ok(())
    }

    fn fetch(&mut self) -> Result<()> {
        if self.partitions.is_empty() || self.connected.elapsed() > LOOK_FOR_PARTITIONS {
            self.connect()?;
        }
        let bytes = (limits::POLL_BYTES / self.partitions.len().max(1)).min(FETCHED_BYTES) as i32;
        let fetch = async |Partition { client, offset }: &mut Partition| {
            let number = client.partition();
            let mut fetched = client.fetch_records(*offset, 1..bytes, 0).await;
            if let Err(Failure::ServerError { protocol_error: ProtocolError::OffsetOutOfRange, .. }) = fetched {
                *offset = client.get_offset(OffsetAt::Earliest).await?;
                if let Some(next) = self.polled.get(&number) {
                    self.link.tell(&format!(
                        "partition {number} of {:?} no longer has offset {next}; going on from {offset}",
                        self.topic
                    ));
                }
                fetched = client.fetch_records(*offset, 1..bytes, 0).await;
            }
            // The end of a transaction holds no record, and the batch after it may be larger.
            if fetched.as_ref().is_ok_and(|(records, end)| records.is_empty() && *offset < *end) {
                fetched = client.fetch_records(*offset, 1..32 << 20, 0).await;
            }
            let end = self.ends.as_ref().map_or(i64::MAX, |ends| ends.get(&number).copied().unwrap_or(0));
            let records: Vec<_> =
                fetched?.0.into_iter().filter(|record| record.offset < end).map(|record| (number, record)).collect();
            *offset = records.last().map_or(*offset, |(_, last)| last.offset + 1);
            Ok(records)
        };
        // After a failure they start again from what was polled.
        let mut partitions = std::mem::take(&mut self.partitions);
        let all =
            async { try_join_all(partitions.iter_mut().map(fetch)).await.map_err(|cause| self.cluster.failure(cause)) };
        self.fetched = self.link.wait(all)?.into_iter().flatten().collect();
        self.partitions = partitions;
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
                Some(()) if self.ends.is_some() => return Ok(None),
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
