//! Makes the allocator give freed memory back at once while the process is near its limit.
//!
//! It keeps such memory for a second otherwise, which is much quicker but can double what the process holds.

use std::time::Duration;

use mimalloc::sys::mi_option_purge_delay;

const PERIOD: Duration = Duration::from_millis(2);

/// `None` where the system does not tell.
fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.trim().strip_suffix(" kB")?;
    kibibytes.parse::<u64>().ok().map(|kibibytes| kibibytes << 10)
}

pub fn keep_within(limit: u64) {
    let usual = mimalloc::option_get(mi_option_purge_delay);
    std::thread::spawn(move || {
        let mut is_tight = false;
        while let Some(resident) = resident_bytes() {
            let was_tight = std::mem::replace(&mut is_tight, resident > limit / 4 * 3);
            if is_tight != was_tight {
                mimalloc::option_set(mi_option_purge_delay, if is_tight { 0 } else { usual });
            }
            if is_tight {
                mimalloc::collect(true);
            }
            // Far from the limit there is no hurry.
            std::thread::sleep(if resident < limit / 3 { PERIOD * 3 } else { PERIOD });
        }
    });
}
