//! One agent's sandbox, and the carrying out of its calls there.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use offshoot_history::tool_calls::is_same_name;
use offshoot_history::{Actor, EditedFile, Step, text, tool_calls};
use offshoot_model::{ToolCall, ToolResult, ToolSpec};
use offshoot_sandbox::{Change, Checkpoint, Sandbox, patch};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::undo::UndoStack;
use super::{Fault, ToolReply, bash, code_graph, editor, parse, task_done, thinking};
use crate::error::Result;
use crate::services::Services;

/// Checks the arguments of the call that ends the task, and takes from the sandbox what they refer to.
type Conclude = fn(&mut Toolbox, &Value, &mut Step) -> Result<(), Fault>;

pub(crate) struct Toolbox<'r> {
    pub services: &'r Services,
    pub sandbox: Sandbox,
    pub(super) undo: UndoStack,
    conclude: Conclude,
    checkpoint: Checkpoint,
    /// The repository's changes as of `checkpoint`, by path.
    changed: BTreeMap<String, Change>,
    left_out: Vec<String>,
    /// The starts of the paths of new files that belong to the agent's program.
    own_files: &'r [String],
}

impl<'r> Toolbox<'r> {
    /// Forks `checkpoint`, which is where `steps` lead.
    pub fn open(services: &'r Services, checkpoint: &Checkpoint, steps: &[Arc<Step>]) -> Result<Toolbox<'r>> {
        Toolbox::open_without(services, checkpoint, steps, &[])
    }

    /// The same, keeping new files whose paths start with one of `own_files` out of the patch.
    pub fn open_without(
        services: &'r Services,
        checkpoint: &Checkpoint,
        steps: &[Arc<Step>],
        own_files: &'r [String],
    ) -> Result<Toolbox<'r>> {
        let mut toolbox = Toolbox {
            services,
            sandbox: services.workspace.fork(checkpoint)?,
            undo: UndoStack::after(steps),
            conclude: task_done::conclude,
            checkpoint: checkpoint.clone(),
            changed: BTreeMap::new(),
            left_out: Vec::new(),
            own_files,
        };
        if *checkpoint != Checkpoint::default() {
            toolbox.read_changes()?;
        } else {
            start_service(services, &mut toolbox.sandbox)?;
        }
        Ok(toolbox)
    }

    /// Makes the finishing tool take a `T`, in place of `task_done`'s arguments.
    pub fn conclude_with<T: DeserializeOwned>(&mut self) {
        self.conclude = |_, arguments, _| parse::<T>(arguments).map(drop);
    }

    pub fn into_left_out(self) -> Vec<String> {
        self.left_out
    }

    /// Carries out the turn's calls in order, and gives each a result.
    pub fn carry_out_calls(&mut self, actor: &Actor, tools: &[ToolSpec], step: &mut Step) -> Result<()> {
        let calls = step.turn.calls.clone();
        step.malformed = !calls.is_empty();
        for call in &calls {
            self.services.journal.doing(Some(actor), tool_calls::describe(call))?;
            let outcome = self.carry_out(call, tools, step);
            step.malformed &= matches!(outcome, Err(Fault::Malformed(_)));
            let (content, is_error) = match outcome {
                Ok(content) => (content, false),
                Err(Fault::Malformed(complaint) | Fault::Failed(complaint)) => (complaint, true),
                Err(Fault::Fatal(error)) => return Err(error),
            };
            step.results.push(result_of(call, content, is_error));
        }
        Ok(())
    }

    /// Answers the calls of a turn that was cut off. Any of them may be incomplete, so none is run.
    pub fn refuse_calls(&self, step: &mut Step) {
        let complaint = "Not run: your reply was cut off at the output limit. Make smaller calls.";
        step.results = step.turn.calls.iter().map(|call| result_of(call, complaint.into(), true)).collect();
        step.malformed = true;
    }

