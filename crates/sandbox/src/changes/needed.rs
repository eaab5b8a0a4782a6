//! Takes the new files that git ignores, and says which of them the fix needs.
//!
//! A rule such as `lib/`, meant for build output, also catches `shop/lib/maths.py`. Such a file is needed if code
//! refers to it or its neighbours are committed, and nothing suggests that a tool made it from another file.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::has_word;
use crate::base::Base;
use crate::file_kind::{self, FileKind, is_among};
use crate::{names, products, secrets};

/// Files that are imported by the name of their directory.
const PACKAGE_FILES: &str = "__init__ index mod";
const OUTPUT_DIRECTORIES: &str = "build dist out output target tmp temp cache .cache log logs coverage";
const OUTPUT_EXTENSIONS: &str = "log out tmp bak orig db sqlite sqlite3 pid lock cache pkl";
const COMPILED_EXTENSIONS: &str = "o a so dylib dll exe rlib rmeta pyc pyo class jar wasm node mo map d";

/// Whether a build made this ignored new file, by its path alone.
pub(super) fn is_built(path: &str) -> bool {
    let is_in_output = names::parents(path).any(|it| is_among(names::file_name(it), OUTPUT_DIRECTORIES));
    products::is_file(path)
        || is_among(file_kind::split(path).1, COMPILED_EXTENSIONS)
        || is_in_output && !FileKind::of(path).is_source()
}

/// Whether an ignored new file could be the attempt's own writing, by its path alone. A log can be a test's input.
pub(super) fn may_be_written(path: &str) -> bool {
    let is_output = is_among(file_kind::split(path).1, OUTPUT_EXTENSIONS) && !super::is_with_tests(path);
    !secrets::is_secret_name(path) && !is_built(path) && !is_output
}

/// Whether the project commits such files in this directory although it ignores them, as with translations.
pub(super) fn is_like_tracked_neighbours(path: &str, base: &Base) -> bool {
    let (directory, extension) = (names::parent(path), file_kind::split(path).1);
    let is_alike = |other: &str| file_kind::split(other).1 == extension && base.ignores(other);
    !directory.is_empty() && !extension.is_empty() && base.tracked_in(directory).any(is_alike)
}

/// The paths of the repository's sources by their stems, to tell what a file may have been copied or compiled from.
pub(super) type Stems = BTreeMap<String, Vec<String>>;

pub(super) fn stems<'a>(paths: impl Iterator<Item = &'a str>) -> Stems {
    let mut stems = Stems::new();
    paths.for_each(|path| stems.entry(stem(path).to_owned()).or_default().push(path.to_owned()));
    stems
}

/// `changed` are the files of the patch, and `tracked` those of the base.
pub(super) fn is_generated(path: &str, changed: &Stems, tracked: &Stems) -> bool {
    let is_source_of = |other: &String| {
        let (from, to) = (file_kind::split(other).1, file_kind::split(path).1);
        let is_compiled =
            from != to && is_among(from, "ts tsx jsx mts cts vue svelte coffee pyx scss less y l in j2 proto");
        let tail = other.rsplitn(3, '/').take(2).collect::<Vec<_>>();
        is_compiled || path.rsplit('/').take(tail.len()).eq(tail)
    };
    let is_copy_of = |other: &String| {
        !is_among(stem(path), PACKAGE_FILES)
            && file_kind::split(other).1 == file_kind::split(path).1
            && other.split('/').any(|it| it == "src")
    };
    changed.get(stem(path)).is_some_and(|others| others.iter().any(|it| is_source_of(it) || is_copy_of(it)))
        || tracked.get(stem(path)).is_some_and(|others| others.iter().any(is_source_of))
}

/// Whether `text`, which is in the file `user`, refers to the file at `path`.
pub(super) fn refers_to(text: &[u8], user: &str, path: &str) -> bool {
    let (directory, kind) = (names::parent(path), FileKind::of(path));
    if is_among(stem(path), PACKAGE_FILES) || path.ends_with(".go") {
        return names::under(directory).contains(&user.to_owned()) || has_word(text, names::file_name(directory));
    }
    // As in `migrations/*.sql` or `locales/{language}.json`.
    let is_pattern = |line: &[u8]| {
        let rest = line.split_once_str(&format!("{}/", names::file_name(directory))).unwrap_or_default().1;
        rest.first().is_some_and(|first| b"*{$%#".contains(first))
            && rest.contains_str(format!(".{}", file_kind::split(path).1))
    };
    if !directory.is_empty() && has_word(text, names::file_name(directory)) && text.lines().any(is_pattern) {
        return true;
    }
    match kind.is_source() {
        true => {
            has_word(text, stem(path))
                && (names::parent(user) == directory
                    || directory.is_empty()
                    || has_word(text, names::file_name(directory)))
        }
        false => has_word(text, names::file_name(path)),
    }
}

/// Whether the base imports this source already, as where the issue is that it is missing.
pub(super) fn is_imported_by_base(path: &str, base: &Base, tracked: &Stems) -> bool {
    let is_in_ignored_directory =
        base.ignore_rules().matches(names::parent(path), true) && !names::parent(path).is_empty();
    if !is_in_ignored_directory
        || !FileKind::of(path).is_source()
        || tracked.contains_key(stem(path))
        || is_among(stem(path), PACKAGE_FILES)
    {
        return false;
    }
    let mut users = base.tracked().filter(|user| file_kind::split(user).1 == file_kind::split(path).1);
    users.any(|user| {
        let text = base.read(user).ok().flatten().unwrap_or_default();
        text.contains_str(stem(path))
            && text.lines().any(|line| has_word(line, stem(path)) && refers_to(line, user, path))
    })
}

fn stem(path: &str) -> &str {
    let name = names::file_name(path);
    name.split('.').find(|part| !part.is_empty()).unwrap_or(name)
}
