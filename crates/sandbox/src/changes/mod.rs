//! The difference between a sandbox's repository and the base.

mod products;
mod tracker;

use offshoot_patch::Change;
pub(crate) use offshoot_patch::MAX_FILE_BYTES;

pub(crate) use tracker::{Baseline, Tracker};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    /// Sorted by path.
    pub files: Vec<Change>,
    /// Build products and oversized files. A whole directory is one entry that ends in `/`.
    pub left_out: Vec<String>,
}
