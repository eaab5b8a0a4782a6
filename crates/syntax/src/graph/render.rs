//! Results as plain text, for people and for models.

use std::fmt::{self, Display, Formatter};

use super::{Definition, Definitions, IndexSize, Outline, References, Role, SearchResults};

/// Lines of code shown for one lookup, shared among its results.
const BODY_LINES: usize = 200;
const MAX_MEMBERS: usize = 100;
const MAX_CHUNK_LINES: usize = 30;

impl Display for Definition {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self { path, start_line, end_line, kind, qualified_name, .. } = self;
        write!(out, "{path}:{start_line}-{end_line} {kind} {qualified_name}")
    }
}

impl Display for Definitions {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let share = BODY_LINES / self.definitions.len().max(1);
        for definition in &self.definitions {
            writeln!(out, "{definition}")?;
            let body = definition.body.as_deref().unwrap_or_default();
            // Of a long class, its start and a list of its members say more than its first methods.
            let members = if body.lines().count() > share { &definition.members[..] } else { &[] };
            let head = members.first().map_or(share, |first| first.start_line - definition.start_line);
            write_code(out, body, definition.start_line, head.min(share).max(1))?;
            let shown = members.len().min(MAX_MEMBERS).min(share);
            members[..shown].iter().try_for_each(|member| write_entry(out, member, 1))?;
            if shown < members.len() {
                writeln!(out, "  … {} more members", members.len() - shown)?;
            }
            writeln!(out)?;
        }
        if self.more {
            writeln!(out, "There are more. Qualify the name with its class or module, as in Owner.name.")?;
        } else if self.definitions.is_empty() {
            let advice = if self.near_misses.is_empty() { "Try a search by words." } else { "The nearest:" };
            writeln!(out, "No definition found. {advice}")?;
        }
        self.near_misses.iter().try_for_each(|definition| writeln!(out, "  {definition}"))
    }
}

impl Display for Outline {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "{}{}", self.path, if self.definitions.is_empty() { " defines nothing." } else { "" })?;
        self.definitions.iter().try_for_each(|definition| write_entry(out, definition, definition.depth + 1))
    }
}

impl Display for References {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for reference in &self.references {
            let (role, link) = match reference.role {
                Role::Subclass => ("subclass", " "),
                Role::Call => ("call", " in "),
                Role::Import => ("import", " in "),
                Role::Use => ("use", " in "),
            };
            let within = reference.within.as_ref().map(|name| format!("{link}{name}")).unwrap_or_default();
            writeln!(out, "{}:{} {role}{within}: {}", reference.path, reference.line, reference.text)?;
        }
        match (self.more, self.references.len()) {
            (true, shown) => writeln!(out, "These are the first {shown}; there are more."),
            (false, 0) => writeln!(out, "No references found."),
            _ => Ok(()),
        }
    }
}

impl Display for SearchResults {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for (rank, chunk) in self.chunks.iter().enumerate() {
            let name = chunk.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            writeln!(out, "{}:{}-{}{name}", chunk.path, chunk.start_line, chunk.end_line)?;
            // The best hit is most often the one that is wanted, and cutting it costs another lookup.
            let most = if rank == 0 { usize::MAX } else { MAX_CHUNK_LINES.min(BODY_LINES / self.chunks.len()) };
            write_code(out, &chunk.text, chunk.start_line, most)?;
            writeln!(out)?;
        }
        if self.chunks.is_empty() { writeln!(out, "Nothing matches those words.") } else { Ok(()) }
    }
}

impl Display for IndexSize {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "Indexed {} files: {} definitions and {} calls.", self.files, self.definitions, self.calls)
    }
}

fn write_entry(out: &mut Formatter, definition: &Definition, depth: usize) -> fmt::Result {
    let indent = "  ".repeat(depth.min(10));
    writeln!(out, "{indent}{}-{} {}", definition.start_line, definition.end_line, definition.signature)
}

fn write_code(out: &mut Formatter, code: &str, first_line: usize, max_lines: usize) -> fmt::Result {
    for (number, line) in (first_line..).zip(code.lines().take(max_lines)) {
        writeln!(out, "{number:6}\t{line}")?;
    }
    match code.lines().count().saturating_sub(max_lines) {
        0 => Ok(()),
        rest => writeln!(out, "  … {rest} more lines"),
    }
}
