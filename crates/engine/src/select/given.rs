//! Taking in patches that were made elsewhere.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bstr::ByteSlice;
use diffy::patch_set::{FileOperation, FilePatch, ParseOptions, PatchSet};
use diffy::{Hunk, Line};
use offshoot_sandbox::{Change, patch};
use rayon::prelude::*;
use regex::Regex;

use crate::candidate::{GivenPatch, file_edit};
use crate::evidence::pattern;
use crate::tree::Event;
use crate::{Result, Run, text};

static INDEX: LazyLock<Regex> = LazyLock::new(|| pattern(r"^index [0-9a-f]+\.\.[0-9a-f]+( 100644| 100755)?\n"));
static HUNK: LazyLock<Regex> = LazyLock::new(|| pattern(r"^@@ -[0-9]+(,[0-9]+)? \+[0-9]+(,[0-9]+)? @@"));

/// A patch as it was found.
#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub label: String,
    pub bytes: Vec<u8>,
    /// Tests that its source reports it to break.
    pub regressions: Vec<String>,
}

/// Makes these the candidates of a new run. One that does not apply is kept, with the reason.
pub fn submit(run: &Run, submissions: &[Submission]) -> Result<()> {
    let read: Vec<_> = submissions.par_iter().map(|submission| read(run, submission)).collect::<Result<_>>()?;
    let originals: BTreeMap<_, _> = read.iter().flat_map(|(_, changes)| changes).map(|it| (&it.path, it)).collect();
    run.keep_originals(originals.into_values())?;
    run.record(Event::Given(read.into_iter().map(|(given, _)| given).collect()))
}

fn read(run: &Run, submission: &Submission) -> Result<(GivenPatch, Vec<Change>)> {
    let Submission { label, bytes, regressions } = submission;
    let mut given = GivenPatch { label: label.clone(), regressions: regressions.clone(), ..GivenPatch::default() };
    let text = text::decode(bytes);
    if text.trim().is_empty() {
        return Ok((given, Vec::new()));
    }
    let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    let changes = match run.workspace.changes_of(if is_utf16 { text.as_bytes() } else { bytes }) {
        Ok(changes) if changes.is_empty() => Err("changes nothing".to_owned()),
        Ok(changes) => Ok(changes),
        Err(error) => Err(error.to_string()),
    };
    given.patch = match &changes {
        Ok(changes) => for_git(bytes, changes),
        Err(_) => text.into_owned(),
    };
    given.fault = changes.as_ref().err().cloned();
    Ok((given, changes.unwrap_or_default()))
}

/// The winner is printed for `git apply`, which is stricter than we are, so a patch that it might refuse is written anew.
fn for_git(bytes: &[u8], changes: &[Change]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\r') && is_as_git_wrote_it(text, changes) => text.to_owned(),
        _ => patch::render(changes),
    }
}

/// Whether the text holds nothing but one part for each change, in git's own words, with hunks that fit exactly.
fn is_as_git_wrote_it(text: &str, changes: &[Change]) -> bool {
    let mut lines = text.split_inclusive('\n').filter(|line| !line.starts_with("\\ No newline")).peekable();
    let mut is_exact = |file: &FilePatch<str>| {
        let (FileOperation::Create(name) | FileOperation::Delete(name) | FileOperation::Modify { modified: name, .. }) =
            file.operation()
        else {
            return None;
        };
        let change = changes.iter().find(|change| name.get(2..) == Some(&change.path))?;
        let Change { path, before, after } = change;
        if lines.next_if_eq(&&*format!("diff --git a/{path} b/{path}\n")).is_some() {
            let mode = match (before, after) {
                (None, Some(new)) => Some(format!("new file mode {:o}\n", new.mode)),
                (Some(old), None) => Some(format!("deleted file mode {:o}\n", old.mode)),
                _ => None,
            };
            mode.is_none_or(|mode| lines.next() == Some(&mode)).then_some(())?;
            lines.next_if(|line| INDEX.is_match(line));
        }
        for (mark, side, blob) in [("---", "a", before), ("+++", "b", after)] {
            let name = if blob.is_some() { format!("{side}/{path}") } else { "/dev/null".into() };
            lines.next().filter(|line| line.trim_end_matches(['\t', '\n']) == format!("{mark} {name}"))?;
        }
        let old: Vec<_> = file_edit(change).before.unwrap_or_default().lines_with_terminator().collect();
        let is_sound = |hunk: &Hunk<str>| {
            lines.next().is_some_and(|line| HUNK.is_match(line))
                && lines.by_ref().take(hunk.lines().len()).all(|line| line.ends_with('\n'))
                && fits_exactly(hunk, &old)
        };
        file.patch().as_text()?.hunks().iter().all(is_sound).then_some(())
    };
    let files: Vec<_> = PatchSet::parse(text, ParseOptions::unidiff()).map_while(Result::ok).collect();
    files.len() == changes.len() && files.iter().all(|file| is_exact(file).is_some()) && lines.next().is_none()
}

