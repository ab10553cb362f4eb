//! The records of a fetch that no aborted transaction wrote.

use std::collections::HashSet;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::fetch_response::AbortedTransaction;
use kafka_protocol::records::{Record, RecordBatchDecoder};

use super::wire::Failure;

/// A batch starts with its first offset and its length, which counts from after these.
const PREFIX_BYTES: usize = 12;
/// Where a batch says how far its last offset is from its first. Compaction may have removed that record.
const LAST_DELTA_AT: usize = 23;

/// Takes the next batch and its last offset. A broker may cut a fetch's last batch short.
fn whole_batch(bytes: &mut Bytes) -> Option<(Bytes, i64)> {
    let mut head = &bytes[..];
    let (first, length) = (head.try_get_i64().ok()?, head.try_get_u32().ok()? as usize + PREFIX_BYTES);
    let delta = bytes.get(..length)?.get(LAST_DELTA_AT..)?.try_get_i32().ok()?;
    Some((bytes.split_to(length), first.saturating_add(delta.into())))
}

/// Gives the records from `offset` on, and moves it past them.
pub fn read(mut bytes: Bytes, mut aborted: Vec<AbortedTransaction>, offset: &mut i64) -> Result<Vec<Record>, Failure> {
    let (mut records, mut aborting) = (Vec::new(), HashSet::new());
    while let Some((mut batch, last)) = whole_batch(&mut bytes) {
        aborting.extend(aborted.extract_if(.., |own| own.first_offset <= last).map(|own| own.producer_id.0));
        for record in RecordBatchDecoder::decode(&mut batch)?.records {
            if record.control {
                aborting.remove(&record.producer_id);
            } else if record.offset >= *offset && !(record.transactional && aborting.contains(&record.producer_id)) {
                records.push(record);
            }
        }
        *offset = last.saturating_add(1).max(*offset);
    }
    Ok(records)
}

#[cfg(test)]
mod tests {
    use kafka_protocol::records::{Compression, RecordBatchEncoder, RecordEncodeOptions};

    use super::*;

    #[test]
    fn markers_aborted_records_and_a_cut_batch_are_left_out() {
        // Producer 1 aborts and then commits, while producer 2 commits.
        let log = [(1, false), (2, false), (1, false), (1, true), (1, false), (2, true), (1, true), (2, false)];
        let mut bytes = Vec::new();
        for (offset, (producer_id, control)) in (0..).zip(log) {
            let plain = super::super::headers::record(offset, None, Some(Bytes::new()), Default::default());
            let record = Record { transactional: true, control, producer_id, ..plain };
            let options = RecordEncodeOptions { version: 2, compression: Compression::Gzip };
            RecordBatchEncoder::encode(&mut bytes, [&record], &options).unwrap();
        }
        bytes.pop();
        let (aborted, mut offset) = (vec![AbortedTransaction::default().with_producer_id(1.into())], 0);
        let records = read(bytes.into(), aborted, &mut offset).unwrap();
        assert_eq!((records.iter().map(|record| record.offset).collect::<Vec<_>>(), offset), (vec![1, 4], 7));
    }
}
