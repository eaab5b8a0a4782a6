//! Someone else's agent as the coder. Its program runs in the sandbox, and reaches its model only through us.
//!
//! Each request that it makes ends one step and begins the next. Its home is among the checkpointed files, so a branch
//! is a fork, its own resume command and a message.

mod http;
mod launch;
mod programs;
mod steps;
mod user_files;

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use http::{Connections, Incoming};
use offshoot_history::{AgentSpec, Ending, text};
use offshoot_model::{ErrorKind, ForeignRequest, Model};
use offshoot_sandbox::{Activity, Exit, Output};
pub use programs::{check_agents, check_programs, find_programs, show_programs};
use steps::Steps;

use super::{Assignment, Coder, Finish};
use crate::agent::ending_of;
use crate::error::{Error, Result};

/// How many times `--command-timeout` a program may go without calling its model. Agents allow a command ten minutes.
const SILENT_TIMEOUTS: u32 = 6;
/// What a program is given to save its conversation after it has sent a request, unless the reply begins sooner.
const TIME_TO_SAVE: Duration = Duration::from_millis(100);
const LONGEST_LAST_WORDS: usize = 600;

pub struct OutsideCoder<'a>(pub &'a AgentSpec);

impl Coder for OutsideCoder<'_> {
    fn work(&self, assignment: &Assignment) -> Result<Finish> {
        let mut steps = Steps::open(assignment, self.0)?;
        let ending = if steps.has_concluded() { Ok(Ending::Done) } else { attend(assignment, self.0, &mut steps) };
        let ending = ending.or_else(|error| ending_of(assignment.services, error))?;
        Ok(Finish { ending, left_out: steps.toolbox.into_left_out() })
    }
}

/// Starts the program, and answers its requests until it ends or has to be stopped.
fn attend<'a>(assignment: &'a Assignment, agent: &'a AgentSpec, steps: &mut Steps<'a>) -> Result<Ending> {
    let key = launch::launch(assignment, agent, steps)?;
    let patience = Duration::from_secs(assignment.services.settings.command_timeout_seconds) * SILENT_TIMEOUTS;
    let mut gateway = Gateway { assignment, agent, steps, key, last_reply: Instant::now(), last_refusal: None };
    let mut connections = Connections::default();
    loop {
        match gateway.steps.toolbox.sandbox.watch(patience.saturating_sub(gateway.last_reply.elapsed()))? {
            Activity::Ended(output) => return gateway.finish(&output, patience),
            Activity::Closed { connection } => connections.forget(connection),
            Activity::Received { connection, bytes } => match connections.add(connection, bytes) {
                Ok(None) => {}
                Ok(Some(incoming)) => {
                    if let Some(ending) = gateway.answer(connection, &incoming)? {
                        return Ok(ending);
                    }
                }
                Err(complaint) => gateway.refuse(connection, 400, complaint)?,
            },
        }
    }
}

struct Gateway<'g, 'a> {
    assignment: &'a Assignment<'a>,
    agent: &'a AgentSpec,
    steps: &'g mut Steps<'a>,
    /// The placeholder that the program was given.
    key: String,
    last_reply: Instant,
    /// Why the provider gave its latest request no reply, if it gave none.
    last_refusal: Option<String>,
}

