//! Decides how much a sandbox may write, and when to look.
//!
//! Its share is half of the space that is free *now*. Alone, it can therefore take a third of what was free, and
//! however many sandboxes run away together, they are all ended before the disk is full.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::{SandboxError, disk_space};

/// Use is measured when free space falls, and this often in case others are freeing as fast as we fill.
const MEASURE_EVERY: Duration = Duration::from_secs(5);
/// On a disk too full for even this much, the fault is the disk's and not the attempt's.
const LEAST_SHARE: u64 = 16 << 20;
/// About as fast as a command can fill the page cache.
const BYTES_PER_MILLISECOND: u64 = 4 << 20;

pub(super) struct Disk {
    path: PathBuf,
    limit: u64,
    /// Use is measured again when free space falls below this.
    alarm: u64,
    /// How far above the alarm free space was at the last look.
    margin: u64,
    measured: Instant,
}

impl Disk {
    pub fn new(path: &Path, limit: u64) -> Result<Self> {
        let mut disk = Self { path: path.to_owned(), limit, alarm: 0, margin: 0, measured: Instant::now() };
        disk.allow(0, 0).map(|()| disk)
    }

    /// How long nobody needs to look.
    pub fn time_to_next_check(&self) -> Duration {
        Duration::from_millis((self.margin / BYTES_PER_MILLISECOND).clamp(5, 100))
    }

    pub fn needs_measuring(&mut self) -> bool {
        let margin = disk_space::free_bytes(&self.path).checked_sub(self.alarm);
        self.margin = margin.unwrap_or(0);
        margin.is_none() || self.measured.elapsed() > MEASURE_EVERY
    }

    /// Fails if a sandbox that holds `used` bytes may not add `more`.
    pub fn allow(&mut self, used: u64, more: u64) -> Result<()> {
        let free = disk_space::free_bytes(&self.path).saturating_sub(more);
        let share = (free / 2).max(LEAST_SHARE);
        let Some(room) = share.min(self.limit).checked_sub(used + more) else {
            let reason = match share < self.limit {
                true => "too much for the space left on the disk; free some, or point OFFSHOOT_HOME at a larger one",
                false => "more than one attempt may",
            };
            let megabytes = (used + more) >> 20;
            return Err(SandboxError::lost(format!("the sandbox was ended for writing {megabytes} MB, {reason}")));
        };
        self.margin = room / 2;
        self.alarm = free.saturating_sub(self.margin);
        self.measured = Instant::now();
        Ok(())
    }
}
