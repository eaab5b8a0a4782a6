//! What source code means. It takes paths and bytes, and gives languages, definitions, references and the effect of
//! an edit, through tree-sitter. It runs nothing.

#![deny(missing_docs)]

mod edit;
mod functions;
mod grammar;
mod graph;
mod inline_tests;
mod language;
pub mod paths;
pub mod shell;
mod tripwire;
pub mod words;

pub use edit::identity::{ChangeKey, bytes_key, code_key, code_key_of_judged};
pub use edit::{EditEffect, FileEdit, fingerprint, judge_edits, parses};
pub use functions::{Function, changed_functions, functions};
pub use graph::{
    Chunk, CodeGraph, Definition, Definitions, IndexSize, Kind, Outline, OutlineError, Reference, References, Role,
    SearchResults, View, Wanted,
};
pub use inline_tests::inline_tests;
pub use language::{Family, Language};
pub use paths::is_test_path;
pub use shell::shell_words;
pub use tripwire::{TRIPWIRE, with_tripwires};
