//! An agent with a question to answer: the tester, or a selector.

use std::sync::Arc;

use offshoot_history::{Actor, Ending, Event, HelperConversation, OpeningPrompt, path};
use offshoot_model::{Model, ToolSpec};
use offshoot_sandbox::{Checkpoint, Sandbox};
use serde::de::DeserializeOwned;

use super::{Agent, ending_of, rewind_to_intact};
use crate::error::Result;
use crate::services::Services;
use crate::tools;

pub struct Helper<'a> {
    /// Consulting the same actor again resumes its conversation, or returns the answer that it gave.
    pub actor: Actor,
    pub model: &'a Model,
    pub system: String,
    pub task: String,
    /// The tool that ends the work. Its arguments are the answer.
    pub finish: ToolSpec,
    pub max_steps: usize,
}

pub struct HelperResult<T> {
    /// `None` if the agent ended without one; `ending` says why.
    pub answer: Option<T>,
    pub ending: Ending,
    /// Its sandbox as it left it.
    pub checkpoint: Checkpoint,
}

impl Helper<'_> {
    /// Runs the agent, with all the coder's tools, in a fork of the base that `prepare` has set up.
    ///
    /// An answer that is not a `T` goes back to the agent with the complaint.
    pub fn consult<T: DeserializeOwned>(
        self,
        services: &Services,
        prepare: impl FnOnce(&mut Sandbox) -> Result<()>,
    ) -> Result<HelperResult<T>> {
        let (actor, model, max_steps) = (self.actor.clone(), self.model, self.max_steps);
        let known = services.journal.tree().helpers.get(&actor).cloned();
        let HelperConversation { opening_prompt, from, .. } =
            match known.filter(|known| services.workspace.is_intact(&known.from)) {
                Some(known) => known,
                None => self.begin(services, prepare)?,
            };
        rewind_to_intact(services, &actor, 0)?;
        let mut agent = Agent::resume(services, actor, model, opening_prompt, &from)?;
        agent.toolbox.conclude_with::<T>();
        let ending = agent.work(&|steps| (path::turns(steps) >= max_steps).then_some(Ending::StepLimit));
        let ending = ending.or_else(|error| ending_of(services, error))?;
        let conclusion = agent.path.last().and_then(|step| step.conclusion.as_ref());
        let answer = conclusion.and_then(|conclusion| T::deserialize(conclusion).ok());
        Ok(HelperResult { answer, ending, checkpoint: agent.path.last().map_or(from, |step| step.checkpoint.clone()) })
    }

    fn begin(
        self,
        services: &Services,
        prepare: impl FnOnce(&mut Sandbox) -> Result<()>,
    ) -> Result<HelperConversation> {
        let mut sandbox = services.workspace.fork(&Checkpoint::default())?;
        prepare(&mut sandbox)?;
        tools::start_service(services, &mut sandbox)?;
        let from = sandbox.checkpoint()?;
        let tools = tools::specs(services, self.actor.role(), self.finish);
        let brief = Arc::new(OpeningPrompt { system: self.system, task: self.task, tools });
        services.journal.record(Event::Consulted {
            actor: self.actor,
            brief: Arc::clone(&brief),
            from: from.clone(),
        })?;
        Ok(HelperConversation { opening_prompt: brief, from, steps: Vec::new() })
    }
}
