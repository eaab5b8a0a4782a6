//! Merges code from a reply into a file.
//!
//! Small models drop the definitions that they did not change, and append examples of use. So the unit is the
//! definition: a reply replaces a whole file or class only if it evidently is all of it.

use std::ops::Range;

use offshoot_syntax::Kind;

use super::outline::{Code, Item};
use offshoot_syntax::words::has_word;

/// How alike two texts must be, from 0 to 1, for one to be taken as a rewrite of the other.
const REWRITE_LIKENESS: f64 = 0.6;

const IMPORT_KEYWORDS: [&str; 6] = ["import ", "from ", "use ", "using ", "#include", "require "];

/// The lines of `file` with `new` merged in, or `None` if `new` is not a version of anything in it.
/// `shown` are the lines that the model saw.
pub fn splice(file: &Code, new: &Code, shown: &[Range<usize>]) -> Option<Vec<String>> {
    let mut merge = Merge { file, new, shown, edits: Vec::new() };
    let (all_old, all_new) = (0..file.lines.len(), 0..new.lines.len());
    if !new.items.is_empty() && merge.is_whole((&all_old, &file.items), (&all_new, &new.items)) {
        merge.replace_file();
    } else if merge.merge_items(&new.items, &file.all_items().collect::<Vec<_>>()) {
        merge.add_imports();
    } else {
        merge.replace_excerpt()?;
    }
    Some(merge.finish())
}

struct Merge<'a> {
    file: &'a Code,
    new: &'a Code,
    shown: &'a [Range<usize>],
    /// Lines of the file that do not overlap, each with what replaces them.
    edits: Vec<(Range<usize>, Vec<String>)>,
}

type Scope<'a> = (&'a Range<usize>, &'a [Item]);

