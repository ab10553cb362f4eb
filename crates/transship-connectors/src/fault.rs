//! Named points on both sides of every durable write, where a test can kill the process. Release builds have none.

#[derive(Debug, Clone, Copy)]
pub enum Point {
    Opened,
    PartStaged,
    AllStaged,
    /// The position is noted, but no rows are committed.
    Marked,
    BeforeDecision,
    AfterDecision,
    FileRemoved,
    FilePublished,
    /// A table's DDL is written, but the metastore is not yet told.
    Described,
    Committed,
    StepFinished,
}

/// `TRANSSHIP_FAULT=N` aborts at the Nth point passed, after naming it on standard error.
#[cfg(debug_assertions)]
pub fn pass(point: Point) {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
    static PASSED: AtomicU64 = AtomicU64::new(0);
    let number = PASSED.fetch_add(1, SeqCst) + 1;
    if std::env::var("TRANSSHIP_FAULT").is_ok_and(|chosen| chosen == number.to_string()) {
        eprintln!("aborted at {point:?}");
        std::process::abort();
    }
}

#[cfg(not(debug_assertions))]
pub fn pass(_: Point) {}
