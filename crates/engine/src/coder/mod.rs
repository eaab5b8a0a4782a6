//! Makes one attempt at the issue: it takes the attempt's place in the tree, and records its steps and its ending.

mod direct;
mod layout;
mod outside;
mod with_tools;

use std::sync::Arc;

use offshoot_history::{Actor, CoderKind, Ending, Event, OpeningPrompt, Settings, Start, StepOutline, path};
use offshoot_model::{ErrorKind, Model};
use offshoot_sandbox::{Change, Checkpoint, Sandbox};
pub use outside::{check_agents, check_programs, find_programs, show_programs};
use serde_json::{Value, json};

use crate::agent::{Agent, ending_of};
use crate::agent::{StopRule, rewind_to_intact};
use crate::checks::Checker;
use crate::error::{Error, Result};
use crate::services::Services;

const MOST_UNCOMMITTED: usize = 20;

/// A way of making an attempt.
pub trait Coder {
    /// Goes on from the attempt's last stored step, recording each new one, until it ends or the stop rule ends it.
    fn work(&self, assignment: &Assignment) -> Result<Finish>;
}

/// One attempt, as a coder is given it.
pub struct Assignment<'a> {
    pub services: &'a Services,
    pub actor: Actor,
    /// Where it branches off, and what it is told there.
    pub start: &'a Start,
    pub model: &'a Model,
    /// Knows the project's test command and how the base does in it, for the prompt.
    pub checker: &'a Checker,
    /// To be asked before each model call.
    pub stop_rule: StopRule<'a>,
}

/// How a coder left an attempt.
pub struct Finish {
    pub ending: Ending,
    /// Build products and oversized files that were kept out of the patch.
    pub left_out: Vec<String>,
}

impl<'a> Assignment<'a> {
    /// Runs `work` on our own agent, placed at the end of the attempt's steps.
    fn with_agent(
        &self,
        opening: Arc<OpeningPrompt>,
        work: impl FnOnce(&mut Agent<'a>, StopRule) -> Result<Ending>,
    ) -> Result<Finish> {
        let mut agent = Agent::resume(self.services, self.actor.clone(), self.model, opening, &Checkpoint::default())?;
        self.place_starting_patch(&mut agent.toolbox.sandbox)?;
        (agent.inherited, agent.note) = (self.start.from.map_or(0, |from| from.kept), self.start.note.clone());
        let checker = self.checker;
        agent.late_note = Box::new(move || checker.failing_on_base().filter(|failing| !failing.is_empty()));
        let ending = work(&mut agent, self.stop_rule).or_else(|error| ending_of(self.services, error))?;
        Ok(Finish { ending, left_out: agent.toolbox.into_left_out() })
    }

    /// Before an attempt's first step, which then records the patch among its edits.
    fn place_starting_patch(&self, sandbox: &mut Sandbox) -> Result<()> {
        if self.services.journal.tree().steps(&self.actor).is_empty() {
            sandbox.apply(&starting_changes(self.services)?)?;
        }
        Ok(())
    }
}

/// The changes of the run's starting patch. It is an error if that does not apply.
pub fn starting_changes(services: &Services) -> Result<Vec<Change>> {
    let Some(patch) = &services.settings.starting_patch else { return Ok(Vec::new()) };
    services.workspace.changes_of(patch.as_bytes()).map_err(|error| {
        Error::Usage(format!("the patch to refine no longer fits the checkout ({error}). Apply it first, then refine."))
    })
}

/// Works on an attempt from wherever it stands until it ends or pauses, and records that.
///
/// `wait_for_budget` is called before each model call.
pub fn work(services: &Services, index: usize, checker: &Checker, wait_for_budget: &dyn Fn()) -> Result<()> {
    let Services { settings, journal, models, .. } = services;
    let (actor, attempt) = (Actor::Attempt(index), journal.tree().attempts[index].clone());
    // Steps that tree search has valued are nodes of its tree, and so must stay.
    let valued = attempt.expansion.map_or(0, |expansion| expansion.depth.min(attempt.steps.len()));
    rewind_to_intact(services, &actor, attempt.inherited().max(valued))?;
    let stop_rule = &|steps: &[Arc<StepOutline>]| match path::turns(steps) {
        turns if turns >= settings.max_steps => Some(Ending::StepLimit),
        _ if attempt.expansion.is_some_and(|expansion| expansion.is_complete(steps)) => Some(Ending::Paused),
        _ => {
            wait_for_budget();
            None
        }
    };
    let model = models.coder(&attempt.start.model)?;
    let assignment = Assignment { services, actor, start: &attempt.start, model, checker, stop_rule };
    let agent = settings.agents.iter().find(|agent| Some(&agent.name) == attempt.start.agent.as_ref());
    let finish = match agent {
        Some(agent) => outside::OutsideCoder(agent).work(&assignment),
        None => coder_for(settings, model).work(&assignment),
    };
    let may_go_direct = settings.coder.is_none() && agent.is_none();
    let Finish { ending, left_out } = match finish {
        Err(error) if may_go_direct && error.model_kind() == Some(ErrorKind::NoToolSupport) => {
            journal.notice(format!("{} takes no tools, so it rewrites code directly.", model.spec().name))?;
            direct::DirectCoder.work(&assignment)?
        }
        finish => finish?,
    };
    journal.record(Event::Ended { attempt: index, ending, left_out })
}

fn coder_for(settings: &Settings, model: &Model) -> &'static dyn Coder {
    match settings.coder {
        Some(CoderKind::Agent) => &with_tools::ToolCoder,
        None if model.supports_tools() => &with_tools::ToolCoder,
        Some(CoderKind::Direct) | None => &direct::DirectCoder,
    }
}

/// What the templates of the task are filled in with.
fn task_values(&Assignment { services, checker, .. }: &Assignment, agents_md: Option<String>) -> Value {
    let settings = &services.settings;
    json!({
        "root": services.workspace.root().to_string_lossy(),
        "network": settings.sandbox.network,
        "uncommitted": services.workspace.uncommitted().take(MOST_UNCOMMITTED).collect::<Vec<_>>(),
        "more_uncommitted": services.workspace.uncommitted().skip(MOST_UNCOMMITTED).count(),
        "layout": layout::describe(services.workspace.base_dir()),
        "test_command": checker.test_command(),
        "failing": checker.failing_on_base(),
        "has_starting_patch": settings.starting_patch.is_some(),
        "accept": settings.accept,
        "check": settings.check,
        "service": settings.service,
        "directory": settings.directory,
        "working_directory": settings.working_directory,
        "agents_md": agents_md,
        "issue": settings.issue,
    })
}
