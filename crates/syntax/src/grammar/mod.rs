//! Parses source with tree-sitter, within limits of size and time.

mod hazards;

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

use crate::language::Language;

/// Larger files are generated or data, and would take seconds to parse.
pub(crate) const MAX_SOURCE_BYTES: usize = 4 << 20;

/// Error recovery can take quadratic time on text that is not in the language at all.
const MAX_PARSE_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::EnumCount)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Grammar {
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    Rust,
    Go,
    Java,
    C,
    Cpp,
    CSharp,
    Ruby,
    Php,
}

impl Grammar {
    /// A grammar has the name of its language.
    pub fn of(path: &str) -> Option<Self> {
        Language::of(path)?.name.parse().ok()
    }

    /// Like [`Self::of`], but reads a header without any C++ as C, whose grammar is several times faster to load.
    pub fn of_source(path: &str, source: &[u8]) -> Option<Self> {
        let has = |word: &&str| memchr::memmem::find(source, word.as_bytes()).is_some();
        let cpp = ["::", "class ", "namespace ", "template", "public:", "operator", "virtual ", "using "];
        if path.ends_with(".h") && !cpp.iter().any(has) { Some(Self::C) } else { Self::of(path) }
    }

    /// `None` if the source is past the size or time limit. `edited` is an earlier tree to reuse.
    pub fn parse(self, source: &[u8], edited: Option<&Tree>) -> Option<Tree> {
        parse(&self.grammar(), &hazards::defuse(self, source), edited)
    }

    pub fn grammar(self) -> tree_sitter::Language {
        match self {
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::Go => tree_sitter_go::LANGUAGE,
            Self::Java => tree_sitter_java::LANGUAGE,
            Self::C => tree_sitter_c::LANGUAGE,
            Self::Cpp => tree_sitter_cpp::LANGUAGE,
            Self::CSharp => tree_sitter_c_sharp::LANGUAGE,
            Self::Ruby => tree_sitter_ruby::LANGUAGE,
            Self::Php => tree_sitter_php::LANGUAGE_PHP,
        }
        .into()
    }
}

pub(crate) fn parse_shell(command: &str) -> Option<Tree> {
    parse(&tree_sitter_bash::LANGUAGE.into(), &hazards::defuse_shell(command), None)
}

fn parse(grammar: &tree_sitter::Language, source: &[u8], edited: Option<&Tree>) -> Option<Tree> {
    if source.len() > MAX_SOURCE_BYTES {
        return None;
    }
    let mut parser = Parser::new();
    parser.set_language(grammar).ok()?;
    let started = Instant::now();
    let mut within_limit = |_: &ParseState| {
        if started.elapsed() < MAX_PARSE_TIME { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut within_limit);
    parser.parse_with_options(&mut |offset, _| source.get(offset..).unwrap_or_default(), edited, Some(options))
}
