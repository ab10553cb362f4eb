//! Keeps a read whose rows nobody takes from holding a connection for ever.
//!
//! A join, or a file that is written in order, takes no more of one split until it has had rows of another. If that
//! other waits for the first one's connection, the first is read on into the spool.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use transship_core::{Blob, Chunk, Emit, Error, Result, Spools, parallel};

const PATIENCE: Duration = Duration::from_millis(200);
const BATCHES_AHEAD: usize = 2;

enum Parcel {
    Held(Chunk),
    Spilled { blob: Blob, reached: u64 },
}

/// Runs `read` on a thread of its own. `is_awaited` says whether another read needs its connection.
pub fn relay(
    spools: &Spools,
    is_awaited: &(dyn Fn() -> bool + Sync),
    read: &(dyn Fn(Emit) -> Result<()> + Sync),
    emit: Emit,
) -> Result<()> {
    let (spool, (sender, parcels), (taken, room)) = (&spools(), mpsc::channel(), mpsc::channel());
    (0..BATCHES_AHEAD).for_each(|_| _ = taken.send(()));
    let mut is_spilling = false;
    let mut send = move |chunk: Chunk| {
        while !is_spilling {
            match room.recv_timeout(PATIENCE) {
                Ok(()) => return sender.send(Parcel::Held(chunk)).map_err(|_| Error::cancelled()),
                Err(RecvTimeoutError::Timeout) => is_spilling = is_awaited(),
                Err(RecvTimeoutError::Disconnected) => return Err(Error::cancelled()),
            }
        }
        let mut stream = StreamWriter::try_new(Vec::new(), chunk.rows.schema_ref())?;
        stream.write(&chunk.rows)?;
        let blob = spool.put(stream.into_inner()?)?;
        sender.send(Parcel::Spilled { blob, reached: chunk.reached }).map_err(|_| Error::cancelled())
    };
    std::thread::scope(|scope| {
        let reader = scope.spawn(move || parallel::guarded(|| read(&mut send)));
        let emitted = parcels.into_iter().try_for_each(move |parcel| match parcel {
            Parcel::Held(chunk) => emit(chunk).map(|()| _ = taken.send(())),
            Parcel::Spilled { blob, reached } => StreamReader::try_new(&spool.get(blob)?[..], None)?
                .try_for_each(|rows| emit(Chunk::new(rows?, reached))),
        });
        emitted.and(reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
