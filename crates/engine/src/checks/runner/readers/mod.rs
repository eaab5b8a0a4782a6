//! Readers of runners' reports. Each takes any text without failing: what it cannot read has no result.

mod cargo;
mod go;
mod jest;
mod junit;
mod lines;
#[cfg(test)]
mod tests;

pub use cargo::read as cargo;
pub use go::read as go;
pub use jest::read as jest;
pub use junit::read as junit;
pub use lines::read as lines;

use super::report::{Outcome, Results};

const UNFINISHED: &str = "The test started and never finished: it hung, or the process died.";
