//! Finds code by name or by words, in the repository as this agent has left it.

use offshoot_history::{Step, text};
use offshoot_model::ToolSpec;
use offshoot_syntax::{FileEdit, View, Wanted};
use serde::Deserialize;
use serde_json::json;

use super::{Fault, LONGEST_RESULT, ToolReply, Toolbox};
use crate::error::Result;

pub const NAME: &str = "code_graph";

const MAX_DEFINITIONS: usize = 10;
const MAX_REFERENCES: usize = 50;
const MAX_CHUNKS: usize = 8;

pub fn spec() -> ToolSpec {
    ToolSpec {
        name: NAME.into(),
        description: "Find code, with your own edits included. search_class and search_function show the definitions \
            of a name, which may be qualified (Owner.name). references lists a name's callers, subclasses, imports \
            and other uses. outline lists what a file defines, with line ranges. search ranks code by plain words or \
            a pasted error."
            .into(),
        parameters: json!({
            "type": "object",
            "properties": {
                "command": {
                    "type": "string",
                    "enum": ["search_class", "search_function", "references", "outline", "search"],
                },
                "query": { "type": "string", "description": "A name, a file's path for outline, or words for search." },
            },
            "required": ["command", "query"],
        }),
    }
}

#[derive(Deserialize)]
pub struct Arguments {
    command: Command,
    query: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Command {
    SearchClass,
    SearchFunction,
    References,
    Outline,
    Search,
}

pub(super) fn call(toolbox: &mut Toolbox, arguments: &Arguments, step: &mut Step) -> ToolReply {
    if arguments.query.trim().is_empty() {
        return Err(Fault::Malformed("`query` is empty. Give a name, a path or some words.".into()));
    }
    // Read afresh, since an earlier call of this same turn may have edited a file.
    let changes = toolbox.sandbox.changes()?.files;
    let edits: Vec<_> = changes.iter().map(FileEdit::from).collect();
    let (answer, shown) = answer(toolbox, &toolbox.services.graph.view(&edits), arguments)?;
    shown.iter().for_each(|path| toolbox.explore(path, step));
    Ok(text::clip(&answer, LONGEST_RESULT).into_owned())
}

/// The answer, and the files whose code it shows.
fn answer(
    toolbox: &Toolbox,
    view: &View,
    Arguments { command, query }: &Arguments,
) -> Result<(String, Vec<String>), Fault> {
    let definitions = |wanted| {
        let found = view.definitions(query, wanted, MAX_DEFINITIONS);
        (found.to_string(), found.definitions.into_iter().map(|definition| definition.path).collect())
    };
    Ok(match command {
        Command::SearchClass => definitions(Wanted::Classes),
        Command::SearchFunction => definitions(Wanted::Functions),
        Command::References => {
            let found = view.references(query, None, MAX_REFERENCES);
            (found.to_string(), found.references.into_iter().map(|reference| reference.path).collect())
        }
        Command::Outline => {
            let path = toolbox.absolute(query.trim());
            let path = path.strip_prefix(toolbox.services.workspace.root()).unwrap_or(&path).to_string_lossy();
            let outline = view.outline(&path).map_err(|error| Fault::Failed(format!("{error}.")))?;
            (outline.to_string(), vec![outline.path])
        }
        Command::Search => {
            let found = view.search(query, MAX_CHUNKS);
            (found.to_string(), found.chunks.into_iter().map(|chunk| chunk.path).collect())
        }
    })
}
