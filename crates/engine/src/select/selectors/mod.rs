//! The selectors. To add one, write a file that implements [`Selector`] and submits it as `vote.rs` does, and add its
//! `mod` line.

mod agents;
mod auto;
mod command;
mod debate;
mod evidence;
mod judge;
mod review;
mod value;
mod vote;

pub use command::COMMAND;
use offshoot_history::{Settings, Verdict};

use super::Chooser;
use crate::error::{Error, Result};

/// A rule for choosing one patch.
pub trait Selector: Sync {
    /// As `--selector` takes it, and as runs store it.
    fn name(&self) -> &'static str;

    /// Whether it spends money.
    fn model_use(&self) -> ModelUse;

    /// Finds what it lacks in the settings, before anything is spent.
    fn check(&self, _settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// Names the winner, and says why.
    fn choose(&self, chooser: &Chooser) -> Result<Verdict>;
}

/// Whether a selector calls a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelUse {
    /// It costs nothing.
    Never,
    /// It works without one too.
    IfPresent,
    /// It cannot choose without one.
    Required,
}

inventory::collect!(&'static dyn Selector);

/// Every selector's name, in alphabetical order.
pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = inventory::iter::<&dyn Selector>().map(|selector| selector.name()).collect();
    names.sort_unstable();
    names
}

/// The selector of that name.
pub fn named(name: &str) -> Result<&'static dyn Selector> {
    let found = inventory::iter::<&dyn Selector>().find(|selector| selector.name() == name).copied();
    found.ok_or_else(|| Error::Usage(format!("there is no selector `{name}`. Use one of: {}.", names().join(", "))))
}
