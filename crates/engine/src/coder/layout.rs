//! Takes the base's directory, and gives a list of its files that is short enough for the opening prompt.

use std::collections::BTreeMap;
use std::path::Path;

use offshoot_history::text::some_of;

const MOST_ENTRIES: usize = 150;
const DEEPEST: usize = 6;

/// A line for each directory, as many levels deep as fit. What git ignores and what hidden directories hold is left out.
pub fn describe(base: &Path) -> Vec<String> {
    let levels = (2..=DEEPEST).map(|depth| entries(base, depth).take(MOST_ENTRIES + 1).collect::<Vec<_>>());
    let deepest = levels.take_while(|entries| entries.len() <= MOST_ENTRIES).last();
    let mut directories = BTreeMap::<_, Vec<_>>::new();
    for (directory, name) in deepest.unwrap_or_else(|| entries(base, 1).collect()) {
        directories.entry(directory).or_default().push(name);
    }
    directories
        .into_iter()
        .map(|(directory, names)| format!("{directory}: {}", some_of(&names, MOST_ENTRIES)))
        .collect()
}

/// Each entry's directory and name.
fn entries(base: &Path, depth: usize) -> impl Iterator<Item = (String, String)> {
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let mut walk = ignore::WalkBuilder::new(base);
    walk.hidden(false).parents(false).require_git(false).git_global(false).max_depth(Some(depth));
    walk.filter_entry(move |entry| {
        entry.file_name() != ".git" && (entry.depth() < 2 || !entry.path().parent().is_some_and(is_hidden))
    });
    walk.sort_by_file_name(Ord::cmp).build().flatten().filter_map(move |entry| {
        let directory = entry.path().strip_prefix(base).ok()?.parent()?;
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        // A name may hold a line break, which would let it pass for part of the prompt.
        let name = format!("{}{slash}", entry.file_name().to_string_lossy()).replace(char::is_control, "?");
        Some((format!("./{}", directory.display()).replace(char::is_control, "?"), name))
    })
}
