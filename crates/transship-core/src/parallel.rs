//! Runs numbered jobs on a few threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::{Error, Kind, Result};

/// Applies `job` to each item, starting them in order, and returns the results in order.
///
/// After a failure no further item is started, and the error is that of the earliest item. A split's error means
/// something only if every split before it was read well.
pub fn map<T: Sync, R: Send>(items: &[T], threads: usize, job: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let results = Mutex::new(Vec::with_capacity(items.len()));
    let work = || {
        loop {
            let index = next.fetch_add(1, SeqCst);
            let Some(item) = items.get(index) else { return };
            let result = guarded(|| job(item));
            if result.is_err() {
                next.store(items.len(), SeqCst);
            }
            results.lock().push((index, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(items.len()) {
            scope.spawn(work);
        }
        work();
    });
    let mut results = results.into_inner();
    // A cancellation is the echo of another error, so it is reported last.
    results.sort_by_key(|(index, result)| (matches!(result, Err(e) if e.kind() == Kind::Cancelled), *index));
    results.into_iter().map(|(_, result)| result).collect()
}

/// Turns a panic into an error. Libraries that decode binary formats can panic on a damaged file.
pub fn guarded<R>(job: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::data(format!("the data could not be processed: {}", cause.unwrap_or("unknown cause")))
            .hint("if the input is not damaged, this is a bug in transship"))
    })
}
