//! `offshoot completions`: takes a shell's name, and prints its script.

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use crate::exit::Status;
use crate::ui::terminal;

/// Print a script that lets a shell complete commands and flags
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot completions bash > ~/.local/share/bash-completion/completions/offshoot
  offshoot completions zsh > ~/.zfunc/_offshoot
  offshoot completions fish > ~/.config/fish/completions/offshoot.fish")]
pub struct Completions {
    /// The shell [default: that of $SHELL, else bash]
    #[arg(ignore_case = true)]
    shell: Option<Shell>,
}

impl Completions {
    pub fn run(self) -> Result<Status> {
        let shell = self.shell.or_else(Shell::from_env).unwrap_or(Shell::Bash);
        // Written straight to stdout, a closed pipe would make the generator panic.
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "offshoot", &mut script);
        terminal::print(&String::from_utf8(script)?)?;
        Ok(Status::Success)
    }
}
