//! Takes a patch's text and the files of a base, and gives the changes that the patch makes to them.

use std::collections::BTreeMap;
use std::io;

use bstr::ByteSlice;
use diffy::binary::BinaryPatch;
use diffy::patch_set::PatchKind;

use crate::change::{Blob, Change, MAX_FILE_BYTES};
use crate::diff::{FileDiff, Hunk, Line, LineKind, Side};
use crate::error::PatchError;
use crate::parse::{parse, parse_section};
use crate::{names, render};

/// What `patch` does to the files that `base` returns, sorted by path.
///
/// Takes git's format and plain unified diffs, with or without `a/` and `b/`. A hunk may have moved, as for
/// `git apply`: all of its context must match.
pub fn changes(patch: &[u8], base: impl Fn(&str) -> io::Result<Option<Blob>>) -> Result<Vec<Change>, PatchError> {
    let mut tree = Tree { base: &base, changes: BTreeMap::new() };
    parse(patch)?.iter().try_for_each(|file| tree.apply(file))?;
    let written: Vec<String> =
        tree.changes.values().filter(|change| change.after.is_some()).map(|change| change.path.clone()).collect();
    for path in &written {
        for parent in names::parents(path) {
            match &tree.file(parent)?.after {
                Some(blob) if blob.is_link() => return Err(PatchError::UnsafePath(path.clone())),
                Some(_) => return Err(misfit(path, format!("{parent:?} is not a directory"))),
                None => {}
            }
        }
    }
    Ok(tree.changes.into_values().filter(|change| change.before != change.after).collect())
}

/// A patch that `git apply` takes, given one that made these `changes`. That is stricter than [`changes`], so unless
/// the text is exactly as git would have written it, it is written anew.
pub fn for_git(patch: &[u8], changes: &[Change]) -> String {
    let files = parse(patch).unwrap_or_default();
    let text: String = files.iter().map(FileDiff::to_string).collect();
    let is_exact = |file: &FileDiff| changes.iter().any(|change| change.path == file.path() && is_exact(file, change));
    let is_kept = text.as_bytes() == patch && !text.contains('\r') && files.len() == changes.len();
    if is_kept && files.iter().all(is_exact) { text } else { render::render(changes) }
}

/// Whether the headers are git's own for this change, and each hunk fits where it says that it does.
fn is_exact(file: &FileDiff, Change { path, before, after }: &Change) -> bool {
    let (before, after) = (before.as_ref(), after.as_ref());
    let is_hash = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let without_index = |rest: &'_ str| -> Option<usize> {
        let (line, _) = rest.strip_prefix("index ")?.split_once('\n')?;
        let (old, new) = line.trim_end_matches(" 100644").trim_end_matches(" 100755").split_once("..")?;
        (is_hash(old) && is_hash(new)).then_some("index \n".len() + line.len())
    };
    let rest = file.header.strip_prefix(&render::git_header(path, before, after));
    let rest = rest.map_or(&file.header[..], |rest| &rest[without_index(rest).unwrap_or(0)..]);
    let old: Vec<&[u8]> = before.iter().flat_map(|blob| blob.bytes.lines_with_terminator()).collect();
    // Git takes a hunk with no context after it to mean the end of the file.
    let fits = |hunk: &Hunk| {
        old.get(hunk.old.clone()) == Some(&hunk.lines_without(LineKind::Added))
            && (hunk.old.end == old.len() || hunk.lines.last().is_some_and(|line| line.kind == LineKind::Context))
    };
    rest.replace("\t\n", "\n") == render::name_lines(path, before, after).replace("\t\n", "\n")
        && file.hunks.iter().all(fits)
}

fn misfit(path: &str, reason: impl ToString) -> PatchError {
    PatchError::DoesNotApply { path: path.to_owned(), reason: reason.to_string() }
}

struct Tree<'a> {
    base: &'a dyn Fn(&str) -> io::Result<Option<Blob>>,
    changes: BTreeMap<String, Change>,
}

