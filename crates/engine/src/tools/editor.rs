//! Viewing and editing files, always through the sandbox.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use bstr::ByteSlice;
use encoding_rs::{Encoding, UTF_8};
use offshoot_history::{Splice, Step, Undo, UndoChange, text, tool_calls};
use offshoot_model::ToolSpec;
use offshoot_sandbox::Output;
use offshoot_syntax::{FileEdit, judge_edits};
use serde::Deserialize;
use serde_json::json;
use text::{clip, decode};

use super::splice::{self, line_at};
use super::{Fault, LONGEST_RESULT, ToolReply, Toolbox};
use crate::error::Result;

pub const NAME: &str = tool_calls::EDITOR;
const LINES_AROUND_AN_EDIT: usize = 4;
const LONGEST_LINE: usize = 2000;
const BROKEN: &str = "[the edit was made, and seems to have broken the file's syntax]";
const IGNORED: &str = "[git ignores this file, so the change will not be in the patch]";
const OUTSIDE: &str = "[this file is outside the repository, so the change will not be in the patch]";

pub fn spec() -> ToolSpec {
    ToolSpec {
        name: NAME.into(),
        description: "View and edit files. `view` shows a file with line numbers, or lists a directory. `create` \
            writes `file_text`. `str_replace` replaces `old_str`, which must occur exactly once, with `new_str`. \
            `insert` adds `new_str` after line `insert_line` (0 is the top). `undo_edit` takes back this tool's last \
            edit of the file."
            .into(),
        parameters: json!({
            "type": "object",
            "properties": {
                "command": { "type": "string", "enum": ["view", "create", "str_replace", "insert", "undo_edit"] },
                "path": { "type": "string", "description": "Absolute, or relative to the repository root." },
                "file_text": { "type": "string" },
                "old_str": { "type": "string" },
                "new_str": { "type": "string" },
                "insert_line": { "type": "integer" },
                "view_range": {
                    "type": "array",
                    "items": { "type": "integer" },
                    "description": "First and last line, from 1; -1 is the end.",
                },
            },
            "required": ["command", "path"],
        }),
    }
}

#[derive(Deserialize)]
pub struct Arguments {
    command: Command,
    path: String,
    file_text: Option<String>,
    #[serde(alias = "old_string")]
    old_str: Option<String>,
    #[serde(alias = "insert_text", alias = "new_string")]
    new_str: Option<String>,
    #[serde(default, deserialize_with = "super::lenient")]
    insert_line: Option<usize>,
    #[serde(default, deserialize_with = "super::lenient")]
    view_range: Option<[i64; 2]>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Command {
    View,
    Create,
    StrReplace,
    Insert,
    UndoEdit,
}

pub(super) fn call(toolbox: &mut Toolbox, arguments: Arguments, step: &mut Step) -> ToolReply {
    let Arguments { command, path, file_text, old_str, new_str, insert_line, view_range } = arguments;
    // `~/x` would make a directory of that name in the repository.
    if path.starts_with("~/") || path.contains('\0') {
        return Err(Fault::Malformed(
            "`path` must be absolute, or relative to the repository root, with no `~`.".into(),
        ));
    }
    let content = toolbox.sandbox.read(Path::new(&path))?;
    toolbox.explore(&path, step);
    let mut file = File { toolbox, step, path: &path, broke_syntax: false };
    let is_edit = !matches!(command, Command::View | Command::UndoEdit);
    let is_ascii = [&file_text, &old_str, &new_str].into_iter().flatten().all(|text| text.is_ascii());
    let outcome = match (command, content) {
        (Command::View, Err(error)) if error.kind() == ErrorKind::IsADirectory => file.list(),
        (Command::Create, Err(error)) if error.kind() == ErrorKind::NotFound => {
            let text = required(file_text, "file_text")?;
            file.save(text.as_bytes(), None)?;
            file.check_syntax(None, text.as_bytes());
            Ok(format!("Created {path}."))
        }
        (_, Err(error)) => Err(failure("read", &path, &error)),
        (Command::View, Ok(content)) if is_utf16(&content) => view(decode(&content).as_bytes(), view_range),
        (Command::View, Ok(content)) => view(&content, view_range),
        (_, Ok(content)) if is_edit && is_utf16(&content) => {
            Err(Fault::Failed(format!("{path} is UTF-16, which this tool cannot write. Edit it with `bash`.")))
        }
        // The edit would mix two encodings, or write back the marks that `view` shows for unknown bytes.
        (_, Ok(content)) if is_edit && !is_ascii && !content.is_utf8() => {
            Err(Fault::Failed(format!("{path} is not UTF-8. Keep this edit to ASCII, or make it with `bash`.")))
        }
        (Command::Create, Ok(content)) => {
            file.edit(&content, &splice::overwrite(&content, &required(file_text, "file_text")?))?;
            Ok(format!("Overwrote {path}."))
        }
        (Command::StrReplace, Ok(content)) => {
            // No `new_str` means a deletion, unless the new text was only put in the wrong argument.
            let new_str =
                required(new_str.or(file_text.is_none_or(|text| text.is_empty()).then(String::new)), "new_str")?;
            let splice = splice::replace(&content, &required(old_str, "old_str")?, &new_str);
            file.edit(&content, &splice.map_err(Fault::Failed)?)
        }
        (Command::Insert, Ok(content)) => {
            let splice =
                splice::insert(&content, required(insert_line, "insert_line")?, &required(new_str, "new_str")?);
            file.edit(&content, &splice.map_err(Fault::Failed)?)
        }
        (Command::UndoEdit, Ok(content)) => file.undo(&content),
    };
    let warnings = [file.broke_syntax.then_some(BROKEN), is_edit.then(|| file.caveat()).flatten()];
    Ok(warnings.into_iter().flatten().fold(outcome?, |done, warning| format!("{}\n{warning}", done.trim_end())))
}

struct File<'a, 'r> {
    toolbox: &'a mut Toolbox<'r>,
    step: &'a mut Step,
    path: &'a str,
    broke_syntax: bool,
}

impl File<'_, '_> {
    fn edit(&mut self, content: &[u8], splice: &Splice) -> ToolReply {
        let edited = splice.apply(content);
        let inverse = splice.inverse(content);
        let first = line_at(&edited, inverse.range.start).saturating_sub(LINES_AROUND_AN_EDIT).max(1);
        let last = line_at(&edited, inverse.range.end) + LINES_AROUND_AN_EDIT;
        self.save(&edited, Some(inverse))?;
        self.check_syntax(Some(content), &edited);
        // The model has just written the middle of a long edit, and needs to see only how its ends fit.
        let edge = 2 * LINES_AROUND_AN_EDIT;
        let shown = match last - first > 3 * edge {
            true => [(first, first + edge), (last - edge, last)].map(|(a, b)| numbered(&edited, a, b)).join("…\n"),
            false => numbered(&edited, first, last),
        };
        Ok(format!("Edited {}:\n{shown}", self.path))
    }

