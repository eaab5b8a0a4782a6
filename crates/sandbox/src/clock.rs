//! File times, in nanoseconds since the epoch, and the clock that they come from.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{Timespec, Timestamps};

/// Both of a file's times, set to this many nanoseconds since the epoch.
pub(crate) fn times(nanoseconds: i128) -> Timestamps {
    let time = Timespec {
        tv_sec: nanoseconds.div_euclid(1_000_000_000) as _,
        tv_nsec: nanoseconds.rem_euclid(1_000_000_000) as _,
    };
    Timestamps { last_access: time, last_modification: time }
}

pub(crate) fn nanoseconds(seconds: impl Into<i128>, fraction: impl Into<i128>) -> i128 {
    seconds.into() * 1_000_000_000 + fraction.into()
}

pub(crate) fn change_time(metadata: &Metadata) -> i128 {
    nanoseconds(metadata.ctime(), metadata.ctime_nsec())
}

pub(crate) fn modification_time(metadata: &Metadata) -> i128 {
    nanoseconds(metadata.mtime(), metadata.mtime_nsec())
}

/// Waits for a time that is after that of every file written so far, and not after that of any file to come.
pub(crate) fn next_tick() -> i128 {
    let precise = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i128;
    // A tick is 10 ms at most. The bound is for a clock that is being set back.
    for _ in (0..20).take_while(|_| coarse_now() < precise) {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    precise
}

/// The clock that file times come from. It moves in ticks of some milliseconds.
pub(crate) fn coarse_now() -> i128 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    nanoseconds(time.tv_sec, time.tv_nsec)
}

/// Whether a file last changed at `changed` could be written again after `now` and keep the same change time.
pub(crate) fn may_change_unseen(changed: i128, now: i128) -> bool {
    let has_whole_seconds = changed % 1_000_000_000 == 0;
    changed + if has_whole_seconds { 2_000_000_000 } else { 0 } >= now
}
