//! An agent with a question to answer: the tester, or a selector.

use std::sync::Arc;

use offshoot_model::{Model, ToolSpec};
use offshoot_sandbox::{Checkpoint, Sandbox};
use serde::de::DeserializeOwned;

use super::{Agent, ending_of, rewind_to_intact};
use crate::tools::{self, Toolbox};
use crate::tree::{Actor, Brief, Consultation, Ending, Event, Step, path};
use crate::{Result, Run};

pub struct Consultant<'a> {
    /// Consulting the same actor again resumes its conversation, or returns the answer that it gave.
    pub actor: Actor,
    pub model: &'a Model,
    pub system: String,
    pub task: String,
    /// The tool that ends the work. Its arguments are the answer.
    pub finish: ToolSpec,
    pub max_steps: usize,
}

pub struct Consulted<T> {
    /// `None` if the agent ended without one; `ending` says why.
    pub answer: Option<T>,
    pub ending: Ending,
    /// Its sandbox as it left it.
    pub checkpoint: Checkpoint,
}

impl Consultant<'_> {
    /// Runs the agent, with all the coder's tools, in a fork of the base that `prepare` has set up.
    ///
    /// An answer that is not a `T` goes back to the agent with the complaint.
    pub fn consult<T: DeserializeOwned>(
        self,
        run: &Run,
        prepare: impl FnOnce(&mut Sandbox) -> Result<()>,
    ) -> Result<Consulted<T>> {
        let (actor, model, max_steps) = (self.actor.clone(), self.model, self.max_steps);
        let known = run.tree().consultations.get(&actor).cloned();
        let Consultation { brief, from, steps } = match known.filter(|known| run.workspace.is_intact(&known.from)) {
            Some(known) => known,
            None => self.begin(run, prepare)?,
        };
        let mut steps = run.whole(&steps)?;
        rewind_to_intact(run, &actor, &mut steps, 0)?;
        let last_checkpoint = |steps: &[Arc<Step>]| steps.last().map_or(&from, |step| &step.checkpoint).clone();
        let toolbox = Toolbox::open(run, &last_checkpoint(&steps), &steps)?.concluding_with::<T>();
        let mut agent = Agent { run, actor, model, brief, toolbox, path: steps, inherited: 0, note: None };
        let hold = |steps: &[Arc<Step>]| (path::turns(steps) >= max_steps).then_some(Ending::StepLimit);
        let ending = agent.work(hold).or_else(|error| ending_of(run, error))?;
        let conclusion = agent.path.last().and_then(|step| step.conclusion.as_ref());
        let answer = conclusion.and_then(|conclusion| T::deserialize(conclusion).ok());
        Ok(Consulted { answer, ending, checkpoint: last_checkpoint(&agent.path) })
    }

    fn begin(self, run: &Run, prepare: impl FnOnce(&mut Sandbox) -> Result<()>) -> Result<Consultation> {
        let mut sandbox = run.workspace.fork(&Checkpoint::default())?;
        prepare(&mut sandbox)?;
        let from = sandbox.checkpoint()?;
        let tools = tools::specs(run, self.finish);
        let brief = Arc::new(Brief { system: self.system, task: run.mask(self.task), tools });
        run.record(Event::Consulted { actor: self.actor, brief: Arc::clone(&brief), from: from.clone() })?;
        Ok(Consultation { brief, from, steps: Vec::new() })
    }
}