impl Merge<'_> {
    /// Whether the new scope has every definition of the old one, and much the same text between them.
    fn is_whole(&self, (old_lines, old): Scope, (new_lines, new): Scope) -> bool {
        let names = |items: &[Item]| items.iter().flat_map(Item::family).map(|item| item.name.clone()).collect();
        let (old_names, new_names): (Vec<_>, Vec<_>) = (names(old), names(new));
        let count = |names: &[String], name| names.iter().filter(|each| *each == name).count();
        self.shown.iter().any(|shown| shown.start <= old_lines.start && old_lines.end <= shown.end)
            && old_names.iter().all(|name| count(&new_names, name) >= count(&old_names, name))
            && likeness(&self.file.text_around(old_lines, old), &self.new.text_around(new_lines, new))
                >= REWRITE_LIKENESS
    }

    fn replace_file(&mut self) {
        let (file, new) = (self.file, self.new);
        let old_end = file.items.last().map_or(0, |last| last.lines.end);
        let known = |item: &&Item| file.items.iter().any(|old| old.name == item.name);
        let used = |item: &&Item| new.items.iter().filter(known).any(|user| self.needs(user, item));
        let last_wanted = new.items.iter().rfind(|item| known(item) || used(item));
        // After the last definition a reply often goes on to show the function in use.
        let edit = match last_wanted {
            Some(last) if file.lines[old_end..].iter().all(|line| line.trim().is_empty()) => (old_end, last.lines.end),
            _ => (file.lines.len(), new.lines.len()),
        };
        self.edits.push((0..edit.0, new.lines[..edit.1].to_vec()));
    }

    /// Replaces the counterparts of `items` and adds the helpers that they use. False if none has a counterpart.
    fn merge_items(&mut self, items: &[Item], candidates: &[&Item]) -> bool {
        let mut matched = Vec::new();
        let mut unmatched = Vec::new();
        for item in items {
            match self.counterpart(item, candidates) {
                Some(old) if self.merge_item(item, old) => matched.push((item, old)),
                Some(_) => {}
                None => unmatched.push(item),
            }
        }
        let Some(&(_, first_old)) = matched.first() else { return false };
        let mut users: Vec<_> = matched.iter().map(|(item, _)| *item).collect();
        while let Some(index) = unmatched.iter().position(|item| users.iter().any(|user| self.needs(user, item))) {
            users.push(unmatched.remove(index));
        }
        let mut helpers = users.split_off(matched.len());
        helpers.sort_by_key(|helper| helper.lines.start);
        helpers.iter().for_each(|helper| self.insert_before(first_old, helper));
        true
    }

    fn merge_item(&mut self, item: &Item, old: &Item) -> bool {
        let is_whole =
            old.members.is_empty() || self.is_whole((&old.lines, &old.members), (&item.lines, &item.members));
        if !is_whole {
            return self.merge_items(&item.members, &old.members.iter().collect::<Vec<_>>());
        }
        let is_decorated = |code: &Code, item: &Item| code.lines[item.lines.start].trim_start().starts_with(['@', '[']);
        let keeps_decorators = is_decorated(self.file, old) && !is_decorated(self.new, item);
        let start = if keeps_decorators { old.name_line } else { old.lines.start };
        self.edits.push((start..old.lines.end, self.reindented(item, old)));
        true
    }

    /// Among overloads and namesakes: one that was shown, then the most alike.
    fn counterpart<'a>(&self, item: &Item, candidates: &[&'a Item]) -> Option<&'a Item> {
        let text = self.new.text(&item.lines);
        let suffix = format!(".{}", item.qualified_name);
        let rank = |old: &Item| {
            (self.shown.iter().any(|shown| overlap(shown, &old.lines)), likeness(&text, &self.file.text(&old.lines)))
        };
        candidates
            .iter()
            .filter(|old| old.qualified_name == item.qualified_name || old.qualified_name.ends_with(&suffix))
            .filter(|old| old.kind == item.kind || !(old.is_container() || item.is_container()))
            .filter(|old| !self.edits.iter().any(|(lines, _)| overlap(lines, &old.lines)))
            .map(|&old| (rank(old), old))
            .max_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))
            .map(|(_, old)| old)
    }

    /// A variable below its supposed user is the start of an example, which happens to share a name with a parameter.
    fn needs(&self, user: &Item, helper: &Item) -> bool {
        (helper.kind != Kind::Variable || helper.lines.start < user.lines.start)
            && has_word(&self.new.text(&user.lines), &helper.name)
    }

    fn insert_before(&mut self, old: &Item, helper: &Item) {
        let outermost = self.file.items.iter().find(|outer| outer.lines.contains(&old.lines.start));
        let is_global = helper.kind == Kind::Variable && helper.qualified_name == helper.name;
        let anchor = outermost.filter(|_| is_global).unwrap_or(old);
        let mut lines = self.reindented(helper, anchor);
        lines.push(String::new());
        let at = self.file.start_of_comments(anchor.lines.start);
        self.edits.push((at..at, lines));
    }

    fn reindented(&self, item: &Item, like: &Item) -> Vec<String> {
        let (from, to) = (self.new.indent(item.lines.start), self.file.indent(like.lines.start));
        let shift = |line: &String| match line.strip_prefix(from) {
            Some(rest) if !rest.is_empty() => format!("{to}{rest}"),
            _ => line.clone(),
        };
        self.new.lines[item.lines.clone()].iter().map(shift).collect()
    }

    fn add_imports(&mut self) {
        let is_import = |line: &String| IMPORT_KEYWORDS.iter().any(|keyword| line.starts_with(keyword));
        let is_one_line = |line: &String| !line.trim_end().ends_with(['(', '{', ',', '\\']);
        let header_end = |code: &Code| code.items.first().map_or(0, |item| code.start_of_comments(item.lines.start));
        let header = &self.file.lines[..header_end(self.file)];
        // Go lists imports in a group, without the keyword.
        let is_new = |line: &String| {
            let forms = [line.trim(), line.trim().trim_start_matches("import ")];
            !self.file.lines.iter().any(|old| forms.contains(&old.trim()))
        };
        let offered = self.new.lines[..header_end(self.new)].iter();
        let mut added: Vec<_> = offered.filter(|l| is_import(l) && is_one_line(l) && is_new(l)).cloned().collect();
        let at = match header.iter().rposition(is_import) {
            _ if added.is_empty() => return,
            Some(last) => last + usize::from(is_one_line(&header[last])),
            None => {
                added.push(String::new());
                header.len()
            }
        };
        self.edits.insert(0, (at..at, added));
    }

    /// For what has no definitions to go by: configuration, scripts, and languages that the graph does not read.
    fn replace_excerpt(&mut self) -> Option<()> {
        let text = self.new.lines.join("\n");
        // A definition that the reply renamed or left out would be lost.
        let is_kept = |old: &Item| self.new.all_items().any(|item| item.name == old.name);
        let loses_code =
            |lines: &Range<usize>| self.file.all_items().any(|old| lines.contains(&old.name_line) && !is_kept(old));
        let within_file = self.shown.iter().filter(|lines| lines.end <= self.file.lines.len() && !loses_code(lines));
        let scored = within_file.map(|lines| (likeness(&text, &self.file.text(lines)), lines));
        let (_, lines) = scored.filter(|(score, _)| *score >= REWRITE_LIKENESS).max_by(|a, b| a.0.total_cmp(&b.0))?;
        self.edits.push((lines.clone(), self.new.lines.clone()));
        Some(())
    }

    fn finish(mut self) -> Vec<String> {
        self.edits.sort_by_key(|(lines, _)| (lines.start, lines.end));
        let mut merged = Vec::new();
        let mut copied = 0;
        for (lines, replacement) in self.edits {
            merged.extend_from_slice(&self.file.lines[copied..lines.start.max(copied)]);
            merged.extend(replacement);
            copied = copied.max(lines.end);
        }
        merged.extend_from_slice(&self.file.lines[copied..]);
        merged
    }
}

pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

/// The share of character pairs in common, whitespace aside.
fn likeness(a: &str, b: &str) -> f64 {
    strsim::sorensen_dice(a, b)
}
