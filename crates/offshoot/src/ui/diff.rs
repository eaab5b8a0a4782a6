//! Takes a patch, and gives its lines in colour, an excerpt, or its size.

use std::io;

use offshoot_sandbox::patch::{self, FileDiff, LineKind};

use super::line::{ACCENT, BAD, BOLD, DIM, GOOD, Line, PLAIN};
use super::terminal::{self, Screen};

/// Without `details`, it leaves out hashes, repeated names and binary content. Text that is no patch stays plain.
fn paint(patch: &str, details: bool) -> Vec<Line> {
    match patch::parse(patch.as_bytes()) {
        Ok(files) => files.iter().flat_map(|file| paint_file(file, details)).collect(),
        Err(_) => patch.lines().map(|line| Line::of(PLAIN, line)).collect(),
    }
}

fn paint_file(file: &FileDiff, details: bool) -> Vec<Line> {
    let mut header = file.header.lines();
    let mut lines = Vec::from_iter(header.next().map(|line| Line::of(BOLD, line)));
    let is_detail = |line: &str| ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start));
    let binary = file.binary.iter().flat_map(|text| text.lines()).take(if details { usize::MAX } else { 1 });
    lines.extend(header.filter(|line| details || !is_detail(line)).chain(binary).map(|line| Line::of(DIM, line)));
    for hunk in &file.hunks {
        lines.push(Line::of(ACCENT, hunk.header()));
        for line in &hunk.lines {
            let text = line.to_string();
            let (text, no_newline) = text.split_once('\n').unwrap_or_default();
            lines.push(match line.kind {
                LineKind::Context => Line::of(PLAIN, text.strip_suffix('\r').unwrap_or(text)),
                LineKind::Added => Line::of(GOOD, text),
                LineKind::Removed => Line::of(BAD, text),
            });
            lines.extend(no_newline.lines().filter(|_| details).map(|line| Line::of(DIM, line)));
        }
    }
    lines
}

pub fn coloured(patch: &str) -> Vec<Line> {
    paint(patch, true)
}

/// To stdout: in colour for a person, and byte for byte for a program.
pub fn print(patch: &str) -> io::Result<()> {
    if Screen::of_stdout().is_some() { terminal::print_lines(&coloured(patch)) } else { terminal::print(patch) }
}

/// As much as fits in `room`. If that is not all, the last line names the command that shows the `rest`.
pub fn excerpt(patch: &str, room: Screen, rest: &str) -> Vec<Line> {
    let lines = paint(patch, false);
    let total = lines.len();
    let shown = if total <= room.rows { total } else { room.rows.saturating_sub(1) };
    let more = (shown < total).then(|| Line::of(DIM, format!("… {} more lines: {rest}", total - shown)));
    lines.into_iter().take(shown).map(|line| line.cut(room.columns)).chain(more).collect()
}

#[derive(Debug, Default, PartialEq)]
pub struct Size {
    pub files: usize,
    added: usize,
    removed: usize,
}

impl Size {
    pub fn of(patch: &str) -> Size {
        let files = patch::parse(patch.as_bytes()).unwrap_or_default();
        let count = |kind| files.iter().flat_map(|file| file.lines(kind)).count();
        Size { files: files.len(), added: count(LineKind::Added), removed: count(LineKind::Removed) }
    }

    /// "+3 -1"
    pub fn line(&self) -> Line {
        Line::of(GOOD, format!("+{}", self.added)).and(PLAIN, " ").and(BAD, format!("-{}", self.removed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_lines_that_look_like_headers_are_counted() {
        let plain = "--- a/q.sql\n+++ b/q.sql\n@@ -1,2 +1,2 @@\n--- old\n+++ new\n diff x\n\
                     --- a/b\n+++ b/b\n@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+b\n";
        assert_eq!(Size::of(plain), Size { files: 2, added: 2, removed: 2 });
        let git = "diff --git a/c b/c\nnew file mode 100644\nindex 0..1\nGIT binary patch\nliteral 2\nJc-+\n\nliteral 0\nHc-+\n\n\
                   diff --git a/d b/d\nindex 1..2 100644\n--- a/d\n+++ b/d\n@@ -0,0 +1 @@\n+x\n";
        assert_eq!(Size::of(git), Size { files: 2, added: 1, removed: 0 });
    }
}