    fn carry_out(&mut self, call: &ToolCall, tools: &[ToolSpec], step: &mut Step) -> ToolReply {
        let Some(position) = tools.iter().position(|tool| is_same_name(&tool.name, &call.name)) else {
            let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
            return Err(Fault::Malformed(format!(
                "There is no tool `{}`. Use one of: {}.",
                call.name,
                names.join(", ")
            )));
        };
        let arguments = read_arguments(&call.arguments)?;
        match tools[position].name.as_str() {
            _ if position + 1 == tools.len() => {
                (self.conclude)(self, &arguments, step)?;
                step.conclusion = Some(arguments);
                Ok("Recorded.".into())
            }
            bash::NAME => bash::call(self, parse(&arguments)?, step),
            editor::NAME => editor::call(self, parse(&arguments)?, step),
            code_graph::NAME => code_graph::call(self, &parse(&arguments)?, step),
            thinking::NAME => thinking::call(&parse(&arguments)?),
            name => {
                let clipped = |reply: String| text::clip(&reply, super::LONGEST_RESULT).into_owned();
                let reply = self.services.mcp.call(&self.services.journal, name, parse(&arguments)?)?;
                reply.map(clipped).map_err(|failure| Fault::Failed(clipped(failure)))
            }
        }
    }

    /// Checkpoints the sandbox, and notes in `step` which files now differ from the base in a new way.
    pub fn settle(&mut self, step: &mut Step) -> Result<()> {
        step.checkpoint = self.sandbox.checkpoint()?;
        if step.checkpoint == self.checkpoint {
            return Ok(());
        }
        self.checkpoint = step.checkpoint.clone();
        let earlier = self.read_changes()?;
        let edited = self.changed.values().filter(|change| earlier.get(&change.path) != Some(change));
        self.services.journal.keep_originals(edited.clone().filter(|change| !earlier.contains_key(&change.path)))?;
        let reverted = earlier.values().filter(|change| !self.changed.contains_key(&change.path));
        let edit =
            |change: &Change, diff| EditedFile { path: change.path.clone(), diff, is_new: change.before.is_none() };
        step.edits.extend(edited.map(|change| edit(change, Some(patch::render(std::slice::from_ref(change))))));
        step.edits.extend(reverted.map(|change| edit(change, None)));
        Ok(())
    }

    /// Brings `changed` up to date, and returns what it held.
    fn read_changes(&mut self) -> Result<BTreeMap<String, Change>> {
        let changes = self.sandbox.changes()?;
        self.left_out = changes.left_out;
        let is_work = |it: &Change| it.before.is_some() || !self.own_files.iter().any(|own| it.path.starts_with(own));
        let by_path = changes.files.into_iter().filter(is_work).map(|change| (change.path.clone(), change)).collect();
        Ok(std::mem::replace(&mut self.changed, by_path))
    }

    /// Counts `path` as explored if it is a file of the base. Scratch files would make every state unique.
    pub fn explore(&self, path: &str, step: &mut Step) {
        if let Some(file) = self.base_file(path).filter(|file| !step.explored.contains(file)) {
            step.explored.push(file);
        }
    }

    /// `path` from the root, if it names a file of the base.
    pub fn base_file(&self, path: &str) -> Option<String> {
        let absolute = self.absolute(path);
        let relative = absolute.strip_prefix(self.services.workspace.root()).ok()?;
        let is_file = self.services.workspace.base_dir().join(relative).symlink_metadata().ok()?.is_file();
        (is_file && !relative.starts_with(".git")).then(|| relative.to_string_lossy().into_owned())
    }

    /// One spelling for each of the ways in which a model may write a path.
    pub(super) fn absolute(&self, path: &str) -> PathBuf {
        let mut absolute = self.services.workspace.root().to_owned();
        for component in Path::new(path).components() {
            match component {
                Component::ParentDir => _ = absolute.pop(),
                Component::CurDir => {}
                other => absolute.push(other),
            }
        }
        absolute
    }
}

/// Starts `--service` in a fork of the base. A fork of a later checkpoint starts it again by itself.
pub fn start_service(services: &Services, sandbox: &mut Sandbox) -> Result<()> {
    let Some(command) = &services.settings.service else { return Ok(()) };
    let started = offshoot_testrun::start_service(sandbox, command)?;
    started.or_else(|said| services.journal.notice(format!("--service failed in a sandbox: {said}")))
}

fn result_of(call: &ToolCall, content: String, is_error: bool) -> ToolResult {
    ToolResult { call_id: call.id.clone(), name: call.name.clone(), content, is_error }
}

fn read_arguments(json: &str) -> Result<Value, Fault> {
    match serde_json::from_str(if json.trim().is_empty() { "{}" } else { json }) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err(Fault::Malformed("The arguments must be a JSON object.".into())),
        Err(error) => Err(Fault::Malformed(format!("The arguments are not valid JSON: {error}."))),
    }
}
