//! Turns a program's requests and its model's replies into stored steps.

use std::sync::Arc;
use std::time::{Duration, Instant};

use offshoot_history::{AgentSpec, Event, SavedResult, Step, StepOutline, path, tool_calls};
use offshoot_model::{ForeignRequest, Turn};
use serde_json::json;

use crate::coder::Assignment;
use crate::error::Result;
use crate::tools::Toolbox;

/// The agent's own directory in the sandbox. It is outside the repository, and in every checkpoint.
pub const AGENT_HOME: &str = "/var/tmp/agent";
const SAVING_TIMEOUT: Duration = Duration::from_secs(1);
const SAVING_RECHECK: Duration = Duration::from_millis(4);
/// A call that writes a file holds all of that file's words.
const MOST_WORDS_TRIED: usize = 100;

pub struct Steps<'a> {
    assignment: &'a Assignment<'a>,
    agent: &'a AgentSpec,
    pub toolbox: Toolbox<'a>,
    /// What the model is told before its next turn.
    pub note: Option<String>,
    /// The latest turn, which is stored once the program has acted on it.
    open: Option<Step>,
    has_offered_tools: bool,
    has_had_a_turn: bool,
}

impl<'a> Steps<'a> {
    /// Forks the sandbox at the attempt's last stored step.
    pub fn open(assignment: &'a Assignment<'a>, agent: &'a AgentSpec) -> Result<Steps<'a>> {
        let Assignment { services, actor, .. } = assignment;
        let checkpoint = path::checkpoint(services.journal.tree().steps(actor));
        let mut toolbox = Toolbox::open_without(services, &checkpoint, &[], &agent.own_files)?;
        assignment.place_starting_patch(&mut toolbox.sandbox)?;
        Ok(Steps {
            assignment,
            agent,
            toolbox,
            note: None,
            open: None,
            has_offered_tools: false,
            has_had_a_turn: false,
        })
    }

    /// The stored steps, and the open one.
    pub fn outlines(&self) -> Vec<Arc<StepOutline>> {
        let mut outlines = self.assignment.services.journal.tree().steps(&self.assignment.actor).to_vec();
        outlines.extend(self.open.iter().map(|step| Arc::new(step.outline(0))));
        outlines
    }

    /// Whether the program had finished when an earlier process was cut short.
    pub fn has_concluded(&self) -> bool {
        let inherited = self.assignment.start.from.map_or(0, |from| from.kept);
        self.outlines()[inherited..].last().is_some_and(|step| step.conclusion.is_some())
    }

    /// Takes what came of the open turn. False if the request is an aside, such as for a title or a summary.
    pub fn take_results(&mut self, request: &ForeignRequest) -> bool {
        if self.has_offered_tools && !request.has_tools() {
            return false;
        }
        self.has_offered_tools = request.has_tools();
        if let Some(step) = self.open.as_mut().filter(|step| step.results.is_empty()) {
            step.results = request.results(&step.turn.calls);
            self.note = step.results.is_empty().then(|| request.last_words()).filter(|words| !words.is_empty());
        }
        true
    }

    pub fn begin(&mut self, turn: Turn) -> Result<()> {
        let Assignment { services, actor, .. } = self.assignment;
        let action = turn.calls.first().map_or_else(|| "working".into(), tool_calls::describe);
        self.open = Some(Step { note: self.note.take(), turn, ..Step::default() });
        self.has_had_a_turn = true;
        services.journal.doing(Some(actor), action)
    }

    /// Stores the open step, with the sandbox as it is now.
    pub fn close(&mut self) -> Result<()> {
        let Some(mut step) = self.open.take() else { return Ok(()) };
        if let Some((saved, result)) = self.agent.saved_result.as_ref().zip(step.results.last()) {
            self.wait_until_saved(saved, &result.call_id)?;
        }
        self.toolbox.settle(&mut step)?;
        self.record(step)
    }

    /// Stores the last step, once the program has ended. Returns whether it had a turn or changed a file.
    pub fn finish(&mut self, is_done: bool) -> Result<bool> {
        let has_turn = self.open.is_some();
        let mut step = self.open.take().unwrap_or_else(|| Step { note: self.note.take(), ..Step::default() });
        self.toolbox.settle(&mut step)?;
        if !has_turn && step.edits.is_empty() {
            return Ok(self.has_had_a_turn);
        }
        step.conclusion = is_done.then(|| json!({"summary": step.turn.text.trim()}));
        self.record(step).map(|()| true)
    }

    /// A branch from a checkpoint that lacks the result would tell the model that the call was interrupted.
    fn wait_until_saved(&mut self, saved: &SavedResult, call_id: &str) -> Result<()> {
        let directory = std::path::Path::new(AGENT_HOME).join(&saved.directory);
        let (text, start) = (saved.text.replace("{id}", call_id), Instant::now());
        while !self.toolbox.sandbox.holds(&directory, &text)? && start.elapsed() < SAVING_TIMEOUT {
            std::thread::sleep(SAVING_RECHECK);
        }
        Ok(())
    }

    fn record(&mut self, mut step: Step) -> Result<()> {
        let arguments = step.turn.calls.iter().map(|call| call.arguments.replace("\\n", " "));
        let named = arguments.chain(step.edits.iter().map(|edit| edit.path.clone())).collect::<Vec<_>>().join(" ");
        let words = named.split(|letter: char| !letter.is_alphanumeric() && !"/._-+@".contains(letter));
        for word in words.filter(|word| word.contains(['.', '/'])).take(MOST_WORDS_TRIED) {
            self.toolbox.explore(word, &mut step);
        }
        let Assignment { services, actor, .. } = self.assignment;
        services.journal.record(Event::Stepped { actor: actor.clone(), step: Arc::new(step) })
    }
}