impl Tree<'_> {
    fn file(&mut self, path: &str) -> Result<&mut Change, PatchError> {
        if !names::is_patchable(path) {
            return Err(PatchError::UnsafePath(path.to_owned()));
        }
        let known = self.changes.contains_key(path);
        let before = if known { None } else { (self.base)(path).map_err(|error| misfit(path, error))? };
        let unchanged = || Change { path: path.to_owned(), after: before.clone(), before };
        Ok(self.changes.entry(path.to_owned()).or_insert_with(unchanged))
    }

    fn exists(&mut self, path: &str) -> bool {
        self.file(path).is_ok_and(|change| change.after.is_some())
    }

    /// The path that a patch means by one of its names, which may start with a directory that is not the repository's.
    fn locate(&mut self, sides: &[&Side], should_exist: bool) -> String {
        let names: Vec<String> = sides.iter().map(|side| side.name.clone()).collect();
        let stripped = |name: &String| {
            name.split_once('/').filter(|(first, _)| !matches!(*first, "" | "..")).map(|(_, rest)| rest.to_owned())
        };
        // Git writes `a/` and `b/`, or with mnemonic prefixes one other letter.
        let has_prefix = names.iter().all(|name| name.find('/') == Some(1));
        let (stripped, whole) = (names.iter().filter_map(stripped), names.iter().cloned());
        let mut candidates: Vec<String> =
            if has_prefix { stripped.chain(whole).collect() } else { whole.chain(stripped).collect() };
        // `diff -r` names a file once under each of two directories, which may be anywhere.
        let shared = match &names[..] {
            [new, old] if new != old => shared_ending(new, old),
            _ => None,
        };
        let found = candidates.iter().position(|path| should_exist && self.exists(path));
        shared.filter(|_| found.is_none()).unwrap_or_else(|| candidates.swap_remove(found.unwrap_or(0)))
    }

    fn apply(&mut self, file: &FileDiff) -> Result<(), PatchError> {
        let (source, target) = match (&file.old, &file.new) {
            (Some(old), Some(new)) if file.is_rename || file.is_copy => {
                (Some(old.path.clone()), Some(new.path.clone()))
            }
            (Some(old), Some(new)) => {
                let path = self.locate(&[new, old], true);
                let only_adds = matches!(&file.hunks[..], [hunk] if hunk.old.end == 0);
                ((!only_adds || self.exists(&path)).then(|| path.clone()), Some(path))
            }
            (old, new) => {
                (old.as_ref().map(|old| self.locate(&[old], true)), new.as_ref().map(|new| self.locate(&[new], false)))
            }
        };
        let path = source.as_ref().or(target.as_ref()).cloned().unwrap_or_default();
        let old = match &source {
            // The source of a copy is the file as it was, whatever else the patch does to it.
            Some(source) if file.is_copy => self.file(source)?.before.clone(),
            Some(source) => self.file(source)?.after.take(),
            None => Some(Blob { bytes: Vec::new(), mode: Blob::FILE }),
        };
        if file.old.iter().chain(&file.new).any(|side| side.mode == Some(Blob::SUBMODULE)) {
            return Err(misfit(&path, "it changes which commit a submodule is at"));
        }
        let old = old.ok_or_else(|| misfit(&path, "there is no such file"))?;
        let bytes = patched(&old.bytes, file).map_err(|reason| misfit(&path, reason))?;
        let Some(target) = target else {
            return if bytes.is_empty() { Ok(()) } else { Err(misfit(&path, "it holds more than the patch deletes")) };
        };
        let mode = file.new.as_ref().and_then(|new| new.mode).unwrap_or(old.mode);
        match self.file(&target)?.after.replace(Blob { bytes, mode }) {
            Some(_) => Err(misfit(&target, "it already exists")),
            None => Ok(()),
        }
    }
}

fn shared_ending(a: &str, b: &str) -> Option<String> {
    let shared = a.rsplit('/').zip(b.rsplit('/')).take_while(|(a, b)| a == b);
    shared.map(|(part, _)| part.to_owned()).reduce(|rest, part| format!("{part}/{rest}"))
}

fn patched(old: &[u8], file: &FileDiff) -> Result<Vec<u8>, String> {
    let is_deletion = file.new.is_none();
    if file.binary.is_none() {
        return if is_deletion && file.hunks.is_empty() { Ok(Vec::new()) } else { apply_hunks(old, &file.hunks) };
    }
    // Only the library's own form of a binary patch can decode it.
    match parse_section(file.to_string().as_bytes()).map_err(|error| error.to_string())?.patch() {
        PatchKind::Text(_) => Err("its binary content cannot be read".into()),
        PatchKind::Binary(BinaryPatch::Marker) if is_deletion => Ok(Vec::new()),
        PatchKind::Binary(BinaryPatch::Marker) => Err("its binary content is missing; use `git diff --binary`".into()),
        PatchKind::Binary(BinaryPatch::Full { forward, .. }) if forward.data.size > MAX_FILE_BYTES => {
            Err(format!("it is larger than {} MB", MAX_FILE_BYTES >> 20))
        }
        PatchKind::Binary(binary) => {
            let new = binary.apply(old).map_err(|error| error.to_string())?;
            let was_made_from_old = binary.apply_reverse(&new).map_or(true, |original| original == old);
            if was_made_from_old {
                Ok(new)
            } else {
                Err("it differs from the file that the patch was made from".into())
            }
        }
    }
}

