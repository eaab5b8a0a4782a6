//! Reads, writes, applies and merges patches. It touches no file and runs no program.
//!
//! A patch has three forms:
//!
//! - Text, as `git diff --binary` writes it. [`render`] makes it from changes.
//! - A [`FileDiff`] for each file: names, modes, hunks and lines. [`parse`] makes them from text, with no repository,
//!   and [`FileDiff::of`] from a change, with any amount of context.
//! - A [`Change`] for each file: its whole content before and after. [`changes`] makes them from text and a base.

#![deny(missing_docs)]

mod apply;
mod change;
mod diff;
mod error;
pub mod names;
mod parse;
mod render;
mod transplant;

pub use apply::{changes, for_git};
pub use change::{Blob, Change, MAX_FILE_BYTES};
pub use diff::{FileDiff, Hunk, Line, LineKind, Side};
pub use error::PatchError;
pub use parse::{MAX_PATCH_BYTES, parse};
pub use render::{object_id, render};
