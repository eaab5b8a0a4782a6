//! One file's part of a patch as data. Its `Display` gives the text that `git apply` takes.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use bstr::ByteSlice;

/// One file's part of a patch.
#[derive(Clone, Debug, PartialEq)]
pub struct FileDiff {
    /// `None` for a new file.
    pub old: Option<Side>,
    /// `None` for a deleted file.
    pub new: Option<Side>,
    /// The file is renamed from its old path to its new one.
    pub is_rename: bool,
    /// The file is copied from its old path to its new one.
    pub is_copy: bool,
    /// The lines from `diff --git` to `+++`, or those of them that there are.
    pub header: String,
    /// Empty for a binary file, and where only the name or the mode changes.
    pub hunks: Vec<Hunk>,
    /// What git writes in place of hunks for a binary file: its encoded content, or a line that says that it differs.
    pub binary: Option<String>,
}

/// The file before the change, or after it.
#[derive(Clone, Debug, PartialEq)]
pub struct Side {
    /// The name without git's `a/` or `b/`.
    pub path: String,
    /// `None` where the patch does not say.
    pub mode: Option<u32>,
    /// The name as the patch has it. Only the base can tell whether its first directory is a prefix.
    pub(crate) name: String,
}

/// A run of changed lines, with the lines around them.
#[derive(Clone, Debug, PartialEq)]
pub struct Hunk {
    /// The lines of the old file that it covers, counted from 0.
    pub old: Range<usize>,
    /// The same in the new file.
    pub new: Range<usize>,
    /// What follows the second `@@`, usually the enclosing function's first line. It may be empty.
    pub heading: String,
    /// In the order of the patch.
    pub lines: Vec<Line>,
}

/// A line of a hunk.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    /// Which of the two files have it.
    pub kind: LineKind,
    /// With its line ending, which only a file's last line can lack.
    pub text: Vec<u8>,
}

/// Which of the two files have a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LineKind {
    /// Both.
    Context,
    /// The old one.
    Removed,
    /// The new one.
    Added,
}

impl FileDiff {
    /// The file's path after the change or, if it is deleted, before.
    pub fn path(&self) -> &str {
        self.new.as_ref().or(self.old.as_ref()).map_or("", |side| &side.path)
    }

    /// The text of every line of this kind, in order.
    pub fn lines(&self, kind: LineKind) -> impl Iterator<Item = &[u8]> {
        self.hunks.iter().flat_map(|hunk| &hunk.lines).filter(move |line| line.kind == kind).map(|line| &line.text[..])
    }
}

impl Hunk {
    /// Its first line in a patch, such as `@@ -3,7 +3,8 @@ def mean(values):`, with no line ending.
    pub fn header(&self) -> String {
        // An empty range is named by the line before it.
        let [old, new] = [&self.old, &self.new].map(|range| match range.len() {
            0 => format!("{},0", range.start),
            1 => range.end.to_string(),
            length => format!("{},{length}", range.start + 1),
        });
        format!("@@ -{old} +{new} @@{}{}", if self.heading.is_empty() { "" } else { " " }, self.heading)
    }

    /// The text of its lines, less those of one kind: the old text without `Added`, the new without `Removed`.
    pub fn lines_without(&self, kind: LineKind) -> Vec<&[u8]> {
        self.lines.iter().filter(|line| line.kind != kind).map(|line| &line.text[..]).collect()
    }
}

impl Display for FileDiff {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}{}", self.header, self.binary.as_deref().unwrap_or_default())?;
        self.hunks.iter().try_for_each(|hunk| hunk.fmt(out))
    }
}

impl Display for Hunk {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "{}", self.header())?;
        self.lines.iter().try_for_each(|line| line.fmt(out))
    }
}

impl Display for Line {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let sign = match self.kind {
            LineKind::Context => ' ',
            LineKind::Removed => '-',
            LineKind::Added => '+',
        };
        let ending = if self.text.ends_with(b"\n") { "" } else { "\n\\ No newline at end of file\n" };
        write!(out, "{sign}{}{ending}", self.text.to_str_lossy())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Blob, Change, changes, for_git, parse, render};

    #[test]
    fn a_diff_with_any_context_and_headings_reads_back_and_applies() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let mut blob = || {
                let lines =
                    (0..random.usize(..30)).map(|_| ["a\n", "b\n", "-- c\n", "\n", "@@ d\n", "e"][random.usize(..6)]);
                let bytes = lines.collect::<String>().into_bytes();
                (random.u8(..8) > 0).then_some(Blob { bytes, mode: Blob::FILE })
            };
            let change = [Change { path: "src/a b.sql".into(), before: blob(), after: blob() }];
            let mut files = FileDiff::of(&change[0], random.usize(1..40));
            files.iter_mut().flat_map(|file| &mut file.hunks).for_each(|hunk| hunk.heading = "def f():".into());
            let text: String = files.iter().map(FileDiff::to_string).collect();
            let read = parse(text.as_bytes()).unwrap();
            assert!(read.iter().map(|file| &file.hunks).eq(files.iter().map(|file| &file.hunks)), "{text}");
            let applied =
                changes(text.as_bytes(), |path| Ok(change[0].before.clone().filter(|_| path == change[0].path)));
            assert_eq!(render(&applied.unwrap()), render(&change));
            assert!(
                files.iter().all(|file| file.hunks.is_empty()) || for_git(text.as_bytes(), &change) == text,
                "{text}"
            );
        }
    }
}
