//! Takes an attempt's new files, and says which are scratch: backups, captured output and throwaway scripts.
//!
//! It takes positive evidence, and then also that nothing names the file. In doubt a file stays in the patch.

use bstr::ByteSlice;
use offshoot_patch::Change;

use crate::base::Base;
use crate::file_kind::{self, FileKind, is_among, words};
use crate::names;

const BACKUP_ENDINGS: &str = "bak backup orig original rej old save swp tmp copy";
const OUTPUT_WORDS: &str = "out output stdout stderr before after";

/// Whether the file's name, place and content say that it is scratch.
pub(super) fn looks_like_scratch(change: &Change, base: &Base, exists: impl Fn(&str) -> bool) -> bool {
    let Some(blob) =
        change.after.as_ref().filter(|it| change.before.is_none() && !it.bytes.is_empty() && !it.is_link())
    else {
        return false;
    };
    let path = change.path.as_str();
    let (directory, (stem, extension)) = (names::parent(path), file_kind::split(path));
    let is_with_tests = super::is_with_tests(path);
    let is_backup = || {
        let shorter =
            stem.rsplit_once(['_', '-', '.']).filter(|(_, ending)| is_among(ending, "bak backup orig original old"));
        let originals = [
            is_among(extension, BACKUP_ENDINGS).then(|| stem.to_owned()),
            (extension == "swp").then(|| stem.trim_start_matches('.').to_owned()),
            // `sed -i-e` takes the `-e` for a backup's ending.
            ["~", "-e"].iter().find_map(|it| names::file_name(path).strip_suffix(it)).map(str::to_owned),
            shorter.map(|(rest, _)| format!("{rest}.{extension}")).filter(|_| !is_with_tests),
        ];
        originals.into_iter().flatten().any(|name| exists(&names::join(directory, &name)))
            || is_among(extension, "bak rej") && !is_with_tests
    };
    let is_output = || {
        let is_named = is_among(extension, "log out err")
            || extension == "txt" && words(stem).next_back().is_some_and(|it| is_among(it, OUTPUT_WORDS));
        let is_usual_here =
            || base.tracked_in(directory).any(|other| file_kind::split(other).1 == extension && extension != "txt");
        // A rule that the attempt has lifted shows that it wants the file.
        is_named && !is_with_tests && !is_usual_here() && !base.ignores(path)
    };
    // A patch that the project keeps is for other code than its own, or has a directory of its own.
    let is_own_diff = || {
        let mut targets = blob.bytes.lines().filter_map(|line| line.strip_prefix(b"+++ b/")?.to_str().ok());
        directory.is_empty()
            && blob.bytes.starts_with(b"diff --git ")
            && targets.any(&exists)
            && !base.tracked_in("").any(|other| is_among(file_kind::split(other).1, "patch diff"))
    };
    let is_script = || {
        let word = |list| words(stem).any(|word| is_among(word.trim_end_matches(|it: char| it.is_ascii_digit()), list));
        let is_reproduction =
            word("repro reproduce reproduction reproducer") && (directory.is_empty() || runs_by_itself(&blob.bytes));
        let is_debugging = word("debug dbg scratch tmp temp") && directory.is_empty() && runs_by_itself(&blob.bytes);
        let is_check = word("verify check") && word("fix issue bug") && directory.is_empty();
        let is_test = word("test spec") && !directory.is_empty();
        FileKind::of(path).is_source() && !is_with_tests && !is_test && (is_reproduction || is_debugging || is_check)
    };
    is_backup() || is_output() || is_own_diff() || is_script()
}

/// Whether a source does something when it is run, unlike a module that only defines things.
fn runs_by_itself(source: &[u8]) -> bool {
    const STARTS: &[&str] =
        &["#!", "if ", "for ", "try", "with ", "assert ", "echo ", "puts ", "func main(", "fn main(", "int main("];
    let is_call = |line: &[u8]| {
        let name = line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"._".contains(byte)).count();
        name > 0 && line.get(name) == Some(&b'(')
    };
    let mut statements =
        source.lines().filter(|line| line.trim_ascii_start() == *line).flat_map(|it| it.split_str("; "));
    statements.any(|line| is_call(line) || STARTS.iter().any(|start| line.starts_with_str(start)))
        || source.contains_str("void main(")
}

/// Whether `text` refers to the file: by its whole name or, if it is source, by importing it.
pub(super) fn is_named_in(text: &[u8], path: &str) -> bool {
    let (name, stem) = (names::file_name(path), file_kind::split(path).0);
    let imports = |line: &[u8]| {
        super::has_word(line, stem)
            && ["import", "require", "from", "mod", "use", "include", "source"]
                .iter()
                .any(|it| super::has_word(line, it))
    };
    super::has_word(text, name)
        || FileKind::of(path).is_source() && text.contains_str(stem) && text.lines().any(imports)
}
