//! Writes records, and waits until all replicas have them.

use std::collections::HashMap;

use indexmap::IndexMap;
use parking_lot::Mutex;
use rskafka::client::partition::{Compression, PartitionClient};
use rskafka::record::Record;
use serde_json::value::RawValue;
use transship_core::{Error, Message, Outlet, Result, StreamName, names};

use super::cluster::{Cluster, MOST_SENT_BYTES};
use super::headers;
use crate::broker::{headers_of, text_of};

/// What a record takes beside its key, value and headers, at most.
const RECORD_BYTES: usize = 64;

pub struct Producer {
    cluster: Cluster,
    topics: Mutex<HashMap<String, Vec<PartitionClient>>>,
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

impl Producer {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, topics: Mutex::default() }
    }

    fn partitions(&self, topic: &str) -> Result<Vec<PartitionClient>> {
        self.cluster.link.connect(self.cluster.partitions(topic))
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
        let mut partitions = topics.remove(&topic).map_or_else(|| self.partitions(&topic), Ok)?;
        // Records without a key stay together, and so in order.
        let mut shares: Vec<Vec<Record>> = vec![Vec::new(); partitions.len().max(1)];
        for record in sealed.iter().map(headers::write) {
            let number = record.key.as_deref().map_or(0, murmur2) as usize % shares.len();
            shares[number].push(record);
        }
        for (number, mut share) in shares.into_iter().enumerate() {
            while !share.is_empty() {
                let mut bytes = 0;
                let fits = |record: &&Record| {
                    bytes += record.approximate_size() + RECORD_BYTES;
                    bytes < MOST_SENT_BYTES as usize * 9 / 10
                };
                let count = share.iter().take_while(fits).count().max(1);
                link.persist(|| {
                    if partitions.is_empty() {
                        partitions = self.partitions(&topic)?;
                    }
                    let partition = partitions
                        .get(number)
                        .ok_or_else(|| Error::system(format!("{topic:?} has lost a partition")))?;
                    let produce = partition.produce(share[..count].to_vec(), Compression::NoCompression);
                    link.wait(async { produce.await.map(drop).map_err(|cause| self.cluster.failure(cause)) })
                        .inspect_err(|_| partitions.clear())
                })?;
                share.drain(..count);
            }
        }
        topics.insert(topic, partitions);
        Ok(())
    }
}
