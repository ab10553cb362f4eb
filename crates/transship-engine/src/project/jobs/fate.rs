//! Whether a job is tried again, and when.

use std::time::Duration;

use transship_core::{Kind, Result};
use transship_store::{Board, Conclusion, JobRecord, JobStatus};

/// In milliseconds, the first and the longest pause before an endless job starts again.
const REVIVAL: (i64, i64) = (1000, 60_000);
/// Doubling takes no pause between retries beyond this.
const LONGEST_DELAY: i64 = 3_600_000;
/// An endless job that has lived so long starts its pauses anew.
const HEALTHY: Duration = Duration::from_secs(60);

/// How one try has ended.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    Finished(JobStatus),
    /// By a person, or because its server ended.
    Interrupted,
    Failed(Kind),
}

fn doubled((first, longest): (i64, i64), failures: u32) -> Conclusion {
    let delay = first.saturating_mul(1 << failures.min(30)).min(longest.max(first));
    Conclusion::Again { delay, failures: failures.saturating_add(1) }
}

pub(super) fn decide(job: &JobRecord, ending: Ending, lived: Duration) -> Conclusion {
    // Whoever has just started it is there to correct a wrong setting.
    let is_mistake = matches!(ending, Ending::Failed(Kind::Usage)) && job.tries == 1 && lived < HEALTHY;
    match ending {
        Ending::Interrupted => Conclusion::Again { delay: 0, failures: 0 },
        Ending::Finished(status) => Conclusion::Ends(status),
        Ending::Failed(_) if job.is_endless && !(is_mistake && job.asker.is_some()) => {
            doubled(REVIVAL, if lived < HEALTHY { job.failures } else { 0 })
        }
        Ending::Failed(_) if job.failures < job.retries => doubled((job.retry_delay, LONGEST_DELAY), job.failures),
        Ending::Failed(_) => Conclusion::Ends(JobStatus::Failed),
    }
}

/// For a server whose job's process has ended. It changes nothing if the process has said how.
pub fn crashed(board: &Board, held: (i64, &str), trouble: &str, lived: Duration) -> Result<()> {
    board.conclude(held, (None, Some(trouble)), |job| decide(job, Ending::Failed(Kind::System), lived))
}

/// For a server whose job's process was ended from outside, along with the server.
pub fn interrupted(board: &Board, held: (i64, &str)) -> Result<()> {
    board.conclude(held, (None, None), |job| decide(job, Ending::Interrupted, Duration::ZERO))
}
