//! The tool with which a coder ends its task. It takes a summary, and keeps the declared reproduction.

use std::collections::BTreeSet;
use std::path::Path;

use offshoot_history::{Reproduction, ReproductionFile, Step};
use offshoot_model::ToolSpec;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Fault, Toolbox, parse};
use crate::error::Result;

const LARGEST_FILE: usize = 1 << 20;
const MOST_FILES: usize = 50;

pub fn spec() -> ToolSpec {
    ToolSpec {
        name: "task_done".into(),
        description:
            "End the task, once the change is made and verified, or once you have shown that none is called for.".into(),
        parameters: json!({
            "type": "object",
            "properties": {
                "summary": { "type": "string", "description": "What you changed and why, in a few sentences." },
                "caveats": {
                    "type": "array",
                    "items": { "type": "string" },
                    "description": "What the user should know before merging: a guess that you made, a part left undone, or what you could not test. Leave out if none.",
                },
                "outcome": {
                    "type": "string",
                    "enum": ["changed", "no_change_needed", "cannot_reproduce"],
                    "description": "If you changed nothing, say which holds, and give your evidence as the summary.",
                },
                "reproduction": {
                    "type": "object",
                    "description": "A check that fails without the fix and passes with it. It is run on other fixes too.",
                    "properties": {
                        "command": { "type": "string", "description": "Run from the repository root." },
                        "files": {
                            "type": "array",
                            "items": { "type": "string" },
                            "description": "Paths of the scripts or tests that you wrote for it.",
                        },
                    },
                    "required": ["command"],
                },
            },
        }),
    }
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(default, deserialize_with = "super::lenient")]
    reproduction: Option<Declared>,
}

#[derive(Deserialize)]
struct Declared {
    command: String,
    #[serde(default, deserialize_with = "super::lenient")]
    files: Option<Vec<String>>,
}

/// Copies the reproduction out of the sandbox, so that it can be run on other candidates.
pub(super) fn conclude(toolbox: &mut Toolbox, arguments: &Value, step: &mut Step) -> Result<(), Fault> {
    let declared = parse::<Arguments>(arguments)?.reproduction;
    let Some(Declared { command, files }) = declared.filter(|declared| !declared.command.trim().is_empty()) else {
        return Ok(());
    };
    let root = toolbox.services.workspace.root();
    // Models often name their script in the command and forget to list it.
    let is_scratch = |word: &String| word.starts_with("/tmp/") && !Path::new(word).starts_with(root);
    let named = offshoot_syntax::shell_words(&command).into_iter().filter(is_scratch);
    // The fixed source must stay behind, or the reproduction would carry the fix to every candidate.
    let is_not_source = |path: &String| toolbox.base_file(path).is_none_or(|file| offshoot_syntax::is_test_path(&file));
    let paths = files.into_iter().flatten().filter(is_not_source).chain(named).map(|path| toolbox.absolute(&path));
    let mut files = Vec::new();
    for absolute in paths.collect::<BTreeSet<_>>().iter().take(MOST_FILES) {
        let bytes = toolbox.sandbox.read(absolute)?.ok().filter(|bytes| bytes.len() <= LARGEST_FILE);
        let path = absolute.strip_prefix(root).unwrap_or(absolute);
        let file = |text| ReproductionFile { path: path.to_string_lossy().into_owned(), text };
        files.extend(bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(file));
    }
    step.reproduction = Some(Reproduction { command, files });
    Ok(())
}
