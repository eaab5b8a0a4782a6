//! The direct coder, for models too small for tools: it shows the likely code and takes back a rewrite.
//!
//! Every step is a fresh question about the files as they stand. Shown its own failed reply, a small model repeats it.

mod encoding;
mod excerpt;
mod outline;
mod reply;
mod rewrite;
mod splice;
#[cfg(test)]
mod tests;

use std::path::{Component, Path};
use std::sync::Arc;

use excerpt::Shown;
use offshoot_history::{Ending, Step};
use offshoot_model::{CodeBlock, ErrorKind, Message, Request, Stop, Turn};
use offshoot_sandbox::Checkpoint;
use offshoot_syntax::CodeGraph;
use rewrite::Rejection;
use serde_json::json;

use super::{Assignment, Coder, Finish};
use crate::agent::Agent;
use crate::agent::StopRule;
use crate::error::Result;
use crate::prompt::prompt;

const MOST_REJECTIONS: usize = 3;
/// Bytes of code to show. This fits the 4,096 tokens that local servers often allow, with the reply.
const ROOM: usize = 6000;
/// The embedded model is slow to read, and easily distracted.
const EMBEDDED_ROOM: usize = 1600;

pub struct DirectCoder;

impl Coder for DirectCoder {
    fn work(&self, assignment: &Assignment) -> Result<Finish> {
        assignment.with_agent(Arc::default(), ask_until_the_code_changes)
    }
}

fn ask_until_the_code_changes(agent: &mut Agent, stop_rule: StopRule) -> Result<Ending> {
    let graph = &agent.services.graph;
    let mut room = if agent.model.spec().name.starts_with("local/") { EMBEDDED_ROOM } else { ROOM };
    loop {
        if let Some(ending) = ending(&agent.path[agent.inherited..]).or_else(|| stop_rule(&agent.outlines())) {
            return Ok(ending);
        }
        let query = format!("{}\n{}", agent.services.settings.issue, agent.note.as_deref().unwrap_or_default());
        let files = excerpt::choose(graph, &mut agent.toolbox.sandbox, &query, room)?;
        if files.is_empty() {
            return Ok(Ending::NoCodeFound);
        }
        let step = match take_step(agent, graph, files, &query) {
            Err(error) if error.model_kind() == Some(ErrorKind::ContextFull) => {
                if room <= EMBEDDED_ROOM {
                    return Ok(Ending::ContextFull);
                }
                room = EMBEDDED_ROOM;
                continue;
            }
            step => step?,
        };
        agent.record(step)?;
    }
}

fn ending(own_steps: &[Arc<Step>]) -> Option<Ending> {
    if own_steps.last()?.conclusion.is_some() {
        return Some(Ending::Done);
    }
    (own_steps.iter().filter(|step| step.malformed).count() >= MOST_REJECTIONS).then_some(Ending::NoUsableCode)
}

fn take_step(agent: &mut Agent, graph: &CodeGraph, files: Vec<Shown>, query: &str) -> Result<Step> {
    agent.services.journal.doing(Some(&agent.actor), format!("rewriting {}", files[0].path))?;
    let question = question(agent, &files)?;
    let suspect = excerpt::sole_suspect(&files, query);
    let path = suspect.map_or(&files[0].path, |(file, _)| &file.path);
    let request = Request {
        system: &agent.services.prompts.render(prompt!("direct_system"), json!({}))?,
        messages: &[Message::User(&question)],
        seed: Some(agent.services.models.request_seed(&agent.actor, agent.path.len())),
        code_block: Some(CodeBlock { language: language(path), function_start: suspect.map(|(_, start)| start) }),
        ..Request::default()
    };
    let mut step = Step::new(agent.services.models.call(&agent.actor, agent.model, &request)?, Checkpoint::default());
    step.note = Some(question);
    files.iter().for_each(|file| agent.toolbox.explore(&file.path, &mut step));
    match carry_out(agent, graph, files, &step.turn)? {
        Ok(()) => step.conclusion = Some(json!({})),
        Err(rejection) => {
            step.malformed = true;
            step.nudge =
                Some(agent.services.prompts.render(prompt!("direct_rejection"), json!({ "rejection": rejection }))?);
        }
    }
    agent.toolbox.settle(&mut step)?;
    Ok(step)
}

fn question(agent: &Agent, files: &[Shown]) -> Result<String> {
    let describe = |file: &Shown, lines| {
        let code = file.code.text(lines);
        let owner = file.code.items.iter().find(|item| item.lines.start < lines.start && lines.start < item.lines.end);
        json!({
            "path": file.path, "inside": owner.map(|item| &item.name),
            "language": language(&file.path), "fence": reply::fence_for(&code), "code": code,
        })
    };
    let excerpts = files.iter().flat_map(|file| file.excerpts.iter().map(move |lines| describe(file, lines)));
    let rejected = agent.path[agent.inherited..].last().and_then(|step| step.nudge.as_ref());
    let values = json!({
        "excerpts": Vec::from_iter(excerpts), "issue": agent.services.settings.issue.trim(),
        "note": agent.note, "rejected": rejected,
    });
    agent.services.prompts.render(prompt!("direct"), values)
}

fn carry_out(
    agent: &mut Agent,
    graph: &CodeGraph,
    mut files: Vec<Shown>,
    turn: &Turn,
) -> Result<Result<(), Rejection>> {
    // Half a function may well parse.
    if turn.stop == Stop::Length {
        return Ok(Err(Rejection::CutOff));
    }
    let sandbox = &mut agent.toolbox.sandbox;
    let blocks = reply::blocks(&turn.text);
    for path in blocks.iter().filter_map(|block| block.path).filter(|path| may_write(path)) {
        if !files.iter().any(|file| rewrite::is_name_of(path, &file.path)) {
            files.extend(Shown::read(graph, sandbox, path)?);
        }
    }
    let contents = match rewrite::rewrite(graph, &files, &blocks) {
        Ok(contents) => contents,
        Err(rejection) => return Ok(Err(rejection)),
    };
    for (path, bytes) in contents {
        if sandbox.write(Path::new(path), &bytes)?.is_err() {
            return Ok(Err(Rejection::Unwritable));
        }
    }
    Ok(Ok(()))
}

/// Whether a reply may add or change this file without having been shown it.
fn may_write(path: &str) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(name) if name != ".git");
    Path::new(path).components().all(is_plain) && offshoot_syntax::parses(path, b"").is_some()
}

/// The usual tag of a code block.
fn language(path: &str) -> &str {
    offshoot_syntax::Language::of(path).map_or("", |language| language.name)
}