fn apply_hunks(old: &[u8], hunks: &[Hunk]) -> Result<Vec<u8>, String> {
    let lines: Vec<&[u8]> = old.lines_with_terminator().collect();
    let (mut new, mut copied, mut drift) = (Vec::with_capacity(old.len()), 0, 0);
    for (number, hunk) in hunks.iter().enumerate() {
        let stated = hunk.old.start.min(lines.len());
        let expected = stated.saturating_add_signed(drift);
        let near = format!("near line {}", hunk.old.start.saturating_add(1));
        let fit = find(&lines, copied, expected, hunk, LineKind::Added);
        // Where the file has the hunk's result in its place, a fit further off is in some similar code.
        let done = fit
            .as_ref()
            .is_none_or(|fit| fit.at != expected)
            .then(|| find(&lines, copied, expected, hunk, LineKind::Removed))
            .flatten();
        let is_nearer = |done: &Fit| {
            fit.as_ref().is_none_or(|fit| {
                done.at.abs_diff(expected) < fit.at.abs_diff(expected) && done.at.abs_diff(fit.at) >= hunk.old.len()
            })
        };
        if done.is_some_and(|done| !hunk.new.is_empty() && is_nearer(&done)) {
            return Err(format!("hunk {} is already applied, {near}", number + 1));
        }
        let fit = fit.ok_or_else(|| format!("hunk {} does not match the file {near}", number + 1))?;
        drift = fit.at as isize - stated as isize;
        new.extend(lines[copied..fit.at].concat());
        copied = fit.at;
        let uses_crlf = lines.get(fit.at).is_some_and(|line| line.ends_with(b"\r\n"));
        for Line { kind, text } in &hunk.lines {
            if *kind != LineKind::Removed && new.last().is_some_and(|last| *last != b'\n') {
                new.push(b'\n');
            }
            match kind {
                LineKind::Context => new.extend_from_slice(lines[copied]),
                LineKind::Added if fit.is_loose && text.ends_with(b"\n") => {
                    new.extend([without_ending(text), if uses_crlf { b"\r\n" } else { b"\n" }].concat());
                }
                LineKind::Added => new.extend_from_slice(text),
                LineKind::Removed => {}
            }
            copied += usize::from(*kind != LineKind::Added);
        }
    }
    if copied < lines.len() && new.last().is_some_and(|last| *last != b'\n') {
        new.push(b'\n');
    }
    new.extend(lines[copied..].concat());
    Ok(new)
}

/// Where a hunk goes.
struct Fit {
    at: usize,
    /// Whether it fits only with line endings ignored.
    is_loose: bool,
}

/// Where the file has the hunk's lines, less those of one kind: at or after line `first`, and nearest to `expected`.
fn find(file: &[&[u8]], first: usize, expected: usize, hunk: &Hunk, without: LineKind) -> Option<Fit> {
    let wanted = hunk.lines_without(without);
    let last = file.len().checked_sub(wanted.len()).filter(|last| *last >= first)?;
    let has_context = |line: Option<&Line>| line.is_some_and(|line| line.kind == LineKind::Context);
    let centre = expected.clamp(first, last);
    // Git ties a hunk to the start of the file if it begins there, and to the end if no context follows it. One that
    // was written with less context than git needs can still go exactly where it says.
    let (has_leading, has_trailing) = (has_context(hunk.lines.first()), has_context(hunk.lines.last()));
    let at_end = (hunk.old.start > 0 && has_leading && !has_trailing).then_some(last);
    let reach = if hunk.old.start > 0 && has_trailing { last - first + 1 } else { 0 };
    let outwards = (0..reach).flat_map(|distance| [centre + distance, centre.wrapping_sub(distance)]);
    let places = at_end.into_iter().chain([expected]).chain(outwards);
    [false, true].into_iter().find_map(|is_loose| {
        let is_same = |(a, b): (&&[u8], &&[u8])| a == b || (is_loose && without_ending(a) == without_ending(b));
        let at =
            places.clone().find(|at| (first..=last).contains(at) && file[*at..].iter().zip(&wanted).all(is_same))?;
        Some(Fit { at, is_loose })
    })
}

fn without_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