/// Git takes a hunk with no context after it to mean the end of the file.
fn fits_exactly(hunk: &Hunk<str>, file: &[&[u8]]) -> bool {
    let old = hunk.lines().iter().filter_map(|line| match line {
        Line::Context(text) | Line::Delete(text) => Some(text.as_bytes()),
        Line::Insert(_) => None,
    });
    let (old, start): (Vec<_>, _) = (old.collect(), hunk.old_range().start().saturating_sub(1));
    let rest = file.get(start..).unwrap_or_default();
    if matches!(hunk.lines().last(), Some(Line::Context(_))) { rest.starts_with(&old) } else { rest == old }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use offshoot_sandbox::Blob;

    use super::*;
    use crate::select::tests::{BASE, candidate, change, edit};

    #[test]
    fn whatever_is_read_from_a_mangled_patch_is_what_git_makes_of_the_printed_one() {
        let changes = vec![edit(&[("def mean", "def average"), ("min(", "least(")]), change("a b.py", None, "1\n")];
        let sound = candidate(changes).patch.unwrap();
        let base = |path: &str| Ok((path == "lib/stats.py").then(|| Blob { bytes: BASE.into(), mode: Blob::FILE }));
        assert_eq!(for_git(sound.as_bytes(), &patch::changes(sound.as_bytes(), base).unwrap()), sound);
        let (mut random, mut read, mut faults) = (fastrand::Rng::with_seed(9), 0, String::new());
        for _ in 0..600 {
            let mut lines: Vec<String> = sound.split_inclusive('\n').map(String::from).collect();
            for _ in 0..random.usize(1..3) {
                let at = random.usize(..lines.len());
                match random.u8(..6) {
                    0 => drop(lines.remove(at)),
                    1 => lines.insert(at, "\n".into()),
                    2 => lines.insert(at, lines[random.usize(..lines.len())].clone()),
                    3 => lines[at] = lines[at].trim().to_owned() + "\n",
                    4 => lines[at] = lines[at].replace('\n', "\r\n"),
                    _ => {
                        let column = random.usize(..lines[at].len());
                        lines[at].insert(column, random.choice(['x', '1', ' ', '/']).unwrap());
                    }
                }
            }
            let mangled = lines.concat();
            let changes = patch::changes(mangled.as_bytes(), base).unwrap_or_default();
            if changes.is_empty() {
                continue;
            }
            let directory = tempfile::tempdir().unwrap();
            let inside = |path: &str| directory.path().join(path);
            std::fs::create_dir(inside("lib")).unwrap();
            std::fs::write(inside("lib/stats.py"), BASE).unwrap();
            std::fs::write(inside("printed"), for_git(mangled.as_bytes(), &changes)).unwrap();
            let git = Command::new("git").args(["apply", "printed"]).current_dir(&directory).output().unwrap();
            let is_made =
                |change: &Change| std::fs::read(inside(&change.path)).ok().as_deref() == file_edit(change).after;
            if !changes.iter().all(is_made) {
                faults += &format!("{}{mangled}\n", git.stderr.as_bstr());
            }
            read += 1;
        }
        assert!(read > 50 && faults.is_empty(), "{read} were read\n{faults}");
    }
}
