//! Writes records, and waits until all replicas have them.

use std::collections::HashMap;

use indexmap::IndexMap;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::records::{Compression, Record, RecordBatchEncoder, RecordEncodeOptions};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use transship_core::{Message, Outlet, Result, StreamName, names};

use super::cluster::{Cluster, Leader, MOST_SENT_BYTES, topic_name};
use super::headers;
use super::wire::{Failure, check};
use crate::broker::{headers_of, text_of};

/// What a record takes beside its key, value and headers, at most.
const RECORD_BYTES: usize = 64;
const ALL_IN_SYNC: i16 = -1;

pub struct Producer {
    cluster: Cluster,
    topics: Mutex<HashMap<String, Vec<Leader>>>,
}

/// The hash by which Java's client finds a key's partition.
fn murmur2(key: &[u8]) -> u32 {
    let mix = |value: u32| value.wrapping_mul(0x5bd1_e995);
    let (words, rest) = key.as_chunks();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
        let word = mix(u32::from_le_bytes(*word));
        mix(hash) ^ mix(word ^ (word >> 24))
    });
    if !rest.is_empty() {
        hash = mix(hash ^ rest.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte)));
    }
    hash = mix(hash ^ (hash >> 13));
    (hash ^ (hash >> 15)) & 0x7fff_ffff
}

/// One column's text, or a JSON list of several.
fn key_of(body: &[u8], columns: &[String]) -> Option<String> {
    let members: IndexMap<String, &RawValue> = serde_json::from_slice(body).ok()?;
    let places = names::line_up(columns, &members.keys().collect::<Vec<_>>()).into_iter();
    Some(match &places.map(|at| Some(members[at?].get())).collect::<Option<Vec<_>>>()?[..] {
        [only] => serde_json::from_str(only).unwrap_or_else(|_| (*only).to_owned()),
        several => format!("[{}]", several.join(",")),
    })
}

fn size(Record { key, value, headers, .. }: &Record) -> usize {
    let values = headers.values().chain([key, value]).flatten().map(|bytes| bytes.len());
    RECORD_BYTES + values.chain(headers.keys().map(|name| name.len() + 10)).sum::<usize>()
}

async fn produce(leaders: &mut [Leader], topic: &str, partition: i32, records: &[Record]) -> Result<(), Failure> {
    let leader = leaders.iter_mut().find(|own| own.partitions.contains(&partition)).ok_or("a partition is gone")?;
    let numbered = |(offset, own): (i32, Record)| headers::record(offset, own.key, own.value, own.headers);
    let (records, mut batch): (Vec<_>, _) = ((0..).zip(records.iter().cloned()).map(numbered).collect(), Vec::new());
    let options = RecordEncodeOptions { version: 2, compression: Compression::None };
    RecordBatchEncoder::encode(&mut batch, &records, &options)?;
    let data = PartitionProduceData::default().with_index(partition).with_records(Some(batch.into()));
    let data = TopicProduceData::default().with_name(topic_name(topic)).with_partition_data(vec![data]);
    let request = ProduceRequest::default().with_acks(ALL_IN_SYNC).with_timeout_ms(30_000).with_topic_data(vec![data]);
    let reply = leader.broker.ask(&request, 7).await?;
    check(
        reply.responses.iter().flat_map(|topic| &topic.partition_responses).next().ok_or("no confirmation")?.error_code,
    )
}

impl Producer {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, topics: Mutex::default() }
    }

    fn leaders(&self, topic: &str) -> Result<Vec<Leader>> {
        self.cluster.link.connect(self.cluster.leaders(topic))
    }
}

impl Outlet for Producer {
    fn seal(&self, message: &mut Message, key: &[String]) -> Result<()> {
        if let Some(key) = (!key.is_empty()).then(|| key_of(&message.body, key)).flatten() {
            let mut headers = headers_of(&message.envelope.headers);
            headers.insert(headers::KEY.to_owned(), key.into());
            message.envelope.headers = text_of(headers);
        }
        if message.is_tombstone { Ok(()) } else { self.cluster.codec.seal(message) }
    }

    fn send(&self, stream: &StreamName, sealed: &[Message]) -> Result<()> {
        let (topic, link, mut topics) = (stream.to_string(), &self.cluster.link, self.topics.lock());
        let mut leaders = topics.remove(&topic).map_or_else(|| self.leaders(&topic), Ok)?;
        let partitions: usize = leaders.iter().map(|leader| leader.partitions.len()).sum();
        // Records without a key stay together, and so in order.
        let mut shares: Vec<Vec<Record>> = vec![Vec::new(); partitions.max(1)];
        for record in sealed.iter().map(headers::write) {
            let number = record.key.as_deref().map_or(0, murmur2) as usize % shares.len();
            shares[number].push(record);
        }
        for (number, mut share) in (0..).zip(shares) {
            while !share.is_empty() {
                let mut bytes = 0;
                let fits = |record: &&Record| {
                    bytes += size(record);
                    bytes < MOST_SENT_BYTES as usize * 9 / 10
                };
                let count = share.iter().take_while(fits).count().max(1);
                link.persist(|| {
                    if leaders.is_empty() {
                        leaders = self.leaders(&topic)?;
                    }
                    let produced = produce(&mut leaders, &topic, number, &share[..count]);
                    link.wait(async { produced.await.map_err(|cause| self.cluster.failure(cause)) })
                        .inspect_err(|_| leaders.clear())
                })?;
                share.drain(..count);
            }
        }
        topics.insert(topic, leaders);
        Ok(())
    }
}
