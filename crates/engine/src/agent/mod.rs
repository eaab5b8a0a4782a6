//! The agent loop: it takes an opening prompt and a sandbox, and records steps until the model ends its task.
//!
//! The coder, the tester and the voters differ only in their opening prompt.

mod compaction;
mod conversation;
mod helper;
mod watchdog;

use std::sync::Arc;

pub use helper::Helper;
use offshoot_history::{Actor, Ending, Event, OpeningPrompt, Step, StepOutline};
use offshoot_model::{ErrorKind, Model, Request, Stop, Turn};
use offshoot_sandbox::{Checkpoint, ErrorKind as SandboxErrorKind};

use crate::error::{Error, Result};
use crate::services::Services;
use crate::tools::{self, Toolbox};

/// Asked before each step, with the steps so far. It may wait, or give the reason to take no more.
pub type StopRule<'a> = &'a dyn Fn(&[Arc<StepOutline>]) -> Option<Ending>;

/// One conversation with a model, and the sandbox that it works in.
pub struct Agent<'r> {
    pub services: &'r Services,
    pub actor: Actor,
    pub model: &'r Model,
    pub opening: Arc<OpeningPrompt>,
    pub toolbox: Toolbox<'r>,
    /// Its steps so far, inherited ones included.
    pub path: Vec<Arc<Step>>,
    /// How many steps of the path another attempt took.
    pub inherited: usize,
    /// Said to the model before its first turn.
    pub note: Option<String>,
    /// What was not known when the opening prompt was written. It is said once, after the step in which it is learnt.
    pub late_note: Box<dyn Fn() -> Option<&'r str> + 'r>,
}

impl<'r> Agent<'r> {
    /// Goes on from the actor's stored steps, or from `start` if it has none.
    pub fn resume(
        services: &'r Services,
        actor: Actor,
        model: &'r Model,
        opening: Arc<OpeningPrompt>,
        start: &Checkpoint,
    ) -> Result<Agent<'r>> {
        let outlines = services.journal.tree().steps(&actor).to_vec();
        let path = services.journal.full_steps(&outlines)?;
        let last = path.last().map_or(start, |step| &step.checkpoint);
        let checkpoint = if services.workspace.is_intact(last) { last.clone() } else { rebuild(services, &outlines)? };
        let toolbox = Toolbox::open(services, &checkpoint, &path)?;
        Ok(Agent {
            services,
            actor,
            model,
            opening,
            toolbox,
            path,
            inherited: 0,
            note: None,
            late_note: Box::new(|| None),
        })
    }

    /// Its steps as the tree holds them.
    pub fn outlines(&self) -> Vec<Arc<StepOutline>> {
        self.services.journal.tree().steps(&self.actor).to_vec()
    }

    /// Takes steps until the path ends.
    pub fn work(&mut self, stop_rule: StopRule) -> Result<Ending> {
        loop {
            if let Some(ending) = watchdog::ending(&self.path[self.inherited..]).or_else(|| stop_rule(&self.outlines()))
            {
                return Ok(ending);
            }
            let step = match self.ask() {
                Ok(turn) => self.act(turn)?,
                Err(error) if error.model_kind() == Some(ErrorKind::ContextFull) => match compaction::compact(self)? {
                    Some(step) => step,
                    None => return Ok(Ending::ContextFull),
                },
                Err(error) => return Err(error),
            };
            self.record(step)?;
        }
    }

    /// Stores a step, and adds it to the path.
    pub fn record(&mut self, step: Step) -> Result<()> {
        let step = Arc::new(step);
        self.services.journal.record(Event::Stepped { actor: self.actor.clone(), step: Arc::clone(&step) })?;
        self.path.push(step);
        Ok(())
    }

    fn ask(&self) -> Result<Turn> {
        self.services.journal.doing(Some(&self.actor), "thinking")?;
        let conversation = conversation::of(&self.opening, &self.path, self.inherited, self.unsaid_note());
        let request = Request {
            system: &self.opening.system,
            tools: &self.opening.tools,
            messages: &conversation.messages,
            branch_points: conversation.branch_point.as_slice(),
            seed: Some(self.services.models.request_seed(&self.actor, self.path.len())),
            ..Request::default()
        };
        self.services.models.call(&self.actor, self.model, &request)
    }

    fn act(&mut self, turn: Turn) -> Result<Step> {
        let mut step = Step::new(turn, Checkpoint::default());
        step.note = self.unsaid_note().map(str::to_owned);
        if step.turn.stop == Stop::Length {
            self.toolbox.refuse_calls(&mut step);
        } else {
            self.toolbox.carry_out_calls(&self.actor, &self.opening.tools, &mut step)?;
        }
        self.toolbox.settle(&mut step)?;
        step.nudge =
            watchdog::nudge(&self.path[self.inherited..], &step, &self.opening).or_else(|| self.unsaid_late_note());
        Ok(step)
    }

    fn unsaid_late_note(&self) -> Option<String> {
        let note = self.services.journal.mask((self.late_note)()?.to_owned());
        let is_said = self.opening.task.contains(&note) || self.path.iter().any(|it| it.nudge.as_ref() == Some(&note));
        (!is_said).then_some(note)
    }

    fn unsaid_note(&self) -> Option<&str> {
        self.note.as_deref().filter(|_| self.path[self.inherited..].iter().all(|step| step.compaction.is_some()))
    }
}

/// Turns a failure that concerns one path alone into its ending. Any other stops the run, which can be resumed.
pub fn ending_of(services: &Services, error: Error) -> Result<Ending> {
    match &error {
        Error::Model(cause) if cause.kind() == ErrorKind::OverBudget => return Ok(Ending::Budget),
        Error::Model(cause) if cause.kind() == ErrorKind::Refused => services.journal.notice(cause.to_string())?,
        // Until the provider has taken some request, a rejection says that the set-up is wrong.
        Error::Model(cause) if cause.kind() == ErrorKind::Rejected && has_steps(services) => {}
        Error::Sandbox(cause) if cause.kind() == SandboxErrorKind::Lost => {}
        _ => return Err(error),
    }
    Ok(Ending::Failed(error.to_string()))
}

fn has_steps(services: &Services) -> bool {
    services.journal.tree().attempts.iter().any(|attempt| !attempt.steps.is_empty())
}

/// Drops the steps whose files a crash of the machine lost, so that they are taken again.
pub fn rewind_to_intact(services: &Services, actor: &Actor, inherited: usize) -> Result<()> {
    let steps = services.journal.tree().steps(actor).to_vec();
    let last_intact = steps[inherited..].iter().rposition(|step| services.workspace.is_intact(&step.checkpoint));
    let kept = inherited + last_intact.map_or(0, |index| index + 1);
    if kept < steps.len() { services.journal.record(Event::Rewound { actor: actor.clone(), kept }) } else { Ok(()) }
}

/// The base with the edits of `steps`, for when their own checkpoint has been cleaned up.
fn rebuild(services: &Services, steps: &[Arc<StepOutline>]) -> Result<Checkpoint> {
    services.journal.notice("A cleaned-up step was rebuilt from its patch, without its scratch files or installs.")?;
    let mut sandbox = services.workspace.fork(&Checkpoint::default())?;
    if let Some(patch) = offshoot_history::path::patch(steps) {
        let changes = services.workspace.changes_of(patch.as_bytes());
        let unfit = |error| Error::Usage(format!("a cleaned-up step cannot be rebuilt: {error}. Start a new run."));
        sandbox.apply(&changes.map_err(unfit)?)?;
    }
    tools::start_service(services, &mut sandbox)?;
    Ok(sandbox.checkpoint()?)
}
