//! Makes the allocator give freed memory back at once while the process is near its limit.
//!
//! It keeps such memory for a second otherwise, which is much quicker but can double what the process holds.

use std::time::{Duration, Instant};

use mimalloc::sys::mi_option_purge_delay;

const PERIOD: Duration = Duration::from_millis(2);
const RESTING: Duration = Duration::from_secs(5);

/// `None` where the system does not tell.
pub fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.trim().strip_suffix(" kB")?;
    kibibytes.parse::<u64>().ok().map(|kibibytes| kibibytes << 10)
}

/// Unmaps the program's code, of which planning a query touches some 50 MB. What still runs comes back from the cache.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn drop_code() -> Option<()> {
    let (maps, here) = (std::fs::read_to_string("/proc/self/maps").ok()?, drop_code as *const () as usize);
    let range = |line: &str| {
        let (start, end) = line.split_once(" r-xp ")?.0.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    let code = maps.lines().filter_map(range).find(|range| range.contains(&here))?;
    // SAFETY: these pages are a file's and were never writable, so they come back with the same bytes.
    (unsafe { libc::madvise(code.start as *mut libc::c_void, code.len(), libc::MADV_DONTNEED) } == 0).then_some(())
}

pub fn keep_within(limit: u64) {
    let usual = mimalloc::option_get(mi_option_purge_delay);
    std::thread::spawn(move || {
        let (mut is_tight, mut last_change) = (false, (0, Instant::now()));
        while let Some(resident) = resident_bytes() {
            let was_tight = std::mem::replace(&mut is_tight, resident > limit / 4 * 3);
            if is_tight != was_tight {
                mimalloc::option_set(mi_option_purge_delay, if is_tight { 0 } else { usual });
            }
            #[cfg(target_os = "linux")]
            if is_tight && !was_tight {
                drop_code();
            }
            if is_tight {
                mimalloc::collect(true);
            }
            if resident.abs_diff(last_change.0) > 1 << 20 {
                last_change = (resident, Instant::now());
            }
            // Far from the limit there is no hurry, and even less while a service waits for work.
            let periods = if last_change.1.elapsed() > RESTING {
                25
            } else if resident < limit / 3 {
                3
            } else {
                1
            };
            std::thread::sleep(PERIOD * periods);
        }
    });
}
