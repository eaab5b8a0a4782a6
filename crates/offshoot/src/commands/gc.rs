//! `offshoot gc`: frees the disk space of stored runs.

use anyhow::Result;
use clap::Args;
use indicatif::HumanBytes;
use offshoot_history::text;
use offshoot_sandbox::disk_usage;

use crate::exit::Status;
use crate::home;
use crate::ui::terminal;

/// Free disk space, keeping every conversation and patch
///
/// Removes the checkpoints of finished runs, the copies of repositories that no run uses, and the code graph's cache.
/// `show`, `report`, `export` and `apply` still work on those runs; `retry` does not.
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot gc
  offshoot gc --all")]
pub struct Gc {
    /// Take the checkpoints of unfinished runs too, after which they cannot be resumed
    #[arg(long)]
    all: bool,
}

impl Gc {
    pub fn run(self) -> Result<Status> {
        let store = home::store()?;
        let collected = store.collect(self.all)?;
        terminal::say(&format!(
            "Removed the checkpoints of {} and freed {}. {} now takes {}.",
            text::count(collected.released, "run"),
            HumanBytes(collected.freed_bytes),
            store.home().display(),
            HumanBytes(disk_usage(store.home())),
        ));
        if collected.unfinished > 0 {
            let runs = text::count(collected.unfinished, "unfinished run");
            terminal::say(&format!("Kept {runs} for `offshoot resume`; `offshoot gc --all` does not."));
        }
        if collected.in_use > 0 {
            terminal::say(&format!("Kept {} in progress.", text::count(collected.in_use, "run")));
        }
        Ok(Status::Success)
    }
}
