//! Takes the paths that a sandbox touched, and gives the difference between its repository and the base.

mod products;
mod tracker;

use offshoot_patch::Change;

pub(crate) use tracker::{Baseline, Tracker};

/// What an attempt has done to the repository.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    /// Sorted by path.
    pub files: Vec<Change>,
    /// Build products and oversized files. A whole directory is one entry that ends in `/`.
    pub left_out: Vec<String>,
}
