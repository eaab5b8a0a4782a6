//! One call: tries until there is a turn, or a reason to stop.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde_json::Value;

use super::Remote;
use super::cache::{self, Prefix};
use super::failure::{Cause, Failure};
use super::http::Receiver;
use super::pace::Backoff;
use super::quirks::{self, Quirks};
use super::{forecast, text_calls};
use crate::budget::Reservation;
use crate::dialect::{Bill, Call, Reply};
use crate::{Message, Meter, ModelError, Request, Stop, Turn, Usage};

/// How providers reject reasoning that came from another account, model version or prefix.
const STALE_REASONING: &[&str] =
    &["signature", "different conversation", "invalid_encrypted_content", "could not be verified", "are not persisted"];

/// How servers say that the prompt would fit beside a smaller output cap.
const CAP_FILLS_CONTEXT: &[&str] = &["max_tokens", "max_new_tokens", "in the completion", "output tokens"];

/// A reply that is paused more often than this is taken as cut off.
const MOST_CONTINUATIONS: usize = 8;

pub(super) struct Session<'a> {
    remote: &'a Remote,
    request: &'a Request<'a>,
    meter: &'a Meter<'a>,
    prefixes: Vec<Prefix>,
    backoff: Backoff,
    replay_raw: bool,
    /// An output cap for this call alone, to fit the context.
    largest_cap: Option<u32>,
    /// What was known before this call began to change parameters.
    quirks_before: Option<Quirks>,
    billed: Usage,
    /// How many replies were lost. The same seed would lose the next in the same way.
    redraws: u64,
    has_renewed_key: bool,
    /// The reply so far, each time that the server paused it.
    paused: Vec<Reply>,
}

/// A try that failed, with what it was made from.
struct Miss {
    failure: Failure,
    parameters: Value,
    quirks: Quirks,
    output_cap: Option<u32>,
    url_index: usize,
    body_bytes: u64,
}

/// The size of a try, for its bill.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub body_bytes: u64,
    pub prompt_bound: u64,
    pub output_cap: u32,
    pub hour_cache: bool,
}

