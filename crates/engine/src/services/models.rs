//! The gateway to every model: it takes a request, hides the user's keys in it, keeps it within the budget, stores its
//! cost, and gives the reply.

use std::collections::BTreeMap;
use std::sync::Arc;

use offshoot_history::{Actor, Event, Role, Settings};
use offshoot_model::{
    Budget, ForeignRequest, Message, Meter, Model, ModelError, ModelSpec, Purse, Request, ToolResult, Turn,
};
use parking_lot::Mutex;

use super::{Journal, Memos};
use crate::error::{Error, Result};
use crate::hash::generator;

/// Kept from the attempts when the selector may need a model.
const SELECTION_SHARE: f64 = 0.15;

/// The models that the settings name, with their keys found. Nothing has been sent.
pub struct Connections {
    coders: Vec<Model>,
    by_role: BTreeMap<Role, Model>,
}

impl Connections {
    /// Fails if a key or a price is missing.
    pub fn open(settings: &Settings) -> Result<Connections> {
        let connect = |spec: &ModelSpec| {
            let model = Model::connect(spec)?;
            if settings.budget_usd.is_some() && settings.budget_tokens.is_none() && model.price().is_none() {
                return Err(Error::Usage(format!(
                    "--budget cannot be kept, because the price of {} is unknown. \
                     Give it with --price IN,OUT, in dollars per million tokens.",
                    spec.name
                )));
            }
            Ok(model)
        };
        let by_role = settings.role_models.iter().map(|(role, spec)| Ok((*role, connect(spec)?)));
        Ok(Connections {
            coders: settings.coders.iter().map(connect).collect::<Result<_>>()?,
            by_role: by_role.collect::<Result<_>>()?,
        })
    }
}

/// A run's models and its budget.
pub struct Models {
    /// One limit for every call of the run.
    pub budget: Budget,
    connections: Connections,
    seed: u64,
    pub(super) journal: Arc<Journal>,
    pub(crate) memos: Arc<Memos>,
}

impl Models {
    /// Takes the budget, and what was spent of it, from the journal's tree.
    pub fn new(connections: Connections, journal: Arc<Journal>, memos: Arc<Memos>, selector_may_call: bool) -> Models {
        let tree = journal.tree();
        let held_back = if selector_may_call { SELECTION_SHARE } else { 0.0 };
        let budget = Budget::new(tree.settings.budget_usd, tree.spent.usd, held_back)
            .with_token_limit(tree.settings.budget_tokens, tree.spent.unpriced_tokens);
        budget.doubt(tree.spent.estimated_usd);
        let seed = tree.settings.seed;
        drop(tree);
        Models { budget, connections, seed, journal, memos }
    }

    /// The role's model. There is none when choosing among given patches without `-m`.
    pub fn of_role(&self, role: Role) -> Option<&Model> {
        self.connections.by_role.get(&role).or(self.connections.coders.first())
    }

    /// Whether any model that plays the role reasons by itself.
    pub fn any_reasons(&self, role: Role) -> bool {
        let coders = self.connections.coders.iter().filter(|_| role == Role::Coder);
        coders.chain(self.of_role(role)).any(Model::reasons)
    }

    /// The coder of that name, or the first one if the user has since changed models.
    pub fn coder(&self, name: &str) -> Result<&Model> {
        let coders = &self.connections.coders;
        let found = coders.iter().find(|model| model.spec().name == name).or(coders.first());
        found.ok_or_else(|| Error::Usage("this run has no model. Name one with -m.".into()))
    }

    /// Differs between siblings, and is the same whenever the run is repeated with its seed.
    pub fn request_seed(&self, actor: &Actor, depth: usize) -> u64 {
        generator(self.seed, &format!("{actor}, step {depth}")).u64(..1 << 31)
    }

    /// Calls the model within the budget, and charges `actor` for every try.
    pub fn call(&self, actor: &Actor, model: &Model, request: &Request) -> Result<Turn> {
        let system = self.journal.mask(request.system.to_owned());
        let masked: Vec<_> = request.messages.iter().map(|message| self.mask(*message)).collect();
        let messages =
            masked.iter().zip(request.messages).map(|(masked, &plain)| masked.as_ref().map_or(plain, Masked::message));
        let (messages, cache_key) = (&Vec::from_iter(messages), &self.journal.stored.id);
        self.metered(actor, |meter| {
            model.complete(&Request { system: &system, messages, cache_key, ..*request }, meter)
        })
    }

    /// The same for another program's request. `sink` gets the reply as it comes, and `None` says that it broke off.
    pub fn relay(
        &self,
        actor: &Actor,
        model: &Model,
        mut request: ForeignRequest,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<Option<Turn>> {
        self.journal.secrets.read().mask_request(&mut request);
        self.metered(actor, |meter| model.relay(request, meter, sink))
    }

    fn metered<T>(&self, actor: &Actor, call: impl FnOnce(&Meter) -> Result<T, ModelError>) -> Result<T> {
        let store_failure = Mutex::new(Ok(()));
        let keep_failure = |result: Result<()>| {
            if result.is_err() {
                *store_failure.lock() = result;
            }
        };
        let meter = Meter {
            budget: &self.budget,
            purse: if matches!(actor.role(), Role::Coder | Role::Value) { Purse::Attempts } else { Purse::Selection },
            on_charge: &|usage| keep_failure(self.journal.record(Event::Charged { actor: actor.clone(), usage })),
            on_estimate: &|usd| keep_failure(self.journal.record(Event::Estimated { usd })),
            on_notice: &|notice| keep_failure(self.journal.notice(notice)),
        };
        let reply = call(&meter);
        store_failure.into_inner()?;
        Ok(reply?)
    }

    /// `None` if the message holds no key, as nearly all do, so that it need not be copied.
    fn mask(&self, message: Message) -> Option<Masked> {
        let (journal, has_key) = (&self.journal, |text: &str| self.journal.secrets.read().occur_in(text));
        match message {
            Message::User(text) => has_key(text).then(|| Masked::User(journal.mask(text.to_owned()))),
            Message::Assistant(turn) => {
                let mut texts =
                    [&turn.raw, &turn.text].into_iter().chain(turn.calls.iter().map(|call| &call.arguments));
                texts.any(|text| has_key(text)).then(|| Masked::Assistant(journal.masked(turn)))
            }
            Message::ToolResults(results) => results
                .iter()
                .any(|it| has_key(&it.content))
                .then(|| Masked::ToolResults(journal.masked(&results.to_vec()))),
        }
    }
}

/// A [`Message`] that held a key.
enum Masked {
    User(String),
    Assistant(Turn),
    ToolResults(Vec<ToolResult>),
}

impl Masked {
    fn message(&self) -> Message<'_> {
        match self {
            Masked::User(text) => Message::User(text),
            Masked::Assistant(turn) => Message::Assistant(turn),
            Masked::ToolResults(results) => Message::ToolResults(results),
        }
    }
}
