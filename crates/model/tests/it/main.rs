//! The crate against model servers on loopback.
#![cfg(test)]

mod budget;
mod caching;
mod context;
mod dialects;
mod faults;
mod framing;
mod gateways;
mod keys;
mod loose_servers;
mod open_weights;
mod refusals;
mod reported;

use offshoot_model::{
    Budget, Message, Meter, Model, ModelError, ModelSpec, Purse, Request, ToolResult, ToolSpec, Turn, Usage,
};
use offshoot_testkit::Server;
use parking_lot::Mutex;
use serde_json::json;

/// One model of each dialect.
const MODELS: [&str; 4] = ["chat/m", "anthropic/m", "openai/m", "gemini/m"];

/// A model, with a record of what it charged and said.
struct Client {
    model: Model,
    budget: Budget,
    charged: Mutex<Usage>,
    notices: Mutex<Vec<String>>,
}

fn spec(name: &str, server: &Server) -> ModelSpec {
    ModelSpec { base_url: Some(server.url()), ..ModelSpec::named(name) }
}

fn priced(name: &str, server: &Server, price: &str) -> ModelSpec {
    ModelSpec { price: Some(price.parse().unwrap()), ..spec(name, server) }
}

fn connect(spec: &ModelSpec, variables: &[(&str, &str)]) -> Result<Model, ModelError> {
    Model::connect_in(spec, &|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
}

fn results_of(turn: &Turn, content: &str) -> Vec<ToolResult> {
    let calls = turn.calls.iter().cloned();
    calls
        .map(|call| ToolResult { call_id: call.id, name: call.name, content: content.into(), is_error: false })
        .collect()
}

impl Client {
    fn new(name: &str, server: &Server) -> Client {
        Client::with(&spec(name, server), &[])
    }

    fn with(spec: &ModelSpec, variables: &[(&str, &str)]) -> Client {
        let model = connect(spec, variables).unwrap();
        Client { model, budget: Budget::new(None, 0.0, 0.0), charged: Mutex::default(), notices: Mutex::default() }
    }

    fn limited(self, usd: f64) -> Client {
        Client { budget: Budget::new(Some(usd), 0.0, 0.0), ..self }
    }

    fn complete(&self, request: &Request) -> Result<Turn, ModelError> {
        let meter = Meter {
            budget: &self.budget,
            purse: Purse::Attempts,
            on_charge: &|usage| *self.charged.lock() += usage,
            on_estimate: &|_| {},
            on_notice: &|notice| self.notices.lock().push(notice.to_owned()),
        };
        self.model.complete(request, &meter)
    }

    fn send(&self, messages: &[Message]) -> Result<Turn, ModelError> {
        let parameters = json!({"type": "object", "properties": {"command": {"type": "string"}}});
        let tools = [ToolSpec { name: "bash".into(), description: "Runs a command.".into(), parameters }];
        self.complete(&Request {
            system: "Be brief.",
            tools: &tools,
            messages,
            cache_key: "run-1",
            ..Request::default()
        })
    }

    fn ask(&self) -> Result<Turn, ModelError> {
        self.send(&[Message::User("Hello")])
    }

    /// Sends the request that follows `turn`, which answered [`Client::ask`].
    fn follow(&self, turn: &Turn) -> Result<Turn, ModelError> {
        let results = results_of(turn, "");
        let answer = if results.is_empty() { Message::User("Go on") } else { Message::ToolResults(&results) };
        self.send(&[Message::User("Hello"), Message::Assistant(turn), answer])
    }
}