impl<'a> Session<'a> {
    pub fn new(remote: &'a Remote, request: &'a Request<'a>, meter: &'a Meter<'a>) -> Session<'a> {
        let prefixes = remote.ledger.as_ref().map(|_| cache::prefixes(request)).unwrap_or_default();
        Session {
            remote,
            request,
            meter,
            prefixes,
            backoff: Backoff::default(),
            replay_raw: true,
            largest_cap: None,
            quirks_before: None,
            billed: Usage::default(),
            redraws: 0,
            has_renewed_key: false,
            paused: Vec::new(),
        }
    }

    pub fn run(mut self) -> Result<Turn, ModelError> {
        if self.remote.context.is_outgrown_by(self.request) {
            return Err(self.give_up(Cause::ContextFull, "the conversation leaves no room for a reply"));
        }
        loop {
            match self.try_once()? {
                Ok(reply) if reply.continuation.is_some() && self.paused.len() < MOST_CONTINUATIONS => {
                    self.paused.push(reply)
                }
                Ok(reply) => return self.accept(reply),
                Err(miss) if self.adapt(&miss) => {}
                Err(miss) => {
                    let Miss { failure, url_index, .. } = self.reconsider(miss);
                    self.back_off(&failure, url_index)?;
                }
            }
        }
    }

    /// Corrects the cause of a failure by what this server has answered before.
    fn reconsider(&self, mut miss: Miss) -> Miss {
        let Miss { failure, body_bytes, .. } = &mut miss;
        let is_larger = failure.cause == Cause::Rejected && self.remote.context.may_be_passed_by(*body_bytes);
        if is_larger || failure.hints_at_size() {
            self.notice(&format!("taking this for a full context: {}", failure.message));
            failure.cause = Cause::ContextFull;
        } else if failure.cause == Cause::BadKey && failure.is_bare_denial() && self.remote.has_answered.load(Relaxed) {
            failure.cause = Cause::Refused;
        }
        miss
    }

    fn accept(&self, mut reply: Reply) -> Result<Turn, ModelError> {
        let Session { remote, request, .. } = self;
        if reply.stop == Stop::Refusal {
            let reason = Some(reply.refusal.trim()).filter(|reason| !reason.is_empty());
            return Err(self.give_up(Cause::Refused, reason.unwrap_or("it gave no reason")));
        }
        if reply.calls.is_empty() && !request.tools.is_empty() {
            let url = &remote.urls[remote.url_index.load(Relaxed)];
            // A server that misses the end of the reasoning leaves the call there, and the text blank.
            let last_words = if reply.text.trim().is_empty() { &mut reply.reasoning } else { &mut reply.text };
            if let Some((start, calls)) = text_calls::find(last_words, request).filter(|_| reply.stop == Stop::Complete)
            {
                last_words.truncate(start);
                // With no blocks of its own, the turn is sent back with these as proper calls.
                reply.raw.clear();
                for (name, arguments) in calls {
                    reply.add_call(request.messages.len(), &Value::Null, &name.into(), &arguments);
                }
            } else if remote.transport.drops_tools(url, remote.credentials.headers()?, &remote.model) {
                return Err(self.give_up(Cause::NoTools, "the model's chat template has no place for tools"));
            }
        }
        Ok(self.turn(reply))
    }

    fn give_up(&self, cause: Cause, message: &str) -> ModelError {
        self.remote.give_up(&Failure::new(cause, message), 1, self.remote.url_index.load(Relaxed))
    }

    fn try_once(&mut self) -> Result<Result<Reply, Miss>, ModelError> {
        let Session { remote, request, .. } = *self;
        let dialect = remote.provider.dialect;
        let plan =
            remote.ledger.as_ref().map(|ledger| ledger.plan(&self.prefixes, request.branch_points, Instant::now));
        let quirks = remote.quirks.lock().clone();
        let schema_note = request
            .schema
            .filter(|_| quirks.refuses(dialect.profile().schema_parameter))
            .map(|wanted| include_str!("schema_note.txt").replace("{schema}", &wanted.schema.to_string()));
        let messages: Vec<Message> =
            request.messages.iter().copied().chain(schema_note.as_deref().map(Message::User)).collect();
        let call = Call {
            request: &Request {
                messages: &messages,
                seed: request.seed.map(|seed| redrawn(seed, self.redraws)),
                ..*request
            },
            spec: &remote.spec,
            model: &remote.model,
            reasoning: remote.listed.as_ref().map(|entry| entry.reasoning),
            markers: plan.as_ref().map_or(&[], |plan| &plan.markers),
            hour_cache: plan.as_ref().is_some_and(|plan| plan.hour),
            replay_raw: self.replay_raw,
            reshapes: &quirks.reshapes,
            continuation: self.paused.last().and_then(|reply| reply.continuation.as_deref()),
        };
        let history = dialect.history(&call);
        let (extent, reservation) = self.reserve(&call, history.bytes(), &quirks)?;
        let must_cap = reservation.is_some() || dialect.profile().needs_cap || remote.spec.max_output_tokens.is_some();
        let output_cap = must_cap.then_some(extent.output_cap);
        let mut parameters = dialect.parameters(&call, output_cap);
        quirks.apply(dialect, &mut parameters);

        remote.pace.wait(remote.tuning.spacing);
        let url_index = remote.url_index.load(Relaxed);
        let on_data = || plan.iter().for_each(|plan| plan.begun(Instant::now()));
        let mut receiver = Receiver::new(dialect.decoder(), &on_data);
        self.paused.last().inspect(|paused| receiver.decoder.go_on_from(paused));
        let (url, headers) = (&remote.urls[url_index], remote.credentials.headers()?);
        let ending = remote.transport.exchange(url, headers, history.into_body(&parameters), &mut receiver);
        let (outcome, bill) = self.conclude(ending, receiver, request.messages.len(), &extent);
        // Only a conversation can be shortened. The start of an answer to a lone question is still worth having.
        let has_turns = request.messages.iter().any(|message| matches!(message, Message::Assistant(_)));
        let has_filled_context = has_turns && bill.is_some_and(|bill| remote.context.cut_off(&bill.usage, output_cap));
        let failure = match outcome {
            Ok(reply) if reply.stop == Stop::Length && reply.continuation.is_none() && has_filled_context => {
                Failure::new(Cause::ContextFull, "the reply ran into the end of the context")
            }
            Ok(reply) => {
                remote.context.note_answered(extent.body_bytes);
                return Ok(Ok(reply));
            }
            Err(failure) if failure.cause == Cause::NoTools && request.tools.is_empty() => {
                Failure { cause: Cause::Rejected, ..failure }
            }
            Err(failure) => failure,
        };
        Ok(Err(Miss { failure, parameters, quirks, output_cap, url_index, body_bytes: extent.body_bytes }))
    }

    /// Sets aside the try's worst case, if there is a limit to keep.
    fn reserve(
        &self,
        call: &Call,
        history_bytes: usize,
        quirks: &Quirks,
    ) -> Result<(Extent, Option<Reservation<'a>>), ModelError> {
        let remote = self.remote;
        let dialect = remote.provider.dialect;
        let body_bytes = (history_bytes + dialect.parameters(call, None).to_string().len()) as u64;
        let prompt_bound = forecast::prompt_bound(call.request, &remote.spec.name, body_bytes);
        let output_cap =
            quirks.largest_cap.into_iter().chain(self.largest_cap).fold(remote.usual_output_cap(), u32::min);
        let most = Extent { body_bytes, prompt_bound, output_cap, hour_cache: call.hour_cache };
        self.reserve_within(most, quirks.takes_cap(dialect))
    }

    /// Gives `most` with the output cap that the budget allows.
    pub fn reserve_within(
        &self,
        most: Extent,
        takes_cap: bool,
    ) -> Result<(Extent, Option<Reservation<'a>>), ModelError> {
        let Session { remote, meter, .. } = *self;
        let Extent { prompt_bound, output_cap: most_output, hour_cache, .. } = most;
        if remote.tariff.is_none() {
            meter.budget.admit_unpriced(&remote.spec.name, meter.purse)?;
        }
        let tariff = remote.tariff.filter(|tariff| meter.budget.is_limited() && !tariff.is_free());
        let reserve = |tariff| {
            meter.budget.reserve(meter.purse, || {
                let mut quote = remote.forecast.lock().quote(&tariff, prompt_bound, most_output, hour_cache);
                if !takes_cap {
                    quote.least_output = most_output;
                }
                quote
            })
        };
        let reservation = tariff.map(reserve).transpose()?;
        let output_cap = reservation.as_ref().map_or(most_output, |reservation| reservation.output_cap);
        Ok((Extent { output_cap, ..most }, reservation))
    }

    /// Takes the reply and its bill from an exchange that has ended, and charges for it if the server accepted it.
    pub fn conclude(
        &mut self,
        ending: Result<(), Failure>,
        Receiver { mut decoder, events, .. }: Receiver,
        position: usize,
        extent: &Extent,
    ) -> (Result<Reply, Failure>, Option<Bill>) {
        let (bill, cut_short) =
            (decoder.bill(), || Failure::new(Cause::Broken, "the reply ended before it was complete"));
        let outcome = ending.and_then(|()| decoder.finish(position).ok_or_else(cut_short));
        if let Some(events) = events {
            self.remote.has_answered.store(true, Relaxed);
            self.settle(bill, outcome.as_ref().ok(), events, extent);
        }
        (outcome, bill)
    }

    /// Charges a try, whether or not its reply can be used.
    fn settle(&mut self, bill: Option<Bill>, reply: Option<&Reply>, events: u64, extent: &Extent) {
        let Session { remote, meter, .. } = *self;
        let estimate = forecast::estimate(extent.body_bytes, reply.map_or(0, |reply| reply.raw.len() as u64), events);
        let cost = |usage: &Usage, hour_writes| remote.tariff.map(|tariff| tariff.cost(usage, hour_writes));
        if reply.is_none() {
            // The server may bill what it had no chance to state.
            let stated = bill.map(|bill| bill.usage);
            let unstated = remote.forecast.lock().unstated(stated, extent.prompt_bound, estimate.output_tokens);
            match cost(&unstated, 0) {
                Some(usd) => {
                    meter.budget.doubt(usd);
                    (meter.on_estimate)(usd);
                }
                None => meter.budget.charge_tokens(&unstated),
            }
            if bill.is_none() {
                return;
            }
        }
        if bill.is_none() && !remote.has_omitted_usage.swap(true, Relaxed) {
            self.notice("the server does not report usage, so tokens and cost are estimates");
        }
        let Bill { mut usage, hour_writes } = bill.unwrap_or(Bill { usage: estimate, hour_writes: None });
        let hour_writes = hour_writes.unwrap_or(if extent.hour_cache { usage.cache_write_tokens } else { 0 });
        usage.cost_usd = usage.cost_usd.filter(|_| remote.spec.price.is_none()).or(cost(&usage, hour_writes));
        remote.forecast.lock().learn(&usage, extent.prompt_bound, extent.output_cap);
        meter.budget.charge(usage.cost_usd.unwrap_or(0.0));
        if remote.tariff.is_none() {
            meter.budget.charge_tokens(&usage);
        }
        (meter.on_charge)(usage);
        self.billed += usage;
        if self.prompt_was_trimmed(&usage) && !remote.has_trimmed_prompt.swap(true, Relaxed) {
            self.notice(
                "the server is dropping history to fit its context; restart it with a larger OLLAMA_CONTEXT_LENGTH",
            );
        }
    }

    /// Ollama trims a long prompt without a word. It shows as a history that grew and a count that fell.
    fn prompt_was_trimmed(&self, usage: &Usage) -> bool {
        let counted_more = |message: &Message| match message {
            Message::Assistant(turn) if turn.model == self.remote.spec.name => {
                turn.usage.prompt_tokens() > usage.prompt_tokens()
            }
            _ => false,
        };
        self.remote.provider.name == "ollama" && self.request.messages.iter().any(counted_more)
    }

    /// Changes what the server objects to, if the call can do without it. Returns whether to try again at once.
    fn adapt(&mut self, miss: &Miss) -> bool {
        let Miss { failure, url_index, .. } = miss;
        let remote = self.remote;
        match failure.cause {
            Cause::NotFound => remote.moves_to_next_url(failure, *url_index),
            Cause::Rejected if self.replay_raw && failure.mentions(STALE_REASONING) => {
                self.replay_raw = false;
                self.notice("the provider no longer accepts its earlier reasoning; sending the history without it");
                true
            }
            Cause::Rejected => self.learn_quirk(miss),
            Cause::BadKey => !std::mem::replace(&mut self.has_renewed_key, true) && remote.credentials.expire(),
            Cause::ContextFull if failure.mentions(CAP_FILLS_CONTEXT) => {
                self.largest_cap = miss.output_cap.and_then(quirks::smaller_cap);
                self.largest_cap.is_some()
            }
            _ => false,
        }
    }

    fn learn_quirk(&mut self, miss: &Miss) -> bool {
        let mut quirks = self.remote.quirks.lock();
        if *quirks != miss.quirks {
            // Another call has learnt something since this one was sent.
            return true;
        }
        let before = self.quirks_before.get_or_insert_with(|| quirks.clone());
        let dialect = self.remote.provider.dialect;
        let change = quirks.learn(dialect, &miss.parameters, &miss.failure);
        let change =
            change.or_else(|| dialect.profile().reshapes.then(|| quirks.learn_shape(self.request, &miss.failure))?);
        if change.is_none() {
            // Nothing helped, so the error may only have used a parameter's name as a word.
            quirks.clone_from(before);
        }
        drop(quirks);
        change.inspect(|change| self.notice(&format!("{change}: {}", miss.failure.message))).is_some()
    }

    pub fn back_off(&mut self, failure: &Failure, url_index: usize) -> Result<(), ModelError> {
        let remote = self.remote;
        let wait = self.backoff.next(failure, remote.tuning.patience, remote.has_answered.load(Relaxed));
        let wait = wait.ok_or_else(|| remote.give_up(failure, self.backoff.failures(), url_index))?;
        self.redraws += u64::from(matches!(failure.cause, Cause::Unparsable | Cause::Server | Cause::Broken));
        if let Some(shared) = failure.retry_after {
            remote.pace.pause(shared);
        }
        self.notice(&format!("{}; trying again in {:.1} s", failure.message, wait.as_secs_f64()));
        std::thread::sleep(wait);
        Ok(())
    }

    pub fn notice(&self, text: &str) {
        (self.meter.on_notice)(&self.remote.mask(format!("{}: {text}", self.remote.spec.name)));
    }

    pub fn turn(&self, reply: Reply) -> Turn {
        let Reply { raw, text, reasoning, mut calls, stop, .. } = reply;
        let [raw, text, reasoning] = [raw, text, reasoning].map(|part| self.remote.mask(part));
        for call in &mut calls {
            for part in [&mut call.id, &mut call.name, &mut call.arguments] {
                *part = self.remote.mask(std::mem::take(part));
            }
        }
        Turn { model: self.remote.spec.name.clone(), raw, text, reasoning, calls, stop, usage: self.billed }
    }
}

/// A seed for each redraw that is far from any other request's.
fn redrawn(seed: u64, redraws: u64) -> u64 {
    seed.wrapping_add(redraws.wrapping_mul(0x9e37_79b9))
}
