//! `offshoot report`: takes a run or a batch, and writes it as HTML.

use std::path::{self, Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use offshoot_batch::{Directory, run_of_task};

use crate::args::WhichRun;
use crate::exit::Status;
use crate::report::{self, RunPage};
use crate::ui::terminal;

/// Write a run, or a batch, as an HTML page that works offline, and print its path
#[derive(Args)]
#[command(after_help = "\
RUN may also be the output directory of a batch, which gets an index and a page for each task.

Examples:
  xdg-open \"$(offshoot report)\"
  offshoot report -o report.html
  offshoot report out")]
pub struct Report {
    #[command(flatten)]
    which: WhichRun,
    /// The file to write, or - for stdout [default: report.html in the run's or the batch's directory]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Report {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let to_stdout = self.output.as_deref() == Some(Path::new("-"));
        // The default is outside the checkout, where it would become part of the next run's base.
        let file_in = |directory: &Path| path::absolute(self.output.clone().unwrap_or(directory.join("report.html")));
        let batch =
            self.which.run.as_deref().map(Path::new).filter(|path| path.is_dir() && run_of_task(path).is_none());
        let file = match batch {
            Some(batch) => {
                ensure!(!to_stdout, "a batch's report is several files. Give -o a file's name");
                let file = file_in(batch)?;
                report::write_batch(&Directory::at(batch)?, &file)?;
                file
            }
            None => {
                let stored = self.which.find(directory)?;
                let html = RunPage::of(&stored)?.html()?;
                if to_stdout {
                    terminal::print(&html)?;
                    return Ok(Status::Success);
                }
                let file = file_in(&stored.dir)?;
                report::write(&file, &html)?;
                file
            }
        };
        terminal::print(&format!("{}\n", file.display()))?;
        Ok(Status::Success)
    }
}