    fn check_syntax(&mut self, before: Option<&[u8]>, after: &[u8]) {
        let edit = FileEdit { path: self.path, before, after: Some(after) };
        self.broke_syntax = judge_edits(&[edit]).iter().any(|effect| effect.breaks_syntax);
    }

    fn save(&mut self, content: &[u8], inverse: Option<Splice>) -> Result<(), Fault> {
        self.write(content)?;
        let undo = Undo { path: self.identity(), applies_to: blake3::hash(content).to_string(), splice: inverse };
        self.toolbox.undo.record(UndoChange::Edited(undo), self.step);
        Ok(())
    }

    fn undo(&mut self, content: &[u8]) -> ToolReply {
        let path = self.identity();
        let Some(undo) = self.toolbox.undo.latest(&path).cloned() else {
            return Err(Fault::Failed(format!("This tool has no edit of {} to undo.", self.path)));
        };
        if undo.applies_to != blake3::hash(content).to_string() {
            return Err(Fault::Failed(format!("{} has changed since this tool's last edit. Edit it back.", self.path)));
        }
        match undo.splice {
            Some(splice) => self.write(&splice.apply(content))?,
            None => drop(self.run_on_path("rm", "")?),
        }
        self.toolbox.undo.record(UndoChange::Undone { path }, self.step);
        Ok(format!("Took back the last edit of {}.", self.path))
    }

    fn list(&mut self) -> ToolReply {
        let output = self.run_on_path("cd", "&& find . -maxdepth 2 -name '.?*' -prune -o -print | sort")?;
        Ok(format!("{}, two levels deep, less hidden files:\n{}", self.path, output.text.to_str_lossy()))
    }

    fn write(&mut self, content: &[u8]) -> Result<(), Fault> {
        self.toolbox.sandbox.write(Path::new(self.path), content)?.map_err(|error| failure("write", self.path, &error))
    }

    fn run_on_path(&mut self, program: &str, rest: &str) -> Result<Output, Fault> {
        let path = self.identity();
        let quoted = shlex::try_quote(&path).map_err(|error| Fault::Malformed(format!("Bad path: {error}.")))?;
        Ok(self.toolbox.sandbox.run(&format!("{program} {quoted} {rest}"), Duration::from_secs(30))?)
    }

    /// Models do "fix" an installed dependency, a generated file or a guessed `/repo`, and then see their tests pass.
    fn caveat(&self) -> Option<&'static str> {
        let absolute = self.toolbox.absolute(self.path);
        match absolute.strip_prefix(self.toolbox.services.workspace.root()) {
            Ok(path) => self.toolbox.sandbox.ignores(path).then_some(IGNORED),
            Err(_) => (!absolute.starts_with("/tmp")).then_some(OUTSIDE),
        }
    }

    fn identity(&self) -> String {
        self.toolbox.absolute(self.path).to_string_lossy().into_owned()
    }
}

fn is_utf16(content: &[u8]) -> bool {
    Encoding::for_bom(content).is_some_and(|(encoding, _)| encoding != UTF_8)
}

fn view(content: &[u8], range: Option<[i64; 2]>) -> ToolReply {
    if content.contains(&0) {
        return Err(Fault::Failed(format!("This is a binary file of {} bytes.", content.len())));
    }
    let lines = content.lines().count();
    if lines == 0 {
        return Ok("[empty file]".into());
    }
    let [first, last] = range.unwrap_or([1, -1]);
    let (first, last) = (usize::try_from(first).unwrap_or(0).max(1), usize::try_from(last).unwrap_or(lines));
    if first > last.min(lines) {
        return Err(Fault::Failed(format!("`view_range` holds no line. The file has {lines}.")));
    }
    Ok(numbered(content, first, last))
}

fn numbered(content: &[u8], first: usize, last: usize) -> String {
    let mut shown = String::new();
    for (number, line) in (1..=last).zip(content.lines()).skip(first - 1) {
        if shown.len() > LONGEST_RESULT {
            let lines = content.lines().count();
            return shown + &format!("[cut before line {number} of {lines}; `view_range` shows the rest]");
        }
        shown += &format!("{number:6}\t{}\n", clip(&line.to_str_lossy(), LONGEST_LINE));
    }
    shown
}

fn required<T>(value: Option<T>, name: &str) -> Result<T, Fault> {
    value.ok_or_else(|| Fault::Malformed(format!("This command needs `{name}`.")))
}

fn failure(verb: &str, path: &str, error: &io::Error) -> Fault {
    Fault::Failed(format!("Cannot {verb} {path}: {error}."))
}
