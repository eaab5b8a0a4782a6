//! `offshoot export`: takes a stored run, and writes its trajectories.

mod atif;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use crate::args::WhichRun;
use crate::exit::Status;
use crate::ui::terminal;

/// Write a run's attempts as trajectories, one file each
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot export --format atif -o trajectories
  offshoot export out/tasks/django__django-11099 -o trajectories")]
pub struct Export {
    #[command(flatten)]
    which: WhichRun,
    /// The format of the files
    #[arg(long, value_enum, default_value = "atif", ignore_case = true)]
    format: Format,
    /// Where the files go; their paths are printed
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Harbor's Agent Trajectory Interchange Format
    Atif,
}

impl Export {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let stored = self.which.find(directory)?;
        let exporter = match self.format {
            Format::Atif => atif::Exporter::open(&stored)?,
        };
        let mut trajectories = exporter.trajectories().peekable();
        ensure!(trajectories.peek().is_some(), "run {} has no conversation with a model to export", stored.id);
        for trajectory in trajectories {
            let path = self.output.join(format!("{}.json", trajectory.trajectory_id));
            let json = serde_json::to_string_pretty(&trajectory)? + "\n";
            let written = fs::create_dir_all(&self.output).and_then(|()| fs::write(&path, json));
            written.with_context(|| format!("cannot write {}; choose another -o", path.display()))?;
            terminal::print(&format!("{}\n", path.display()))?;
        }
        Ok(Status::Success)
    }
}
