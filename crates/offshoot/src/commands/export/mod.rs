//! `offshoot export`: takes a stored run and writes its trajectories, or takes a batch and writes its candidates.

mod atif;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use offshoot_batch::{Directory, Exported};

use crate::args::WhichRun;
use crate::exit::Status;
use crate::ui::terminal;

/// Write a run's attempts as trajectories, or a batch's candidates as predictions
#[derive(Args)]
#[command(after_help = "\
RUN may also be the output directory of a batch. Its candidates that have no grade yet are then written for \
SWE-bench's harness, in files that are named after the run id to give it.

Examples:
  offshoot export --format atif -o trajectories
  offshoot export out/tasks/django__django-11099 -o trajectories
  offshoot export out -o candidates")]
pub struct Export {
    #[command(flatten)]
    which: WhichRun,
    /// The format of a run's files [default: atif]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Where the files go; their paths are printed
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Of a batch, write the candidates that have a grade too
    #[arg(long)]
    all: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Harbor's Agent Trajectory Interchange Format
    Atif,
}

impl Export {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let named = self.which.run.as_deref().filter(|name| !name.is_empty());
        if let Some(batch) = named.map(|name| Directory::at(name.as_ref())).transpose()?.filter(Directory::is_batch) {
            return self.write_candidates(&batch);
        }
        let stored = self.which.find(directory)?;
        let exporter = match self.format.unwrap_or(Format::Atif) {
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

    fn write_candidates(&self, batch: &Directory) -> Result<Status> {
        ensure!(
            self.format.is_none(),
            "--format is for one run, and a batch is written as predictions. Leave it out, or name {}/tasks/ID",
            batch.path().display()
        );
        let Exported { files, written, graded } = offshoot_batch::export(batch, &self.output, self.all)?;
        terminal::say(&format!("Distinct patches written: {written}. Graded already: {graded}."));
        files.iter().try_for_each(|file| terminal::print(&format!("{}\n", file.display())))?;
        Ok(Status::Success)
    }
}
