//! A sheet cannot be cut into splits, so the steps of reading it are shared between two threads.

use std::sync::mpsc::sync_channel;

use transship_core::{Error, Result, parallel};

const WAITING: usize = 3;

/// Gives `take` what `produce` sends from a thread of its own, until `take` says false. Says whether it took all.
pub fn run<T: Send>(
    produce: impl FnOnce(&dyn Fn(T) -> Result<()>) -> Result<()> + Send,
    mut take: impl FnMut(T) -> Result<bool>,
) -> Result<bool> {
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(WAITING);
        let producer = scope
            .spawn(move || parallel::guarded(|| produce(&|item| sender.send(item).map_err(|_| Error::cancelled()))));
        for item in receiver {
            if !take(item)? {
                return Ok(false);
            }
        }
        producer.join().unwrap_or_else(|_| Err(Error::cancelled())).map(|()| true)
    })
}
