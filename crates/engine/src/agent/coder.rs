//! One attempt at the issue.

use std::sync::Arc;

use offshoot_model::{ErrorKind, Model};
use serde_json::json;

use super::{Agent, direct, ending_of, rewind_to_intact};
use crate::prompt::prompt;
use crate::settings::Coder;
use crate::tools::{self, Toolbox};
use crate::tree::{Actor, Brief, Ending, Event, Step, path};
use crate::{Result, Run, text};

const LONGEST_AGENTS_MD: usize = 32 << 10;

/// Works on an attempt from wherever it stands until it ends or pauses, and records that.
///
/// `wait_for_budget` is called before each model call.
pub fn work(run: &Run, index: usize, wait_for_budget: &dyn Fn()) -> Result<()> {
    let (attempt, brief) = {
        let tree = run.tree();
        (tree.attempts[index].clone(), tree.brief.clone())
    };
    let (actor, inherited, mut steps) = (Actor::Attempt(index), attempt.inherited(), run.whole(&attempt.steps)?);
    rewind_to_intact(run, &actor, &mut steps, inherited)?;
    let model = run.coder(&attempt.start.model)?;
    let brief = match brief {
        Some(brief) => brief,
        None if uses_tools(run, model) => write_brief(run)?,
        None => Arc::default(),
    };
    let mut agent = Agent {
        run,
        actor,
        model,
        brief,
        toolbox: Toolbox::open(run, &path::checkpoint(&steps), &steps)?,
        path: steps,
        inherited,
        note: attempt.start.note,
    };
    let hold = |steps: &[Arc<Step>]| match path::turns(steps) {
        turns if turns >= run.settings.max_steps => Some(Ending::StepLimit),
        _ if attempt.expansion.is_some_and(|expansion| expansion.is_complete(steps)) => Some(Ending::Paused),
        _ => {
            wait_for_budget();
            None
        }
    };
    let ending = code(&mut agent, &hold).or_else(|error| ending_of(run, error))?;
    run.record(Event::Ended { attempt: index, ending, left_out: agent.toolbox.into_left_out() })
}

/// Works with tools unless the user chose otherwise or the model turns out to have none.
fn code(agent: &mut Agent, hold: &dyn Fn(&[Arc<Step>]) -> Option<Ending>) -> Result<Ending> {
    let chosen = agent.run.settings.coder;
    if uses_tools(agent.run, agent.model) {
        match agent.work(hold) {
            Err(error) if chosen.is_none() && error.model_kind() == Some(ErrorKind::NoToolSupport) => {
                agent
                    .run
                    .notice(format!("{} takes no tools, so it rewrites code directly.", agent.model.spec().name))?;
            }
            ending => return ending,
        }
    }
    direct::work(agent, hold)
}

fn uses_tools(run: &Run, model: &Model) -> bool {
    run.settings.coder.map_or_else(|| model.supports_tools(), |chosen| chosen == Coder::Agent)
}

fn write_brief(run: &Run) -> Result<Arc<Brief>> {
    let settings = &run.settings;
    let values = json!({
        "root": run.workspace.root().to_string_lossy(),
        "network": settings.sandbox.network,
        "test_command": run.evidence.test_command(run),
        "accept": settings.accept,
        "agents_md": agents_md(run),
        "issue": settings.issue,
    });
    let brief = Arc::new(Brief {
        system: run.render(prompt!("coder"), &values)?,
        task: run.render(prompt!("issue"), &values)?,
        tools: tools::specs(run, tools::task_done::spec()),
    });
    run.record(Event::Briefed(Arc::clone(&brief)))?;
    Ok(brief)
}

fn agents_md(run: &Run) -> Option<String> {
    let names = ["AGENTS.md", "agents.md", "Agents.md"].into_iter();
    // A file that cannot be read, such as a link out of the repository, is no reason to refuse the issue.
    let read = |name| run.workspace.read_base(name).ok().flatten();
    let bytes = names.filter(|_| run.settings.read_agents_md).find_map(read)?;
    let instructions = text::decode(&bytes).replace("\r\n", "\n");
    Some(run.mask(text::clip(instructions.trim(), LONGEST_AGENTS_MD).into_owned()))
}
