//! Takes a path, and says from its name what kind of file it is.

use crate::names;

const CODE: &str = "py pyi pyx js jsx mjs cjs ts tsx mts cts vue svelte rs go java kt kts scala groovy gradle cs fs rb \
    php c h cc cpp cxx hpp m mm swift dart ex exs erl hs ml clj lua pl pm r jl zig tf proto ipynb css scss";
const SCRIPTS: &str = "sh bash zsh fish ps1 bat sql mk";
const PROSE: &str = "md rst adoc html htm tex";
const OPAQUE: &str = "o a so dylib dll exe rlib rmeta pyc pyo class jar wasm node bin pack idx png jpg jpeg gif webp ico \
    svg pdf mp3 mp4 wav ttf otf woff woff2 gz tgz xz bz2 zst zip whl npy npz parquet pt safetensors onnx mo";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FileKind {
    /// Source in which a string is always quoted.
    Code,
    /// Source in which it need not be.
    Script,
    Prose,
    /// Compiled, compressed, or a picture or a sound.
    Opaque,
    /// Settings, data, and whatever else.
    Other,
}

impl FileKind {
    pub fn of(path: &str) -> Self {
        let (stem, extension) = split(path);
        let kinds = [(CODE, Self::Code), (SCRIPTS, Self::Script), (PROSE, Self::Prose), (OPAQUE, Self::Opaque)];
        let found = kinds.into_iter().find(|(extensions, _)| is_among(extension, extensions));
        found.map_or(if is_among(stem, "makefile dockerfile") { Self::Script } else { Self::Other }, |(_, kind)| kind)
    }

    pub fn is_source(self) -> bool {
        matches!(self, Self::Code | Self::Script)
    }
}

/// The file's name before its last dot, and after.
pub(crate) fn split(path: &str) -> (&str, &str) {
    let name = names::file_name(path);
    name.rsplit_once('.').unwrap_or((name, ""))
}

/// Whether `word` is in a list that has a space between words, in any letter case.
pub(crate) fn is_among(word: &str, list: &str) -> bool {
    list.as_bytes().split(|byte| *byte == b' ').any(|known| known.eq_ignore_ascii_case(word.as_bytes()))
}

/// The runs of letters and digits in a name.
pub(crate) fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
}
