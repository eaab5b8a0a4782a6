//! What source code means, through tree-sitter: the code graph, and what a patch changes.

mod edit;
mod graph;
mod hazards;
mod inline_tests;
mod language;
mod paths;
mod shell;

pub use edit::{FileEdit, Verdict, fingerprint, judge_edits, parses};
pub use graph::{
    Chunk, CodeGraph, Definition, Definitions, IndexSize, Kind, Outline, OutlineError, Reference, References, Role,
    SearchResults, View, Wanted,
};
pub use inline_tests::inline_tests;
pub use paths::is_test_path;
pub use shell::shell_words;