impl<'a> Gateway<'_, 'a> {
    /// Gives the attempt's ending, if the request is one too many.
    fn answer(&mut self, connection: u64, incoming: &Incoming) -> Result<Option<Ending>> {
        let request = match self.admit(incoming) {
            Ok(request) => request,
            Err((status, complaint)) => return self.refuse(connection, status, &complaint).map(|()| None),
        };
        let is_subagent = self.agent.subagent_header.as_ref().is_some_and(|name| incoming.header(name).is_some());
        let is_step = !is_subagent && self.steps.take_results(&request);
        if let Some(ending) = is_step.then(|| (self.assignment.stop_rule)(&self.steps.outlines())).flatten() {
            return self.steps.close().map(|()| Some(ending));
        }
        match self.relay(connection, request, is_step) {
            // The program may know what to do about these, such as to shorten its conversation.
            Err(Error::Model(error)) if matches!(error.kind(), ErrorKind::Rejected | ErrorKind::ContextFull) => {
                let is_full = error.kind() == ErrorKind::ContextFull;
                let reply = http::error(400, is_full.then_some("context_length_exceeded"), &error.to_string());
                self.last_refusal = Some(error.to_string());
                self.steps.toolbox.sandbox.send(connection, reply, true)?;
            }
            relayed => relayed?,
        }
        Ok(None)
    }

    fn admit(&self, incoming: &Incoming) -> Result<ForeignRequest, (u16, String)> {
        // With the machine's network, the port is open to everyone on the machine.
        if self.assignment.services.settings.sandbox.network && !incoming.carries(&self.key) {
            return Err((401, "the request lacks the key that the agent was given".into()));
        }
        let body = serde_json::from_slice(&incoming.body).unwrap_or_default();
        match ForeignRequest::read(&incoming.target, &incoming.headers, body).filter(|_| incoming.method == "POST") {
            Some(request) => request.map_err(|refusal| (400, refusal.to_string())),
            None => Err((404, "Offshoot passes on only calls of a model".into())),
        }
    }

    fn relay(&mut self, connection: u64, request: ForeignRequest, is_step: bool) -> Result<()> {
        let Assignment { services, actor, .. } = self.assignment;
        let model = self.model_for(&request)?;
        services.journal.doing(Some(actor), "thinking")?;
        let (sender, pieces) = mpsc::channel();
        // Even if the sandbox is lost, the reply is read to its end, where the bill is.
        let call = move || services.models.relay(actor, model, request, &mut |bytes| drop(sender.send(bytes.to_vec())));
        let turn = thread::scope(|scope| {
            let call = scope.spawn(call);
            let early = pieces.recv_timeout(TIME_TO_SAVE).ok();
            // The checkpoint is taken while the model thinks, and before the program can act on any of the reply.
            if is_step {
                self.steps.close()?;
            }
            for (index, piece) in early.into_iter().chain(pieces).enumerate() {
                self.steps.toolbox.sandbox.send(connection, http::piece(&piece, index == 0), false)?;
            }
            call.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        let end = if turn.is_some() { http::END.to_vec() } else { Vec::new() };
        self.steps.toolbox.sandbox.send(connection, end, true)?;
        let Some(turn) = turn else {
            self.last_refusal = Some("the model's reply broke off".into());
            return Ok(());
        };
        (self.last_reply, self.last_refusal) = (Instant::now(), None);
        if is_step { self.steps.begin(turn) } else { Ok(()) }
    }

    /// The run's model that the request names. Whatever else it names, it goes to the attempt's.
    fn model_for(&self, request: &ForeignRequest) -> Result<&'a Model> {
        let Assignment { services, model, .. } = *self.assignment;
        let is_asked = |name: &&str| name.split_once('/').is_some_and(|(_, name)| name == request.model());
        let mut names = [model.spec().name.as_str()].into_iter().chain(services.settings.coder_names());
        if let Some(name) = names.find(is_asked) {
            return services.models.coder(name);
        }
        let (agent, name) = (&self.agent.name, &model.spec().name);
        services
            .journal
            .notice(format!("The agent {agent} asked for a model that -m does not name, and got {name}."))?;
        Ok(model)
    }

    fn refuse(&mut self, connection: u64, status: u16, complaint: &str) -> Result<()> {
        // Programs ask for many routes that they can do without.
        if status != 404 {
            let complaint = text::headline(complaint, LONGEST_LAST_WORDS);
            self.assignment
                .services
                .journal
                .notice(format!("The agent {} was refused: {complaint}.", self.agent.name))?;
        }
        Ok(self.steps.toolbox.sandbox.send(connection, http::error(status, None, complaint), true)?)
    }

    /// An exit status proves nothing: programs exit with 0 after their model has refused them.
    fn finish(self, output: &Output, patience: Duration) -> Result<Ending> {
        let failure = match output.exit {
            Exit::TimedOut => Some(format!(
                "called no model for {} s and was stopped; a higher --command-timeout allows longer",
                patience.as_secs()
            )),
            Exit::Code(0) => self.last_refusal.as_ref().map(|_| "gave up".to_owned()),
            Exit::Code(status) => Some(format!("exited with status {status}")),
        };
        let has_worked = self.steps.finish(failure.is_none())?;
        let Some(failure) = failure.or((!has_worked).then(|| "called no model and changed nothing".into())) else {
            return Ok(Ending::Done);
        };
        let printed = String::from_utf8_lossy(&output.text);
        let said = text::clip(self.last_refusal.as_deref().unwrap_or(printed.trim()), LONGEST_LAST_WORDS);
        let colon = if said.is_empty() { "" } else { ": " };
        Ok(Ending::Failed(format!("the agent {} {failure}{colon}{said}", self.agent.name)))
    }
}
