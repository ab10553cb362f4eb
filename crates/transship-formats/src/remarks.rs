//! Hands what a read came across, and keeps for its notices, from one process to another.

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use transship_core::Remark;

/// Empties `kept`. `kind` tells it from the reading's other collections.
pub fn take<C: Default + IntoIterator<Item: Serialize>>(kind: usize, kept: &Mutex<C>) -> Vec<Remark> {
    let remark = |item| Some(Remark { within: vec![kind], text: serde_json::to_string(&item).ok()? });
    std::mem::take(&mut *kept.lock()).into_iter().filter_map(remark).collect()
}

pub fn add<T: DeserializeOwned, C: IntoIterator<Item = T> + Extend<T>>(kind: usize, kept: &Mutex<C>, remark: &Remark) {
    if remark.within == [kind] {
        kept.lock().extend(serde_json::from_str::<T>(&remark.text).ok());
    }
}
